"""Chooses the screen for a chat, a turn or a proposal."""

from __future__ import annotations

from functools import partial

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.api.internals import session_of, static_bundle
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.ui.cards.chat import ChatWindow
from notebook_agent.ui.cards.chat_screen import TurnCard
from notebook_agent.ui.cards.presenter import Bundle, Presenter


class _Owner:
    def static(self, session: ChatSession) -> Bundle:
        return static_bundle(Chat(session))

    def save(self, session: ChatSession, name: str, overwrite: bool) -> list[str]:
        return Chat(session).save(name, overwrite)

    def make_current(self, session: ChatSession) -> None:
        session.context.make_current(session, Chat(session))


def presenter_for(subject: Chat | Turn | Proposal) -> Presenter | None:
    """Return the presenter for a chat, a turn or a proposal, or None if static output will do."""
    if isinstance(subject, Chat):
        return ChatWindow(session_of(subject), _Owner())
    proposals = subject.proposals if isinstance(subject, Turn) else [subject]
    if not any(proposal.status == "pending" for proposal in proposals):
        return None
    ids = [proposal.id for proposal in proposals]
    return TurnCard(session_of(subject), ids, isinstance(subject, Turn), partial(static_bundle, subject))
