"""Works through the rows of a batch, many at a time, and stops for what would hit them all."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import pandas as pd

from notebook_agent.api import progress, rows
from notebook_agent.api.context import Context
from notebook_agent.api.rows import Row
from notebook_agent.api.runner import Runner
from notebook_agent.api.setup import Setup
from notebook_agent.engine.events import Event
from notebook_agent.errors import Busy, DecisionError, Error, Overtaken, ProjectError, UsageError
from notebook_agent.offline.cases import Case, row_cases
from notebook_agent.spec.values import digest, untyped
from notebook_agent.spec.wording import count, suggest


def _is_metered(event: Event) -> bool:
    meter = event.body.get("meter") or {}
    return "input_tokens" in meter or bool(meter.get("unmetered"))


class Spending:
    """What some events cost. Tokens are None if no model was called, and cost is None if it is not known."""

    def __init__(self) -> None:
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.reused = 0
        self._cost, self._is_unknown = 0.0, False

    def add(self, row: Row) -> Spending:
        if row.runner and row.runner.live:
            state = row.runner.state
            paid = {id(e): e.body["meter"] for e in state.events[row.since :] if _is_metered(e)}
            paid = {at: meter for at, meter in paid.items() if not meter.get("reused")}
            reused = [e for e in state.current if e.kind in ("replied", "spoke") and id(e) not in paid]
            self.reused += len(reused)
            meters: list[Any] = [*paid.values(), *([{"cost": 0.0}] if reused else [])]
            for meter in meters:
                self.input_tokens = (self.input_tokens or 0) + meter.get("input_tokens", 0)
                self.output_tokens = (self.output_tokens or 0) + meter.get("output_tokens", 0)
                self._cost += meter.get("cost") or 0.0
                self._is_unknown |= meter.get("cost") is None
        return self

    @property
    def cost(self) -> float | None:
        return None if self._is_unknown or self.input_tokens is None else self._cost

    def __str__(self) -> str:
        if self.input_tokens is None:
            return ""
        return f"{count(self.reused, 'reply', 'replies')} reused, " + (
            "cost unknown" if self.cost is None else f"${self.cost:,.4f}"
        )


class Mapper:
    fresh = False
    scenario: str | None = None

    def __init__(
        self, context: Context, name: str, table: pd.DataFrame, key: Any, live: bool, concurrency: int
    ) -> None:
        if isinstance(concurrency, bool) or not isinstance(concurrency, int) or not 1 <= concurrency <= 1000:
            raise UsageError(f"concurrency takes a whole number from 1 to 1000, not {concurrency!r}.")
        self.context, self.name, self.live, self.concurrency = context, name, live, concurrency
        self.rows, self.table = rows.read(table, key), table.copy()
        self.pipeline = context.pipeline(name)
        self.stopped = ""  # Why the last piece of work ended before its last row.
        self._fault: BaseException | None = None

    def setup(self) -> Setup:
        return Setup.of_definitions(self.context, self.name)

    def start(self, executor: Any = None) -> BaseException | None:
        """Begin the rows that have no run yet."""
        if not (chosen := [row for row in self.rows if row.runner is None]):
            return None
        setup, fresh, scenario = self.setup(), self.fresh, self.scenario
        if executor is not None:
            from notebook_agent.live.workers import Workers

            setup = setup._replace(workers=Workers(executor, setup.settings.modules))
        rows.refuse_missing_columns(setup.pipeline, self.table)
        if not self.live:
            recorded = _Recorded(setup, scenario)
            return self.work(chosen, lambda row: self._start_offline(setup, row, recorded))
        setup.refuse_unready()
        limits = digest([setup.settings.models, setup.settings.budgets])
        return self.work(chosen, lambda row: self._start_live(setup._replace(reuse=row.key, fresh=fresh), row, limits))

    def _start_offline(self, setup: Setup, row: Row, recorded: _Recorded) -> None:
        if not row.error and isinstance(case := recorded.case_for(row), Case):
            setup = setup._replace(case=case)
            row.runner = Runner.create(setup, row.data)
            row.runner.row = case
            self.resume(row, setup)

    def _start_live(self, setup: Setup, row: Row, limits: str) -> None:
        if row.error:
            return
        key = f"row {row.key}"
        if earlier := None if setup.fresh else Runner.by_key(setup, row.data, key):
            row.runner, row.since, ending = earlier, len(earlier.state.events), earlier.state.ending
            # A whole reply that was paid for and was no use would be no use again, unless max_tokens has changed.
            was_paid = ending and _is_metered(ending) and not ending.body["meter"].get("unmetered")
            is_hopeless = was_paid and earlier.state.start.get("limits") == limits
            if earlier.state.status not in ("ready", "failed") or is_hopeless or earlier.state.rejected and ending:
                return
        row.runner = earlier or Runner.create(setup, row.data, key=key, fresh=setup.fresh, limits=limits)
        self.resume(row, setup)

    def resume(self, row: Row, setup: Setup, fixtures_decide: bool = False) -> None:
        if (runner := row.runner) is None:
            return
        runner.halted = self._is_stopped
        try:
            runner.resume(
                setup._replace(case=runner.row) if runner.row else setup, decides=_all if fixtures_decide else None
            )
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

            threads = min(self.concurrency, len(chosen)) if self.live else 1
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


def _all(question: object) -> bool:
    return True


class _Recorded:
    """The saved lines of a pipeline, found by their input."""

    def __init__(self, setup: Setup, scenario: str | None) -> None:
        pipeline = setup.pipeline
        folder = setup.context.suite.shelf.folder(pipeline)
        cases = row_cases(pipeline, folder)
        files = dict.fromkeys(case.group for case in cases)
        if scenario is not None and scenario not in files:
            raise ProjectError(f"there is no {folder.label}/{scenario}.jsonl.{suggest(scenario, files)}")
        self._label, self._gates = folder.label, {step.name for step in pipeline.steps if step.type == "approval"}
        self._needs_none = all(
            step.type != "ai" and not step.agent and step.effect in (None, "pure") for step in pipeline.steps
        )
        if not cases and not self._needs_none:
            raise ProjectError(
                f"{folder.label} has no recorded rows to answer from. Map with live=True, then batch.save(name)."
            )
        self._lines: dict[str, list[Case]] = {}
        for case in cases:
            if scenario in (None, case.group):
                self._lines.setdefault(digest(untyped(case.input)), []).append(case)

    def case_for(self, row: Row) -> Case | None:
        lines = self._lines.get(row.content)
        if not lines:
            if self._needs_none:
                return Case(row.key, "", self._label, row.data, {}, {}, True)
            row.error = f"this row is not recorded in {self._label}. Map it with live=True, then batch.save(name)."
            return None
        if len(lines) == 1:
            return lines[0]
        by_file: dict[str, list[Case]] = {}
        for case in lines:
            by_file.setdefault(case.group, []).append(case)
        found = [cases[min(row.occurrence, len(cases) - 1)] for cases in by_file.values()]
        answers = {
            digest({step: it.entries for step, it in case.fixtures.items() if step not in self._gates})
            for case in found
        }
        if len(answers) > 1:
            places = " and ".join(case.label for case in found)
            row.error = f"this row is recorded differently in {places}. Choose one with scenario=."
            return None
        return found[0]
