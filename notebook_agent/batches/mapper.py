"""Works through the rows of a batch, many at a time, and stops for what would hit them all."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import pandas as pd

from notebook_agent.batches import rows
from notebook_agent.batches.recorded_rows import RecordedRows
from notebook_agent.batches.rows import Row
from notebook_agent.batches.spending import Spending
from notebook_agent.engine.state import State
from notebook_agent.errors import Busy, DecisionError, Error, Overtaken, UsageError
from notebook_agent.offline.cases import Case
from notebook_agent.runtime import progress
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import Runner, earlier_writes
from notebook_agent.runtime.run_setup import Setup, every_gate
from notebook_agent.store import queries


def _is_worth_resuming(state: State, limits: str) -> bool:
    """A whole reply that was paid for and was no use would be no use again, unless max_tokens has changed."""
    if state.status != "failed" or state.ending is None:
        return state.status == "ready"
    was_paid = "input_tokens" in (state.ending.body.get("meter") or {})
    tried_with = [event.body.get("limits") for event in state.events if event.kind in ("started", "retried")]
    return state.ending.body["cause"] != "invalid" and not (was_paid and tried_with[-1:] == [limits])


class Mapper:
    def __init__(
        self,
        context: Context,
        name: str,
        table: pd.DataFrame,
        *,
        key: Any,
        live: bool,
        concurrency: int,
        fresh: bool,
        scenario: str | None,
    ) -> None:
        if isinstance(concurrency, bool) or not isinstance(concurrency, int) or not 1 <= concurrency <= 1000:
            raise UsageError(f"concurrency takes a whole number from 1 to 1000, not {concurrency!r}.")
        self.context, self.name, self.live = context, name, live
        self._fresh, self._scenario = fresh, scenario
        self.rows, self.table = rows.read(table, key), table.copy()
        self.pipeline = context.pipeline(name)
        self._concurrency = concurrency
        self.stopped = ""  # Why the last piece of work ended before its last row.
        self._fault: BaseException | None = None

    def setup(self) -> Setup:
        return Setup.of_definitions(self.context, self.name)

    def start(self, executor: Any = None) -> BaseException | None:
        """Begin the rows that have no run yet."""
        if not (chosen := [row for row in self.rows if row.runner is None]):
            return None
        setup = self.setup()
        if executor is not None:
            from notebook_agent.live.workers import Workers

            setup = setup._replace(workers=Workers(executor, setup.settings.modules))
        rows.refuse_missing_columns(setup.pipeline, self.table)
        if not self.live:
            recorded = RecordedRows(setup, self._scenario)
            return self.work(chosen, lambda row: self._start_offline(setup, row, recorded))
        setup.refuse_unready()
        known, limits = queries.keys(self.context.database, self.name), setup.limits
        return self.work(chosen, lambda row: self._start_live(setup, row, known, limits))

    def _start_offline(self, setup: Setup, row: Row, recorded: RecordedRows) -> None:
        if not row.error and isinstance(case := recorded.case_for(row), Case):
            setup = setup._replace(case=case)
            row.runner = Runner.create(setup, row.data)
            row.runner.row = case
            self.resume(row, setup)

    def _start_live(self, setup: Setup, row: Row, known: set[str], limits: str) -> None:
        if row.error:
            return
        key = f"row {row.key}"
        if key in known and not self._fresh and (earlier := Runner.by_key(setup, row.data, key)):
            row.runner, row.since = earlier, len(earlier.state.events)
            if not _is_worth_resuming(earlier.state, limits):
                return
        else:
            written = earlier_writes(setup, key) if key in known else None
            row.runner = Runner.create(
                setup, row.data, key=key, row=row.key, fresh=self._fresh, limits=limits, earlier=written
            )
        self.resume(row, setup)

    def resume(self, row: Row, setup: Setup, fixtures_decide: bool = False) -> None:
        if (runner := row.runner) is None:
            return
        runner.halted, setup = self._is_stopped, setup._replace(case=runner.row) if runner.row else setup
        try:
            runner.resume(setup, decides=every_gate if fixtures_decide else None)
        finally:
            runner.halted = None
        if (ending := runner.state.ending) and ending.kind == "failed":
            cause, error = ending.body["cause"], ending.body["error"]
            if cause == "setup" or (cause == "budget" and error.startswith("budgets.per_day")):
                self._stop(error.removesuffix("; then resume"), Error(error) if cause == "setup" else None)

    def _is_stopped(self) -> bool:
        return bool(self.stopped)

    def _stop(self, why: str, fault: BaseException | None) -> None:
        if not self.stopped:
            self.stopped, self._fault = why, fault

    def work(self, chosen: Sequence[Row], job: Callable[[Row], None]) -> BaseException | None:
        """Do the job for each row. Returns the fault that stopped the work, if it is one to raise."""
        self.stopped, self._fault = "", None
        waiting, lock, spending = iter(chosen), threading.Lock(), Spending()
        done = failures = 0

        def take_rows(report: Callable[[], None]) -> None:
            nonlocal done, failures
            while not self.stopped:
                with lock:
                    row = next(waiting, None)
                if row is None:
                    return
                try:
                    job(row)
                except (Busy, Overtaken, DecisionError) as error:
                    row.error = str(error)
                except BaseException as error:
                    is_interrupt = isinstance(error, KeyboardInterrupt)
                    self._stop("it was interrupted" if is_interrupt else str(error), None if is_interrupt else error)
                with lock:
                    done += 1
                    failures += bool(row.error or (row.runner and row.runner.state.status == "failed"))
                    spending.add(row)
                report()

        with progress.bar(len(chosen), "row") as update:

            def report() -> None:
                update(done, f"{failures:,} failed, {spending}".rstrip(", "))

            threads = min(self._concurrency, len(chosen)) if self.live else 1
            try:
                self._in_threads(threads, lambda: take_rows(lambda: None), report) if threads > 1 else take_rows(report)
            except KeyboardInterrupt:
                self._stop("it was interrupted", None)
        return self._fault

    def _in_threads(self, threads: int, task: Callable[[], None], report: Callable[[], None]) -> None:
        pool = ThreadPoolExecutor(threads, "notebook-agent-row")
        tasks = []
        try:
            for _ in range(threads):
                tasks.append(pool.submit(task))
            while wait(tasks, 0.1).not_done:
                report()
        except KeyboardInterrupt:
            # Calls in flight are paid for, so they are let finish. A second interrupt does not wait.
            self._stop("it was interrupted", None)
            wait(tasks)
        finally:
            pool.shutdown(wait=False)
