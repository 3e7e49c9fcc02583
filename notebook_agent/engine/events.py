"""The immutable events of which a run is a list. docs/architecture.md describes each kind."""

from __future__ import annotations

from typing import NamedTuple

from notebook_agent.spec.values import Data


class Event(NamedTuple):
    kind: str
    step: str  # Empty in a chat, and for what concerns the run as a whole.
    body: Data


def failed(step: str, error: str, cause: str = "error", **more: object) -> Event:
    return Event("failed", step, {"error": error, "cause": cause, **more})
