"""The store of an offline run, whose events live only in its state. It knows of no other run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from notebook_agent.engine.driver import Objection
from notebook_agent.engine.events import Event
from notebook_agent.engine.jobs import OtherRun
from notebook_agent.engine.writes import Facts


class MemoryStore:
    def append(self, events: list[Event]) -> None:
        """The state already holds them."""

    def flush(self) -> None:
        """Nothing is durable offline."""

    def begin(self, event: Event) -> None:
        """Nothing has an effect offline."""

    def begin_write(self, event: Event | None, admit: Callable[[Facts], Objection | None]) -> Objection | None:
        return admit(Facts())

    def other_runs(self) -> Sequence[OtherRun]:
        return ()

    def fetch(self) -> list[Event]:
        return []

    def hold(self) -> AbstractContextManager[object]:
        return nullcontext()

    def is_held(self) -> bool:
        return False
