"""Reads the labels of a match as verdicts on the rows of today's tables.

A label's numbers count only in its own copy of the candidates. Those are found again by their values, since a number,
and an index label too, may name another row by now.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import Data, digest, untyped
from notebook_agent.definitions.schemas.matches import CANDIDATES, COUNT, MATCHES, NUMBER
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine.labels import Label
from notebook_agent.runtime.context import Context
from notebook_agent.store import labels as label_store
from notebook_agent.tables import labelled_rows
from notebook_agent.tables.across.shortlists import Candidates
from notebook_agent.tables.rows import Row


class Matched(Protocol):
    """What is read here of the mapper of a `match` or a `dedupe`."""

    context: Context
    pipeline: Pipeline
    live: bool
    key_columns: tuple[str, ...]
    rows: list[Row]
    candidates: Candidates
    offered: list[list[int]]
    is_within_one_table: bool
    offline_labels: list[Label]

    @property
    def finders(self) -> tuple[Finder, Finder]: ...


class Verdict(NamedTuple):
    """What a person has said of one row. Rows and candidates are positions in their tables."""

    at: int
    seen: list[int]
    matches: list[int]
    label: Label

    @property
    def has_lost_a_match(self) -> bool:
        """Whether a candidate that the person chose has changed or gone."""
        return len(self.matches) < len(set(self.label.value.get(MATCHES, ())))

    @property
    def has_lost_a_candidate(self) -> bool:
        return len(self.seen) < len(self.label.data[CANDIDATES])


class Finder:
    """Finds a table's rows by all their values. If one has changed, those that `telling` names will do."""

    def __init__(self, rows: Sequence[Row], telling: set[str]) -> None:
        sources = rows[0].sources if rows else {}
        self._headers = list(dict.fromkeys(sources.values()))
        self._telling = sorted({sources.get(name, name) for name in telling}.intersection(self._headers))
        self._columns: dict[str, str | None] = {name: name for name in self._headers}
        self._columns.update(sources)
        self._by_all: dict[str, list[int]] = defaultdict(list)
        self._by_telling: dict[str, list[int]] = defaultdict(list)
        for at, row in enumerate(rows):
            self._by_all[self._hash(row.data, self._headers)].append(at)
            self._by_telling[self._hash(row.data, self._telling)].append(at)

    def _hash(self, data: Data, columns: list[str]) -> str:
        for name in data.keys() - self._columns.keys():  # An earlier prompt may have spelt a header otherwise.
            self._columns[name] = column_for(name, self._headers)
        cells = {self._columns[name]: value for name, value in data.items() if value is not None}
        cells |= {name: data[name] for name in columns if data.get(name) is not None}
        return digest(untyped([cells.get(column, "") for column in columns]))

    def fingerprints(self) -> list[str]:
        """Return a name for each row, from what tells it and its place among rows that are alike."""
        names = {at: f"{name[:16]}.{n}" for name, alike in self._by_telling.items() for n, at in enumerate(alike)}
        return [names[at] for at in range(len(names))]

    def equal(self, data: Data) -> list[int]:
        return self._by_all.get(self._hash(data, self._headers), [])

    def changed(self, data: Data) -> list[int]:
        """Return the one row that this has become, or none."""
        alike = self._by_telling.get(self._hash(data, self._telling), [])
        return alike if len(alike) == 1 and not self.equal(data) else []


def finders(mapper: Matched) -> tuple[Finder, Finder]:
    """Return one for the rows and one for the candidates. A row is told by its key, `on` and what the prompt reads."""

    def finder(rows: Sequence[Row], compared: Sequence[str]) -> Finder:
        sources = rows[0].sources if rows else {}
        named = {column_for(name, list(sources.values())) or name for name in compared}
        return Finder(rows, used_columns(mapper.pipeline, sources) | named)

    on = mapper.candidates.on
    return finder(mapper.rows, [*on, *mapper.key_columns]), finder(mapper.candidates.rows, list(on.values()))


