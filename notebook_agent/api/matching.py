"""`match` and `dedupe`, which `Pipeline` inherits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, overload

from notebook_agent.api.definition import Definition
from notebook_agent.runtime import environment

if TYPE_CHECKING:
    from notebook_agent.api.batch import Batch
    from notebook_agent.api.estimate import Estimate
    from notebook_agent.tables.across.matching import ShortlistMapper


class Matching(Definition):
    _coming_labels: Any = None  # A frame that the batch will be labelled with. It is checked before anything is spent.

    @overload
    def match(self, df: Any, *args: Any, estimate: Literal[False] = False, **options: Any) -> Batch: ...

    @overload
    def match(self, df: Any, *args: Any, estimate: Literal[True], **options: Any) -> Estimate: ...

    def match(  # type: ignore[misc]  # The overloads only say what `estimate` does to the result.
        self,
        df: Any,
        other: Any,
        on: str | Sequence[str] | Mapping[str, str],
        k: int = 10,
        *,
        live: bool = False,
        key: Any = None,
        concurrency: int = 8,
        executor: Any = None,
        fresh: bool = False,
        scenario: str | None = None,
        deferred: bool = False,
        redo: bool = False,
        trial: bool = False,
        max_cost: float | None = None,
        estimate: bool = False,
    ) -> Batch | Estimate:
        """Find each row's matches in another table, with one call a row about the `k` rows that are most like it.

        The prompt sees the row, and `candidates`, each with its columns and a `number`. The reply gains `matches`, a
        list of those numbers.

        Args:
            df: The rows to find matches for, in any table that `map` takes.
            other: The table to find them in. Its index labels must not repeat.
            on: The column that shortlists are drawn by, a list of them, or a dict from those of `df` to `other`'s.
            k: How many candidates a row gets.
            live: Call the model. Otherwise the rows of `Batch.save` answer.
            key: The column of `df`, or a list of columns, whose values name each row's record.
            concurrency: How many rows are worked on at a time, from 1 to 1000.
            executor: A Dask client or a `concurrent.futures.Executor`, for the model calls.
            fresh: Ask the model again, although an earlier reply could be reused.
            scenario: Offline, the saved batch to answer from.
            deferred: Queue the calls in Message Batches, at half price. `Batch.wait` collects them.
            redo: Run the rows that were finished earlier again, as `map` does.
            trial: With `live`, keep the runs apart from the records, as `map` does.
            max_cost: The most dollars that this job may spend, however often it is run or resumed.
            estimate: Spend nothing, and return the ceiling of what a live run would cost.

        Returns:
            The `Batch`, or with `estimate` an `Estimate`. The frame's `matches` is a list of index labels of `other`,
            and is missing for a row that has no answer.

        Raises:
            UsageError: A table lacks a column or has one that we need the name of, or the prompt lists no candidates.
            ProjectError: A definition is broken, or the skill cannot run live. Nothing is spent.
            RunFailed: The batch stopped because every row would fail. Its `run` is the batch so far.

        Example:
            >>> same.match(vendors, master, on="name", live=True).frame["matches"]
        """
        from notebook_agent.tables.across.matching import MatchMapper
        from notebook_agent.tables.given_table import as_frame
        from notebook_agent.tables.mapper import MapOptions

        options = self._checked(MapOptions(key, live, concurrency, fresh, scenario, deferred, redo, max_cost), estimate)
        job = (self._context, self.name, self._variant_for(trial, options.live), as_frame(df, "match"), options)
        return self._carry_out(MatchMapper(*job, as_frame(other, "match"), on, k), executor, estimate)

    @overload
    def dedupe(self, df: Any, *args: Any, estimate: Literal[False] = False, **options: Any) -> Batch: ...

    @overload
    def dedupe(self, df: Any, *args: Any, estimate: Literal[True], **options: Any) -> Estimate: ...

    def dedupe(  # type: ignore[misc]  # The overloads only say what `estimate` does to the result.
        self,
        df: Any,
        on: str | Sequence[str],
        k: int = 10,
        *,
        live: bool = False,
        key: Any = None,
        concurrency: int = 8,
        executor: Any = None,
        fresh: bool = False,
        scenario: str | None = None,
        deferred: bool = False,
        redo: bool = False,
        trial: bool = False,
        max_cost: float | None = None,
        estimate: bool = False,
    ) -> Batch | Estimate:
        """Match a table with itself, as `match` does, and join the rows that match into clusters.

        It asks in rounds, and leaves out each pair that has an answer or is in one cluster already.

        Args:
            df: Any table that `map` takes. Its index labels must not repeat.
            on: The column that shortlists are drawn by, or a list of them.
            k: The most candidates that a row gets.
            live: Call the model. Otherwise the rows of `Batch.save` answer.
            key: The column, or a list of columns, whose values name each row's record.
            concurrency: How many rows are worked on at a time, from 1 to 1000. It changes no question.
            executor: A Dask client or a `concurrent.futures.Executor`, for the model calls.
            fresh: Ask the model again, although an earlier reply could be reused.
            scenario: Offline, the saved batch to answer from.
            deferred: Queue each round in Message Batches, at half price. `Batch.wait` goes through the rounds.
            redo: Run the rows that were finished earlier again, as `map` does.
            trial: With `live`, keep the runs apart from the records, as `map` does.
            max_cost: The most dollars that all the rounds may spend, however often they are run or resumed.
            estimate: Spend nothing, and return the ceiling of what a live run would cost.

        Returns:
            The `Batch`, or with `estimate` an `Estimate`. Duplicates share a number in the frame's `cluster`, and
            `Batch.conflicts` has the clusters whose answers contradict each other.

        Raises:
            UsageError: The table lacks a column or has one that we need the name of, or the prompt lists no candidates.
            ProjectError: A definition is broken, or the skill cannot run live. Nothing is spent.
            RunFailed: The batch stopped because every row would fail. Its `run` is the batch so far.

        Example:
            >>> same.dedupe(master, on="name", live=True).frame["cluster"]
        """
        from notebook_agent.tables.across.deduping import DedupeMapper
        from notebook_agent.tables.given_table import as_frame
        from notebook_agent.tables.mapper import MapOptions

        options = self._checked(MapOptions(key, live, concurrency, fresh, scenario, deferred, redo, max_cost), estimate)
        job = (self._context, self.name, self._variant_for(trial, options.live), as_frame(df, "dedupe"), options)
        return self._carry_out(DedupeMapper(*job, on, k), executor, estimate)

    def _carry_out(self, mapper: ShortlistMapper, executor: Any, estimate: bool) -> Batch | Estimate:
        from notebook_agent.api.batch import Batch
        from notebook_agent.tables.across import match_labels, saved_verdicts

        if mapper.live and self._coming_labels is not None:
            match_labels.check(mapper, self._coming_labels)
        if environment.boolean(estimate, "estimate"):
            return self._estimate_of(mapper)
        fault = mapper.start(executor)
        if not mapper.live:
            saved_verdicts.restore(mapper)
        return Batch(mapper)._finish(fault)

    def _estimate_of(self, mapper: ShortlistMapper) -> Estimate:
        import pandas as pd

        from notebook_agent.api.estimate import of_job
        from notebook_agent.tables.estimating import Job

        rows, labels = mapper.questions(), mapper.table.index
        asked = [at for at, row in enumerate(rows) if not row.error and row.guess is None]
        table = pd.DataFrame([rows[at].data for at in asked], index=labels[asked], dtype=object)
        tried = self._variant_for(trial=True, is_live=True)
        found = of_job(Job(self._context, self.name, mapper.variant, tried, table, mapper.options), None)
        unusable = labels[[at for at, row in enumerate(rows) if row.error]].tolist()
        return replace(found, rows=len(rows), unusable=unusable, _can_sample=False)
