"""DataFrames on the screen, with their text left as it was typed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import pandas as pd

from notebook_agent.base.values import Data, preview, thaw
from notebook_agent.base.wording import count, shorten, storable
from notebook_agent.views import html, trace


class Table(pd.DataFrame):
    """A DataFrame whose HTML tells MathJax to leave $80-$120 alone."""

    @property
    def _constructor(self) -> Any:
        return Table

    def _repr_html_(self) -> str | None:
        plain = pd.DataFrame._repr_html_(self)  # type: ignore[attr-defined]
        return plain and f'<div class="tex2jax_ignore mathjax_ignore">{plain}</div>'


def from_records(records: Iterable[Data], columns: Mapping[str, str]) -> pd.DataFrame:
    """A frame with these columns and dtypes. What a record lacks is NA."""
    listed = list(records)

    def column(name: str, dtype: Any) -> Any:
        cells = pd.Series([pd.NA] * len(listed), dtype=object).to_numpy(copy=True)
        for at, record in enumerate(listed):  # One by one, or pandas would unpack lists and frames.
            if (value := record.get(name)) is not None:
                cells[at] = storable(thaw(value))
        return pd.Series(cells, dtype=object).astype(dtype)

    return pd.DataFrame({name: column(name, dtype) for name, dtype in columns.items()})


def of_trace(rows: Iterable[trace.TraceRow]) -> Table:
    return Table(from_records((row.cells() for row in rows), trace.COLUMNS))


def _cell(value: Any) -> str:
    """Return a cell's value as text. Records are laid out for reading, one to a line."""
    records = [value] if isinstance(value, dict) else value
    if not (isinstance(records, list) and any(isinstance(record, dict) and record for record in records)):
        return str(value)
    return "\n".join(map(_record, records))


def _record(record: Any) -> str:
    if not isinstance(record, dict):
        return str(record)
    return ", ".join(
        f"{name}: {item if isinstance(item, str | Decimal | date) else preview(item)}" for name, item in record.items()
    )


def as_html(results: pd.DataFrame, inputs: pd.DataFrame, most: int = 30, unseen: int = 0) -> html.Markup:
    """The first rows, in the same HTML under every version of pandas. Results come first, so that they are in view.

    `unseen` rows follow those that are given.
    """

    def cells(frame: pd.DataFrame, at: int) -> list[str]:
        values = [frame.iat[at, n] for n in range(frame.shape[1])]
        return [
            "" if pd.api.types.is_scalar(value) and pd.isna(value) else shorten(_cell(value), 200) for value in values
        ]

    rows = [
        [label, *cells(results, at), *map(html.dim, cells(inputs, at))] for at, label in enumerate(results.index[:most])
    ]
    left_out = max(len(results) - most, 0) + unseen
    more = html.dim(f"and {count(left_out, 'more row')}") if left_out else ""
    return html.tag("div", html.table(["", *results.columns, *inputs.columns], rows), more)
