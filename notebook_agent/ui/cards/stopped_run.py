"""The card of a live run that has stopped short of its end, with the buttons that take it on."""

from __future__ import annotations

from collections.abc import Callable

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data, preview
from notebook_agent.base.wording import printable
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Write
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError
from notebook_agent.ui.cards import turn
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.states import StoppedRunState, UnsettledWrite
from notebook_agent.views import advice, html


class StoppedRunCard(Presenter):
    """It shows the run's `static` output. A click names how many events the run then had, so it counts only once."""

    kind = "stopped_run"

    def __init__(self, control: RunControl, static: Callable[[], Bundle]) -> None:
        super().__init__()
        self._control, self._session, self._static = control, control.session, static
        self.was_clicked = False
        self._read()
        if self.has_buttons:
            self._session.watchers += (self.refresh,)

    @property
    def has_buttons(self) -> bool:
        return self._write is not None or self._can_resume

    def state(self) -> StoppedRunState:
        return {
            "name": printable(self._session.name),
            "html": self._shown["text/html"],
            "events": self._events,
            "write": self._write,
            "can_resume": self._can_resume,
        }

    def handle(self, message: Data) -> None:
        with self.moving():
            try:
                self._read()
                if message.get("events") != self._events:
                    raise DecisionError("the run has moved on since this was shown, so nothing was done.")
                self._act(message)
            finally:
                self._read()

    def read_again(self) -> bool:
        before = self.state()
        self._read()
        return self.state() != before

    def way_back(self) -> str:
        return advice.way_back(f"Run {self._session.id}", self._session.id)

    def fallback(self) -> Bundle:
        return self._shown

    def ending(self) -> Bundle | None:
        if self.has_buttons or self._status == "running":
            return None
        self._session.unwatch(self.refresh)
        said = self.outcome_notes()
        return self._shown | {"text/html": self._shown["text/html"] + (html.page(*said) if said else "")}

    def _act(self, message: Data) -> None:
        kind = message.get("type")
        if not ((kind == "resolve" and self._write) or (kind == "resume" and self._can_resume)):
            raise DecisionError("this card does not offer that, so nothing was done.")
        self.was_clicked = True
        with self.working("Going on…"), self._control.only_at(self._events), self._session.listening(lambda _: None):
            if kind == "resolve":
                self._control.resolve(message["done"], None)
            else:
                self._control.resume(again=False)

    def _read(self) -> None:
        self._status, state = self._session.look(), self._session.state
        self._events, self._shown = len(state.events), self._static()
        self._write: UnsettledWrite | None = None
        if self._status in ("in_doubt", "failed") and (write := _write_that_stopped(state)):
            if _may_decide(state, write, self._session.person("card").who):
                self._write = UnsettledWrite(printable(write.call.name or ""), turn.detail(preview(write.call.args, 2)))
        self._can_resume = self._is_resumable(state) and self._control.way_past_changes() is None

    def _is_resumable(self, state: State) -> bool:
        if self._status == "failed":
            return state.spawned is None and commands.may_pass_on_resume(state)
        return self._status == "queued" or (self._status == "ready" and not state.stepped)


def _write_that_stopped(state: State) -> Write | None:
    has_raised = state.failure is not None and state.failure.needs_again and state.failure.fault.ran
    return state.history.unsettled() if state.status == "in_doubt" or has_raised else None


def _may_decide(state: State, write: Write, who: str | None) -> bool:
    """Whether this person is one of the approvers of the gates before the write, if those name any."""
    guards = [guard for guard in state.history.guards if write.target.step in (it.step for it in guard.targets)]
    panels = [guard.panel for guard in guards if guard.panel.approvers]
    return not panels or any(panel.includes(who) for panel in panels)
