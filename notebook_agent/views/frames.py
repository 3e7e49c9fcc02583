"""DataFrames on the screen, with their text left as it was typed."""

from __future__ import annotations

from typing import Any

import pandas as pd

from notebook_agent.spec.wording import shorten
from notebook_agent.views import html


class Table(pd.DataFrame):
    """A DataFrame whose HTML tells MathJax to leave $80-$120 alone."""

    @property
    def _constructor(self) -> Any:
        return Table

    def _repr_html_(self) -> str | None:
        plain = pd.DataFrame._repr_html_(self)  # type: ignore[attr-defined]
        return plain and f'<div class="tex2jax_ignore mathjax_ignore">{plain}</div>'


def as_html(frame: pd.DataFrame, most: int = 20, index: bool = True) -> html.Markup:
    """The first rows, in the same HTML under every version of pandas."""

    def cell(value: Any) -> str:
        return "" if pd.api.types.is_scalar(value) and pd.isna(value) else shorten(str(value), 300)

    skip = 0 if index else 1
    rows = [[cell(value) for value in row[skip:]] for row in frame.head(most).itertuples(name=None)]
    more = html.dim(f"and {len(frame) - most:,} more rows") if len(frame) > most else ""
    return html.tag("div", html.table(["", *frame.columns][skip:], rows), more)
