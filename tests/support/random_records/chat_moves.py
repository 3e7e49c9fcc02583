"""What a person does in a chat. Each message names a ticket of its own, and is a record of its own to the oracle."""

from __future__ import annotations

import re

import notebook_agent as na
from support.random_records.definitions import AGENT
from support.random_records.desk import Desk
from support.random_records.oracle import Account, Card, Write


def _shown(proposal: na.Proposal) -> Write:
    """The call as the person reads it, with its defaults."""
    lines = dict(re.findall(r"^  (\w+): (.*)$", repr(proposal), re.MULTILINE))
    return Write(proposal.tool, lines | {"amount": float(lines["amount"])})


class ChatMoves:
    def __init__(self, desk: Desk) -> None:
        self.desk, self.chance, self.oracle = desk, desk.chance, desk.oracle
        self.chat: na.Chat | None = None
        self.tickets: list[str] = []
        self.cards: list[Card] = []

    def reopen(self) -> None:
        if self.chat and self.chat.id in self.desk.erased:
            self.chat, self.tickets, self.cards = None, [], []
        if self.chat:
            opened = self.desk.project.open(self.chat.id)
            assert isinstance(opened, na.Chat)
            self.chat = opened

    def send_a_message(self) -> None:
        chat = self.chat = self.chat or self.desk.project.agent(AGENT).chat(live=True)
        ticket = str(100 + len(self.desk.moves))
        self.tickets.append(ticket)
        self.oracle.runs[ticket] = Account(f"message {ticket}", int(ticket), chat=chat.id)
        turn = self.desk.attempt(f"chat about {ticket}", lambda: chat.send(f"Help with {ticket}."))
        if not isinstance(turn, na.Error):
            for earlier in self.tickets:
                self.oracle.saw_no_request(earlier)
        self._judge_calls()
        for proposal in turn.proposals if isinstance(turn, na.Turn) else []:
            self.cards.append(Card(ticket, proposal.id, 0, (_shown(proposal),)))
            self.oracle.saw(self.cards[-1])

    def answer_a_proposal(self) -> None:
        """Confirm or reject a recent proposal, which may be decided or expired already."""
        if not (self.chat and self.cards):
            return self.send_a_message()
        card, confirms = self.chance.choice([*self.cards[-2:], self.cards[-1]]), self.chance.random() < 0.7
        proposal = next(each for turn in self.chat.turns for each in turn.proposals if each.id == card.id)
        self.oracle.counts["stale proposals"] += not self.oracle.is_current(card)
        self.desk.attempt(
            f"{'confirm' if confirms else 'reject'} the proposal about {card.run}",
            proposal.confirm if confirms else proposal.reject,
        )
        if self.oracle.is_current(card) and proposal.status != "pending":
            if confirms:
                self.oracle.approved(card)
            else:
                self.oracle.declined(card, "skip")
        self._judge_calls()

    def resolve_a_tool(self) -> None:
        unsettled = [ticket for ticket in self.tickets if self.oracle.unsettled(ticket)]
        if not ((chat := self.chat) and unsettled):
            return self.answer_a_proposal()
        done = self.chance.random() < 0.5
        outcome = self.desk.attempt(f"resolve the chat, done={done}", lambda: chat.resolve(done=done))
        if not isinstance(outcome, na.DecisionError):
            self.oracle.counts["resolutions in a chat"] += 1
            self.oracle.resolved(unsettled[-1], done)
        self._judge_calls()

    def _judge_calls(self) -> None:
        self.desk.judge_calls({int(ticket): ticket for ticket in self.tickets})
