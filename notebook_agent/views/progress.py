"""What a person sees while they wait: streamed text and progress bars. Neither stays in a notebook's output."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from notebook_agent.base.wording import printable
from notebook_agent.engine.events import ModelCallBegan, ReadBegan, WriteBegan
from notebook_agent.engine.stream import MessageDelta
from notebook_agent.runtime import environment
from notebook_agent.views import html

Listener = Callable[[object], None]
Title = Callable[[], str]
Draw = Callable[[html.Markup], None]
Update = Callable[[int, str], None]  # Takes the number that are done, and a remark.
_HAS_BAR = ContextVar("has_bar", default=False)
_REDRAW_SECONDS = 0.08
_BAR_WORDS = "{n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]"


def _is_watched() -> bool:
    return environment.has_widgets() or (not environment.in_kernel() and sys.stderr.isatty())


class TextStream:
    """A listener that draws what is being waited for, and the text of the reply that is arriving."""

    def __init__(self, title: Title, draw: Draw) -> None:
        self._title, self._draw, self._text, self._drawn = title, draw, "", 0.0

    def __call__(self, event: object) -> None:
        if not isinstance(event, MessageDelta):
            self._text = ""
            if isinstance(event, ModelCallBegan):
                self._show(html.dim("Waiting for the model…"))
            elif isinstance(event, ReadBegan | WriteBegan):
                self._show(html.dim(f"Running {event.call.name}…"))
            return
        self._text += event.text
        if time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self._show(html.value(self._text))

    def _show(self, body: html.Markup) -> None:
        self._draw(html.page(html.heading(self._title(), " ", html.badge("running")), body))


@contextmanager
def streaming(title: Title) -> Iterator[Listener | None]:
    if not _is_watched():
        yield None
    elif environment.in_kernel():
        with _in_cell() as draw:
            yield TextStream(title, draw)
    else:
        yield from _into_terminal()


@contextmanager
def _in_cell() -> Iterator[Draw]:
    """Yield a function that draws progress in a notebook's cell, and clear the drawing at the end.

    It is plain HTML, since a widget that is gone leaves "model not found" in the output after a reload.
    """
    from IPython.display import DisplayHandle

    handle: Any = DisplayHandle()
    shown = False

    def draw(markup: html.Markup) -> None:
        nonlocal shown
        (handle.update if shown else handle.display)({"text/html": str(markup)}, raw=True)
        shown = True

    try:
        yield draw
    finally:
        if shown:
            handle.update({"text/html": ""}, raw=True)


def _into_terminal() -> Iterator[Listener]:
    in_line = False

    def write(event: object) -> None:
        nonlocal in_line
        if isinstance(event, MessageDelta):
            print(printable(event.text), end="", file=sys.stderr, flush=True)
        elif in_line:
            print(file=sys.stderr, flush=True)
        in_line = isinstance(event, MessageDelta)

    yield write


@contextmanager
def bar(total: int, unit: str, title: str = "") -> Iterator[Update]:
    """Show a progress bar, unless this work is part of a job that shows one."""
    if _HAS_BAR.get() or not _is_watched():
        yield lambda done, remark: None
        return
    token = _HAS_BAR.set(True)
    try:
        yield from (_bar_in_cell if environment.in_kernel() else _bar_in_terminal)(total, unit, title)
    finally:
        _HAS_BAR.reset(token)


def _bar_in_cell(total: int, unit: str, title: str) -> Iterator[Update]:
    from tqdm import tqdm

    started, drawn = time.monotonic(), 0.0

    def update(done: int, remark: str) -> None:
        nonlocal drawn
        if (now := time.monotonic()) - drawn > _REDRAW_SECONDS:
            drawn = now
            words = tqdm.format_meter(done, total, now - started, unit=unit, bar_format=_BAR_WORDS, postfix=remark)
            draw(html.page(title, " ", html.progress(done, total), " ", words))

    with _in_cell() as draw:
        update(0, "")
        yield update


def _bar_in_terminal(total: int, unit: str, title: str) -> Iterator[Update]:
    from tqdm import tqdm

    def update(done: int, remark: str) -> None:
        meter.set_postfix_str(remark, refresh=False)
        meter.update(done - meter.n)

    with tqdm(total=total, unit=unit, desc=printable(title), leave=False) as meter:
        yield update
