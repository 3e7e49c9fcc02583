"""Chooses the widget for something that is displayed while a person is there."""

from __future__ import annotations

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.api.run import Run


def show(subject: object) -> bool:
    """False if static output will do."""
    if isinstance(subject, Run):
        if subject.status != "waiting":
            return False
        if subject.pending is None:  # It waits for its children.
            from notebook_agent.jupyter.review_card import ReviewCard

            ReviewCard(subject.children.review(), parent=subject).display()
        else:
            from notebook_agent.jupyter.run_card import RunCard

            RunCard(subject).display()
    elif isinstance(subject, Chat):
        from notebook_agent.jupyter.chat_card import ChatCard

        ChatCard(subject).display()
    elif isinstance(subject, Turn | Proposal):
        proposals = subject.proposals if isinstance(subject, Turn) else [subject]
        if not any(proposal.status == "pending" for proposal in proposals):
            return False
        from notebook_agent.jupyter.chat_card import ProposalsCard

        ProposalsCard(subject, proposals).display()
    elif type(subject).__name__ == "Review":  # Its module imports pandas.
        from notebook_agent.jupyter.review_card import ReviewCard

        ReviewCard(subject).display()
    else:
        return False
    return True
