"""The chat widget, and the cards of proposals."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from notebook_agent.api.chat import Chat, Proposal, Turn
from notebook_agent.api.internals import session_of, static_bundle
from notebook_agent.base.wording import shorten, storable
from notebook_agent.checks.suite import Options
from notebook_agent.engine import approvals, stream
from notebook_agent.engine.event_fields import Action
from notebook_agent.jupyter import controls
from notebook_agent.jupyter.card import Card, markup
from notebook_agent.views import html, turns


def _updates(turn: Turn) -> list[stream.Update]:
    return [stream.from_data(event) for event in turn.events]


class ProposalBox:
    """One proposal, with its buttons for as long as it is pending."""

    def __init__(self, card: Card, proposal: Proposal, follows_another: bool = False) -> None:
        self._card, self._session, self.id = card, session_of(proposal), proposal.id
        self._view, self._status = markup(), ""
        self.controls = controls.Controls(
            card,
            approvals.proposal_request(self._session.conversation.proposals[self.id].made),
            self._answer,
            follows_another,
        )
        self.box = widgets.VBox()
        self.redraw()

    @property
    def is_pending(self) -> bool:
        return self._status == "pending"

    def redraw(self) -> None:
        now = self._session.conversation.proposals[self.id]
        if now.status != self._status:
            self._status, self._view.value = now.status, str(html.page(turns.proposal_html(now, self._session.live)))
            self.box.children = (self._view, self.controls.box) if self.is_pending else (self._view,)

    def _answer(self, action: Action, text: str, _: Callable[[], Any]) -> None:
        session = self._session
        if self.is_pending:
            # Buttons below move up when this proposal's go away, and might come to lie under a second click.
            if time.monotonic() - self._card.last_answer < controls.SETTLE_SECONDS / 2:
                return
            self._card.attempt(
                lambda: (
                    session.confirm(self.id, "card") if action == "approve" else session.reject(self.id, text, "card")
                )
            )
            self._card.last_answer = time.monotonic()
            self.redraw()


class ProposalsCard(Card):
    """A turn or a proposal that was displayed on its own."""

    def __init__(self, subject: Turn | Proposal, proposals: list[Proposal]) -> None:
        super().__init__()
        self._subject, self._boxes = subject, [ProposalBox(self, proposal) for proposal in proposals]
        said = [markup(turns.as_html(subject.message, _updates(subject)))] if isinstance(subject, Turn) else []
        self.box.children = *said, *(each.box for each in self._boxes), self.message
        session_of(subject).watchers += (self._redraw,)

    def fallback(self) -> dict[str, str]:
        return static_bundle(self._subject)

    def _redraw(self) -> None:
        for each in self._boxes:
            each.redraw()
        if not any(each.is_pending for each in self._boxes):
            session = session_of(self._subject)
            session.watchers = tuple(each for each in session.watchers if each != self._redraw)
            self.freeze(self.fallback())


class ChatCard(Card):
    def __init__(self, chat: Chat) -> None:
        super().__init__()
        self.chat, self._session = chat, session_of(chat)
        self.streams: list[list[stream.Update]] = []  # What each turn was drawn from.
        self.proposals: dict[str, ProposalBox] = {}
        self._log, self._offers, self._is_sending = widgets.VBox(), controls.row(), False
        self.entry = controls.text_area("Message", placeholder="Write to the agent")
        self.entry.rows = 3
        self.send_button = controls.button("Send", lambda: self._send(self.entry.value), "primary")
        self.trace_name = widgets.Text(description="Trace name", continuous_update=False)
        self._overwrite = widgets.Checkbox(description="Overwrite", indent=False, layout={"width": "auto"})
        saving = controls.row(self.trace_name, controls.button("Save as golden trace", self._save), self._overwrite)
        title = markup(html.heading(turns.chat_title(chat.name, chat.id, chat.live), " ", html.mode(chat.live)))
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
        self._session.watchers += (self._redraw,)

    def fallback(self) -> dict[str, str]:
        return static_bundle(self.chat)

    def _redraw(self) -> None:
        """Catch up with the chat, whether this card, a cell or another card moved it on."""
        if self._is_sending:
            return
        for n, turn in enumerate(self.chat.turns):
            if n == len(self.streams):
                self.streams.append(_updates(turn))
                self._log.children += (markup(turns.as_html(turn.message, self.streams[n])),)
            for proposal in turn.proposals:
                if proposal.id not in self.proposals:
                    self.proposals[proposal.id] = box = ProposalBox(self, proposal, follows_another=True)
                    self._log.children += (box.box,)
        for box in self.proposals.values():
            box.redraw()
        offers = [self._offer(message, len(self.streams)) for message in self._session.recorded_messages()]
        self._offers.children = [markup(html.dim("Recorded:")), *offers] if offers else []

    def _offer(self, message: str, turn: int) -> Any:
        def send_once() -> None:
            with self.lock:
                if turn == len(self.streams):
                    self._send(message)

        offer = controls.button(storable(shorten(message, 100)), send_once)
        offer.add_class("mathjax_ignore")
        return offer

    def _send(self, message: str) -> None:
        with self.lock:
            if not message.strip():
                return
            view, drawn = markup(), 0.0
            updates: list[stream.Update] = []

            def on_update(update: stream.Update) -> None:
                nonlocal drawn
                if not updates:
                    self.streams.append(updates)
                    self._log.children += (view,)
                    self.entry.value = ""
                updates.append(update)
                if not isinstance(update, stream.MessageDelta) or time.monotonic() - drawn > 0.08:
                    drawn, view.value = time.monotonic(), str(html.page(turns.as_html(message, updates)))

            self._is_sending = self.send_button.disabled = True
            self.attempt(lambda: self._session.send(message, on_update))
            self._is_sending = self.send_button.disabled = False
            self._redraw()

    def _save(self) -> None:
        def save() -> None:
            paths = self.chat.save(self.trace_name.value.strip(), self._overwrite.value)
            self.say(f"Saved {paths[0]}.", "good")
            verdicts = self._session.context.suite.test_one(self.chat.name, Options(self.trace_name.value.strip()))
            if errors := [error for verdict in verdicts for error in verdict.errors]:
                self.say("\n".join([f"Saved {paths[0]}, but its test fails:", *errors]), "warn")

        self.attempt(save)
