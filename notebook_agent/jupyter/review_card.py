"""The card that pages through the waiting rows of a batch, or the waiting children of a run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from notebook_agent.api.batch import Batch, Review
from notebook_agent.api.internals import control_of, mapper_of, raise_if_broken, static_bundle
from notebook_agent.api.run import Run
from notebook_agent.batches import decisions
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.events import Asked
from notebook_agent.jupyter import controls
from notebook_agent.jupyter.card import Card, markup
from notebook_agent.views import html, requests


class ReviewCard(Card):
    def __init__(self, review: object, parent: Run | None = None) -> None:
        super().__init__()
        assert isinstance(review, Review)
        self._review, self._mapper, self._parent = review, mapper_of(review), parent
        self._waiting = decisions.waiting(self._mapper)
        self._page = 0
        self._asked: Asked | None = None
        self._paging = controls.row(
            controls.button("Previous", lambda: self._turn(-1)), controls.button("Next", lambda: self._turn(1))
        )
        # Drawn once, since it reads every child.
        self._above = [markup(control_of(parent).view().steps_html())] if parent else []
        self._draw(follows_another=False)

    def fallback(self) -> dict[str, str]:
        return static_bundle(self._parent or (self._review if self._waiting else Batch(self._mapper)))

    def display(self) -> None:
        super().display()
        if not self._waiting:
            self.freeze(self.fallback())

    def _turn(self, pages: int) -> None:
        with self.lock:
            self._page += pages
            self.say("")
            self._draw(follows_another=False)

    def _draw(self, follows_another: bool) -> None:
        rows, self._asked = self._mapper.rows, None
        while self._waiting and self._asked is None:
            self._page %= len(self._waiting)
            session = rows[at := self._waiting[self._page]].session
            assert session is not None
            if session.look() != "waiting" or (asked := session.request_to_show()) is None:
                del self._waiting[self._page]
                continue
            self._asked, run = asked, Run(session)
            title = f"{self._page + 1} of {len(self._waiting)} waiting (index {self._mapper.table.index[at]}) "
            shown = requests.as_html(asked, requests.earlier_draft(session.state, asked), session.state.data)
            view = markup(
                html.heading(title, html.mode(session.live)),
                html.value(rows[at].data),
                html.tag("div", shown, cls="na-box"),
            )
            self.controls = controls.Controls(self, asked, partial(self._answer, run, asked), follows_another)
            self.box.children = *self._above, self._paging, view, self.controls.box, self.message

    def _answer(self, run: Run, asked: Asked, action: Action, text: str, edit: Callable[[], Any]) -> None:
        with self.lock:
            if asked is not self._asked:
                return
            control = control_of(run)

            def decide() -> None:
                control.decide(action, via="card", text=text, edit=edit(), request=asked.id)
                raise_if_broken(run)

            with control.session.listening(lambda _: None):
                error = self.attempt(decide)
            if error and control.session.state.pending is asked:
                return
            self._draw(follows_another=True)
            if not self._waiting:
                self._end(error)

    def _end(self, error: str) -> None:
        bundle = self.fallback()
        if error:
            bundle["text/html"] += str(html.page(html.note(error, "bad")))
        self.freeze(bundle)
