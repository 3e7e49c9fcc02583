"""Finds the earlier runs of a table's rows by their stored values, when a key is first given or its columns change.

A run that has the key's columns belongs to the key that they make. One that lacks them belongs to the row that has the
same used values, and equal ones are paired in their order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from notebook_agent.base.values import MISSING, Data, lookup
from notebook_agent.definitions.template import ROOT
from notebook_agent.engine.safety import keys, seals


@dataclass(frozen=True, slots=True)
class Unplaced:
    """A run that has written or asked, and had its key from other columns or from none."""

    run: str
    old_key: str
    values: Data  # Sealed, if it is erased.


def recognise(
    earlier: Iterable[Unplaced],
    rows: Mapping[str, Data],
    columns: Sequence[str],
    used: Callable[[Iterable[str]], set[str]],
) -> Iterator[tuple[str, str]]:
    """Pairs of a run and its key. `rows` has the table by key, and `used` picks the used ones among some columns."""
    in_table = used({name for values in rows.values() for name in values} - {ROOT.removesuffix(".")})
    to_compare: dict[tuple[str, tuple[str, ...]], list[Unplaced]] = defaultdict(list)
    for run in earlier:
        values = [lookup(run.values, name) for name in columns]
        if all(map(keys.is_usable, values)):
            yield run.run, keys.joined(values)
        elif names := (columns if all(map(seals.is_seal, values)) else sorted(in_table & run.values.keys())):
            to_compare[seals.salt_of(run.values[names[0]]), tuple(names)].append(run)
    paired: dict[str, str] = {}  # By the old key.
    taken: set[str] = set()
    for (salt, names), runs in to_compare.items():
        alike: dict[str, list[str]] = defaultdict(list)
        for key, row in rows.items():
            alike[_hash(row, names, salt)].append(key)
        for run in runs:
            found = alike[_hash(run.values, names, salt)]
            if found and paired.get(run.old_key) not in found:
                paired[run.old_key] = next((key for key in found if key not in taken), found[-1])
                taken.add(paired[run.old_key])
            if found:
                yield run.run, paired[run.old_key]


def _hash(values: Data, names: Sequence[str], salt: str) -> str:
    found = (lookup(values, name) for name in names)
    return " ".join(seals.comparable(None if value is MISSING else value, salt) for value in found)
