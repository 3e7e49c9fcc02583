"""What every card shares: one place in the output, errors shown on it, and a static ending."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle

from notebook_agent.definitions.user_code import describe
from notebook_agent.errors import Error
from notebook_agent.views import html


def markup(*children: object) -> Any:
    return widgets.HTML(str(html.page(*children)) if children else "")


class Card:
    def __init__(self) -> None:
        self.box = widgets.VBox()
        self.box.add_class("na-card")
        self.message = markup()
        self._handle = DisplayHandle()
        self.lock = threading.RLock()
        self.last_answer = 0.0

    def fallback(self) -> dict[str, str]:
        """The text and HTML for a reader without a kernel."""
        raise NotImplementedError

    def _bundle(self) -> dict[str, Any]:
        return dict(self.box._repr_mimebundle_()) | self.fallback()

    def display(self) -> None:
        self._handle.display(self._bundle(), raw=True)

    def redraw_fallback(self) -> None:
        self._handle.update(self._bundle(), raw=True)

    def freeze(self, bundle: dict[str, str]) -> None:
        """A widget does not survive a reload or nbconvert. Plain HTML does."""
        self._handle.update(bundle, raw=True)

    def say(self, text: str, tone: str = "bad") -> None:
        self.message.value = str(html.page(html.note(text, tone))) if text else ""

    def attempt(self, work: Callable[[], object]) -> str:
        """Do what a click asks, and give its error, which Jupyter would hide in its log console."""
        self.say("")
        try:
            work()
        except (Exception, KeyboardInterrupt) as error:
            self.say(text := str(error) if isinstance(error, Error) else describe(error))
            return text
        return ""
