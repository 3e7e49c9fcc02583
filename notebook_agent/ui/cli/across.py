"""The `reduce`, `match` and `dedupe` commands. They read, write and end as `map` does."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from notebook_agent.api.batch import Batch
from notebook_agent.api.internals import checking_labels, context_of, mapper_of, with_model
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.base.values import digest
from notebook_agent.definitions import steps
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.tables import list_sheets, result_frame
from notebook_agent.tables.across.shortlists import with_matches
from notebook_agent.tables.files import table_files
from notebook_agent.tables.files.table_files import Flags, Read
from notebook_agent.tables.result_files import Destination
from notebook_agent.ui.cli import batches
from notebook_agent.ui.cli.invocation import Invocation

_FILE_FLAG = re.compile("--(" + "|".join(name.replace("_", "-") for name in Flags._fields) + ")")
_STAMP = "matched_against"


def reduce_table(call: Invocation) -> Any:
    given, (skill, table) = call.options, _skill_and_table(call)
    combine = with_model(batches.named_pipeline(call, given.combine), given.model) if given.combine else None
    by = batches.columns_named("--by", given.by, table) or None
    either = tuple(step for each in (skill, combine) if each for step in _defined(call, each).steps)
    out = _destination(call, replace(_defined(call, skill), steps=either), table)
    return _carry_out(call, table, partial(skill.reduce, table.typed, by, given.size, combine), out, lambda *_: {})


def match_tables(call: Invocation) -> Any:
    given, (skill, table) = call.options, _skill_and_table(call)
    other, on = _other_table(call, skill), {}
    for pair in batches.names_given(given.on, table):
        own, _, its = pair.partition("=")
        named = batches.columns_named("--on", own, table), batches.columns_named("--on (OTHER)", its or own, other)
        on[next(iter(named[0]), own)] = next(iter(named[1]), its or own)

    def columns(batch: Batch, out: Destination) -> dict[Any, Any]:
        return batches.input_columns(call, table, out) | _matched_cells(batch, other) | _stamp_column(table, other)

    out = _destination(call, with_matches(_defined(call, skill), "match"), table, given.other)
    labels = _labels(call, table, other, given.other)
    start = partial(checking_labels(skill, labels).match, table.typed, other.typed, on, given.k)
    return _carry_out(call, table, start, out, columns, labels)


def dedupe_table(call: Invocation) -> Any:
    given, (skill, table) = call.options, _skill_and_table(call)
    table = _by_row_number(table)
    on = batches.columns_named("--on", given.on, table) or given.on

    def columns(batch: Batch, out: Destination) -> dict[Any, Any]:
        in_conflict = table.typed.index.isin([label for labels in batch.conflicts["rows"] for label in labels])
        conflicts = {result_frame.column_name(batch.frame, "conflict"): in_conflict}
        return batches.input_columns(call, table, out) | conflicts | _stamp_column(table, table)

    out = _destination(call, with_matches(_defined(call, skill), "dedupe"), table)
    labels = _labels(call, table, table, given.table)
    start = partial(checking_labels(skill, labels).dedupe, table.typed, on, given.k)
    return _carry_out(call, table, start, out, columns, labels)


def _labels(call: Invocation, own: Read, other: Read, other_name: str) -> pd.DataFrame | None:
    """Return the table that --labels names, whose `matches` the batch is to be labelled with."""
    if (given := call.options.labels) is None:
        return None
    if call.options.again:  # A batch that has to be resumed would end without them.
        raise UsageError("--labels does not go with --again.", next_step="Run it with --again, and then with --labels.")
    flags = Flags(**dict.fromkeys(Flags._fields))
    table = batches.variable_table(call, given, flags) or table_files.read(Path(given), flags)
    batches.columns_named("--labels", "matches", table)  # Without it, the shortlists' numbers would be the labels.
    if other.row_numbers is not None:
        _refuse_moved_rows(table, result_frame.column_name(own.typed, _STAMP), other, other_name)
    frame = table.as_written if table.kind == "csv" else table.typed
    if table.row_numbers is not None:  # As text, so that none is taken for an index label.
        frame = frame.set_axis([str(number) for number in table.row_numbers])
    return frame


def _stamp(other: Read, rows: int) -> str:
    """Return a text that changes if any of the file's first rows changes or moves."""
    cells = other.as_written.iloc[:rows].to_csv()
    return f"rows-{rows}-{digest(cells)[:12]}"


