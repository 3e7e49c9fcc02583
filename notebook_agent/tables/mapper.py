"""Works through the rows of a batch, many at a time, and stops for what would hit them all."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.values import digest
from notebook_agent.base.wording import as_sentence
from notebook_agent.definitions.outline import first_change
from notebook_agent.definitions.parts import Variant, trial_of
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine import commands, labels
from notebook_agent.engine.events import Labelled
from notebook_agent.engine.safety.rows import Start
from notebook_agent.engine.state import State
from notebook_agent.errors import Busy, DecisionError, Error, MaxCostReached, Overtaken, ProjectError, Raced, UsageError
from notebook_agent.runtime import announcing, environment, parents, scheduler, shared_text, unsent_files
from notebook_agent.runtime.allowance import Allowance, JobRows, MaxCost, refuse_bad_limit
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.live.model_caller import SharedCalls
from notebook_agent.runtime.live.workers import Workers
from notebook_agent.runtime.offline.matching import playable
from notebook_agent.runtime.row_runs import RowRuns
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup, every_gate
from notebook_agent.runtime.starting import open_run
from notebook_agent.store import queries
from notebook_agent.tables import rows
from notebook_agent.tables.failures import ENOUGH_ALIKE, common_fault
from notebook_agent.tables.recorded_rows import RecordedRows
from notebook_agent.tables.rows import Row
from notebook_agent.tables.spending import Spending
from notebook_agent.views import progress

INTERRUPTED = "it was interrupted"
_ONLY_COLLECTING = (
    "The definitions have changed since these rows were queued. Their calls are paid for, so this {0} only collects "
    "them, and its results are those of the earlier definitions. Once none is queued, {0} again to use the new ones."
)


class MapOptions(NamedTuple):
    key: Any
    live: bool
    concurrency: int
    fresh: bool = False
    scenario: str | None = None
    deferred: bool = False
    redo: bool = False
    max_cost: MaxCost = None


class AddedColumn(NamedTuple):
    dtype: str
    cells: list[Any]  # One for each row of the batch.


class QueueTrouble(Error):
    """Deferred calls could not be sent or collected. Their rows stay queued."""


def refuse_bad_concurrency(concurrency: object) -> None:
    if isinstance(concurrency, bool) or not isinstance(concurrency, int) or not 1 <= concurrency <= 1000:
        raise UsageError(f"concurrency takes a whole number from 1 to 1000, not {concurrency!r}.")


def refuse_bad_wait(timeout: object, every: object) -> None:
    for name, seconds in (("timeout", 0 if timeout is None else timeout), ("every", every)):
        if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds >= 0:
            raise UsageError(f"{name} takes a number of seconds, not {seconds!r}.")


def _restore_label(session: RunSession) -> None:
    """Give an offline run the label that was saved with its line. As live, it stands only for the same output."""
    saved, state = session.row.match.label if session.row else None, session.state
    if saved and state.label is None and labels.can_label(state) and (said := labels.last_output(state)):
        meter = session.person("code")
        event = Labelled(step=said.step, meter=meter, original=saved.original, value=saved.value, note="")
        with session.held():
            session.journal.record([event])


class Mapper:
    verb = "map"  # What advice says to do again.
    title = ""  # For the progress bar.
    has_classifier = False  # With `agree`, some rows may be answered with no run.
    lifts_max_cost = True  # With no `max_cost` of its own, it frees its rows from the one that they had.

    def __init__(self, context: Context, name: str, variant: Variant, table: pd.DataFrame, options: MapOptions) -> None:
        refuse_bad_concurrency(options.concurrency)
        refuse_bad_limit(options.max_cost)
        self.context, self.name, self.live = context, name, options.live
        self._variant, self._options = variant, options
        self.key_columns = rows.key_columns(options.key)
        self.has_key, self.is_trial = bool(self.key_columns), trial_of(variant) is not None
        self.pipeline = context.pipeline(name, variant)
        self.rows, self.table = rows.read(table, options.key, self.pipeline), table.copy()
        self.stopped = ""  # Why the last piece of work ended before its last row.
        self.cost_stop = ""  # Why `max_cost` has left rows unfinished. What is paid for is still collected.
        self._own_allowance: Allowance | None = None
        self._fault: BaseException | None = None
        self._first_new: list[Row] = []  # The first rows that this pass has given a run.

    @property
    def description(self) -> str:
        return " ".join([self.name, *(f"with {change}" for change in self._variant)])

    def setup(self, executor: Any = None, again: bool = False) -> RunSetup:
        """Return the setup that the runs share for one pass over the rows."""
        setup = RunSetup.of_definitions(self.context, self.name, self._variant, self.live)
        workers = None if executor is None else Workers(executor, setup.settings.modules)
        if not self.live:
            return setup
        queue = setup.new_queue(self._options.deferred, again)
        shared = shared_text.of_steps(setup.pipeline, [row.data for row in self.rows if not row.error])
        keys = frozenset(row.key for row in self.rows)
        calls = SharedCalls(workers, queue, shared, allowance=self._allowance(setup))
        return replace(setup, shared_calls=calls, keys=keys)

    def _allowance(self, setup: RunSetup) -> str | None:
        """Return `SharedCalls.allowance` for the rows. The job is these steps on the values that they use."""
        limit = self._options.max_cost
        if limit is None:
            return "" if self.lifts_max_cost else None
        if isinstance(limit, Allowance):
            return limit.name
        if self._own_allowance is None:
            names = {name for row in self.rows for name in row.data}
            used = used_columns(setup.pipeline, names) | set(self.key_columns)
            values = [digest({name: row.data.get(name) for name in sorted(used)}) for row in self.rows]
            job = ["map", self.name, self.is_trial, [step.content for step in setup.steps]]
            of_rows = JobRows(values, {self.pipeline.name: {row.key for row in self.rows}})
            self._own_allowance = Allowance(self.context.database, job, limit, self._options.fresh, of_rows)
        return self._own_allowance.name

    def start(
        self, executor: Any = None, again: bool = False, only: Sequence[Row] | None = None
    ) -> BaseException | None:
        """Begin the rows that have no run yet, or `only` those among some."""
        among = self.rows if only is None else only
        if not (chosen := [row for row in among if row.session is None and row.guess is None and not row.is_finished]):
            return None
        setup = self.setup(executor, again)
        self.refuse_missing_columns(self.table)
        if not self.live:
            recorded = RecordedRows(setup, self._options.scenario, self.rows, self.verb)
            return self.work(chosen, setup, lambda row: self._start_offline(setup, row, recorded))
        if not self.has_key:
            rows.refuse_keyless_writes(setup.pipeline)
        setup.refuse_keyless_items()
        setup.refuse_unready()
        unsent_files.point_out(setup.pipeline, chosen[0].data)
        rows.warn_of_single_braces(setup.pipeline, self.table)
        row_runs = RowRuns(setup, {row.key: row.data for row in self.rows}, self.key_columns)
        if queued := self._a_queued_run(row_runs):  # The same map again collects, even with `fresh` or `redo`.
            if self._options.fresh or self._options.redo:
                environment.say(
                    f"Rows are still queued, so this {self.verb} collects them, and runs no finished row again."
                )
                self._options = self._options._replace(fresh=False, redo=False)
            paid_for = len(queued.done) + 1
            if first_change(queued.definitions[:paid_for], setup.steps[:paid_for]) is not None:
                environment.say(_ONLY_COLLECTING.format(self.verb))
                return self.work(chosen, setup, lambda row: self._collect(setup, row, row_runs))
        return self.work(chosen, setup, lambda row: self._start_live(setup, row, row_runs))

    def refuse_missing_columns(self, table: pd.DataFrame) -> None:
        """Raise if the table lacks a column that the pipeline needs.

        It goes by the steps as they are written, since a trial hides what its gates and writes give.
        """
        as_written = tuple(change for change in self._variant if not change.trial)
        rows.refuse_missing_columns(self.context.pipeline(self.name, as_written), table)

    def _a_queued_run(self, row_runs: RowRuns) -> State | None:
        keys = queries.queued_keys(self.context.database, self.pipeline.names)
        return next(filter(None, (row_runs.queued_run(row.key) for row in self.rows if row.key in keys)), None)

    def _collect(self, setup: RunSetup, row: Row, row_runs: RowRuns) -> None:
        if not row.error and (session := row_runs.as_it_is(row.key).session):
            row.session, row.since = session, len(session.state.events)
            if session.state.queued:
                self.resume(row, setup)

    def _start_offline(self, setup: RunSetup, row: Row, recorded: RecordedRows) -> None:
        if not row.error and (case := recorded.case_for(row)):
            data = playable(row.data, case.input, case.match)
            setup = replace(setup, case=case)
            row.session = open_run(setup, data).session
            row.session.row = case
            self.resume(row, setup)

    def _start_live(self, setup: RunSetup, row: Row, row_runs: RowRuns) -> None:
        if row.error and row.status != "held":
            return
        if self.cost_stop and isinstance(row_runs.look(row.key, self._options.redo, self._options.fresh).choice, Start):
            return
        while True:
            found = row_runs.open(row.key, self._options.redo, self._options.fresh)
            row.is_finished, row.error = found.is_finished, found.fault.text() if found.fault else None
            row.session, row.status = None, "held" if found.fault else found.erased_ending
            if (session := found.session) is None:
                return
            row.session, row.since = self.context.one_copy(session), len(session.state.events)
            if not found.is_new:
                self._take_up(row, session, setup)
                return
            if len(self._first_new) < ENOUGH_ALIKE:
                self._first_new.append(row)
            with suppress(Raced):
                self.resume(row, setup)
                self._stop_if_failing_alike(row)
                return

    def _take_up(self, row: Row, session: RunSession, setup: RunSetup) -> None:
        """Go on with a run that the row had already, if it is unfinished. Raises PutOff while somebody drives it."""
        if session.state.status != "in_doubt" and not commands.is_worth_resuming(session.state, setup.limits):
            return
        if session.look() == "running":
            raise scheduler.PutOff
        with session.held() as state:  # Another process may just have taken it further, and paid for that.
            row.since = len(state.events)
            if commands.is_worth_resuming(state, setup.limits):
                self.resume(row, setup)

    def _stop_if_failing_alike(self, row: Row) -> None:
        """Stop if the service has failed the first rows alike. Only new rows count, so the next map gets further."""
        first = self._first_new[:ENOUGH_ALIKE]
        if len(first) < ENOUGH_ALIKE or row not in first or not (fault := common_fault(first)):
            return
        has_rows_left = any(each.session is None and not (each.error or each.is_finished) for each in self.rows)
        if has_rows_left:
            why = f"the first {ENOUGH_ALIKE} rows failed alike: {replace(fault, can_retry=False).text()}"
            why = f"{as_sentence(why)} If only those rows are at fault, the others can still be run"
            self._stop(why, Error(why))

    def resume(self, row: Row, setup: RunSetup, fixtures_decide: bool = False) -> None:
        if (session := row.session) is None:
            return
        if setup.case is not session.row:
            setup = replace(setup, case=session.row)
        session.halted = self._is_stopped
        try:
            session.resume(setup, decides=every_gate if fixtures_decide else None)
        except MaxCostReached as error:
            self.cost_stop = error.cause.rstrip(".")
        finally:
            session.halted = None
        if not self.live:
            _restore_label(session)
        if failure := session.state.failure:
            if failure.fault.cause == "setup":
                self._stop(failure.fault.text(), Error(failure.fault.text()))
            elif failure.fault.cause == "day_budget":
                self._stop(replace(failure.fault, can_retry=False).text(), None)

    def resume_all(self, again: bool = False) -> BaseException | None:
        chosen = [row for row in self.rows if row.session and row.session.state.status not in ("completed", "skipped")]
        return self._go_on(chosen, again)

    def _go_on(self, chosen: Sequence[Row], again: bool = False) -> BaseException | None:
        """Resume these rows, and then begin those that have no run."""
        setup, unattended = self.setup(again=again), environment.fixtures_decide(self.live)
        self.cost_stop = ""
        fault = self.work(chosen, setup, lambda row: self.resume(row, setup, unattended))
        return fault if self.stopped else self.start(again=again)

    def wait(self, timeout: float | None, every: float) -> BaseException | None:
        deadline, pause = time.monotonic() + (math.inf if timeout is None else timeout), min(every, 0.5)
        self.stopped = ""
        try:
            while queued := self.queued():
                setup = self.setup()
                fault = self.work(queued, setup, partial(self.resume, setup=setup))
                if self.cost_stop and not self.stopped and not self.queued():  # They have cost less than they held.
                    fault = self._go_on([row for row in self.rows if row.session and row.session.look() == "ready"])
                if self.stopped or not self.queued() or time.monotonic() >= deadline:
                    return fault
                time.sleep(max(0.0, min(pause, deadline - time.monotonic())))
                pause = min(every, pause * 2)
        except KeyboardInterrupt:
            self._stop(INTERRUPTED, None)
        return None

    def how_to_go_on(self) -> str:
        if self.live and self._options.redo and not self._options.fresh:
            return "Call .resume() on this batch to go on from here."
        if not (self.live and self._options.fresh):
            return f"Call {self.verb} again to go on from here."
        return (
            "Call .resume() on this batch to go on from here. Mapping with fresh again would pay for the finished rows "
            "twice. Mapping without it keeps them too, but the other rows may then reuse earlier replies."
        )

    def cost_advice(self) -> str:
        """Say that `max_cost` has left rows unfinished, and how to go on."""
        if self.queued():
            step = "A queued call counts at its most until it is collected. "
            step += f"To go on, call .wait() or {self.verb} again."
        else:
            flags = [name for name in ("fresh", "redo") if getattr(self._options, name)]
            without = f" without {' and '.join(flags)}" if flags else ""
            step = f"To go on, raise --max-cost (max_cost=) and {self.verb} again{without}. What is paid for is kept."
        return f'The rows that are "ready" have not run to their end: {self.cost_stop}. {step}'

    def notes(self) -> list[str]:
        """Return what the summary says beyond that of a plain map."""
        return []

    def added_columns(self) -> dict[str, AddedColumn]:
        """Return the frame's columns beyond those of a plain map."""
        return {}

    def queued(self) -> list[Row]:
        return [row for row in self.rows if row.session and row.session.state.queued]

    def _is_stopped(self) -> bool:
        return bool(self.stopped)

    def _stop(self, why: str, fault: BaseException | None) -> None:
        if not self.stopped:
            self.stopped, self._fault = why, fault

    def _halt(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt):
            self._stop(INTERRUPTED, None)
        else:
            self._stop(str(error) or type(error).__name__, error)

    def work(
        self, chosen: Sequence[Row], setup: RunSetup | None, work_on: Callable[[Row], None]
    ) -> BaseException | None:
        """Work on each row, and send what that has queued. Returns the fault to raise, if there is one."""
        self.stopped, self._fault, self._first_new = "", None, []
        self._for_each(chosen, work_on)
        queue = setup.shared_calls.queue if setup and setup.shared_calls else None
        if queue and self._fault is None and self.stopped != INTERRUPTED:
            queue.submit()
            if fault := queue.trouble:
                self.stopped, self._fault = fault.message, QueueTrouble(as_sentence(fault.text()))
        with announcing.gathered():
            if not self.stopped:
                self.take_parents_on(chosen)
            announcing.announce(row.session for row in chosen if row.session)
        if self._own_allowance and not (self.stopped or self.cost_stop or self.queued()):
            if all(row.session or row.error or row.is_finished or row.guess is not None for row in self.rows):
                self._own_allowance.finish()
        return self._fault

    def take_parents_on(self, rows: Sequence[Row]) -> None:
        """Continue the parents of the rows that have moved.

        A row can be an item of an `each` step, so a run may be waiting for it.
        """
        moved = (row.session for row in rows if row.session and len(row.session.state.events) > row.since)
        try:
            announcing.announce(parents.go_on_after(moved))
        except ProjectError as error:  # It is about another run, so this batch still has its result.
            environment.say(str(error))

    def _for_each(self, chosen: Sequence[Row], work_on: Callable[[Row], None]) -> None:
        lock, spending = threading.Lock(), Spending()
        failures = 0

        def take(row: Row) -> None:
            nonlocal failures
            try:
                work_on(row)
            except (Busy, Overtaken):
                raise scheduler.PutOff from None
            except DecisionError as error:
                row.error = str(error)
            with lock:
                failures += bool((row.error and not row.status) or (row.session and row.session.state.failure))
                spending.add(row)

        with progress.bar(len(chosen), "row", self.title) as update:
            scheduler.for_each(
                chosen,
                take,
                threads=self._options.concurrency if self.live else 1,
                halted=self._is_stopped,
                halt=self._halt,
                report=lambda done: update(done, f"{failures:,} failed, {spending}".rstrip(", ")),
            )
