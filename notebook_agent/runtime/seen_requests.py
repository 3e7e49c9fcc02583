"""Which request a decision means when it names none. It must never be one that its maker has not seen."""

from __future__ import annotations

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean, same
from notebook_agent.engine import commands, reopening
from notebook_agent.engine.events import Asked, Decided, Reopened, Stopped, of_type
from notebook_agent.engine.requests import Choice
from notebook_agent.errors import DecisionError
from notebook_agent.runtime import environment
from notebook_agent.runtime.session import Session


class SeenRequests:
    def __init__(self, session: Session, is_reopened: bool) -> None:
        self._session = session
        self._seen: str | None = None
        self._cells: dict[str, tuple[object, str]] = {}  # When each cell last decided, and at which gate.
        earlier = of_type(Decided, session.state.current) if is_reopened else []
        self._to_repeat = [decided for decided in earlier if decided.meter.via == "code"]
        reopenings = of_type(Reopened, session.state.events) if is_reopened else []
        self.repeats_reopening = any(event.meter.via == "code" for event in reopenings)  # As Run All would.

    def saw(self, asked: Asked | None) -> None:
        if asked:
            self._seen = asked.id

    def has_seen(self, asked: Asked) -> bool:
        return self._seen == asked.id

    def repeats(self, choice: Choice) -> bool:
        """Whether this is Run All making again a decision that a reopened run already has."""
        if not self._to_repeat:
            return False
        decided = self._to_repeat[0]
        made = (decided.edit.as_typed or decided.edit.value) if decided.edit else decided.request.draft
        try:
            edit = clean(choice.edit)
        except Unfit:
            return False
        wanted = made | edit if isinstance(made, dict) and isinstance(edit, dict) else edit
        is_same_edit = decided.edit is None if edit is None else same(wanted, made)
        is_same_text = choice.action == "approve" or decided.text == str(choice.text).strip()  # A note decides nothing.
        if decided.action != choice.action or not (is_same_text and is_same_edit):
            return False
        del self._to_repeat[0]
        return True

    def meant(self, request: str | None) -> Asked:
        """Return the open request that a decision is meant for, or raise DecisionError.

        `request` is a request's id, or the name of the gate that waits.
        """
        session = self._session
        state, asked = session.state, session.state.pending
        gates = [step.name for step in state.definitions] + ([asked.step] if asked else [])
        if request is not None and request not in gates:
            return commands.find_request(state, request)
        if asked is None and state.spawned and not state.ending:
            raise DecisionError(
                f'"{session.name}" has no request of its own: each item of "{state.spawned.step}" has one.',
                next_step="Decide them with .children.review() or .children.decide(frame), or each by its own id.",
            )
        if asked is None:
            reopen = f"Ask it again with `notebook-agent reopen {session.id}`."
            why = f" ({state.ending.reason})" if isinstance(state.ending, Stopped) else ""
            raise DecisionError(
                f'the run of "{session.name}" is {state.status}{why}, not waiting, so nothing was done.',
                next_step=reopen if reopening.expired_request(state) else "",
            )
        if request not in (None, asked.step):
            raise DecisionError(f'"{session.name}" waits at "{asked.step}", not at "{request}", so nothing was done.')
        if state.requests > 1 and not self.has_seen(asked):
            raise DecisionError(
                f'"{asked.step}" now asks about something that you have not seen, so nothing was done.',
                next_step="Look at it first (display the run, or read run.pending), then decide. "
                f"`notebook-agent use {session.id}` shows it with its own id. Answer by that id, not by the run's.",
            )
        when, gate = self._cells.get(environment.cell() or "", (None, asked.step))
        if request is None and gate != asked.step and when != environment.execution():
            raise DecisionError(
                f'this cell answered "{gate}", and running it again must not answer "{asked.step}".',
                next_step=f'Decide in another cell, or name the gate: request="{asked.step}".',
            )
        return asked

    def decided(self, asked: Asked, choice: Choice) -> None:
        self._to_repeat = []
        if choice.meter.via == "code" and (cell := environment.cell()):
            self._cells[cell] = environment.execution(), asked.step
