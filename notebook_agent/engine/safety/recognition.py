"""Finds the earlier runs of a table's rows by their stored values, when a key is first given or its columns change.

A run that has the key's columns belongs to the key that they make. One that lacks them belongs to the row that has the
same used values, or else the same old key. Equal ones are paired in their order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import MISSING, Data, lookup
from notebook_agent.definitions.expressions.template import ROOT
from notebook_agent.engine.safety import keys, seals


@dataclass(frozen=True, slots=True)
class Unplaced:
    """A run that had its key from other columns or from none."""

    run: str
    old_key: str
    values: Data  # Sealed, if it is erased.
    old_columns: tuple[str, ...] = ()  # Empty if it had no key, or if they are not known.


class Recognised(NamedTuple):
    run: str
    key: str
    by_columns: bool = True  # Otherwise it lacks them.
    is_final: bool = True  # Otherwise the row has another run, and a later table may have an equal row for this one.


def recognise(
    earlier: Iterable[Unplaced],
    rows: Mapping[str, Data],
    columns: Sequence[str],
    used: Callable[[Iterable[str]], set[str]],
    has_runs: Callable[[str], bool],
) -> Iterator[Recognised]:
    """Yield the row keys by which the earlier runs are recognised, from their stored values.

    `rows` has the table by key, `used` picks the used ones among some columns, and `has_runs` takes a key.
    """
    used_in_table = used({name for values in rows.values() for name in values} - {ROOT.removesuffix(".")})
    erased, lacking = [], []
    for run in earlier:
        values = [value_under(run.values, name) for name in columns]
        if all(map(keys.is_usable, values)):
            yield Recognised(run.run, keys.joined(values))
        elif all(map(seals.is_seal, values)):
            erased.append((run, tuple(columns)))
        else:
            lacking.append(run)
    for run, equal_rows in _equal_rows(erased, rows):
        yield from (Recognised(run.run, key) for key in equal_rows)
    paired: dict[str, str] = {}  # By the old key, since its runs stay together.
    taken: set[str] = set()
    for run, equal_rows in _likeliest_rows(lacking, rows, used_in_table):
        if paired.get(run.old_key) in equal_rows:
            yield Recognised(run.run, paired[run.old_key], by_columns=False)
        elif free := next((key for key in equal_rows if key not in taken and not has_runs(key)), None):
            paired[run.old_key] = free
            taken.add(free)
            yield Recognised(run.run, free, by_columns=False)
        else:
            yield Recognised(run.run, equal_rows[-1], by_columns=False, is_final=False)


def value_under(values: Data, name: str) -> object:
    """Return a row's value under that name, or under a header that differs from it only in case and spacing."""
    found = lookup(values, name)
    return values.get(column_for(name, values) or name, MISSING) if found is MISSING else found


def _likeliest_rows(
    runs: Sequence[Unplaced], rows: Mapping[str, Data], used: set[str]
) -> Iterator[tuple[Unplaced, list[str]]]:
    """The runs that some rows may be, each with their keys: by the used values, and then by the old key."""
    by_values = [(run, tuple(sorted(used & run.values.keys()))) for run in runs]
    by_old_key = [(run, run.old_columns) for run in runs if set(run.old_columns) <= run.values.keys()]
    found: set[str] = set()
    for wanted in (by_values, by_old_key):
        for run, equal_rows in _equal_rows(((run, names) for run, names in wanted if names), rows):
            if equal_rows and run.run not in found:
                found.add(run.run)
                yield run, equal_rows


def _equal_rows(
    wanted: Iterable[tuple[Unplaced, tuple[str, ...]]], rows: Mapping[str, Data]
) -> Iterator[tuple[Unplaced, list[str]]]:
    """Each run, with the keys of the rows that equal it under the given names."""
    groups: dict[tuple[str, tuple[str, ...]], list[Unplaced]] = defaultdict(list)
    for run, names in wanted:
        groups[seals.salt_of(value_under(run.values, names[0])), names].append(run)
    for (salt, names), runs in groups.items():
        by_hash: dict[str, list[str]] = defaultdict(list)
        for key, row in rows.items():
            by_hash[_hash(row, names, salt)].append(key)
        for run in runs:
            yield run, by_hash[_hash(run.values, names, salt)]


def _hash(values: Data, names: Sequence[str], salt: str) -> str:
    found = (value_under(values, name) for name in names)
    return " ".join(seals.comparable(None if value is MISSING else value, salt) for value in found)
