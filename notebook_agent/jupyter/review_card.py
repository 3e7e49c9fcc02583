"""The card that pages through the waiting rows of a batch."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from notebook_agent.api.batch import Review
from notebook_agent.api.run import Run
from notebook_agent.batches import decisions
from notebook_agent.engine.events import Event
from notebook_agent.jupyter import controls
from notebook_agent.jupyter.card import Card, markup
from notebook_agent.views import html, requests


class ReviewCard(Card):
    def __init__(self, review: object) -> None:
        super().__init__()
        assert isinstance(review, Review)
        self._review, self._mapper = review, review._batch._mapper
        self._waiting = decisions.waiting(self._mapper)
        self._page = 0
        self._asked: Event | None = None
        self._paging = controls.row(
            controls.button("Previous", lambda: self._turn(-1)), controls.button("Next", lambda: self._turn(1))
        )
        self._draw(follows_another=False)

    def fallback(self) -> dict[str, str]:
        return self._review._bundle() if self._waiting else self._review._batch._bundle()

    def display(self) -> None:
        super().display()
        if not self._waiting:
            self.freeze(self.fallback())

    def _turn(self, pages: int) -> None:
        with self._lock:
            self._page += pages
            self.say("")
            self._draw(follows_another=False)

    def _draw(self, follows_another: bool) -> None:
        rows, self._asked = self._mapper.rows, None
        while self._waiting and self._asked is None:
            self._page %= len(self._waiting)
            runner = rows[at := self._waiting[self._page]].runner
            assert runner is not None
            if runner.look() != "waiting" or (asked := runner.state.pending) is None:
                del self._waiting[self._page]
                continue
            self._asked, run = asked, Run(runner)
            title = f"{self._page + 1} of {len(self._waiting)} waiting (index {self._mapper.table.index[at]}) "
            shown = requests.as_html(asked, requests.earlier_draft(runner.state, asked))
            view = markup(
                html.heading(title, html.mode(runner.live)),
                html.value(rows[at].data),
                html.tag("div", shown, cls="na-box"),
            )
            self.controls = controls.Controls(self, asked, partial(self._answer, run, asked), follows_another)
            self.box.children = self._paging, view, self.controls.box, self.message

    def _answer(self, run: Run, asked: Event, action: str, text: str, edit: Callable[[], Any]) -> None:
        with self._lock:
            if asked is not self._asked:
                return
            with run._runner.listening(lambda _: None):
                error = self.attempt(
                    lambda: run._decide(action, text, edit(), asked.body["id"], "card")._raise_if_broken()
                )
            if error and run._runner.state.pending is asked:
                return
            self._draw(follows_another=True)
            if not self._waiting:
                self.freeze(self.fallback())
