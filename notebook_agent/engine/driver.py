"""The one driver, which joins a walk or an agent loop to a source of answers and a store."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Answer, Failure, Request
from notebook_agent.engine.state import State


class Machine(Protocol):
    def next(self) -> Request | list[Event] | None: ...
    def accept(self, request: Request, answer: Answer) -> list[Event]: ...


class Source(Protocol):
    def entry(self, request: Request, state: State) -> Data | Failure | None:
        """What to journal before the request is answered, if anything, or why it may not be made."""

    def answer(self, request: Request, on_text: Callable[[str], None] | None) -> Answer | None:
        """None means that nobody can answer now, and the run waits."""


class Store(Protocol):
    def append(self, events: list[Event], state: State) -> None:
        """Take events that `state` already reflects. They are durable after the next flush or begin."""

    def flush(self) -> None: ...

    def begin(self, event: Event) -> Answer | None:
        """Make the start of an effect durable, unless there is an answer that replaces the effect."""

    def fetch(self) -> list[Event]:
        """The events that others have added."""

    def hold(self) -> AbstractContextManager[object]:
        """The lease. Only its holder adds events."""

    def is_held(self) -> bool: ...


class Journal:
    """A run's state and its store, kept in step. A listener sees each event, and each piece of streamed text."""

    def __init__(self, store: Store) -> None:
        self.store, self.state = store, State()
        self.listener: Callable[[Event], None] | None = None

    def record(self, events: list[Event]) -> None:
        for event in events:
            self.state.apply(event)
        self.store.append(events, self.state)
        if self.listener:
            for event in events:
                self.listener(event)

    def catch_up(self) -> None:
        for event in self.store.fetch():
            self.state.apply(event)


def drive(machine: Machine, journal: Journal, source: Source | None, halted: Callable[[], bool] | None = None) -> None:
    """Go on until the run ends, waits or is halted. With no source, stop at the first request."""
    while not (halted and halted()) and (move := machine.next()) is not None:
        if not isinstance(move, list):
            if source is None or (answer := _answer(move, journal, source)) is None:
                return
            move = machine.accept(move, answer)
        journal.record(move)


def _answer(request: Request, journal: Journal, source: Source) -> Answer | None:
    entry, listener = source.entry(request, journal.state), journal.listener
    if isinstance(entry, Failure):
        return entry
    if entry is None:
        journal.store.flush()
    else:
        began = Event("began", request.step, entry)
        if (answer := journal.store.begin(began)) is not None:
            return answer
        journal.state.apply(began)
    return source.answer(request, listener and (lambda text: listener(Event("text", request.step, {"text": text}))))
