"""One proposal of a chat on the approval card, for somebody who does not have the chat before them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import cast

from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.errors import NotTaken
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.ui.cards import request
from notebook_agent.ui.cards.messages import Decide
from notebook_agent.ui.cards.presenter import Presenter
from notebook_agent.ui.cards.proposals import Proposals
from notebook_agent.ui.cards.states import CardState
from notebook_agent.views import html


class ProposalCard(Presenter):
    kind = "card"

    def __init__(self, session: ChatSession, proposal: str, via: str) -> None:
        super().__init__()
        self._session, self._id, self._proposals = session, proposal, Proposals(session, via)
        self._read()

    def state(self) -> CardState:
        view = self._view
        return {
            "name": printable(self._session.name),
            "live": self._session.live,
            "phase": "open" if view.status == "pending" else "ended",
            "request": view.request,
            "outcomes": [view.outcome] if view.outcome else [],
            "streamed": "",
            "status": view.status,
            "tone": html.tone_of(view.status),
            "steps": [],
            "notes": [],
            "advice": "",
        }

    def handle(self, message: Data) -> None:
        try:
            with self.working("Sending…"):
                self._proposals.decide(cast("Decide", message))
        finally:
            self._read()

    def fetch(self, query: Data) -> Mapping[str, object]:
        return self._proposals.fetch(query)

    def refresh(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                self._read()
            finally:
                self.lock.release()

    def _read(self) -> None:
        self._session.look()
        view = self._proposals.view(self._id)
        if view.status == "pending":
            try:
                self._session.agent_to_apply(self._session.conversation.proposals[self._id])
            except NotTaken as why:
                offer = request.Offer(("skip",), note=printable(str(why)))
                view = replace(view, request=request.with_offer(view.request, offer))
        self._view = view
