"""Drives one run of a pipeline: going on, stepping, rewinding and forking."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.base.values import Data, same
from notebook_agent.base.wording import suggest
from notebook_agent.checks import contract, dry_run
from notebook_agent.engine.driver import drive
from notebook_agent.engine.events import Event, failed
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk
from notebook_agent.errors import DecisionError, ProjectError, UsageError
from notebook_agent.offline.cases import Case
from notebook_agent.offline.source import FixtureSource
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_setup import Decides, Setup
from notebook_agent.runtime.session import Session


def needs_again(state: State) -> bool:
    """Whether going on from this failure would repeat a write."""
    body = state.ending.body if state.ending else {}
    return bool(body.get("held") or (body.get("ran") and body.get("effect") == "write"))


def _first_change(old: list[Data], new: list[Data]) -> int | None:
    if old is new:
        return None
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if not same(a, b))
    return next(differing, None if len(old) == len(new) else min(len(old), len(new)))


def earlier_writes(setup: Setup, key: str) -> list[list[str]]:
    """What other live runs of this key have written. Raises if that is not known."""
    from notebook_agent.store import queries

    found = queries.writes_under_key(setup.context.database, setup.pipeline.name, key)
    if run := next((run for run, _, is_in_doubt in found if is_in_doubt), None):
        raise DecisionError(
            f"a write of run {run}, which has the same key, is under way or in doubt, so no new run was started.",
            next_step=f"Find out whether it happened, then say `resolve {run} --done` or `--retry`.",
        )
    return [[run, action] for run, action, _ in found]


class Runner(Session):
    row: Case | None = None  # The recorded line that answers an offline row of a batch.
    halted: Callable[[], bool] | None = None

    @classmethod
    def create(cls, setup: Setup, data: Data, **more: Any) -> Runner:
        """A live run reaches the store with its first hold."""
        context, live = setup.context, setup.case is None
        runner = cls(context, context.new_id(live), live, is_new=True)
        start = {"id": runner.id, "name": setup.pipeline.name, "kind": "pipeline", "live": live, "data": data}
        start |= {key: value for key, value in more.items() if value}
        runner.journal.record([Event("started", "", start), Event("defined", "", {"steps": setup.contents})])
        return runner

    @classmethod
    def by_key(cls, setup: Setup, data: Data, key: str) -> Runner | None:
        context, name = setup.context, setup.pipeline.name
        if setup.case:
            for run in reversed(context.started):
                start = run.state.start
                if isinstance(run, Runner) and (run.name, start.get("key")) == (name, key):
                    if same([start["data"], run.state.definitions], [data, setup.contents]):
                        return run
            return None
        from notebook_agent.store import queries, run_store

        found = queries.by_key(context.database, name, key, run_store.fingerprint(data, setup.contents))
        return cls.open(context, found) if found else None

    @classmethod
    def open(cls, context: Context, run_id: str) -> Runner:
        return cls(context, run_id, live=True, is_new=False)

    def setup(self) -> Setup:
        setup = Setup.of_definitions(self.context, self.name)
        if self.live:
            return setup
        return setup._replace(case=self.row) if self.row else setup.with_scenario(self.state.start.get("scenario"))

    def index(self, setup: Setup, step: str) -> int:
        if not isinstance(step, str) or step not in setup.pipeline.index:
            raise UsageError(f'"{self.name}" has no step "{step}".', next_step=suggest(step, setup.pipeline.index))
        return setup.pipeline.index[step]

    def _note(self, kind: str, **body: Any) -> None:
        self.journal.record([Event(kind, "", body)])

    def _drive(self, setup: Setup, until: int | None, again: str | None = None, decides: Decides | None = None) -> None:
        source = setup.source(decides, self.state)
        drive(Walk(setup.pipeline, self.state, until, again, setup.patience), self.journal, source, self.halted)
        if isinstance(source, FixtureSource) and source.playbacks:
            if faults := dry_run.agent_faults(setup.pipeline, self.state, source):
                self.journal.record([failed(next(iter(source.playbacks)), "\n".join(faults), "test")])

    def _idle(self, setup: Setup, until: int) -> None:
        """Go as far as needs no answer from anywhere."""
        drive(Walk(setup.pipeline, self.state, until, None, setup.patience), self.journal, None)

    def resume(self, setup: Setup, again: bool = False, decides: Decides | None = None) -> None:
        """Go on to the end, or to the next gate. A failed step is tried again, unless that could repeat a write."""
        with self.held() as state:
            if state.status in ("completed", "skipped", "in_doubt") or (needs_again(state) and not again):
                return
            if state.pending and not decides:
                if state.stepped:
                    self._note("paced", stepped=False)
                return
            self._reconcile(setup)
            repeat = state.ending.step if state.ending and again else None
            if state.ending:
                self._note("retried", limits=setup.limits)
            if state.stepped:
                self._note("paced", stepped=False)
            self._drive(setup, None, repeat, decides)

    def _reconcile(self, setup: Setup) -> None:
        """Offline, the steps that remain follow the definitions of now. Live, they must be those that were stored."""
        state = self.state
        old, new, done = state.definitions, setup.contents, len(state.done)
        if old is new:  # Whoever made this setup has checked that it can run.
            return
        moved = _first_change(*([{"name": step["name"]} for step in steps[:done]] for steps in (old, new)))
        if moved is not None or _first_change(old[done:], new[done:]) is not None:
            start = done if moved is None else moved
            if self.live:
                raise ProjectError(
                    f"run {self.id} cannot go on, because what remains of it has changed since it "
                    f"started: {'; '.join(contract.step_sentences(old[start:], new[start:]))}.",
                    next_step="Put the definitions back, or take the new ones with `step NAME --run "
                    f"{self.id}`, or start a new run.",
                )
            if moved is not None:
                self._note("rewound", keep=moved)
            self._note("defined", steps=old[:start] + new[start:])
        setup.refuse_unready(len(state.done))

    def after_decision(self, asked: Event, setup: Setup) -> None:
        with self.held() as state:
            if not state.stepped:
                self.resume(setup)
            elif state.status == "ready" and asked.step in setup.pipeline.index:
                gate = setup.pipeline.index[asked.step]
                if state.rewriting or state.kept:  # The gate cannot be shown or passed before the draft is redone.
                    self._reconcile(setup)
                    self._drive(setup, gate)
                elif _first_change(state.definitions, setup.contents) is None:
                    self._idle(setup, gate)

    def step(self, setup: Setup, name: str, again: bool, decides: Decides | None) -> None:
        target = self.index(setup, name)
        with self.held() as state:
            if state.status == "in_doubt":
                return
            keep = self._rewind_point(setup, target, again)
            if keep is None and (target < len(state.done) or state.status == "skipped"):
                return
            setup.refuse_unready(len(state.done) if keep is None else keep, target + 1)
            if not state.stepped:
                self._note("paced", stepped=True)
            if keep is not None:
                self._note("rewound", keep=keep)
            if _first_change(state.definitions, setup.contents) is not None:
                self._note("defined", steps=setup.contents)
            if state.status == "failed" and not needs_again(state):
                self._note("retried", limits=setup.limits)
            self._drive(setup, target, name if again else None, decides)

    def _rewind_point(self, setup: Setup, target: int, again: bool) -> int | None:
        """How many finished steps to keep, or None to keep everything."""
        state = self.state
        done, changed = len(state.done), _first_change(state.definitions, setup.contents)
        under_way = state.pending or state.talk or state.rejected or state.status in ("failed", "skipped")
        reached = done + bool(under_way)
        points = [target] if again and target < reached else []
        if changed is not None and changed <= target and changed < reached:
            points.append(changed)
        elif changed is not None and target >= done and state.pending:
            if "call" not in state.pending.body and not state.pending.body.get("adjusted"):
                points.append(done)  # The card would show writes that are no longer the ones that follow.
        return min(points, default=None)

    def fork(self, setup: Setup, at: str) -> Runner:
        state, end = self.state, self.index(setup, at)
        changed = _first_change(state.definitions, setup.contents)
        earlier = [step.name for step in setup.pipeline.steps[:end]]
        inherited = {}
        for kind, step, body in state.current:
            if kind in ("acted", "replied", "concluded") and "changes" in body and step in earlier[:changed]:
                meter = {
                    key: value for key, value in body.get("meter", {}).items() if key in ("source", "model", "fixture")
                }
                inherited[step] = [[kind, step, body | {"meter": meter | {"reused": True}}]]
        written = {step: list(event) for step, event in state.written.items() if step in earlier}
        if state.status == "in_doubt" and state.open:  # It may have happened, so the fork must not do it unasked.
            written[state.open.step] = ["failed", state.open.step, state.open.body]
        more = {
            "inherited": inherited,
            "written": written,
            "scenario": state.start.get("scenario"),
            "forked_from": self.id,
        }
        fork = Runner.create(setup, state.start["data"], stepped=True, **more)
        fork.row = self.row
        with fork.held():
            fork._idle(setup, end - 1)
        return fork
