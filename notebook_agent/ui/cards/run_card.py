"""The approval card of a waiting run."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, cast

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data, preview
from notebook_agent.base.wording import printable, shorten
from notebook_agent.engine.event_queries import decisions_taken
from notebook_agent.engine.events import Asked, Decided
from notebook_agent.engine.reopening import expired_request
from notebook_agent.engine.stream import MessageDelta
from notebook_agent.errors import DecisionError, UsageError
from notebook_agent.runtime import obstacles
from notebook_agent.ui.cards import request
from notebook_agent.ui.cards.messages import Decide, StepQuery
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.shown_values import Parts, Text
from notebook_agent.ui.cards.states import CardState, StepResult, StepView
from notebook_agent.ui.cards.unsent_edit import UnsentEdit
from notebook_agent.views import advice, html, provenance, requests, runs

_REDRAW_SECONDS = 0.08
_NOT_SENT = "Your edit was not sent, because the request had been closed meanwhile."
_IN_A_NOTEBOOK = "This comes from a notebook. Your decision is kept, and may have to wait until its owner resumes it."


class RunCard(Presenter):
    """It follows the run to a next request only after its own click. Otherwise nobody has asked to see that one."""

    kind = "card"
    _request: request.RequestView

    def __init__(self, control: RunControl, via: str = "card") -> None:
        super().__init__()
        self._via = via
        self._control, self._session = control, control.session
        self._phase: Literal["open", "expired", "ended"] = "open"
        self._past: list[tuple[html.Markup, html.Markup]] = []  # What was shown, and what became of it.
        self._outcomes: list[str] = []
        self._streamed, self._streamed_at = "", 0.0
        self._unsent = UnsentEdit(self._session)
        self._show_request()
        self._session.watchers += (self.refresh,)

    def state(self) -> CardState:
        return {
            "name": printable(self._session.name),
            "live": self._session.live,
            "phase": self._phase,
            "request": self._request,
            "outcomes": self._outcomes,
            "streamed": printable(self._streamed),
            "status": self._view.status,
            "tone": html.tone_of(self._view.status),
            "steps": self._steps,
            "notes": [(tone, printable(text)) for tone, text in self._view.notes(with_panel=False)],
            "advice": printable(self._advice()),
            "unsent": self._unsent.entry,
        }

    def handle(self, message: Data) -> None:
        is_on_card = message.get("request") == self._asked.id and self._phase != "ended"
        if message.get("type") == "stage":
            if is_on_card:
                self._unsent.keep(message)
            return
        if not is_on_card:
            raise DecisionError("that request is no longer on this card, so nothing more was done.")
        has_worked = False
        with self.moving():
            try:
                if message.get("type") == "reopen":
                    self._reopen()
                else:
                    self._decide(cast("Decide", message))
                has_worked = True
            finally:
                self._streamed = ""
                self._catch_up(may_follow=has_worked)

    def fetch(self, query: Data) -> Mapping[str, object]:
        if query.get("type") != "step":
            return request.fetch(self._session, self._asked, query)
        wanted = cast("StepQuery", query)
        rows = next(rows for name, _, rows in self._view.steps() if name == wanted["name"])
        return StepResult(attempts=[_parts(runs.details(row)) for row in rows])

    def read_again(self) -> bool:
        if self._phase == "ended":
            return False
        before = self._phase, self._request
        self._catch_up(may_follow=False)
        return before != (self._phase, self._request)

    def way_back(self) -> str:
        if not self._session.live:
            return f"This run of {self._session.name} is from fixtures. After a restart, run the cell again."
        return advice.way_back(f"Run {self._session.id}", self._session.id)

    def fallback(self) -> Bundle:
        return {"text/plain": self._view.as_text(), "text/html": str(self._view.as_html())}

    def ending(self) -> Bundle | None:
        if self._phase != "ended":
            return None
        *earlier, (shown, outcome) = self._past
        boxes = [html.tag("div", html.fold(["What was shown"], it), then, cls="na-box") for it, then in earlier]
        last = html.tag("div", html.fold(["What was shown"], shown, unfolded=True), cls="na-box")
        next_step = html.tag("div", self._advice(), cls="na-dim na-text")
        end = html.tag("div", outcome, self._view.steps_html(), *self.outcome_notes(), next_step, cls="na-outcome")
        return {
            "text/plain": f"{self._session.name}: {self._view.status}",
            "text/html": str(html.page(*boxes, last, end)),
        }

    def ending_now(self) -> Bundle:
        """The output of a card that has ended, with the run as it stands now."""
        self._read_run()
        return self.ending() or self.fallback()

    def _decide(self, message: Decide) -> None:
        if message.get("type") != "decide":
            raise UsageError("a card takes only a decision, or the word to reopen its request.")
        decision = request.decision(self._asked, message)
        self._session.look()
        if decision.action == "approve" and (pending := self._session.state.pending) and pending.id == decision.request:
            request.refuse_unseen_warnings(self._session, pending, message)
        doing = {"adjust": "Rewriting…", "skip": "Skipping…"}.get(decision.action)
        with self.working(doing or ("Sending…" if self._asked.writes else "Going on…")):
            with self._session.listening(self._hear):
                self._control.decide(
                    decision.action, via=self._via, text=decision.text, edit=decision.edit, request=decision.request
                )
        self._unsent.forget()

    def _reopen(self) -> None:
        with self.working("Reopening…"):
            self._session.look()
            if self._has_expired():  # Else somebody has reopened it, and it only remains to show that.
                self._control.reopen(self._via)

    def _hear(self, update: object) -> None:
        self._streamed = self._streamed + update.text if isinstance(update, MessageDelta) else ""
        if time.monotonic() - self._streamed_at > _REDRAW_SECONDS:
            self._streamed_at = time.monotonic()
            self.changed()

    def _has_expired(self) -> bool:
        expired, answer = expired_request(self._session.state), self._answer()
        return expired is not None and answer is not None and expired.id == answer.request.id

    def _answer(self) -> Decided | None:
        """What became of the request on the card. If it expired and was reopened, what became of it then."""
        found: Decided | None = None
        for each in decisions_taken(self._session.state.events):
            is_reopened = found is not None and found.action == "expire" and each.request.hash == self._asked.hash
            if is_reopened or each.request.id == self._asked.id:
                found = each
        return found

    def _catch_up(self, may_follow: bool) -> None:
        self._session.look()
        pending = self._session.state.pending
        if pending and pending.id == self._asked.id:
            self._read_offer()
            return
        answer = self._answer()
        if self._has_expired():
            self._phase = "expired"
            self._read_offer()
        elif pending and pending.hash == self._asked.hash and (answer is None or answer.action == "expire"):
            self._show_request()  # Reopened, or with more to tell of its key. Nobody has answered it.
        else:
            self._close_request(answer or self._edit_under_quorum())
            if may_follow and pending:
                self._show_request()
            else:
                self._phase = "ended"
                self._session.unwatch(self.refresh)
        self._read_run()

    def _edit_under_quorum(self) -> Decided | None:
        approvals = (each.approval for each in self._session.state.endorsements)
        return next((each for each in approvals if each.edit and each.request.id == self._asked.id), None)

    def _close_request(self, decided: Decided | None) -> None:
        traced = provenance.of(self._session, self._asked)
        shown = requests.as_html(self._asked, traced, self._before, self._session.state.data)
        said = request.who_did_what(decided) if decided else f"The request of {self._asked.step} was withdrawn."
        outcome = requests.decision_html(decided) if decided else html.note(said)
        if self._unsent.is_passed_over(decided):
            said += f"\n{_NOT_SENT}"
            outcome = html.tag("div", outcome, html.note(_NOT_SENT, "warn"))
        self._unsent.forget()
        self._outcomes.append(said)
        self._past.append((shown, outcome))
        if decided and decided.edit:
            self._request = request.view(self._session, request.as_decided(decided))

    def _show_request(self) -> None:
        if (asked := self._control.show_request()) is None:
            raise DecisionError(f'the run of "{self._session.name}" no longer waits.', next_step="Look at it again.")
        self._asked: Asked = asked
        self._phase = "open"
        self._unsent.read(asked)
        self._request = request.view(self._session, asked)
        self._read_offer()
        self._before = requests.earlier_draft(self._session.state, asked)
        self._read_run()

    def _read_offer(self) -> None:
        offer = request.offer(self._session, self._asked)
        # Only the inbox looks again unasked, and so can give a button back once the project is mended.
        if self._session.reviewer and self._phase == "open":
            blocked = {action: why for action in offer.actions if (why := obstacles.in_the_way(self._session, action))}
            left = tuple(action for action in offer.actions if action not in blocked)
            why = _IN_A_NOTEBOOK if obstacles.is_for_its_notebook(self._session) else ""
            offer = replace(offer, actions=left, note=printable(f"{offer.note} {blocked.get('approve', why)}".strip()))
        self._request = request.with_offer(self._request, offer)

    def _read_run(self) -> None:
        """Read the run's view and steps for the card.

        This is not done in `state`, which is also read while the run is being driven.
        """
        self._view = self._control.view()
        self._steps = [
            StepView(name, status, html.tone_of(status), runs.spent(rows)) for name, status, rows in self._view.steps()
        ]

    def _advice(self) -> str:
        if pending := self._session.state.pending:
            return f"The run now waits at {pending.step}. Open it again to see that."
        return "" if self._session.reviewer or self._view.advice in self.error else self._view.advice


def _parts(details: Data) -> Parts:
    texts = {label: value if isinstance(value, str) else preview(value, 2) for label, value in details.items()}
    return Parts([(label, Text(printable(shorten(text, html.MOST_CHARS)))) for label, text in texts.items()])
