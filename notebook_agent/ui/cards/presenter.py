"""The base of every screen: its state as JSON, the messages that it takes, and what it tells its host."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from typing import Any, ClassVar, TypedDict

from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.definitions.code.user_code import describe
from notebook_agent.errors import Error, UsageError
from notebook_agent.ui.cards import printing
from notebook_agent.ui.cards.messages import Reply
from notebook_agent.views import html

Bundle = dict[str, str]  # Static output, by MIME type.
_MOST_PRINTED = 20_000
# Jupyter drops messages that come too fast, so after these first lines a flood of prints is redrawn at intervals.
_LINES_AT_ONCE, _REDRAW_SECONDS = 20, 0.25


class Activity(TypedDict):
    """The part of the state that every screen has."""

    busy: str
    error: str
    printed: str


def as_json(value: object) -> str:
    """Return the value as compact JSON. Dataclasses may lie anywhere in it."""
    return json.dumps(value, default=_as_data, separators=(",", ":"))


def _as_data(instance: Any) -> Data:
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def error_text(error: BaseException) -> str:
    return printable(str(error) if isinstance(error, Error) else describe(error))


class Presenter:
    """A subclass gives `state` and `handle`. A host calls `screen`, `receive` and `fetch`, from any thread."""

    kind: ClassVar[str]  # Names the module in front/ that draws it.

    def __init__(self) -> None:
        self.busy = self.error = self.printed = ""
        self._printed_at = 0.0
        self._is_moving = False
        self.lock = threading.RLock()
        self.watchers: tuple[Callable[[], None], ...] = ()

    def state(self) -> Mapping[str, object]:
        """All that the screen shows, as one of the types in `states`."""
        raise NotImplementedError

    def handle(self, message: Data) -> None:
        """Do what a person asks. Whatever it raises or prints reaches the screen."""
        raise NotImplementedError

    def replaces_outcome(self, message: Data) -> bool:
        """Whether this message clears the error and the prints of the last."""
        return message.get("type") != "stage"  # It only keeps what is unsent, and comes at any moment.

    def fetch(self, query: Data) -> Mapping[str, object]:
        """Something too large to be in the state. It changes nothing."""
        raise UsageError("this card has nothing more to show.")

    def refresh(self) -> None:
        """Catch up with what was done elsewhere. A notebook calls it after each cell, so it must be cheap."""
        if self._is_moving or not self.lock.acquire(blocking=False):
            return
        try:
            with self.moving():
                has_changed = self.read_again()
        finally:
            self.lock.release()
        if has_changed:
            self.error = ""
            self.changed()

    def read_again(self) -> bool:
        """Read what the screen shows, for `refresh`, and return whether that has changed."""
        return False

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Ignore `refresh` meanwhile. A session calls it on each change, also on one that this screen makes."""
        self._is_moving = True
        try:
            yield
        finally:
            self._is_moving = False

    def way_back(self) -> str:
        """The id, and how to open this again after a restart. It is shown in an output of its own."""
        return ""

    def fallback(self) -> Bundle:
        """Return the static output for a reader without a kernel."""
        return {}

    def ending(self) -> Bundle | None:
        """Once nothing is left to do, the static output that takes the screen's place."""
        return None

    def outcome_notes(self) -> list[html.Markup]:
        """Return the error and the prints of the last message, for an `ending`."""
        return [html.note(text, tone) for text, tone in ((self.error, "bad"), (self.printed, "plain")) if text]

    def screen(self) -> str:
        """The state as JSON, with the `Activity`."""
        activity = Activity(busy=self.busy, error=self.error, printed=printable(self.printed))
        return as_json({**activity, **self.state()})

    def changed(self) -> None:
        for watcher in self.watchers:
            watcher()

    def receive(self, message: Data, shows_prints: bool = True) -> None:
        """Handle a message. Without `shows_prints`, what it prints stays in the output of the process."""
        with self.lock:
            if self.replaces_outcome(message):
                self.error = self.printed = ""
            try:
                with printing.diverted(self._keep_printed) if shows_prints else nullcontext():
                    self.handle(message)
            except (Exception, KeyboardInterrupt) as error:
                self.error = error_text(error)
            self.busy = ""
            self.changed()

    def answer(self, envelope: Data, shows_prints: bool = True) -> Reply:
        """Handle the message or the query in an `Envelope`, and return the reply."""
        reply = Reply(id=envelope.get("id"))
        try:
            if "query" in envelope:
                reply["result"] = self.fetch(envelope["query"])
            else:
                self.receive(envelope["message"], shows_prints)
        except Exception as error:
            reply["error"] = error_text(error)
        return reply

    @contextmanager
    def working(self, text: str) -> Iterator[None]:
        """Say what is happening now."""
        self.busy = text
        self.changed()
        try:
            yield
        finally:
            self.busy = ""

    def _keep_printed(self, text: str) -> None:
        self.printed = (self.printed + text)[-_MOST_PRINTED:]
        is_due = self.printed.count("\n") <= _LINES_AT_ONCE and len(self.printed) < _MOST_PRINTED
        if "\n" in text and (is_due or time.monotonic() - self._printed_at > _REDRAW_SECONDS):
            self._printed_at = time.monotonic()
            self.changed()
