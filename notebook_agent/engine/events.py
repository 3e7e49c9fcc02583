"""The immutable events of which a run is a list. docs/architecture.md describes each kind."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from notebook_agent.base.values import Data


class Event(NamedTuple):
    kind: str
    step: str  # Empty in a chat, and for what concerns the run as a whole.
    body: Data


def notices(events: Iterable[Event]) -> list[Any]:
    """What the built-in `notify` was given to show."""
    given = (body["input"] for kind, _, body in events if kind == "acted" and body["action"] == "notify")
    return [args["ai_output"] for args in given if "ai_output" in args]


def failed(step: str, error: str, cause: str = "error", **more: object) -> Event:
    return Event("failed", step, {"error": error, "cause": cause, **more})
