"""Compares values by what they say, whichever type a file or a DataFrame has given them.

One odd cell retypes its whole column: 12.5 becomes "12.50", and 7 becomes 7.0. That must not make a row a new job.
"""

from __future__ import annotations

import re
import struct
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from notebook_agent.base.values import Data, Frame, clean, digest, same

_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_WITH_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_WITH_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]{1,2}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_BLANKS = ("", "nan", "None", "<NA>", "NaT")  # What astype(str) makes of an empty cell.
_SEALED = "$erased"
_TRUTHS = {"true": Decimal(1), "false": Decimal(0)}


def same_value(a: Any, b: Any) -> bool:
    if same(a, b):
        return True
    if _is_sealed(a) or _is_sealed(b):
        seal, other = (a, b) if _is_sealed(a) else (b, a)
        return bool(seal == sealed(other, seal[_SEALED].partition(" ")[0]))
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and agree(a, b)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, Frame) and isinstance(b, Frame):
        left, right = _columns(a), _columns(b)
        return not left.keys().isdisjoint(right) and agree(left, right)
    left_reading, right_reading = _reading(a), _reading(b)
    if isinstance(left_reading, Decimal) and isinstance(right_reading, Decimal) and float in (type(a), type(b)):
        x, y = float(left_reading), float(right_reading)
        return x == y or _is_float32_of(x, y) or _is_float32_of(y, x)
    return bool(left_reading == right_reading)


def is_retyped(a: Any, b: Any) -> bool:
    """Like `same_value`, for what a model or a person may have written. There "007" and "7" are two texts."""
    if _is_sealed(a) or _is_sealed(b):
        return same_value(a, b)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_retyped(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(is_retyped, a, b))
    return a == b if isinstance(a, str) and isinstance(b, str) else same_value(a, b)


def agree(a: Data, b: Data) -> bool:
    """Whether every name that both have holds the same value. So an added column changes nothing."""
    return all(same_value(a[name], b[name]) for name in a.keys() & b.keys())


def sealed(value: Any, salt: str) -> Data:
    """A salted hash that stands for an erased value. `same_value` still tells whether another value is that one."""
    return {_SEALED: f"{salt} {digest([salt, _plainly(value)])}"}


def _is_sealed(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and isinstance(value.get(_SEALED), str)


def _plainly(value: Any) -> Any:
    if isinstance(value, Frame):
        return _plainly(_columns(value))
    if isinstance(value, dict):
        return {name: _plainly(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_plainly(item) for item in value]
    if isinstance(reading := _reading(value), Decimal):
        return str(Fraction(reading))
    return reading.isoformat() if isinstance(reading, datetime) else reading


def number_in(value: Any) -> Decimal | None:
    return reading if isinstance(reading := _reading(value), Decimal) else None


def _columns(frame: Frame) -> Data:
    table = frame.to_pandas()
    table = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
    return {str(name): clean(table.iloc[:, n].map(str).tolist()) for n, name in enumerate(table.columns)}


def _reading(value: Any) -> Any:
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


def _is_float32_of(narrowed: float, number: float) -> bool:
    """As 0.10000000149011612 is of 0.1."""
    is_noisy = len(repr(narrowed)) > 13 and not narrowed.is_integer() and abs(number) < 1e30
    return is_noisy and struct.unpack("f", struct.pack("f", number))[0] == narrowed
