"""A DataFrame's rows become the data and the keys of runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from notebook_agent.base import frames
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, brief, clean, digest
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine.safety import keys
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.suite.validate import missing_names, template_slips
from notebook_agent.suite.validate.recorded_names import RecordedNames
from notebook_agent.tables import headers
from notebook_agent.tables.cells import OddCell, is_spreadsheet_error, listed, odd_cell

IN_INDEX = " It is in the index: call reset_index()."


class Row:
    """`error` says why it has no run, or why that could not be driven. `since` counts the run's earlier events."""

    __slots__ = (
        "content",
        "data",
        "earlier_calls",
        "error",
        "guess",
        "is_finished",
        "key",
        "occurrence",
        "odd",
        "session",
        "since",
        "sources",
        "status",
    )

    def __init__(self, data: Data, error: str | None) -> None:
        self.data, self.error = data, error
        self.content = self.key = keys.content_key(data)
        self.odd: dict[str, OddCell] = {}  # The cells that run data cannot hold, and `data` lacks.
        self.sources: Mapping[str, str] = {}  # The column that each name in `data` comes from.
        self.occurrence = self.since = 0
        self.session: RunSession | None = None
        self.guess: Any = None  # With no run: the answer of a certified classifier, or of a row with no candidates.
        self.earlier_calls: Sequence[Row] = ()  # In a reduce: those that led to this one, and count in its cost.
        self.is_finished = False  # Before this batch, and so it stays as it is.
        self.status: str | None = None  # With no run: "held", or how its erased run had ended.

    def by_column(self) -> Data:
        """Return the row's data under the table's own headers."""
        return {self.sources.get(name, name): value for name, value in self.data.items()}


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
    """Return the table as rows, each with its key.

    An odd cell, or an error such as #N/A, fails its row if its column is the key, or if the pipeline uses it. With no
    pipeline, all count.

    A bad file fails its row in any column, since a reviewer may be meant to see it.
    """
    names = _names(table)
    if table.shape == (0, 0):  # An empty result has no columns to look for the key in.
        return []
    sources = headers.sources(names, pipeline, key_columns(key))
    for name in (name for name in key_columns(key) if name not in sources):
        hint = IN_INDEX if name in map(str, table.index.names) else suggest(name, names)
        raise UsageError(f'key: there is no column "{name}".', next_step=hint)
    used = (used_columns(pipeline, sources) if pipeline else set(sources)) | set(key_columns(key))
    columns = {name: frames.cells(table.iloc[:, names.index(column)]) for name, column in sources.items()}
    rows = [_row({name: cells[at] for name, cells in columns.items()}, used) for at in range(len(table))]
    keyed = {name: table.iloc[:, names.index(sources[name])] for name in key_columns(key)}
    seen: dict[str, int] = {}
    for row, value in zip(rows, _given_keys(keyed) if keyed else _content_keys(rows), strict=True):
        row.key, row.occurrence = value, seen.get(row.content, 0)
        seen[row.content] = row.occurrence + 1
        row.sources = sources
    return rows


def _row(cells: Data, used: set[str]) -> Row:
    data: Data = {}
    odd, errors = {}, []
    for name, cell in cells.items():
        if name in used and is_spreadsheet_error(cell):
            errors.append(f"the column {name} holds the spreadsheet error {cell.strip()}. Correct that cell")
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


def _content_keys(rows: Sequence[Row]) -> list[str]:
    """The keys that the rows have when no column gives them one."""
    suffixes = [_suffix(row.odd) if row.odd else "" for row in rows]
    return keys.keyless_rows((row.content for row in rows), suffixes)


def _suffix(odd: dict[str, OddCell]) -> str:
    fingerprints = {name: cell.fingerprint for name, cell in odd.items()}
    return f"-{digest(fingerprints)[: keys.CONTENT_KEY_CHARS]}"


def key_columns(key: Any) -> tuple[str, ...]:
    """Return the names of the key's columns. `key` is a column's name, a list of them, or None."""
    if isinstance(key, list | tuple):
        return tuple(dict.fromkeys(map(str, key)))
    return () if key is None else (str(key),)


def _given_keys(columns: dict[str, pd.Series]) -> list[str]:
    for name, column in columns.items():
        for at, (cell, is_null) in enumerate(zip(column.tolist(), column.isna(), strict=True)):
            if is_null or not keys.given_key(cell):
                raise UsageError(f'key: the column "{name}" is empty at position {at}.', next_step="Fill it in.")
    positions: dict[str, int] = {}
    for at, cells in enumerate(zip(*(column.tolist() for column in columns.values()), strict=True)):
        if positions.setdefault(key := keys.joined(cells), at) != at:
            named = " and ".join(f'"{name}"' for name in columns)
            have = f"columns {named} have" if len(columns) > 1 else f"column {named} has"
            shown = ", ".join(brief(cell if isinstance(cell, File) else keys.given_key(cell), 80) for cell in cells)
            raise UsageError(
                f"key: the {have} {shown} at positions {positions[key]} and {at}.",
                next_step="Drop one if they are the same thing. Otherwise, choose columns that are unique together.",
            )
    return list(positions)


def refuse_keyless_writes(pipeline: Pipeline) -> None:
    if pipeline.can_write:
        raise UsageError(
            f'"{pipeline.name}" can write, so a live map needs a key. Nothing else tells a changed row from a new one.',
            next_step='Name the column that identifies a row, as in --key id (key="id"). Rows that were sent with no '
            "key are recognised, and are not sent again. To make no write, add --trial (trial=True).",
        )


def warn_of_single_braces(pipeline: Pipeline, table: pd.DataFrame) -> None:
    """Warn of each name in single braces, since the model would be paid to answer a prompt that lacks the row."""
    for step, _, written, name in template_slips.single_braces(pipeline, RecordedNames(set(_names(table)))):
        environment.say(
            f'step "{step.name}": {written} has single braces, so it is not filled in. Write {{{{{name}}}}}.'
        )


def refuse_missing_columns(pipeline: Pipeline, table: pd.DataFrame) -> None:
    if table.shape == (0, 0):
        return
    for step in (step for each in pipeline.family() for step in each.steps):
        step.refuse_bad_enums()
    names = headers.sources(_names(table), pipeline)
    made = {"ai_output", "ai_raw", *(step.save_as for step in pipeline.steps)}
    for step, name, need, hint in missing_names.lacks(pipeline, names):
        root, dot, _ = name.partition(".")
        if not (dot and root in made) and (step.when is None or name in step.when.paths):
            fix = IN_INDEX if root in table.index.names else hint
            raise UsageError(f'step "{step.name}": {need}, but the table has no column "{root}".', next_step=fix)
