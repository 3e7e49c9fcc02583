"""Hosts any presenter in a notebook: one widget, and below it a static line that outlives the kernel."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import DisplayHandle

from notebook_agent.base.values import Data
from notebook_agent.errors import Error
from notebook_agent.runtime import environment
from notebook_agent.ui.cards.messages import Reply
from notebook_agent.ui.cards.presenter import Bundle, Presenter, as_json
from notebook_agent.views import html

_FRONT = files("notebook_agent.ui.cards") / "front"
_IMPORT = re.compile(r'^import [^"]+"(\.\.?/[^"]+)"', re.MULTILINE)  # As in loader.js. JSDoc's @import is not one.


@cache
def _modules(kind: str) -> dict[str, str]:
    """The source of each module that the screen imports. A notebook has no address from which to load them."""
    sources, wanted = {}, ["host.js", f"{kind}.js"]
    while wanted:
        if (name := wanted.pop()) not in sources:
            sources[name] = source = (_FRONT / name).read_text("utf-8")
            folder = posixpath.dirname(name)
            wanted += [posixpath.normpath(posixpath.join(folder, path)) for path in _IMPORT.findall(source)]
    return sources


def _styles() -> str:
    names = sorted(each.name for each in _FRONT.iterdir() if each.name.endswith(".css"))
    return "\n".join((_FRONT / name).read_text("utf-8") for name in names)


class Widget(anywidget.AnyWidget):
    """The state is a trait, since after a reload nothing else reaches the page."""

    _esm = (files("notebook_agent.ui.jupyter") / "loader.js").read_text("utf-8")
    _css = _styles()
    kind = traitlets.Unicode().tag(sync=True)
    modules = traitlets.Dict().tag(sync=True)
    screen = traitlets.Unicode().tag(sync=True)
    own_id = traitlets.Unicode().tag(sync=True)  # anywidget does not tell the page its model's id.
    outputs = traitlets.Unicode().tag(sync=True)  # What the notebook is to hold for the card and the line below it.

    def __init__(self, presenter: Presenter) -> None:
        super().__init__(kind=presenter.kind, modules=_modules(presenter.kind), screen=presenter.screen())
        self.presenter, self.own_id = presenter, self.model_id
        presenter.watchers += (self._redraw,)
        self.on_msg(self._hear)

    def _redraw(self) -> None:
        self.screen = self.presenter.screen()

    def _hear(self, _: object, envelope: Data, buffers: object) -> None:
        if "message" in envelope:
            self.send({"json": as_json(Reply(id=envelope["id"], began=True))})
        self.send({"json": as_json(self.presenter.answer(envelope))})


class Output:
    """A presenter's place under a cell. A widget does not survive a restart or nbconvert, so it ends as plain HTML.

    `next_after` gives the presenter that takes the place of one that has ended, if there is one.
    """

    def __init__(self, presenter: Presenter, next_after: Callable[[Presenter], Presenter | None] | None = None) -> None:
        self.presenter, self.is_open, self._next_after = presenter, True, next_after
        self._card: Any = DisplayHandle()
        self._below: Any = DisplayHandle()
        self._way_back = presenter.way_back()
        self._cell, self._execution = environment.cell(), environment.execution()

    def display(self) -> None:
        if (ending := self.presenter.ending()) is not None:
            self.is_open = False
            self._card.display(ending, raw=True)
            return
        self._host(self.presenter)
        self._card.display(self._live_bundle(), raw=True)
        self._below.display(line(self._way_back), raw=True)
        if shell := environment.shell():
            shell.events.register("post_run_cell", self._after_cell)

    def _host(self, presenter: Presenter) -> None:
        self.presenter, self._widget = presenter, Widget(presenter)
        presenter.watchers += (self._catch_up,)

    def _live_bundle(self) -> Data:
        view = {"model_id": self._widget.model_id, "version_major": 2, "version_minor": 0}
        bundle: Data = {"application/vnd.jupyter.widget-view+json": view}
        try:
            return bundle | self.presenter.fallback()
        except Error as error:  # A file is being edited. That must not fail the cell that moved the run.
            return bundle | line(str(error))

    def _stop_refreshing(self) -> None:
        if shell := environment.shell():
            with suppress(ValueError):
                shell.events.unregister("post_run_cell", self._after_cell)

    def _catch_up(self) -> None:
        if not self.is_open or self.presenter.busy:
            return
        widget, ending = self._widget, self.presenter.ending()
        if ending is not None:
            self.presenter.watchers = tuple(each for each in self.presenter.watchers if each != self._catch_up)
            if following := self._next_after and self._next_after(self.presenter):
                self._host(following)
            else:
                self.is_open = False
                self._stop_refreshing()
        card = self._live_bundle() if self.is_open else ending
        way_back = self.presenter.way_back() if self.is_open else ""
        if ending is not None:
            self._card.update(card, raw=True)
        if way_back != self._way_back:
            self._way_back = way_back
            self._below.update(line(way_back), raw=True)
        widget.outputs = as_json([card, line(way_back)])

    def _after_cell(self, *_: object) -> None:
        if self._cell and self._cell == environment.cell() and self._execution != environment.execution():
            self._stop_refreshing()  # Its cell has been run again, so it is on no screen.
        elif self.is_open:
            with suppress(Error):  # It is no fault of that cell's, and a click on the card reports it.
                self.presenter.refresh()


def line(text: str) -> Bundle:
    """Return one dim line of output, as text and as HTML. Whatever stands between backticks is set as code."""
    parts = [html.tag("code", part) if n % 2 else part for n, part in enumerate(text.split("`"))]
    return {"text/plain": text, "text/html": str(html.page(html.tag("div", *parts, cls="na-dim"))) if text else ""}
