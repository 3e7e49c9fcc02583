"""Tells a value that has only been through a file and a spreadsheet from one that a person has changed."""

from __future__ import annotations

import ast
import io
import math
import re
from datetime import datetime
from decimal import ROUND_DOWN, ROUND_HALF_UP, Context, Decimal
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.readings import number_in
from notebook_agent.base.values import preview, thaw
from notebook_agent.base.wording import storable
from notebook_agent.engine.safety.equality import same_value

_CELL_CHARS = 32_767  # A spreadsheet cuts longer text.
_FORMULA_ERRORS = ("#NAME?", "#VALUE!", "#ERROR!")
FORMULA_STARTS = ("=", "+", "-", "@")
# A workbook spells what XML cannot hold as _x001B_, and so must escape text that only looks like that.
_ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")


def in_workbook(text: str) -> tuple[str, bool]:
    """The text as a cell holds it, and whether its end had to be cut."""
    escaped = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", storable(text).replace("\r\n", "\n"))
    kept = escaped.encode("utf-16-le")[: 2 * _CELL_CHARS].decode("utf-16-le", "ignore")
    return kept, kept != escaped


def unescaped(cell: str) -> str:
    """Undo a workbook's escapes in the text of a cell.

    openpyxl, and so `pandas.read_excel`, leaves a workbook's escapes in the text.
    """
    return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), cell)


def could_become(old: Any, cell: Any) -> bool:
    """Whether saving `old` in a table, opening that in a spreadsheet and reading it back could give `cell`."""
    if isinstance(cell, str) and re.match(r"0\d+$", cell) and cell != str(old):  # It only ever drops leading zeros.
        return False
    if same_value(old, cell):
        return True
    if isinstance(old, str) and cell is None:
        return _reads_as_empty(old)
    spellings = [storable(text) for text in (str(thaw(old)), preview(old))]
    if isinstance(cell, str) and any(_is_same_text(text, cell) for text in spellings):
        return True
    if isinstance(old, dict | list) and isinstance(cell, str):
        return same_value(old, from_printed(cell))
    if respelt_date(old, cell):
        return True
    return _is_rounded(number_in(old), number_in(cell)) or _is_unformatted(old, cell)


def from_printed(cell: str) -> Any:
    """Return the list or the dict that pandas has printed as this text, or else the text.

    Decimals and dates in it become text, as they are in a reply.
    """
    text = re.sub(r"Decimal\(('[^']*')\)", r"\1", cell)
    text = re.sub(
        r"datetime\.date\((\d+), (\d+), (\d+)\)", lambda it: "'{:0>4}-{:0>2}-{:0>2}'".format(*it.groups()), text
    )
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell
    return value if isinstance(value, list | dict) else cell


def _reads_as_empty(text: str) -> bool:
    """Whether pandas reads this text in a CSV as a missing value, as it does "NA" and "null"."""
    saved = pd.DataFrame({"row": [0], "cell": [storable(text)]}).to_csv()
    return bool(pd.read_csv(io.StringIO(saved))["cell"].isna().all())


def _is_same_text(old: str, cell: str) -> bool:
    if cell in _FORMULA_ERRORS:
        return old.startswith(FORMULA_STARTS)
    is_cut = len(cell) == _CELL_CHARS and old.startswith(cell)
    if unescaped(cell) == old or unescaped(cell).replace("\r\n", "\n") == unescaped(in_workbook(old)[0]):
        return True
    return is_cut or cell.replace("\r\n", "\n") in (old.replace("\r\n", "\n"), f"'{old}")


class RespeltDate(NamedTuple):
    old: str
    cell: str
    is_day_first: bool | None  # None if the day and the month are one number.
    could_be_swapped: bool  # In the other order, the cell is another date.


def respelt_date(old: Any, cell: Any) -> RespeltDate | None:
    """Return how the cell spells the old date, if it is that date as some spreadsheet rewrites it.

    2026-01-31 comes back as 1/31/2026 or 31.01.26, and a time loses its seconds.
    """
    if not (isinstance(old, str) and isinstance(cell, str) and re.fullmatch(r"\d\d?[/.]\d\d?[/.]\d{2,4}[ \d:]*", cell)):
        return None
    try:
        when = datetime.fromisoformat(old)
    except ValueError:
        return None
    first, second, year, *clock = map(int, re.findall(r"\d+", cell))
    if year not in (when.year, when.year % 100) or (clock + [0, 0])[:2] != [when.hour, when.minute]:
        return None
    is_day_first, has_slashes = (first, second) == (when.day, when.month), "/" in cell  # With dots, the day is first.
    if not (is_day_first or (has_slashes and (first, second) == (when.month, when.day))):
        return None
    if first == second:
        return RespeltDate(old, cell, None, could_be_swapped=False)
    return RespeltDate(old, cell, is_day_first, could_be_swapped=has_slashes and when.day <= 12)


def _is_rounded(old: Decimal | None, cell: Decimal | None) -> bool:
    """Whether the cell is the old number as a spreadsheet rounds it.

    A spreadsheet keeps 15 digits. In a CSV it writes 6 of a long whole number, and about 10 of a long fraction.
    """
    if old is None or cell is None:
        return False
    if old == old.to_integral_value():
        kept = [Context(15, way).plus(old) for way in (ROUND_DOWN, ROUND_HALF_UP)]
        return cell in kept or (abs(old) >= 10**11 and cell == Context(6, ROUND_HALF_UP).plus(old))
    if math.isclose(old, cell, rel_tol=1e-14):
        return True
    if abs(old) >= 10**11:
        return Context(6, ROUND_HALF_UP).plus(old) == cell
    return len(old.as_tuple().digits) > 12 and math.isclose(old, cell, rel_tol=1e-9, abs_tol=1e-9)


def _is_unformatted(old: Any, cell: Any) -> bool:
    """Whether the cell is the number that the old text spelt, without its formatting.

    A workbook holds "$12.50" as 12.5, and "15%" as 0.15.
    """
    if not isinstance(old, str) or isinstance(cell, str | None) or (number := number_in(old.strip("$€£% "))) is None:
        return False
    return number_in(cell) == (number / 100 if old.endswith("%") else number)
