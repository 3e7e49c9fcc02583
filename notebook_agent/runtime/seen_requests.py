"""Which request a decision means when it names none. It must never be one that its maker has not seen."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import Unfit, clean, same
from notebook_agent.engine.events import Event
from notebook_agent.errors import DecisionError
from notebook_agent.runtime import environment
from notebook_agent.runtime.session import Session


class Witness:
    def __init__(self, session: Session, reopened: bool) -> None:
        self._session = session
        self._seen: str | None = None
        self._cells: dict[str, tuple[object, str]] = {}  # When each cell last decided, and at which gate.
        earlier = [event.body for event in session.state.current if event.kind == "decided"] if reopened else []
        self._to_repeat = [body for body in earlier if body["meter"].get("via") == "code"]

    def saw(self, asked: Event | None) -> None:
        if asked:
            self._seen = asked.body["id"]

    def has_seen(self, asked: Event) -> bool:
        return bool(self._seen == asked.body["id"])

    def repeats(self, action: str, text: str, edit: Any) -> bool:
        """Whether this is Run All making again a decision that a reopened run already has."""
        if not self._to_repeat:
            return False
        body = self._to_repeat[0]
        made = body.get("edit", body["draft"])
        try:
            edit = clean(edit)
        except Unfit:
            return False
        wanted = made | edit if isinstance(made, dict) and isinstance(edit, dict) else edit
        is_same_edit = "edit" not in body if edit is None else same(wanted, made)
        if (body["action"], body["text"]) != (action, str(text).strip()) or not is_same_edit:
            return False
        del self._to_repeat[0]
        return True

    def meant(self, request: str | None) -> Event:
        """`request` is a request's id, or the name of the gate that waits."""
        session = self._session
        state, asked = session.state, session.state.pending
        if request is not None and not any(step["name"] == request for step in state.definitions):
            return session.asked(request)
        if asked is None:
            ending = f" ({state.ending.body['reason']})" if state.ending and state.status == "skipped" else ""
            raise DecisionError(
                f'the run of "{session.name}" is {state.status}{ending}, not waiting, so nothing was done.'
            )
        if request not in (None, asked.step):
            raise DecisionError(f'"{session.name}" waits at "{asked.step}", not at "{request}", so nothing was done.')
        if state.requests > 1 and not self.has_seen(asked):
            raise DecisionError(
                f'"{asked.step}" now asks about something that you have not seen, so nothing was done.',
                next_step="Look at it first (display the run, or read run.pending), then decide. In "
                f"a terminal, `use {session.id}` shows it with the id by which to answer it.",
            )
        when, gate = self._cells.get(environment.cell() or "", (None, asked.step))
        if request is None and gate != asked.step and when != environment.execution():
            raise DecisionError(
                f'this cell answered "{gate}", and running it again must not answer "{asked.step}".',
                next_step=f'Decide in another cell, or name the gate: request="{asked.step}".',
            )
        return asked

    def decided(self, asked: Event, via: str) -> None:
        self._to_repeat = []
        if via == "code" and (cell := environment.cell()):
            self._cells[cell] = environment.execution(), asked.step
