"""`dedupe`: matches a table with itself, in rounds, and joins the rows that match into clusters."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any

import pandas as pd

from notebook_agent.base.values import digest
from notebook_agent.base.wording import count
from notebook_agent.definitions.parts import Variant
from notebook_agent.definitions.schemas.matches import MATCHES
from notebook_agent.engine import labels
from notebook_agent.engine.safety.rows import Keep
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.row_runs import RowRuns
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.tables import result_frame
from notebook_agent.tables.across import shortlists, verdicts
from notebook_agent.tables.across.matching import ShortlistMapper
from notebook_agent.tables.mapper import AddedColumn, MapOptions
from notebook_agent.tables.rows import Row

CLUSTER = "cluster"


class Answers:
    """What has been said of pairs of rows, and the clusters that follow."""

    def __init__(self, size: int) -> None:
        from scipy.cluster.hierarchy import DisjointSet

        self.clusters: Any = DisjointSet(range(size))
        self.is_same: dict[tuple[int, int], bool] = {}  # The earlier row comes first.

    def add(self, at: int, offered: Sequence[int], chosen: Sequence[int]) -> None:
        for other in offered:
            self.is_same[min(at, other), max(at, other)] = other in chosen
        for other in chosen:
            self.clusters.merge(at, other)

    def overruled(self, by_people: dict[tuple[int, int], bool]) -> Answers:
        """Return these answers under people's. No chain of the model's joins rows that a person has told apart."""
        if not by_people:
            return self
        found = Answers(len(self.clusters))
        apart: dict[int, set[int]] = defaultdict(set)  # For the root of a cluster, the rows that must stay out of it.
        for one, other in (pair for pair, is_same in by_people.items() if not is_same):
            apart[one].add(other)
            apart[other].add(one)
        for pair, is_same in (by_people | self.is_same | by_people).items():  # People's come first, and count.
            ours, theirs = found.clusters[pair[0]], found.clusters[pair[1]]
            if is_same and ours != theirs:
                if pair not in by_people and any(found.clusters[row] == theirs for row in apart[ours]):
                    continue
                found.clusters.merge(*pair)
                apart[found.clusters[ours]] = apart[ours] | apart[theirs]
            found.is_same[pair] = is_same
        return found

    def has_settled(self, one: int, other: int) -> bool:
        return (min(one, other), max(one, other)) in self.is_same or bool(self.clusters.connected(one, other))

    def contradicted(self) -> list[tuple[int, int]]:
        """Return the pairs that were said to differ, and that other answers have put in one cluster."""
        return sorted(pair for pair, is_same in self.is_same.items() if not is_same and self.clusters.connected(*pair))

    def numbers(self) -> list[int]:
        """Return the cluster of each row. They count from 0, in the order of their first rows."""
        seen: dict[int, int] = {}
        return [seen.setdefault(self.clusters[at], len(seen)) for at in range(len(self.clusters))]


def in_rounds(shortlisted: Sequence[Sequence[int]], order: Sequence[int]) -> list[list[int]]:
    """Group the rows so that none is asked together with one that it lists, or that lists it.

    Of two such rows, the one that is earlier in `order` goes first. So a new row reorders no others.
    """
    rounds: list[list[int]] = []
    placed: dict[int, int] = {}
    earliest = [0] * len(order)
    for at in order:
        placed[at] = own = max([earliest[at], *(placed[other] + 1 for other in shortlisted[at] if other in placed)])
        for other in shortlisted[at]:
            earliest[other] = max(earliest[other], own + 1)
        if own == len(rounds):
            rounds.append([])
        rounds[own].append(at)
    return rounds


class DedupeMapper(ShortlistMapper):
    """A round's questions follow from the model's answers in the rounds before it, and never from timing.

    So each start goes through the rounds from the first, and finds the questions that were paid for or saved.
    """

    verb = "dedupe"
    is_within_one_table = True

    def __init__(
        self,
        context: Context,
        name: str,
        variant: Variant,
        table: pd.DataFrame,
        options: MapOptions,
        on: object,
        k: object,
    ) -> None:
        super().__init__(context, name, variant, table, options)
        if options.deferred and options.fresh:  # Each call that came to collect would pay for the first round again.
            raise UsageError("dedupe asks in rounds, so it cannot be both deferred and fresh.", next_step="Choose one.")
        pairs = shortlists.column_pairs(on)
        if any(own != other for own, other in pairs.items()):
            raise UsageError("dedupe compares a column with itself, so on takes a name or a list of names.")
        self.candidates = shortlists.Candidates(table, self.pipeline, pairs, k, "the table")
        self.shortlisted = self.candidates.shortlists(None, context.workspace.settings.embedding)
        # In the table's own order, sorted rows would each wait for the one before.
        order = sorted(range(len(self.rows)), key=lambda at: digest(list(self.candidates.order(at))))
        self._rounds = in_rounds(self.shortlisted, order)
        self._unasked = list(self.rows)
        self._asked: dict[tuple[int, ...], Row] = {}  # By the positions of the row and its candidates.
        self.offered = [[] for _ in self.rows]

    def _each_round(self, answers: Answers) -> Iterator[list[int]]:
        """Give each round's rows the candidates that `answers` leaves open, and yield those that have any."""
        self.rows, self.offered = list(self._unasked), [[] for _ in self.rows]
        for positions in self._rounds:
            for at in positions:
                self.offered[at] = [other for other in self.shortlisted[at] if not answers.has_settled(at, other)]
                if (question := (at, *self.offered[at])) not in self._asked:
                    self._asked[question] = self.row_for(self._unasked[at], self.offered[at])
                self.rows[at] = self._asked[question]
            yield [at for at in positions if self.offered[at]]

    def start(
        self, executor: Any = None, again: bool = False, only: Sequence[Row] | None = None
    ) -> BaseException | None:
        """Go through the rounds, until one has rows that neither have an answer nor have failed."""
        answers = Answers(len(self.rows))
        try:
            for number, positions in enumerate(self._each_round(answers), 1):
                self.title = f"Round {number} of {len(self._rounds)}"
                asked = [self.rows[at] for at in positions]
                fault = super().start(executor, again, asked)
                if fault or self.stopped or not all(map(_has_ended, asked)):
                    return fault
                for at in positions:
                    if (chosen := self.chosen(at)) is not None:
                        answers.add(at, self.offered[at], chosen)
        except KeyboardInterrupt as interrupt:
            self._halt(interrupt)
            return None
        if self._own_allowance:
            self._own_allowance.finish()
        return None

    def wait(self, timeout: float | None, every: float) -> BaseException | None:
        """Collect each round, and queue the next."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            fault = super().wait(max(0.0, deadline - time.monotonic()), every)
            if fault or self.stopped or self.queued():
                return fault
            fault = self.start()
            if fault or self.stopped or not self.queued():
                return fault

    def questions(self) -> list[Row]:
        """Return the rows with the candidates that stored answers leave open. No run is started."""
        answers = Answers(len(self.rows))
        setup = RunSetup.of_definitions(self.context, self.name, self._variant)
        for positions in self._each_round(answers):
            if environment.is_forced_offline():
                continue
            table = {self.rows[at].key: self.rows[at].data for at in positions}
            stored = RowRuns(setup, table, self.key_columns, only_looks=True)
            for at in positions:
                choice, said = stored.look(self.rows[at].key, fresh=self._options.fresh).choice, None
                if isinstance(choice, Keep) and choice.run.status == "completed":
                    said = labels.last_output(choice.run.state)
                # Whatever the answer will be, it settles these pairs.
                answers.add(at, self.offered[at], self.numbered(at, said.output) if said else [])
        return self.rows

    def _model_answers(self) -> Answers:
        answers = Answers(len(self.rows))
        for at, offered in enumerate(self.offered):
            if (chosen := self.chosen(at)) is not None:
                answers.add(at, offered, chosen)
        return answers

    def answers(self) -> Answers:
        """Return the answers as they stand, with people's corrections."""
        by_people = verdicts.on_pairs(self)
        return self._model_answers().overruled(by_people)

    def model_matches(self) -> list[list[int] | None]:
        return self._linked(self._model_answers(), ())

    def matches(self) -> list[list[int] | None]:
        return self._linked(self.answers(), verdicts.latest(self))

    def _linked(self, answers: Answers, labelled: Container[int]) -> list[list[int] | None]:
        linked: list[list[int]] = [[] for _ in self.rows]
        for one, other in sorted(pair for pair, is_same in answers.is_same.items() if is_same):
            linked[one].append(other)
            linked[other].append(one)
        # With no answer of its own, a row that nothing has matched is not known to be alone.
        return [it if it or at in labelled or self.chosen(at) is not None else None for at, it in enumerate(linked)]

    def added_columns(self) -> dict[str, AddedColumn]:
        columns = super().added_columns()
        numbered = zip(self.answers().numbers(), columns[MATCHES].cells, strict=True)
        return columns | {CLUSTER: AddedColumn("Int64", [None if found is None else n for n, found in numbered])}

    def conflicts(self) -> pd.DataFrame:
        """Return a row for each cluster that holds rows which were said to differ."""
        answers = self.answers()
        numbers, apart = answers.numbers(), dict[int, list[tuple[int, int]]]()
        for pair in answers.contradicted():
            apart.setdefault(numbers[pair[0]], []).append(pair)
        records = [
            (
                cluster,
                self.labels_of(sorted(answers.clusters.subset(pairs[0][0]))),
                [tuple(self.candidates.labels[at] for at in pair) for pair in pairs],
            )
            for cluster, pairs in sorted(apart.items())
        ]
        return pd.DataFrame(records, columns=[CLUSTER, "rows", "said_to_differ"])

    def notes(self) -> list[str]:
        clusters = self.added_columns()[CLUSTER].cells
        sizes = Counter(cluster for cluster in clusters if cluster is not None)
        notes = [f"{count(len(sizes), 'cluster')}, {sum(size > 1 for size in sizes.values()):,} with duplicates."]
        if unknown := clusters.count(None):
            notes.append(f"With no answer, and so no cluster yet: {count(unknown, 'row')}.")
        if self.queued():
            notes.append(f"{self.title} is queued. Each dedupe goes one round further, and .wait() to the end.")
        if conflicts := len(self.conflicts()):
            where = "the column conflict of --out (.conflicts)"
            notes.append(f"The answers contradict each other in {count(conflicts, 'cluster')}: see {where}.")
        return notes + super().notes()


def _has_ended(row: Row) -> bool:
    return result_frame.outcome(row).status in ("completed", "failed", "skipped")
