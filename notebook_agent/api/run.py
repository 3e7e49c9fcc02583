"""`Run`: one run of a pipeline, as its user holds it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.base.values import Data, as_text, thaw
from notebook_agent.engine import trace
from notebook_agent.engine.events import Event, notices
from notebook_agent.errors import ApprovalPending, Error, RunFailed, UsageError
from notebook_agent.recording import saving
from notebook_agent.runtime import environment, progress
from notebook_agent.runtime.run_session import Runner, needs_again
from notebook_agent.runtime.run_setup import Decides, every_gate
from notebook_agent.runtime.seen_requests import Witness
from notebook_agent.views import html, requests
from notebook_agent.views.runs import RunView

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Request:
    """What waits for a decision. Each of `writes` is a dict with the `step`, its `action` and its `args`."""

    id: str
    step: str
    draft: Any
    writes: list[Data]
    _asked: Event

    def __repr__(self) -> str:
        return requests.as_text(self._asked)

    def _repr_html_(self) -> str:
        return str(html.page(requests.as_html(self._asked)))


class Run(Shown):
    """Get one from `Pipeline.run`, `Pipeline.start` or `Project.open`."""

    def __init__(self, runner: Runner, reopened: bool = False) -> None:
        self._runner, self._witness = runner, Witness(runner, reopened)
        self._focus: str | None = None

    @property
    def id(self) -> str:
        return self._runner.id

    @property
    def name(self) -> str:
        return self._runner.name

    @property
    def live(self) -> bool:
        return self._runner.live

    @property
    def status(self) -> str:
        """One of ready, running, waiting, completed, skipped, failed and in_doubt."""
        return self._runner.look()

    @property
    def data(self) -> Data:
        """A copy of the run data as it is now."""
        self._runner.look()
        return dict(thaw(self._runner.state.data))

    @property
    def error(self) -> str | None:
        """Why the run failed or is in doubt."""
        status, ending = self.status, self._runner.state.ending
        if status == "in_doubt":
            return self._runner.doubt_advice()
        return trace.error_text(ending) if status == "failed" and ending else None

    @property
    def trace(self) -> pd.DataFrame:
        """A row for each step attempt or tool call."""
        from notebook_agent.views.frames import Table

        driven, state = self.status == "running", self._runner.state
        defined = [event.body["steps"] for event in state.events if event.kind == "defined"]
        types = {step["name"]: step["type"] for steps in defined for step in steps}
        return Table(trace.frame(trace.rows(state.events, types, driven=driven)))

    @property
    def pending(self) -> Request | None:
        """The request that waits for a decision, if any."""
        self._runner.look()
        if (asked := self._runner.state.pending) is None:
            return None
        self._witness.saw(asked)
        writes = [{key: thaw(write[key]) for key in ("step", "action", "args")} for write in asked.body["guards"]]
        return Request(asked.body["id"], asked.step, thaw(asked.body["draft"]), writes, asked)

    @property
    def result(self) -> Data:
        """The final data. Raises ApprovalPending while the run waits, and RunFailed if it failed."""
        self._require_end()
        self._raise_if_broken()
        return self.data

    def step(self, name: str, again: bool = False) -> Run:
        """Run up to and including this step. It repeats only if it changed, or with `again`."""
        runner, again = self._runner, environment.boolean(again, "again")
        setup = runner.setup()
        target, index = runner.index(setup, name), setup.pipeline.index
        with self._driving():
            runner.step(setup, name, again, self._fixtures_decide(lambda question: index[question.step] < target))
        self._focus = name
        if (asked := runner.state.pending) and index.get(asked.step, -1) < target:
            raise self._pending_error()
        self._witness.saw(asked if asked and asked.step == name else None)
        return self

    def resume(self, again: bool = False) -> Run:
        """Go on to the end or to the next gate. `again` lets a write that raised be repeated."""
        runner, again = self._runner, environment.boolean(again, "again")
        with self._driving():
            gate = runner.state.pending.step if runner.state.pending else None
            decides = self._fixtures_decide(lambda question: question.step == gate) if gate else None
            runner.resume(runner.setup(), again, decides)
        self._focus = None
        return self

    def approve(self, edit: Any = None, *, request: str | None = None) -> Run:
        """`edit` corrects the draft: some of its fields, or its whole text."""
        return self._decide("approve", "", edit, request)

    def skip(self, reason: str = "", *, request: str | None = None) -> Run:
        """End the run here. No later step runs."""
        return self._decide("skip", reason, None, request)

    def adjust(self, text: str, *, request: str | None = None) -> Run:
        """Have the model rewrite its draft as `text` says, and ask again."""
        return self._decide("adjust", text, None, request)

    def resolve(self, *, done: bool, result: Data | None = None) -> Run:
        """Say whether the write that is in doubt happened. `result` is what it would have returned."""
        runner = self._runner
        with self._driving():
            runner.record_resolution(done, result, "code")
            if not runner.state.stepped:
                with self._after("Your answer"):
                    runner.resume(runner.setup())
        return self

    def fork(self, at: str) -> Run:
        """A new run that has this one's results before the step `at`, and none of its decisions."""
        runner = self._runner
        runner.look()
        return adopt(runner.fork(runner.setup(), at))

    def save(self, scenario: str | None = None, overwrite: bool = False) -> list[str]:
        """Write the fixtures that replay this run, and return their paths."""
        self._require_end()
        return saving.save_run(self._runner, scenario, environment.boolean(overwrite, "overwrite"))

    def _decide(self, action: str, text: str, edit: Any, request: str | None, via: str = "code") -> Run:
        runner = self._runner
        if request is None and self._witness.repeats(action, text, edit):
            environment.say(
                f'This {action} was made when "{self.name}" first ran with this key, and is not made again.'
            )
            return self
        with self._driving():
            asked = self._witness.meant(request)
            runner.record_decision(asked.body["id"], action, text, edit, via)
            self._witness.decided(asked, via)
            with self._after("The decision"):
                runner.after_decision(asked, runner.setup())
        self._focus = None
        return self

    @contextmanager
    def _after(self, what: str) -> Iterator[None]:
        try:
            yield
        except Error as error:
            raise type(error)(f"{what} is recorded, but the run did not go on: {error}") from None

    def _fixtures_decide(self, which: Decides) -> Decides | None:
        return which if environment.fixtures_decide(self.live) else None

    @contextmanager
    def _driving(self) -> Iterator[None]:
        runner = self._runner
        with runner.held() as state:
            journal, began = runner.journal, len(state.events)
            if not self.live or journal.listener:
                yield
                return
            with progress.streaming() as listener, runner.listening(listener):
                yield
        if environment.shell() is None:  # A notebook shows them with the run.
            for shown in notices(state.events[began:]):
                environment.say(f"[notify] {as_text(shown)}")

    def _require_end(self) -> None:
        runner = self._runner
        if not self.live and self.status in ("ready", "waiting"):
            runner.resume(runner.setup(), decides=self._fixtures_decide(every_gate))
        status = self.status
        if status == "waiting":
            raise self._pending_error()
        if status == "in_doubt":
            raise RunFailed(runner.doubt_advice(), self)
        if status in ("ready", "running"):
            then = "Wait for it" if status == "running" else "Call resume() first, or run `%pipeline resume`"
            raise UsageError(f'the run of "{self.name}" is {status}, and has not ended.', next_step=f"{then}.")

    def _raise_if_broken(self) -> None:
        if error := self.error:
            raise RunFailed(f"{error}\n{self._advice()}" if self.status == "failed" else error, self)

    def _pending_error(self) -> ApprovalPending:
        asked = self._runner.state.pending
        assert asked is not None
        if environment.has_widgets() and not self._witness.has_seen(asked):
            self._announce()
        return ApprovalPending(f'"{self.name}" waits at "{asked.step}". {self._advice()}', self)

    def _advice(self) -> str:
        state, in_ipython = self._runner.state, environment.shell() is not None
        say = "%pipeline" if in_ipython else "notebook-agent"
        run = f" {self.id}" if self.live else ""
        if state.status == "in_doubt":
            return self._runner.doubt_advice()
        if state.status == "failed":
            if needs_again(state) and state.ending:
                step = f"{say} step {state.ending.step}" + (f" --run{run}" if run else "")
                if "output" in state.ending.body:
                    return (
                        f"The write has happened. With save_as on the step, this goes on without repeating it: {step}"
                    )
                done = f" If it did: {say} resolve{run} --done." if self.live and state.ending.body.get("ran") else ""
                return f"The write may have had its effect.{done} To repeat it: {step} --again"
            if self.live or in_ipython:
                return f"When the cause is mended, run the step again, or: {say} resume{run}"
        if state.status == "ready" and self.live and not in_ipython:
            return f"To go on: {say} resume{run}"
        if state.pending is None:
            return ""
        if not (self.live or in_ipython):
            return "Decide with approve(), skip(reason) or adjust(text)." if environment.is_attended() else ""
        which = f" {state.pending.body['id']}" if self.live else ""
        return f"Decide with: {say} approve{which} (or skip{', or adjust' if state.pending.body['drafter'] else ''})"

    def _view(self) -> RunView:
        # A headless notebook's saved output must not change when a prompt is reworded.
        prompts = self.live or not environment.is_headless_kernel()
        return RunView(self._runner.state, self.status, self._advice(), self._focus, prompts)

    def _text(self) -> str:
        return self._view().as_text()

    def _html(self) -> str:
        return self._view().as_html()

    def _looked_at(self) -> None:
        self._runner.look()
        self._witness.saw(self._runner.state.pending)


def adopt(runner: Runner, reopened: bool = False) -> Run:
    """Hand out a run, and make it the one that the magics mean."""
    context = runner.context
    if not runner.live and runner not in context.started:
        context.started.append(runner)
    context.current = run = Run(runner, reopened)
    return run
