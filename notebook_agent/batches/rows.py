"""A DataFrame's rows become the data and the keys of runs."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, brief, clean, untyped
from notebook_agent.base.wording import storable, suggest
from notebook_agent.checks import missing_names
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.engine import jobs
from notebook_agent.errors import UsageError
from notebook_agent.runtime.run_session import RunSession

_IN_INDEX = " It is in the index: call reset_index()."


class Row:
    """`error` is set if the row has no run. `since` is how many events its run had before this batch."""

    __slots__ = ("content", "data", "error", "key", "occurrence", "session", "since")

    def __init__(self, data: Data, error: str | None) -> None:
        self.data, self.error = data, error
        self.content = self.key = jobs.content_key(data)
        self.occurrence = self.since = 0
        self.session: RunSession | None = None


def listed(cell: Any) -> Any:
    """Parquet gives lists back as arrays."""
    if isinstance(cell, np.ndarray):
        return [listed(item) for item in cell]
    return {key: listed(item) for key, item in cell.items()} if type(cell) is dict else cell


def _names(table: pd.DataFrame) -> list[str]:
    if not isinstance(table, pd.DataFrame):
        raise UsageError(
            f"map takes a DataFrame, not a {type(table).__name__}.", next_step="For a Series, call to_frame()."
        )
    if table.columns.nlevels > 1:
        raise UsageError(
            "the columns have several levels, and a template needs one name for each.", next_step="Flatten them."
        )
    names = [str(name) for name in table.columns]
    if twice := next((name for name, n in Counter(names).items() if n > 1), None):
        raise UsageError(f'two columns are called "{twice}".', next_step="Rename or drop one.")
    return names


def _cells(column: pd.Series) -> list[Any]:
    """One empty cell turns a column of whole numbers into floats. The other rows must not change with it."""
    cells = column.tolist()
    if column.dtype == "float64" and column.hasnans and all(cell.is_integer() for cell in column.dropna().tolist()):
        return [None if pd.isna(cell) else int(cell) for cell in cells]
    return cells


def read(table: pd.DataFrame, key: Any = None) -> list[Row]:
    names = _names(table)
    columns = [_cells(table.iloc[:, n]) for n in range(len(names))]
    seen: Counter[str] = Counter()
    rows = []
    for at in range(len(table)):
        try:
            row = Row(clean({name: listed(cells[at]) for name, cells in zip(names, columns, strict=True)}), None)
        except Unfit as error:
            row = Row({}, f"the column {error}")
        row.occurrence = seen[row.content]
        seen[row.content] += 1
        row.key = f"{row.content[: jobs.CONTENT_KEY_CHARS]}-{row.occurrence}"
        rows.append(row)
    if key is not None:
        if str(key) not in names:
            hint = _IN_INDEX if key in table.index.names else suggest(key, names)
            raise UsageError(f'key: there is no column "{key}".', next_step=hint)
        for row, value in zip(rows, _keys(table.iloc[:, names.index(str(key))], str(key)), strict=True):
            row.key = value
    return rows


def _keys(column: pd.Series, name: str) -> list[str]:
    keys: dict[str, int] = {}
    for at, (cell, is_null) in enumerate(zip(column.tolist(), column.isna(), strict=True)):
        text = str(untyped(cell)).strip()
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
    return [storable(key) for key in keys]


def refuse_missing_columns(pipeline: Pipeline, table: pd.DataFrame) -> None:
    names = _names(table)
    made = {"ai_output", "ai_raw", *(step.save_as for step in pipeline.steps)}
    for step, name, need, hint in missing_names.lacks(pipeline, names):
        root, dot, _ = name.partition(".")
        if not (dot and root in made) and (step.when is None or name in step.when.paths):
            fix = _IN_INDEX if root in table.index.names else hint
            raise UsageError(f'step "{step.name}": {need}, but the table has no column "{root}".', next_step=fix)
