"""Any value of a run laid out for reading: as text, as named parts or as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, Frame, preview
from notebook_agent.base.wording import printable

ROWS_AT_ONCE = 100


@dataclass(frozen=True, slots=True)
class Text:
    text: str
    kind: Literal["text", "remark"] = "text"  # A remark is ours, and no part of the value.


@dataclass(frozen=True, slots=True)
class Parts:
    parts: list[tuple[str, Shown]]
    kind: Literal["parts"] = "parts"


@dataclass(frozen=True, slots=True)
class Table:
    """Its first rows. The others are fetched by `number`."""

    columns: list[str]
    rows: list[list[str]]
    total: int
    number: int
    kind: Literal["table"] = "table"


Shown = Text | Parts | Table


def _text(value: Any) -> str:
    return printable(value if isinstance(value, str) else repr(value) if isinstance(value, File) else preview(value))


class Layout:
    """Lays out the values of one request, and numbers their tables."""

    def __init__(self) -> None:
        self._tables: list[tuple[list[str], list[Data]]] = []

    def show(self, value: Any) -> Shown:
        if isinstance(value, Text):
            return value
        if isinstance(value, dict) and value:
            return Parts([(printable(name), self.show(item)) for name, item in value.items()])
        rows = value.records() if isinstance(value, Frame) else value
        if isinstance(rows, list) and rows and all(isinstance(row, dict) and row for row in rows):
            columns, number = list(dict.fromkeys(name for row in rows for name in row)), len(self._tables)
            self._tables.append((columns, rows))
            return Table([printable(name) for name in columns], self.rows(number, 0), len(rows), number)
        return Text("a table with no rows", "remark") if isinstance(value, Frame) and not rows else Text(_text(rows))

    def rows(self, table: int, start: int) -> list[list[str]]:
        columns, rows = self._tables[table]
        return [[_text(row.get(name, "")) for name in columns] for row in rows[start : start + ROWS_AT_ONCE]]
