"""What a cell says, whichever type it has: "12.50" reads as the number 12.5."""

from __future__ import annotations

import re
import struct
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from notebook_agent.base.values import Data, Frame, clean

_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_WITH_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]{1,2}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_BLANKS = ("", "nan", "None", "<NA>", "NaT")  # What astype(str) makes of an empty cell.
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}


def number_in(value: Any) -> Decimal | None:
    return reading if isinstance(reading := reading_of(value), Decimal) else None


def columns_of(frame: Frame) -> Data:
    table = frame.to_pandas()
    table = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
    return {str(name): clean(table.iloc[:, n].map(str).tolist()) for n, name in enumerate(table.columns)}


def reading_of(value: Any) -> Any:
    if isinstance(value, int | float):
        return Decimal(value if isinstance(value, int) else repr(value))
    if not isinstance(value, str):
        return value
    text = value.strip().replace("\r\n", "\n")
    if text in _BLANKS:
        return None
    if _PLAIN_NUMBER.fullmatch(text) or _WITH_THOUSANDS.fullmatch(text):
        return Decimal(text.replace(",", ""))
    if _WITH_DECIMAL_COMMA.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if _DATE.match(text):
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            return text
    return _TRUTHS.get(text.lower(), text)


def as_float32(number: float) -> float | None:
    """Return the number as a float32 holds it, or None if it is too large. 0.1 becomes 0.10000000149011612."""
    return struct.unpack("f", struct.pack("f", number))[0] if abs(number) < 1e30 else None


def looks_narrowed(number: float) -> bool:
    """Whether it has the long tail of digits that a float32 gives."""
    return len(repr(number)) > 13 and not number.is_integer()


def plain_reading(cell: Any) -> Any:
    """The reading as JSON. Stores hold hashes of it, so it cannot change."""
    reading = reading_of(cell)
    if isinstance(reading, Decimal):
        return ["number", str(Fraction(reading))]
    if isinstance(reading, datetime):
        return ["time", repr(reading.timestamp()) if reading.tzinfo else reading.isoformat()]
    return reading
