"""A pipeline's stored labels as a frame, and such a frame joined to the rows of a table."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File
from notebook_agent.base.readings import plain_reading
from notebook_agent.base.values import Data, clean, digest, same
from notebook_agent.base.wording import count
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import ModelStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine.safety import keys
from notebook_agent.engine.safety.equality import same_as_spelt
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store import labels as label_store
from notebook_agent.store.labels import StoredLabel
from notebook_agent.tables import answer_types, columns, corrections, result_frame, rows, typed_outputs
from notebook_agent.tables.cells import listed
from notebook_agent.tables.result_frame import MODEL_OUTPUT, OUTPUT
from notebook_agent.tables.spreadsheet_trip import could_become
from notebook_agent.views import frames

_ABOUT = dict.fromkeys(("reviewed", "note", "who", "when", "key", "keyed_by", "run_id"), "string") | {"when": "object"}


class Known(NamedTuple):
    """A label, with what tells whose it is."""

    value: Any
    data: Data
    key_columns: tuple[str, ...]


def latest(context: Context, names: Sequence[str], pipeline: Pipeline | None) -> list[StoredLabel]:
    """Return the latest label of each record, oldest first. A row with no key is known by the values that are read."""
    stored = [] if environment.is_forced_offline() else label_store.of_pipeline(context.database, names)
    keyed_by = {each.label.key: each.label.key_columns for each in stored if each.label.key_columns}
    used = _used([pipeline] if pipeline else [], {name for each in stored for name in each.label.data})
    found: dict[object, StoredLabel] = {}
    for each in stored:
        label = each.label
        if label.key is None:
            record: object = keys.content_key({name: it for name, it in label.data.items() if name in used or not used})
        else:  # A single run's key has no column. Customer 7 is not ticket 7.
            record = keys.with_plain_times(label.key), label.key_columns or keyed_by.get(label.key)
        found.pop(record, None)
        found[record] = each
    return list(found.values())


def build(context: Context, name: str) -> pd.DataFrame:
    """Return the frame of `Project.labels`. The labels of a pipeline that is no longer defined can be had too."""
    try:
        pipeline = context.pipeline(name)
        stored = latest(context, pipeline.names, pipeline)
    except ProjectError:
        if not (stored := latest(context, [name], None)):
            raise
        pipeline = None
    steps = pipeline.steps_of(ModelStep) if pipeline else []
    schema = (typed_outputs.pydantic_schema(steps[-1]) if steps else None) or {}
    inputs = [each.label.data for each in stored]
    values, originals = (
        [result_frame.flat(typed_outputs.typed(output, schema), prefix) for output in outputs]
        for prefix, outputs in (
            (OUTPUT, [each.label.value for each in stored]),
            (MODEL_OUTPUT, [each.label.original for each in stored]),
        )
    )
    records = [value | original | _about(each) for value, original, each in zip(values, originals, stored, strict=True)]
    table = frames.from_records(inputs, result_frame.dtypes_of(inputs)).reindex(range(len(inputs)))
    columns = result_frame.dtypes_of(values) | result_frame.dtypes_of(originals) | _ABOUT
    found = result_frame.beside(table, records, columns)
    when = result_frame.column_name(table, "when")
    found[when] = pd.to_datetime(found[when].astype("float64"), unit="s", utc=True).astype("datetime64[ms, UTC]")
    return frames.Table(found)


def _about(stored: StoredLabel) -> Data:
    label = stored.label
    return {
        "reviewed": "confirmed" if same(label.value, label.original) else "corrected",
        "note": label.note or None,
        "who": label.who,
        "when": stored.at,
        "key": label.key,
        "keyed_by": keys.joined(label.key_columns) or None,
        "run_id": label.run,
    }


def _own_columns(frame: pd.DataFrame) -> dict[str, Any]:
    """Return the column for each name of ours. Where the input had that name, ours is the one with a prefix."""
    return {columns.plain(str(name)): name for name in sorted(frame.columns, key=lambda name: len(str(name)))}


def label_columns(frame: pd.DataFrame, subject: Pipeline | Agent) -> dict[str, Any]:
    """Return the frame's column for each field of the output. An output with no fields is under the empty name."""
    own, fields = _own_columns(frame), answer_types.of(subject).fields
    found = {field: own[f"{OUTPUT}.{field}"] for field in fields if f"{OUTPUT}.{field}" in own}
    if not found and OUTPUT in own:
        return {"": own[OUTPUT]}
    return found or {name.removeprefix(f"{OUTPUT}."): it for name, it in own.items() if name.startswith(f"{OUTPUT}.")}