def _labels(mapper: Matched) -> list[Label]:
    labelled_rows.catch_up(mapper.rows)
    if mapper.live:
        kept = [each.label for each in label_store.of_pipeline(mapper.context.database, mapper.pipeline.names)]
    else:
        kept = mapper.offline_labels
    return [label for label in kept if COUNT in label.data and isinstance(label.value, dict)]


def of(mapper: Matched) -> list[Verdict]:
    """Return the verdicts on the batch's rows, oldest first."""
    kept = _labels(mapper)
    runs = {row.session.id: at for at, row in enumerate(mapper.rows) if row.session} if kept else {}
    found = []
    for label in kept:
        rows = mapper.finders[0]
        # Of equal rows, the one whose run was labelled is meant. Once that run is gone, they cannot be told apart.
        for at in [runs[label.run]] if label.run in runs else rows.equal(label.data) or rows.changed(label.data):
            if seen := dict(_candidates(mapper, at, label)):  # With none, the label is about another table.
                matches = [position for position, number in seen.items() if number in label.value.get(MATCHES, ())]
                found.append(Verdict(at, list(seen), sorted(matches), label))
    return found


def _candidates(mapper: Matched, at: int, label: Label) -> Iterator[tuple[int, int]]:
    """Yield the position of each of the label's candidates that is still there, and the number that it had."""
    finder, offered = mapper.finders[1], mapper.offered[at]
    taken = {at} if mapper.is_within_one_table else set()
    listed = label.data[CANDIDATES]
    became = Counter(position for each in listed for position in finder.equal(each) or finder.changed(each))
    for each in listed:
        places = finder.equal(each) or [position for position in finder.changed(each) if became[position] == 1]
        free = [position for position in (*offered, *places) if position in places and position not in taken]
        if free:
            taken.add(free[0])
            yield free[0], each[NUMBER]


def latest(mapper: Matched) -> dict[int, Verdict]:
    return {verdict.at: verdict for verdict in of(mapper)}


def lapsed(mapper: Matched, matches: Sequence[list[int] | None]) -> list[int]:
    """Return the rows whose `matches` a person has checked, but for values that have changed since.

    That is the row itself, which only its key then finds, or a chosen candidate, or one that may be back as a match.
    """
    standing = latest(mapper)
    found = {
        at
        for at, each in standing.items()
        if each.has_lost_a_match or (each.has_lost_a_candidate and not set(matches[at] or ()) <= set(each.seen))
    }
    unlabelled = {row.key: at for at, row in enumerate(mapper.rows) if at not in standing}
    for label in _labels(mapper) if mapper.key_columns else ():
        at = unlabelled.get(label.key or "") if label.key_columns == mapper.key_columns else None
        if at is not None and _is_of_same_table(mapper, at, label):
            found.add(at)
    return sorted(found)


def _is_of_same_table(mapper: Matched, at: int, label: Label) -> bool:
    """Whether one of the label's candidates is still there, or they have the columns that the row's have now."""
    then, now = (data.get(CANDIDATES, ()) for data in (label.data, mapper.rows[at].data))
    return any(_candidates(mapper, at, label)) or bool(then and now and then[0].keys() == now[0].keys())


def overruled(said: list[int] | None, verdict: Verdict | None) -> list[int] | None:
    """Return a row's matches, given the model's. "None of these" says nothing of a candidate that came later."""
    if verdict is None:
        return said
    return verdict.matches or [position for position in said or () if position not in verdict.seen]


def on_pairs(mapper: Matched) -> dict[tuple[int, int], bool]:
    """Return the last word on whether two rows of one table are the same. The earlier row comes first."""
    return {
        (min(each.at, other), max(each.at, other)): other in each.matches for each in of(mapper) for other in each.seen
    }


def word_for(said: list[int], offered: list[int], verdict: Verdict | None) -> str | None:
    """Return what a person made of the model's matches.

    It is None if their own choice has changed or gone, or while the model has chosen a candidate unseen by them.
    """
    if verdict is None or verdict.has_lost_a_match:
        return None
    if any(position in offered and position not in verdict.seen for position in said):
        return None
    return (
        "confirmed" if verdict.matches == [position for position in said if position in verdict.seen] else "corrected"
    )