def _stamp_column(own: Read, other: Read) -> dict[str, list[str]]:
    """Return the column that says which version of a file the row numbers in `matches` belong to."""
    if other.row_numbers is None:
        return {}
    return {result_frame.column_name(own.typed, _STAMP): [_stamp(other, len(other.typed))] * len(own.typed)}


def _refuse_moved_rows(labels: Read, column: str, other: Read, other_name: str) -> None:
    """Refuse row numbers that may now name other rows. Rows that were added at the end move none."""
    if column not in labels.typed.columns:
        cause = f'--labels: the table lacks "{column}", which says what rows of {other_name} its matches name.'
        raise UsageError(cause, next_step="Correct a file that --out wrote, and keep that column.")
    for stamp in labels.typed[column].drop_duplicates():
        if not (found := re.fullmatch(r"rows-(\d+)-\w+", str(stamp))):
            raise UsageError(f'--labels: a cell of "{column}" is not as --out wrote it.', next_step="Put it back.")
        if stamp != _stamp(other, int(found[1])):
            raise UsageError(
                f"--labels: {other_name} has changed since that result was written, so its matches may name other "
                "rows. No label was kept.",
                next_step="Run this once with that file as it was. The corrections then hold for the new one too.",
            )


def _skill_and_table(call: Invocation) -> tuple[Pipeline, Read]:
    skill = with_model(batches.named_pipeline(call, call.options.name), call.options.model)
    return skill, batches.read_table(call, call.options.table, skill)


def _other_table(call: Invocation, skill: Pipeline) -> Read:
    flags = Flags(*(getattr(call.options, f"other_{name}") for name in Flags._fields))
    try:
        table = batches.variable_table(call, call.options.other, flags)
        return table or _by_row_number(batches.file_table(call, call.options.other, flags, skill))
    except (ProjectError, UsageError) as error:  # Its advice names the flags of the first table.
        error.args = (_FILE_FLAG.sub(r"--other-\1", str(error)),)
        raise


def _by_row_number(table: Read) -> Read:
    """Return a file's table with its rows labelled as the file numbers them. A DataFrame keeps its own labels."""
    if table.row_numbers is None:
        return table
    index = pd.Index(table.row_numbers, name=result_frame.column_name(table.typed, "row"))
    return replace(table, typed=table.typed.set_axis(index), as_written=table.as_written.set_axis(index))


def _matched_cells(batch: Batch, other: Read) -> dict[str, list[Any]]:
    """Return a `match.COLUMN` for each column of the other table. Several matches share a cell."""

    def joined(cells: list[Any]) -> Any:
        if len(cells) < 2:
            return next(iter(cells), None)
        return " | ".join("" if pd.isna(cell) is True else str(cell) for cell in cells)

    frame = batch.frame
    found = frame[result_frame.column_name(mapper_of(batch).table, "matches")]
    columns = {}
    for name, column in other.as_written.items():
        cells = column.to_dict()
        joins = [joined([cells[label] for label in labels]) if isinstance(labels, list) else None for labels in found]
        columns[result_frame.column_name(frame, f"match.{name}")] = joins
    return columns


def _defined(call: Invocation, skill: Pipeline) -> steps.Pipeline:
    return context_of(call.project).pipeline(skill.name)


def _destination(call: Invocation, answering: steps.Pipeline, table: Read, *more: str) -> Destination | None:
    """Return the file that --out names, if the replies of these steps could fill its sheets."""
    if out := batches.destination(call, call.options.table, *more):
        list_sheets.refuse_bad_paths(out.sheets, answering, table.typed)
    return out


def _carry_out(
    call: Invocation,
    table: Read,
    method: Callable[..., Any],
    out: Destination | None,
    columns: batches.Columns,
    labels: pd.DataFrame | None = None,
) -> Any:
    start = partial(method, **batches.run_options(call, table))
    if call.options.estimate:
        estimate = start(estimate=True)
        return estimate if call.is_magic else call.print(repr(estimate))
    return batches.carry_out(call, start if labels is None else lambda: start().label(labels), out, columns)
