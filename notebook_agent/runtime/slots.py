"""Keeps a batch at its concurrency, while a few more rows write the start of their journal ahead of time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from notebook_agent.base.values import Data
from notebook_agent.engine.driver import Source
from notebook_agent.engine.requests import Answer, Failure, ModelCall, Request
from notebook_agent.engine.state import State


class Slots:
    """A row keeps its slot until its last commit, so a kill repeats no more calls than there are slots."""

    def __init__(self, count: int, is_stopped: Callable[[], bool]) -> None:
        self.threads = count + count // 4
        self.is_stopped = is_stopped
        self._free, self._thread = threading.Semaphore(count), threading.local()

    @contextmanager
    def row(self) -> Iterator[None]:
        self._thread.has_slot = False
        try:
            yield
        finally:
            if self._thread.has_slot:
                self._free.release()

    def take(self) -> bool:
        """False if this row has its slot already."""
        if self._thread.has_slot:
            return False
        self._thread.has_slot = self._free.acquire()
        return True


class SlottedSource:
    def __init__(self, source: Source, slots: Slots) -> None:
        self._source, self._slots = source, slots

    def entry(self, request: Request, state: State) -> Data | Failure | None:
        entry = self._source.entry(request, state)
        # A write must not wait once its start is journalled, and a waiting row must not hold part of a budget.
        if isinstance(entry, dict) and (entry["effect"] != "model" or entry["reserve"]["limits"]):
            self._slots.take()
        return entry

    def answer(self, request: Request, on_text: Callable[[str], None] | None) -> Answer | None:
        had_to_wait = self._slots.take()
        if had_to_wait and isinstance(request, ModelCall) and self._slots.is_stopped():
            return None
        return self._source.answer(request, on_text)
