"""Opens and drives the child runs of an `each` step."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import same
from notebook_agent.definitions.steps import EachStep
from notebook_agent.engine import commands, each
from notebook_agent.engine.each import Child
from notebook_agent.engine.requests import EachCall, Item
from notebook_agent.errors import Busy, MaxCostReached, Overtaken, ProjectError
from notebook_agent.runtime import scheduler
from notebook_agent.runtime.offline.cases import cases_for_items
from notebook_agent.runtime.run_session import ChildPolicy, RunSession
from notebook_agent.runtime.run_setup import RunSetup, every_gate
from notebook_agent.runtime.starting import open_run

ProgressBar = Callable[[int, str], AbstractContextManager[Callable[[int, str], None]]]  # Takes a total and its unit.
THREADS = 8
_BUSY_SECONDS = 600.0


class ChildRuns:
    """For one pass of the parent. A child that it has met before is kept, whatever its key stands for by now."""

    def __init__(self, bar: ProgressBar, parent: RunSession, setup: RunSetup, how: ChildPolicy) -> None:
        self._bar, self._parent, self._parent_setup, self._how = bar, parent, setup, how

    def open(self, call: EachCall) -> list[Child]:
        parent, pipeline = self._parent, self._parent_setup.pipeline
        step, spawned = pipeline.step(call.step), parent.state.spawned
        assert isinstance(step, EachStep)
        self._setup = self._parent_setup.for_children(step, call.items)
        refs = spawned.children if spawned else ()
        self._known = {child.key: child.run for child in refs}
        self._were_held = {child.key for child in refs if child.status == "held"}
        # Only its batch knows that an item's key is another parent's, so a later pass keeps what it found.
        self._refused = {child.key: child.error for child in refs if child.status == "failed" and parent.live}
        self._cases = cases_for_items(step, case, call.items) if (case := self._parent_setup.case) else {}
        if parent.live:
            from notebook_agent.runtime.row_runs import RowRuns

            self._rows = RowRuns(self._setup, {item.key: item.data for item in call.items}, step.key, parent)
        self._stopped: Fault | None = None  # It would hit every other child too.
        self._raised: BaseException | None = None
        return [self._open(call, item) for item in call.items]

    def _open(self, call: EachCall, item: Item) -> Child:
        parent, case = self._parent, self._cases.get(item.key)
        if isinstance(case, Fault):
            return Child(item, None, case)
        if error := self._refused.get(item.key):
            return Child(item, None, Fault(error, "blocked"))
        session = parent.child(self._known.get(item.key, ""))
        if session is None or session.state.is_superseded or not self._is_for(session, item):
            self._known.pop(item.key, None)
            if case:
                session = open_run(replace(self._setup, case=case), item.data).session
            else:
                redo = call.redo or (self._how.again and item.key in self._were_held)
                found = self._rows.open(item.key, redo, call.fresh)
                if (session := found.session) is None:
                    return Child(item, None, found.fault, found.erased_ending)
        session.row = case
        parent.adopt_child(session)
        return Child(item, session.state)

    def _is_for(self, session: RunSession, item: Item) -> bool:
        """Whether the run was started with this item's data.

        A live item may have a run with other values in the fields that nothing uses.
        """
        given = session.state.start.data
        return self._rows.has_used_values(item.key, given) if session.live else same(given, item.data)

    def drive(self, call: EachCall, opened: list[Child]) -> list[Child]:
        driven = list(opened)

        def advance(child: Child) -> None:
            driven[child.item.number - 1] = self._advance(call, child)

        def halt(error: BaseException) -> None:
            self._raised = self._raised or error

        # A row of a batch is one of many at a time already, and so is a child.
        is_alone = self._parent.live and self._parent.halted is None
        with self._bar(len(opened), "item") if is_alone else nullcontext(None) as update:
            scheduler.for_each(
                opened,
                advance,
                threads=THREADS if is_alone else 1,
                halted=self._is_halted,
                halt=halt,
                report=lambda done: update(done, call.step) if update else None,
            )
        if self._raised:
            raise self._raised
        if self._stopped:
            unfinished = replace(self._stopped, message="it was stopped, since it would fail as another item did")
            return [replace(child, fault=unfinished) if child.status == "ready" else child for child in driven]
        return driven

    def _is_halted(self) -> bool:
        parent = self._parent
        return bool(self._raised or self._stopped or parent.item_cost_stop or (parent.halted and parent.halted()))

    def _advance(self, call: EachCall, child: Child) -> Child:
        """Take one child as far as it goes, and return it as it then stands.

        Another parent may be driving the same child. Then this one waits for it, and takes what it has done.
        """
        deadline = time.monotonic() + _BUSY_SECONDS
        while child.state and not self._is_halted() and time.monotonic() < deadline:
            session = self._parent.children[child.state.start.id]
            try:
                with suppress(Busy):
                    self._resume(call, child.item, session)
                    return Child(child.item, session.state)
            except Overtaken:
                del self._parent.children[session.id]
                child = self._open(call, child.item)
            except MaxCostReached as error:
                self._parent.item_cost_stop = error
                return Child(child.item, session.state)
            except ProjectError as error:
                return Child(child.item, session.state, Fault(error.cause.rstrip("."), next_step=error.next_step))
        return child

    def _resume(self, call: EachCall, item: Item, session: RunSession) -> None:
        how, setup = self._how, replace(self._setup, case=session.row)
        decides = every_gate if how.decides and how.decides(call) else None
        is_known, state = item.key in self._known, session.state
        if state.pending and not decides:
            if session.look() == "waiting":
                return
        elif state.failure:
            if not (how.retries if is_known else commands.is_worth_resuming(state, setup.limits)):
                return
        elif state.ending:
            return
        session.halted = self._is_halted
        try:
            # Where items were held, `again` is for those, and promises to repeat no write.
            session.resume(setup, how.again and is_known and not self._were_held, decides, retries=how.retries)
        finally:
            session.halted = None
        if (failure := session.state.failure) and failure.fault.cause in each.STOPS_THE_REST:
            self._stopped = self._stopped or failure.fault
