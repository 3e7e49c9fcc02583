"""The chat widget, and the cards of proposals."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.base.values import Data
from notebook_agent.base.wording import shorten
from notebook_agent.checks.suite import Options
from notebook_agent.engine import gates
from notebook_agent.engine.trace import storable
from notebook_agent.jupyter import controls
from notebook_agent.jupyter.card import Card, markup
from notebook_agent.views import html, turns


class ProposalBox:
    """One proposal, with its buttons for as long as it is pending."""

    def __init__(self, card: Card, proposal: Proposal, follows_another: bool = False) -> None:
        self._card, self._talk, self.id = card, proposal._talk, proposal.id
        self._view, self._status = markup(), ""
        self.controls = controls.Controls(
            card, gates.proposal_request(proposal._now.body), self._answer, follows_another
        )
        self.box = widgets.VBox()
        self.redraw()

    @property
    def is_pending(self) -> bool:
        return self._status == "pending"

    def redraw(self) -> None:
        now = self._talk.conversation.proposals[self.id]
        if now.status != self._status:
            self._status, self._view.value = now.status, str(html.page(turns.proposal_html(now, self._talk.live)))
            self.box.children = (self._view, self.controls.box) if self.is_pending else (self._view,)

    def _answer(self, action: str, text: str, _: Callable[[], Any]) -> None:
        talk = self._talk
        if self.is_pending:
            # Buttons below move up when this proposal's go away, and might come to lie under a second click.
            if time.monotonic() - self._card.last_answer < controls.SETTLE_SECONDS / 2:
                return
            self._card.attempt(
                lambda: (
                    talk.confirm(self.id, "card") if action == "approve" else talk.decide(self.id, action, text, "card")
                )
            )
            self._card.last_answer = time.monotonic()
            self.redraw()


class ProposalsCard(Card):
    """A turn or a proposal that was displayed on its own."""

    def __init__(self, subject: Turn | Proposal, proposals: list[Proposal]) -> None:
        super().__init__()
        self._subject, self._boxes = subject, [ProposalBox(self, proposal) for proposal in proposals]
        said = [markup(turns.as_html(subject.message, subject.events))] if isinstance(subject, Turn) else []
        self.box.children = *said, *(each.box for each in self._boxes), self.message
        subject._talk.watchers += (self._redraw,)

    def fallback(self) -> dict[str, str]:
        return self._subject._bundle()

    def _redraw(self) -> None:
        for each in self._boxes:
            each.redraw()
        if not any(each.is_pending for each in self._boxes):
            talk = self._subject._talk
            talk.watchers = tuple(each for each in talk.watchers if each != self._redraw)
            self.freeze(self.fallback())


class ChatCard(Card):
    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self.chat, self._talk = chat, chat._talk
        self.streams: list[list[Data]] = []  # What each turn was drawn from.
        self.proposals: dict[str, ProposalBox] = {}
        self._log, self._offers, self._is_sending = widgets.VBox(), controls.row(), False
        self.entry = controls.text_area("Message", placeholder="Write to the agent")
        self.entry.rows = 3
        self.send_button = controls.button("Send", lambda: self._send(self.entry.value), "primary")
        self.trace_name = widgets.Text(description="Trace name", continuous_update=False)
        self._overwrite = widgets.Checkbox(description="Overwrite", indent=False, layout={"width": "auto"})
        saving = controls.row(self.trace_name, controls.button("Save as golden trace", self._save), self._overwrite)
        title = markup(html.heading(chat._title(), " ", html.mode(chat.live)))
        self.box.children = (
            title,
            self._log,
            self._offers,
            self.entry,
            controls.row(self.send_button),
            saving,
            self.message,
        )
        self._redraw()
        self._talk.watchers += (self._redraw,)

    def fallback(self) -> dict[str, str]:
        return self.chat._bundle()

    def _redraw(self) -> None:
        """Catch up with the chat, whether this card, a cell or another card moved it on."""
        if self._is_sending:
            return
        for n, turn in enumerate(self.chat.turns):
            if n == len(self.streams):
                self.streams.append(list(turn.events))
                self._log.children += (markup(turns.as_html(turn.message, self.streams[n])),)
            for proposal in turn.proposals:
                if proposal.id not in self.proposals:
                    self.proposals[proposal.id] = box = ProposalBox(self, proposal, follows_another=True)
                    self._log.children += (box.box,)
        for box in self.proposals.values():
            box.redraw()
        offers = [self._offer(message, len(self.streams)) for message in self.chat._offered()]
        self._offers.children = [markup(html.dim("Recorded:")), *offers] if offers else []

    def _offer(self, message: str, turn: int) -> Any:
        def send_once() -> None:
            with self._lock:
                if turn == len(self.streams):
                    self._send(message)

        offer = controls.button(storable(shorten(message, 100)), send_once)
        offer.add_class("mathjax_ignore")
        return offer

    def _send(self, message: str) -> None:
        with self._lock:
            if not message.strip():
                return
            view, drawn = markup(), 0.0
            stream: list[Data] = []

            def on_event(event: Data) -> None:
                nonlocal drawn
                if not stream:
                    self.streams.append(stream)
                    self._log.children += (view,)
                    self.entry.value = ""
                stream.append(event)
                if event["type"] != "message_delta" or time.monotonic() - drawn > 0.08:
                    drawn, view.value = time.monotonic(), str(html.page(turns.as_html(message, stream)))

            self._is_sending = self.send_button.disabled = True
            self.attempt(lambda: self._talk.send(message, on_event))
            self._is_sending = self.send_button.disabled = False
            self._redraw()

    def _save(self) -> None:
        def save() -> None:
            paths = self.chat.save(self.trace_name.value.strip(), self._overwrite.value)
            self.say(f"Saved {paths[0]}.", "good")
            verdicts = self._talk.context.suite.test_one(self.chat.name, Options(self.trace_name.value.strip()))
            if errors := [error for verdict in verdicts for error in verdict.errors]:
                self.say("\n".join([f"Saved {paths[0]}, but its test fails:", *errors]), "warn")

        self.attempt(save)