def read(frame: pd.DataFrame, subject: Pipeline | Agent, key_columns: Sequence[str]) -> list[Known]:
    """Return the labels of a frame that may have been through a file, oldest first.

    `key_columns` are those of the table, and count for a frame that does not name its own.
    """
    own, whole = _own_columns(frame), answer_types.of(subject)
    if not (fields := label_columns(frame, subject)):
        raise UsageError(
            f"truth is a table with no labels in it: it has no {OUTPUT} column.",
            next_step="Give project.labels(NAME) once it has some, or the name of a column of the input.",
        )
    if "when" in own and "keyed_by" in own:
        frame = frame.sort_values(own["when"], kind="stable")
    inputs = rows.read(frame.drop(columns=list(fields.values())), None, _pipeline(subject))
    found, seen = [], dict[object, Any]()
    for place, row, cells in zip(frame.index, inputs, frame.to_dict("records"), strict=True):
        if "reviewed" in own and clean(cells[own["reviewed"]]) is None:  # In a batch's frame, it is only the model's.
            continue
        try:
            value = _label_in({name: clean(listed(cells[it]), str(it)) for name, it in fields.items()}, whole)
        except Unfit as error:
            raise UsageError(f"truth: in the row {place!r}, {error}.") from None
        named = clean(cells.get(own.get("keyed_by")))
        keyed_by = tuple(next(csv.reader([str(named)]))) if named else tuple(key_columns)
        keyed_by = keyed_by if all(keys.is_usable(row.data.get(name)) for name in keyed_by) else ()
        if keyed_by and (named or "keyed_by" not in own):
            key = keys.joined([row.data[name] for name in keyed_by])
            if (keyed_by, key) in seen:
                cause = f'truth has the key "{key}" twice, in the rows {seen[keyed_by, key]!r} and {place!r}.'
                raise UsageError(cause, next_step="Keep one label for each key.")
            seen[keyed_by, key] = place
        if value is not None:
            found.append(Known(value, row.data, keyed_by))
    return found


def _label_in(cells: Data, whole: answer_types.AnswerType) -> Any:
    """Return the label that these cells hold. An empty cell says nothing, unless the field may be null."""
    if "" in cells:
        return corrections.in_type(cells[""], whole)
    values = {name: corrections.in_type(cell, whole.field(name)) for name, cell in cells.items()}
    return {name: it for name, it in values.items() if it is not None or "null" in whole.field(name).kinds} or None


def _pipeline(subject: Pipeline | Agent) -> Pipeline | None:
    return None if isinstance(subject, Agent) else subject


def _used(subjects: Sequence[Pipeline | Agent], names: set[str]) -> set[str]:
    return {name for it in subjects for name in (names if isinstance(it, Agent) else used_columns(it, names))}


def is_same_input(value: Any, cell: Any) -> bool:
    """Whether the cell holds this value of a row. In a table's file, a document is its name."""
    return (isinstance(value, File) and cell == value.name) or could_become(value, cell)


def _lookup(data: Data, names: Sequence[str]) -> str:
    """Return a hash of these values, which is the same in whichever type a file has given them back."""
    values = (data.get(name) for name in names)
    plain = (it.name if isinstance(it, File) else corrections.parsed(it) for it in values)
    return digest(list(map(plain_reading, plain)))


def labelled_among(context: Context, pipeline: Pipeline, table: Sequence[rows.Row]) -> list[int]:
    """Return the places of the rows that have a stored label."""
    return [at for at, label in enumerate(stored_for(context, pipeline, table, quietly=True)) if label is not None]


def stored_for(context: Context, pipeline: Pipeline, table: Sequence[rows.Row], quietly: bool = False) -> list[Any]:
    """Return the latest stored label for each row, or None."""
    stored = (each.label for each in latest(context, pipeline.names, pipeline))
    known = [Known(label.value, label.data, label.key_columns) for label in stored]
    return joined(table, known, [pipeline], quietly)


def joined(
    table: Sequence[rows.Row], known: Sequence[Known], subjects: Sequence[Pipeline | Agent], quietly: bool = False
) -> list[Any]:
    """Return the latest label for each row, or None. Those that were made for another input are left out, and told of.

    A label is found by its key, or with none by the values that the subjects read.
    """
    names = {name for row in table for name in row.data}
    used = sorted(_used(subjects, names))
    index: dict[tuple[str, ...], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for at, label in enumerate(known):
        has_key = label.key_columns and names.issuperset(label.key_columns)
        if by := label.key_columns if has_key else tuple(name for name in used if name in label.data):
            index[by][_lookup(label.data, by)].append(at)

    def changed(row: rows.Row, label: Known) -> list[str]:
        return [it for it in used if it in label.data and not is_same_input(row.data.get(it), label.data[it])]

    found, stale = [], []
    for row in table:
        places = sorted(at for by, labels in index.items() for at in labels.get(_lookup(row.data, by), ()))
        own = [known[at] for at in places if _is_of(row, known[at], used)]
        fitting = [label for label in own if not changed(row, label)]
        found.append(fitting[-1].value if fitting else None)
        if own and not fitting:
            key = keys.joined([row.data.get(name) for name in own[-1].key_columns])
            stale.append(f'The "{changed(row, own[-1])[0]}" of {f"the key {key}" if key else "a row"} has changed.')
    if stale and not quietly:
        left_out = count(len(stale), "label")
        environment.say(f"Left out, as made for another input: {left_out}. {stale[0]} Label such rows again.")
    return found


def _is_of(row: rows.Row, label: Known, used: Sequence[str]) -> bool:
    """Whether a label that was looked up for this row is its own, and not that of "7" where the row has "007"."""
    for name in label.key_columns or used:
        ours, theirs = row.data.get(name), label.data.get(name)
        if isinstance(ours, str) and isinstance(theirs, str) and not same_as_spelt(ours, theirs):
            return False
    return True
