"""Compares values by what they say, whichever type a file or a DataFrame has given them.

One odd cell retypes its whole column: 12.5 becomes "12.50", and 7 becomes 7.0. That is no change.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from notebook_agent.base.readings import as_float32, columns_of, looks_narrowed, number_in, reading_of
from notebook_agent.base.values import Frame, same
from notebook_agent.engine.safety.seals import is_seal, stands_for


def same_value(a: Any, b: Any) -> bool:
    if same(a, b):
        return True
    if is_seal(a) or is_seal(b):
        return stands_for(a, b) if is_seal(a) else stands_for(b, a)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_value(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, Frame) and isinstance(b, Frame):
        left, right = columns_of(a), columns_of(b)
        shared = left.keys() & right.keys()
        return bool(shared) and all(same_value(left[name], right[name]) for name in shared)
    left_reading, right_reading = reading_of(a), reading_of(b)
    if isinstance(left_reading, Decimal) and isinstance(right_reading, Decimal) and float in (type(a), type(b)):
        x, y = float(left_reading), float(right_reading)
        return x == y or _is_float32_of(x, y) or _is_float32_of(y, x)
    return bool(left_reading == right_reading)


def same_as_spelt(a: Any, b: Any) -> bool:
    """Like `same_value`, but two texts that spell a number differently are two, as "007" and "7" may be."""
    if is_seal(a) or is_seal(b):
        return same_value(a, b)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(same_as_spelt(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_as_spelt, a, b))
    if isinstance(a, str) and isinstance(b, str) and number_in(a) is not None:
        return a.strip() == b.strip()
    return same_value(a, b)


def _is_float32_of(narrowed: float, number: float) -> bool:
    return looks_narrowed(narrowed) and as_float32(number) == narrowed
