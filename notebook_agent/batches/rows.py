"""A DataFrame's rows become the data and the keys of runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from notebook_agent.base import frames
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, brief, clean, digest
from notebook_agent.base.wording import suggest
from notebook_agent.batches.cells import OddCell, listed, odd_cell
from notebook_agent.checks import missing_names, template_slips
from notebook_agent.checks.recorded_names import RecordedNames
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine import jobs
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_session import RunSession

_IN_INDEX = " It is in the index: call reset_index()."


class Row:
    """`error` says why it has no run, or why that could not be driven. `since` counts the run's earlier events."""

    __slots__ = ("content", "data", "error", "key", "occurrence", "odd", "session", "since")

    def __init__(self, data: Data, error: str | None) -> None:
        self.data, self.error = data, error
        self.content = self.key = jobs.content_key(data)
        self.odd: dict[str, OddCell] = {}  # The cells that run data cannot hold, and `data` lacks.
        self.occurrence = self.since = 0
        self.session: RunSession | None = None


def _names(table: pd.DataFrame) -> list[str]:
    if table.columns.nlevels > 1:
        raise UsageError(
            "the columns have several levels, and a template needs one name for each.", next_step="Flatten them."
        )
    names = [str(name) for name in table.columns]
    if twice := next((name for name, n in Counter(names).items() if n > 1), None):
        raise UsageError(f'two columns are called "{twice}".', next_step="Rename or drop one.")
    return names


def read(table: pd.DataFrame, key: Any = None, pipeline: Pipeline | None = None) -> list[Row]:
    """An odd cell fails its row if its column is the key, or if the pipeline uses it. With no pipeline, all count.

    A bad file fails its row in any column. Once mended it is run data, so a row that ran without it could write again.
    """
    names = _names(table)
    if table.shape == (0, 0):  # An empty result has no columns to look for the key in.
        return []
    if key is not None and str(key) not in names:
        hint = _IN_INDEX if key in table.index.names else suggest(key, names)
        raise UsageError(f'key: there is no column "{key}".', next_step=hint)
    used = (used_columns(pipeline, names) if pipeline else set(names)) | (set() if key is None else {str(key)})
    columns = {name: frames.cells(table.iloc[:, n]) for n, name in enumerate(names)}
    rows = [_row({name: cells[at] for name, cells in columns.items()}, used) for at in range(len(table))]
    keys = content_keys(rows) if key is None else _keys(table.iloc[:, names.index(str(key))], str(key))
    seen: Counter[str] = Counter()
    for row, value in zip(rows, keys, strict=True):
        row.key, row.occurrence = value, seen[row.content]
        seen[row.content] += 1
    return rows


def _row(cells: Data, used: set[str]) -> Row:
    data: Data = {}
    odd, errors = {}, []
    for name, cell in cells.items():
        try:
            data |= clean({name: listed(cell)})
        except Unfit as error:
            odd[name] = odd_cell(cell)
            if name in used:
                errors.append(f"the column {error}")
            elif why := odd[name].file_error:
                errors.append(f"the column {name} cannot be used: {why}")
    row = Row(data, errors[0] if errors else None)
    row.odd = odd
    return row


def fail_those_that_need_a_key(rows: Sequence[Row], pipeline: Pipeline) -> None:
    """For rows with no key. Nothing says whether two objects are the same, so neither whether a write is a repeat."""
    for row in rows if any(step.can_write for step in pipeline.steps) else ():
        for name, cell in row.odd.items():
            if cell.object_class and not row.error:
                row.error = (
                    f"the column {name} holds a {cell.object_class}, so this row cannot be told from one that has made "
                    "its writes already. Give map a key=, or drop that column."
                )


def without(data: Data, names: Collection[str]) -> Data:
    return {name: value for name, value in data.items() if name not in names}


def content_keys(rows: Sequence[Row], ignored: Collection[str] = ()) -> list[str]:
    """The keys that the rows have when no column gives them one, as if the table lacked the `ignored` columns."""
    contents = (jobs.content_key(without(row.data, ignored)) if ignored else row.content for row in rows)
    odd = ({name: cell.fingerprint for name, cell in row.odd.items()} for row in rows)
    return jobs.keyless_rows(contents, [f"-{digest(each)[: jobs.CONTENT_KEY_CHARS]}" if each else "" for each in odd])


def _keys(column: pd.Series, name: str) -> list[str]:
    keys: dict[str, int] = {}
    for at, (cell, is_null) in enumerate(zip(column.tolist(), column.isna(), strict=True)):
        text = jobs.given_key(cell)
        if is_null or not text:
            raise UsageError(
                f'key: the column "{name}" is empty at position {at}.', next_step="Fill it in, or leave key= out."
            )
        if keys.setdefault(text, at) != at:
            where = f"at positions {keys[text]} and {at}"
            raise UsageError(
                f'key: the column "{name}" has {brief(text, 60)} {where}.',
                next_step="Choose a column of unique values.",
            )
    return list(keys)


def warn_of_single_braces(pipeline: Pipeline, table: pd.DataFrame) -> None:
    """The model would be paid to answer a prompt that lacks the row."""
    for step, _, written, name in template_slips.single_braces(pipeline, RecordedNames(set(_names(table)))):
        environment.say(
            f'step "{step.name}": {written} has single braces, so it is not filled in. Write {{{{{name}}}}}.'
        )


def refuse_missing_columns(pipeline: Pipeline, table: pd.DataFrame) -> None:
    if table.shape == (0, 0):
        return
    names = _names(table)
    made = {"ai_output", "ai_raw", *(step.save_as for step in pipeline.steps)}
    for step, name, need, hint in missing_names.lacks(pipeline, names):
        root, dot, _ = name.partition(".")
        if not (dot and root in made) and (step.when is None or name in step.when.paths):
            fix = _IN_INDEX if root in table.index.names else hint
            raise UsageError(f'step "{step.name}": {need}, but the table has no column "{root}".', next_step=fix)
