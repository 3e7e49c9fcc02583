"""How values become a record's key, and which keys count as one. Stores hold these, so the rules cannot change."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from decimal import Context, Decimal

from notebook_agent.base import file_value
from notebook_agent.base.values import Data, digest, untyped
from notebook_agent.base.wording import storable

CONTENT_KEY_CHARS = 16
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TIME = re.compile(r"(?<![^,])(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d[-+.:\d]*)(?![^,])")


def given_key(value: object) -> str:
    """The key of a row or an item that has this value under `key`."""
    if isinstance(value, file_value.File):
        return storable(file_value.identity(value))
    return storable(str(untyped(value)).strip())


def is_usable(value: object) -> bool:
    return isinstance(value, str | int | float | file_value.File) and bool(given_key(value))


def joined(values: Sequence[object]) -> str:
    """The key that one or several values make. Several are written as a line of a CSV: `C1,2026-10`."""
    parts = list(map(given_key, values))
    if len(parts) == 1:
        return parts[0]
    return ",".join('"' + part.replace('"', '""') + '"' if {",", '"'} & set(part) else part for part in parts)


def with_plain_times(key: str) -> str:
    """Return the key with each time in one spelling.

    A time is the same key with a space or with a T, and midnight is the same as its date.
    """
    return _TIME.sub(lambda time: time[1] if time[2] == "00:00:00" else f"{time[1]} {time[2]}", key)


def loose(key: str) -> str:
    """What a record is looked up by. It is also the same for 7 and "007"."""
    return ",".join(map(_as_number, with_plain_times(key).split(",")))


def _as_number(part: str) -> str:
    return f"{Decimal(part).normalize(Context(prec=len(part))):f}" if _NUMBER.fullmatch(part) else part


def twins(keys: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """For the keys of one table, the others that are `loose`ly the same. A table that has both shows them to be two."""
    groups: dict[str, list[str]] = defaultdict(list)
    for key in keys:
        groups[loose(key)].append(key)
    alike = (group for group in groups.values() if len(group) > 1)
    return {key: tuple(other for other in group if other != key) for group in alike for key in group}


def content_key(data: Data) -> str:
    """What stands for the key of a batch's row that has none."""
    return digest(untyped(data))


def keyless_rows(contents: Iterable[str], suffixes: Sequence[str] = ()) -> list[str]:
    """The keys of rows or items with these `content_key`s. Equal ones are told apart by their order."""
    seen: Counter[tuple[str, str]] = Counter()
    keys = []
    for at, content in enumerate(contents):
        suffix = suffixes[at] if suffixes else ""
        keys.append(f"{content[:CONTENT_KEY_CHARS]}-{seen[content, suffix]}{suffix}")
        seen[content, suffix] += 1
    return keys


def key_for_fork(record_key: str | None, row: str | None, data: Data) -> str | None:
    """Return the record key that a fork of this run gets, or None.

    A fork belongs to its parent's record, unless nobody gave that a key.
    """
    return None if row and (record_key or row).startswith(content_key(data)[:CONTENT_KEY_CHARS]) else record_key
