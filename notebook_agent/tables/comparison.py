"""The steps of two runs, or the rows of two batches, that differ."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.values import Data, as_text, same
from notebook_agent.base.wording import count, suggest
from notebook_agent.engine.each import STOPS_THE_REST
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State
from notebook_agent.errors import UsageError
from notebook_agent.tables import answer_types, result_frame
from notebook_agent.tables import truth as truths
from notebook_agent.tables.answer_types import AnswerType
from notebook_agent.tables.columns import is_spending
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.result_frame import OUTPUT, RowResult
from notebook_agent.tables.rows import Row
from notebook_agent.views import frames, trace

Names = tuple[str, str]
_CHANGES = {1: "better", 0: "same", -1: "worse"}


class RunComparison(NamedTuple):
    frame: pd.DataFrame
    title: str
    accuracy: dict[str, float] | None = None
    inputs: int = 0  # How many of the frame's columns are the input's.


def _last_attempts(state: State) -> dict[str, Data]:
    found = {}
    for step in state.definitions:
        rows = trace.rows([event for event in state.current if event.step == step.name], {step.name: step.type})
        last = rows[-1] if rows else trace.TraceRow("not run")
        status = "completed" if last.status == "reused" else last.status
        found[step.name] = {"status": status, "input": last.input, "output": last.output, "error": last.error}
    return found


def of_runs(a: State, b: State, names: Names) -> RunComparison:
    left, right = _last_attempts(a), _last_attempts(b)
    steps = [step for step in left | right if not same(left.get(step), right.get(step))]
    records = [
        _paired(left.get(step, {"status": "absent"}), right.get(step, {"status": "absent"}), names) for step in steps
    ]
    columns = {f"{side}.{key}": "object" for key in ("status", "input", "output", "error") for side in names}
    table = frames.from_records(records, columns)
    table.index = pd.Index(steps, name="step")
    return RunComparison(table, f"{len(steps)} of {count(len(left | right), 'step')} differ.")


def _paired(left: Data, right: Data, names: Names) -> Data:
    return {
        f"{side}.{key}": value for side, cells in zip(names, (left, right), strict=True) for key, value in cells.items()
    }


def _keys(mapper: Mapper) -> list[str]:
    return [row.key for row in mapper.rows]


def _contents(mapper: Mapper) -> list[str]:
    return keys.keyless_rows(keys.content_key(_without_spending(row.data)) for row in mapper.rows)


def _without_spending(data: Data) -> Data:
    return {name: value for name, value in data.items() if not is_spending(name)}


def _aligned(a: Mapper, b: Mapper) -> list[int]:
    """For each row of `a`, the position of the same row in `b`."""
    for identities in (_keys, _contents):
        left, places = identities(a), {identity: at for at, identity in enumerate(identities(b))}
        if places.keys() == set(left):
            return [places[identity] for identity in left]
    raise UsageError(
        "the two batches do not have the same rows.", next_step="Map both over the same table, or with the same key=."
    )


def _cells(outcome: RowResult) -> Data:
    """Return a row's status and output, as cells to compare.

    They are the model's own values: a person's correction is no credit to the prompt.
    """
    cells = {"status": outcome.status}
    for name, value in result_frame.flat(outcome.model_output, OUTPUT).items():
        short = name.removeprefix(f"{OUTPUT}.")
        cells[name if short == "status" else short] = value
    return cells


def _has_run(row: Row) -> bool:
    """Whether the row has a result to compare.

    A bad key or a spent day's budget says nothing about the answers, and nor does an interrupt.
    """
    if row.session is None:
        return False
    if failure := row.session.state.failure:
        return failure.fault.cause not in STOPS_THE_REST
    return result_frame.outcome(row).status not in ("ready", "running", "queued")


def _field(given: str | None, fields: list[str]) -> str | None:
    if given is None:
        return None
    field = f"{OUTPUT}.status" if given == "status" else given if given in fields else given.removeprefix(f"{OUTPUT}.")
    if field not in fields:
        raise UsageError(f'the output has no field "{field}".', next_step=suggest(field, fields))
    return field


def of_batches(a: Mapper, b: Mapper, truth: Any, field: str | None, names: Names) -> RunComparison:
    pairs = zip(a.rows, (b.rows[at] for at in _aligned(a, b)), strict=True)
    ran = {at: pair for at, pair in enumerate(pairs) if all(map(_has_run, pair))}
    left, right = ({at: _cells(result_frame.outcome(pair[side])) for at, pair in ran.items()} for side in (0, 1))
    outputs = [*left.values(), *right.values()]
    fields = list({name: None for cells in outputs for name in cells if name != "status"})
    if a.rows and not fields and (error := result_frame.outcome(a.rows[0]).error):
        raise UsageError(f"no row of either batch has an output to compare. The first failed with: {error}")
    if a.rows and not ran:
        raise UsageError("no row has run in both batches.", next_step="Resume them first.")
    compared = [field] if (field := _field(field, fields)) else fields

    types = {name: [_type_of(side, name) for side in (a, b)] for name in compared}

    def differs(one: Data, other: Data) -> bool:
        return (one["status"] == "failed") != (other["status"] == "failed") or not all(
            any(same(kind.canonical(one.get(name)), kind.canonical(other.get(name))) for kind in kinds)
            for name, kinds in types.items()
        )

    differing = [at for at in ran if differs(left[at], right[at])]
    records, accuracy = [_paired(_shown(a, ran[at][0]), _shown(b, ran[at][1]), names) for at in differing], None
    columns = {f"{side}.{name}": "object" for name in (*compared, "status") for side in names}
    title = f"{len(differing):,} of {count(len(ran), 'row')} differ."
    if truth is not None:
        labels = truths.labels(a.table, truth, field, [a.pipeline, b.pipeline], a.key_columns)
        scored = field or _labelled_field(a, fields, truth, labels, outputs)
        if not (labelled := [at for at in ran if labels[at] is not None]):
            raise UsageError("no labelled row has run in both batches.", next_step="Resume them first.")
        marks = [_marks(it, {at: ran[at][side] for at in labelled}, scored, labels) for side, it in enumerate((a, b))]
        accuracy = {name: sum(side.values()) / len(side) for name, side in zip(names, marks, strict=True)}
        changes = {at: _CHANGES[marks[1][at] - marks[0][at]] for at in labelled}
        records = [
            record | {"change": changes.get(at), "truth": labels[at]}
            for record, at in zip(records, differing, strict=True)
        ]
        columns |= ({} if pd.api.types.is_scalar(truth) else {"truth": "object"}) | {"change": "string"}
        tally = Counter(changes.values())
        title += f" {names[1]} is better in {tally['better']:,}, and worse in {tally['worse']:,}."
    if unrun := len(a.rows) - len(ran):
        title += f" Left out, for not having run on both sides: {count(unrun, 'row')}."
    joined = result_frame.beside(a.table.iloc[differing], records, columns)
    return RunComparison(joined, title, accuracy, a.table.shape[1])


def _type_of(mapper: Mapper, field: str | None) -> AnswerType:
    return answer_types.of(mapper.pipeline, None if field in (None, OUTPUT) else str(field).removeprefix(f"{OUTPUT}."))


def _shown(mapper: Mapper, row: Row) -> Data:
    return _cells(result_frame.typed_outcome(mapper, row))


def _matches(value: Any, label: Any, kind: AnswerType) -> bool:
    return value is not None and (kind.is_right(value, label) or as_text(value).strip() == as_text(label).strip())


def _labelled_field(
    mapper: Mapper, fields: list[str], truth: Any, labels: list[Any], outputs: list[Data]
) -> str | None:
    """Return the field that the labels are about, or None if each is a mapping of fields."""
    is_reviewed = isinstance(truth, Mapper | pd.DataFrame)
    name = truths.reviewed_field(truth, mapper.pipeline) if is_reviewed else getattr(truth, "name", truth)
    if isinstance(name, str) and name in fields:
        return name
    given, whole = [label for label in labels if label is not None], _type_of(mapper, None)
    if all(isinstance(label, dict) and label.keys() <= {*fields, *whole.fields} for label in given):
        return None

    def has_a_label(field: str) -> bool:
        kind = _type_of(mapper, field)
        known = {as_text(it) for label in given for it in (label, kind.canonical(label))}
        return any(as_text(kind.canonical(cells.get(field))) in known for cells in outputs)

    likely = fields if len(fields) == 1 else list(filter(has_a_label, fields))
    if len(likely) != 1:
        raise UsageError(f"say which output truth labels, with field=. The outputs are: {', '.join(fields) or 'none'}.")
    return likely[0]


def _marks(mapper: Mapper, rows: dict[int, Row], field: str | None, labels: list[Any]) -> dict[int, bool]:
    """Return whether each of these rows is right, by its position."""
    kind, marks = _type_of(mapper, field), {}
    for at, row in rows.items():
        outcome = result_frame.outcome(row)
        answer = outcome.model_output if field is None else _cells(outcome).get(field)
        marks[at] = outcome.status != "failed" and _matches(answer, labels[at], kind)
    return marks
