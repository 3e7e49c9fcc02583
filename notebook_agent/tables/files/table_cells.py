"""Finds the header among the rows of a CSV or a sheet, and gives each column its name and its type."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.errors import Place, ProjectError

TITLE_ROWS = 5
# Only what would be written back in the same way, so that 00420, +4470 and 1e5 stay text.
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")


class Line(NamedTuple):
    number: int
    cells: list[Any]
    is_hidden: bool = False

    def filled(self) -> list[int]:
        return [n for n, cell in enumerate(self.cells) if str(cell).strip()]


def header_position(lines: list[Line]) -> int:
    """A plain title is a few lone cells, above a wider row of names that has data below it."""
    for at, line in enumerate(lines[:-1][: TITLE_ROWS + 1]):
        if len(filled := line.filled()) > 1:
            has_values = any(_DECIMAL.fullmatch(str(line.cells[n]).strip()) for n in filled)
            return 0 if has_values or filled[-1] <= lines[0].filled()[-1] else at
    return 0


def names_in(header: Line) -> list[str]:
    return [str(name).strip() or f"column {n}" for n, name in enumerate(header.cells[: header.filled()[-1] + 1], 1)]


def as_table(header: Line, body: list[Line], shown: str) -> pd.DataFrame:
    """Return the cells as they were written, under their names."""
    width = header.filled()[-1] + 1
    for line in body:
        if (size := max(line.filled()[-1] + 1, min(len(line.cells), width))) != width:
            cause = f"this row has {size} cells, but the header in row {header.number} has {width}."
            next_step = f"Mend the row, or leave it out with --drop-rows {line.number}. "
            next_step += "If the header is further down, say how many rows are above it with --skip-rows. "
            next_step += "In a CSV, quote text that holds the separator, or name the separator with --delimiter."
            raise ProjectError(cause, place=Place(shown, line.number), next_step=next_step)
    times = Counter(names := names_in(header))
    # Of two columns with one name, neither keeps it, so a step that asks for it cannot get the wrong one.
    names = [f"{name} (column {n})" if times[name] > 1 else name for n, name in enumerate(names, 1)]
    rows = [[cell if str(cell).strip() else None for cell in line.cells[:width]] for line in body]
    return pd.DataFrame(rows, columns=names, dtype=object)


def typed(cells: list[str | None]) -> list[Any]:
    filled = [cell.strip() for cell in cells if cell]
    if all(cell.lower() in ("true", "false") for cell in filled):
        return [cell and cell.strip().lower() == "true" for cell in cells]
    if all(_WHOLE.fullmatch(cell) for cell in filled):
        return [cell and int(cell.strip()) for cell in cells]
    if all(_DECIMAL.fullmatch(cell) and len(cell) < 17 for cell in filled) and _are_amounts(filled):
        return [cell and float(cell.strip()) for cell in cells]
    return list(cells)


def _are_amounts(cells: list[str]) -> bool:
    """Whether these decimals can be read as numbers. 84.50 beside 12.00 is money, but 1.10 beside 1.9 is a version."""
    places = {len(cell.partition(".")[2]) for cell in cells}
    return len(places - {0}) == 1 or all(str(float(it)).removesuffix(".0") == it.removesuffix(".0") for it in cells)
