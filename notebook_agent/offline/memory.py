"""The store of an offline run, whose events live only in its state."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from notebook_agent.engine.events import Event
from notebook_agent.engine.state import State


class MemoryStore:
    def append(self, events: list[Event], state: State) -> None:
        """The state already holds them."""

    def flush(self) -> None:
        """Nothing is durable offline."""

    def begin(self, event: Event) -> None:
        """Nothing has an effect offline."""

    def fetch(self) -> list[Event]:
        return []

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def is_held(self) -> bool:
        return False
