"""A seal stands for an erased value. It is made of salted hashes, and tells whether another value is that one.

It must match whatever `by_value.same_value` would have matched, or an erased job would look new and write again.
"""

from __future__ import annotations

import json
from datetime import datetime
from decimal import Decimal
from fractions import Fraction
from typing import Any

from notebook_agent.base.readings import as_float32, columns_of, looks_narrowed, reading_of
from notebook_agent.base.values import Data, Frame, digest

_MARK = "$erased"


def seal(value: Any, salt: str) -> Data:
    return {_MARK: json.dumps([salt, _hashed(value, salt)])}


def is_seal(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and isinstance(value.get(_MARK), str)


def stands_for(sealed: Data, value: Any) -> bool:
    if is_seal(value):
        return bool(sealed == value)
    salt, hashed = json.loads(sealed[_MARK])
    return _match(hashed, _hashed(value, salt))


def _hashed(value: Any, salt: str) -> list[Any]:
    """A kind and its parts, in the shape of the value."""

    def hash_of(part: Any) -> str:
        return digest([salt, part])[:16]

    if isinstance(value, Frame):
        return ["table", {hash_of(name): hash_of(list(map(_plain, it))) for name, it in columns_of(value).items()}]
    if isinstance(value, dict):
        return ["dict", {hash_of(name): _hashed(item, salt) for name, item in value.items()}]
    if isinstance(value, list):
        return ["list", [_hashed(item, salt) for item in value]]
    return ["cell", [list(map(hash_of, forms)) for forms in _forms(value)]]


def _forms(value: Any) -> tuple[list[Any], list[Any]]:
    """What a cell is, and what a change of type may make of it."""
    now, retyped = [_plain(value)], [_plain(value)]
    if isinstance(reading := reading_of(value), Decimal):
        number = float(reading)
        retyped += [["float", repr(number)], ["float32", repr(as_float32(number))]]
        now += [["float", repr(number)]] * (type(value) is float) + [["float32", repr(number)]] * looks_narrowed(number)
    return now, retyped


def _plain(cell: Any) -> Any:
    if isinstance(reading := reading_of(cell), Decimal):
        return ["number", str(Fraction(reading))]
    return ["time", _moment(reading)] if isinstance(reading, datetime) else reading


def _moment(time: datetime) -> str:
    return repr(time.timestamp()) if time.tzinfo else time.isoformat()


def _match(a: list[Any], b: list[Any]) -> bool:
    (kind, left), (other_kind, right) = a, b
    if kind != other_kind:
        return False
    if kind == "table":
        shared = left.keys() & right.keys()
        return left == right or (bool(shared) and all(left[name] == right[name] for name in shared))
    if kind == "dict":
        return left.keys() == right.keys() and all(_match(left[name], right[name]) for name in left)
    if kind == "list":
        return len(left) == len(right) and all(map(_match, left, right))
    return bool(set(left[0]) & set(right[1]) or set(left[1]) & set(right[0]))
