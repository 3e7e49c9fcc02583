"""What the rules can say of a write that is about to start."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from notebook_agent.engine.events import Asked
from notebook_agent.engine.requests import Failure


@dataclass(frozen=True, slots=True)
class Allow:
    """It may start."""


@dataclass(frozen=True, slots=True)
class Duplicate:
    """It has been made before, with this result."""

    result: Any


@dataclass(frozen=True, slots=True)
class Hold:
    """It could be a repeat, and only a person can say."""

    failure: Failure


@dataclass(frozen=True, slots=True)
class Ask:
    """This request must be approved first."""

    request: Asked


Verdict = Allow | Duplicate | Hold | Ask
