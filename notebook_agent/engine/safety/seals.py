"""A seal stands for an erased value. It is made of salted hashes, and tells whether another value is that one.

It must match whatever `equality.same_value` would have matched, or an erased record would look changed.
"""

from __future__ import annotations

import json
from decimal import Decimal
from typing import Any

from notebook_agent.base.readings import as_float32, columns_of, looks_narrowed, plain_reading, reading_of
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


def salt_of(value: Any) -> str:
    return str(json.loads(value[_MARK])[0]) if is_seal(value) else ""


def comparable(value: Any, salt: str) -> str:
    """Text that is equal for a value and for its seal with this salt, so that many can be matched by a dict."""
    return _without_retyping(json.loads(value[_MARK])[1] if is_seal(value) else _hashed(value, salt))


def _without_retyping(hashed: list[Any]) -> str:
    kind, parts = hashed
    if kind == "cell":
        return str(parts[0][0])
    if kind == "dict":
        return digest({name: _without_retyping(part) for name, part in parts.items()})
    return digest(list(map(_without_retyping, parts)) if kind == "list" else parts)


def _hashed(value: Any, salt: str) -> list[Any]:
    """A kind and its parts, in the shape of the value."""

    def hash_of(part: Any) -> str:
        return digest([salt, part])[:16]

    if isinstance(value, Frame):
        return [
            "table",
            {hash_of(name): hash_of(list(map(plain_reading, it))) for name, it in columns_of(value).items()},
        ]
    if isinstance(value, dict):
        return ["dict", {hash_of(name): _hashed(item, salt) for name, item in value.items()}]
    if isinstance(value, list):
        return ["list", [_hashed(item, salt) for item in value]]
    return ["cell", [list(map(hash_of, forms)) for forms in _forms(value)]]


def _forms(value: Any) -> tuple[list[Any], list[Any]]:
    """What a cell is, and what a change of type may make of it."""
    now, retyped = [plain_reading(value)], [plain_reading(value)]
    if isinstance(reading := reading_of(value), Decimal):
        number = float(reading)
        retyped += [["float", repr(number)], ["float32", repr(as_float32(number))]]
        if type(value) is float:
            now.append(["float", repr(number)])
        if looks_narrowed(number):
            now.append(["float32", repr(number)])
    return now, retyped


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
