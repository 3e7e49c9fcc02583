"""The approval card of a waiting run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.api.internals import control_of, static_bundle
from notebook_agent.api.run import Run
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.events import Asked, Decided, of_type
from notebook_agent.jupyter.card import Card, markup
from notebook_agent.jupyter.controls import Controls
from notebook_agent.runtime.progress import TextStream
from notebook_agent.views import html, requests


class RunCard(Card):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run, self._control, self._session = run, control_of(run), control_of(run).session
        self._past: list[html.Markup] = []
        self._asked: Asked | None = None
        self._is_deciding = False
        self._ask(follows_another=False)
        self._session.watchers += (self._decided_elsewhere,)

    def fallback(self) -> dict[str, str]:
        return static_bundle(self.run)

    def _request_html(self, asked: Asked) -> html.Markup:
        return requests.as_html(asked, self._before, self._session.state.data)

    def _ask(self, follows_another: bool) -> None:
        self._asked = asked = self._control.show_request()
        assert asked is not None
        self._before = requests.earlier_draft(self._session.state, asked)
        view = self._control.view()
        title = html.heading(f"{asked.step} waits for a decision ", html.mode(self.run.live))
        self.controls = Controls(self, asked, lambda *answer: self._answer(asked, *answer), follows_another)
        top = markup(view.steps_html(), *self._past, html.tag("div", title, self._request_html(asked), cls="na-box"))
        self.box.children = (
            top,
            self.controls.box,
            self.message,
            markup(
                html.dim(
                    f"If the buttons do nothing, the kernel has restarted. {view.advice}"
                    if self.run.live
                    else view.advice
                )
            ),
        )

    def _answer(self, asked: Asked, action: Action, text: str, edit: Callable[[], Any]) -> None:
        with self.lock:
            if asked is not self._asked:
                return
            self._is_deciding = True
            with self._session.listening(
                TextStream(self._session.speaker, lambda drawn: setattr(self.message, "value", str(drawn)))
            ):
                error = self.attempt(
                    lambda: self._control.decide(action, via="card", text=text, edit=edit(), request=asked.id)
                )
            self._is_deciding = False
            if not self._is_open(asked):
                self._move_on(asked, error, may_follow=not error)

    def _is_open(self, asked: Asked) -> bool:
        pending = self._session.state.pending
        return pending is not None and pending.id == asked.id

    def _decided_elsewhere(self) -> None:
        if (asked := self._asked) and not self._is_deciding and not self._is_open(asked):
            self._move_on(asked, "", may_follow=False)

    def _move_on(self, asked: Asked, error: str, may_follow: bool) -> None:
        self._asked, state = None, self._session.state
        decided = [each for each in of_type(Decided, state.events) if each.request.id == asked.id]
        outcome = (
            requests.decision_html(decided[0]) if decided else html.note(f"The request of {asked.step} was withdrawn.")
        )
        shown = html.fold(["What was shown"], self._request_html(asked), unfolded=not state.pending)
        self._past.append(html.tag("div", outcome, shown, cls="na-box"))
        if may_follow and state.pending:
            self.say("")
            self._ask(follows_another=True)
            self.redraw_fallback()
            return
        self._session.watchers = tuple(each for each in self._session.watchers if each != self._decided_elsewhere)
        view = self._control.view()
        advice = (
            f"The run now waits at {state.pending.step}. Display it again to see that."
            if state.pending
            else view.advice
        )
        page = html.page(view.steps_html(), *self._past, html.note(error, "bad") if error else "", html.dim(advice))
        self.freeze({"text/plain": f"{self.run.name}: {view.status}", "text/html": str(page)})
