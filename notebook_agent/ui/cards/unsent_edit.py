"""The edit and the note that a person has typed on a card and not yet sent."""

from __future__ import annotations

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Asked, Decided, of_type
from notebook_agent.runtime import staging
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.staging import Staged
from notebook_agent.ui.cards import queue_staging


class UnsentEdit:
    """It is kept with what the person's queues stage, and never in a browser, where `forget` could not reach it."""

    def __init__(self, session: RunSession) -> None:
        self._session, self._who = session, session.person("").who or ""
        self.entry: Staged | None = None

    def read(self, asked: Asked) -> None:
        """Take up what was typed for this request, or for the same draft before it was asked anew."""
        stored = self._stored()
        asked_before = of_type(Asked, self._session.state.events)
        same_draft = {each.id for each in asked_before if (each.step, each.hash) == (asked.step, asked.hash)}
        self.entry = stored if stored and stored.request in same_draft else None

    def keep(self, typed: Data) -> None:
        """Keep a `Typed` message. It takes back a decision that a queue has staged, which was about other words."""
        entry = queue_staging.read({**typed, "action": None})
        self.entry = entry if entry.text or entry.fields else None
        staging.keep({self._session: self.entry}, self._who)

    def forget(self) -> None:
        """Drop it. A staged decision is left to its queue, which says what became of it."""
        stored = self._stored()
        if self.entry and stored and stored.request == self.entry.request and stored.action is None:
            staging.keep({self._session: None}, self._who)
        self.entry = None

    def is_passed_over(self, decided: Decided | None) -> bool:
        """Whether there is an edit, and the request has closed without one from this person."""
        is_own_edit = decided and decided.edit and (decided.meter.who or "") == self._who
        return bool(self.entry and self.entry.fields) and not is_own_edit

    def _stored(self) -> Staged | None:
        return staging.read([self._session], self._who).get(self._session.id)
