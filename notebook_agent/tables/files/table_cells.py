"""Finds the header among the rows of a CSV or a sheet, and gives each column its name and its type."""

from __future__ import annotations

import re
from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.values import brief
from notebook_agent.errors import Place, ProjectError
from notebook_agent.runtime import environment

TITLE_ROWS = 5
# Only what would be written back in the same way, so that 00420, +4470 and 1e5 stay text.
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")
_SPELT_NUMBER = re.compile(r"-?[$€£]?(?!0\d)\d{1,15}([., \xa0]\d{3})*([.,．]\d+)?(E[-+]\d+)?\s?[%$€£]?")
_DATE_NAME = re.compile(r"(?<![a-z])(date|day)(?![a-z])|_(at|on)$", re.IGNORECASE)
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum", re.IGNORECASE)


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


def as_table(lines: list[Line], header_at: int, shown: str) -> pd.DataFrame:
    """The cells as they were written, under their names. `lines` has no empty row."""
    if not lines:
        raise ProjectError(f"{shown} is empty, or --skip-rows leaves nothing. A row must name the columns.", file=shown)
    header, *body = lines[header_at:]
    if header_at:
        title = brief(str(lines[0].cells[lines[0].filled()[0]]), 60)
        environment.say(f"{shown}: {title} is taken for a title, and row {header.number} for the header (--skip-rows).")
    width = header.filled()[-1] + 1
    for line in body:
        if (size := max(line.filled()[-1] + 1, min(len(line.cells), width))) != width:
            cause = f"this row has {size} cells, but the header in row {header.number} has {width}."
            next_step = "Mend the row. If the header is further down, say how many rows are above it with --skip-rows. "
            next_step += "In a CSV, quote text that holds the separator, or name the separator with --delimiter."
            raise ProjectError(cause, place=Place(shown, line.number), next_step=next_step)
    names = [str(name).strip() or f"column {n}" for n, name in enumerate(header.cells[:width], 1)]
    for name in [name for name, times in Counter(names).items() if times > 1]:
        # None keeps the name, so a step that asks for it cannot get the wrong one.
        names = [f"{name} (column {n})" if each == name else each for n, each in enumerate(names, 1)]
        environment.say(f'{shown}: two columns are called "{name}", so each is read as "{name} (column N)".')
    rows = [[cell if str(cell).strip() else None for cell in line.cells[:width]] for line in body]
    for line in _unlike_data(body):
        environment.say(f"{shown}: row {line.number} is mapped like any other. If it holds totals or units, remove it.")
    return pd.DataFrame(rows, columns=names, dtype=object)


def _unlike_data(body: list[Line]) -> list[Line]:
    """The first or the last row, if it says "Total", or if it alone has nothing in the first column."""
    ends = body[:1] + body[1:][-1:]
    indented = [line for line in body if line.filled()[0]]
    totals = [line for line in ends if _TOTAL.fullmatch(str(line.cells[line.filled()[0]]).strip())]
    return totals or (indented if len(indented) == 1 and len(body) > 2 and indented[0] in ends else [])


def note_doubtful_columns(table: pd.DataFrame, shown: str) -> None:
    for name, column in table.items():
        days = column.dropna().tolist() if _DATE_NAME.search(str(name)) else []
        if days and all(isinstance(day, int | float) and 20_000 < day < 80_000 for day in days):
            environment.say(f'{shown}: the column "{name}" is read as numbers. If {days[0]} is a date, format it so.')
        texts = [cell.strip() for cell in column if isinstance(cell, str)]
        spelt = [text for text in texts if _SPELT_NUMBER.fullmatch(text)]
        if 2 * len(spelt) > len(texts) and (odd := next((it for it in spelt if not _DECIMAL.fullmatch(it)), None)):
            environment.say(f'{shown}: the column "{name}" stays text, since {brief(odd, 40)} is not a plain number.')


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
