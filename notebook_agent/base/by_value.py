"""Compares values by what they say, whichever type a file or a DataFrame has given them.

One odd cell retypes its whole column: 12.5 becomes "12.50", and 7 becomes 7.0. That must not make a row a new job.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from notebook_agent.base.readings import as_float32, columns_of, looks_narrowed, reading_of
from notebook_agent.base.seals import is_seal, stands_for
from notebook_agent.base.values import Data, Frame, same


def same_value(a: Any, b: Any) -> bool:
    if same(a, b):
        return True
    if is_seal(a) or is_seal(b):
        return stands_for(a, b) if is_seal(a) else stands_for(b, a)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and agree(a, b)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    if isinstance(a, Frame) and isinstance(b, Frame):
        left, right = columns_of(a), columns_of(b)
        return not left.keys().isdisjoint(right) and agree(left, right)
    left_reading, right_reading = reading_of(a), reading_of(b)
    if isinstance(left_reading, Decimal) and isinstance(right_reading, Decimal) and float in (type(a), type(b)):
        x, y = float(left_reading), float(right_reading)
        return x == y or _is_float32_of(x, y) or _is_float32_of(y, x)
    return bool(left_reading == right_reading)


def is_retyped(a: Any, b: Any) -> bool:
    """Like `same_value`, for what a model or a person may have written. There "007" and "7" are two texts."""
    if is_seal(a) or is_seal(b):
        return same_value(a, b)
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(is_retyped(a[name], b[name]) for name in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(is_retyped, a, b))
    return a == b if isinstance(a, str) and isinstance(b, str) else same_value(a, b)


def agree(a: Data, b: Data) -> bool:
    """Whether every name that both have holds the same value. So an added column changes nothing."""
    return all(same_value(a[name], b[name]) for name in a.keys() & b.keys())


def _is_float32_of(narrowed: float, number: float) -> bool:
    return looks_narrowed(narrowed) and as_float32(number) == narrowed
