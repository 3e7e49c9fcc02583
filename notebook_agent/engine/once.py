"""What a write's `once` key claims, under its step's present name and each former one.

A write takes the claim under every name, so a process that still has an old name finds it too.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from notebook_agent.base.values import digest, untyped
from notebook_agent.engine.event_fields import OnceClaim
from notebook_agent.engine.requests import FunctionCall

Outcome = Literal["made", "raised", "in_doubt"]
_STRICTEST_FIRST: tuple[Outcome, ...] = ("made", "in_doubt", "raised")


@dataclass(frozen=True, slots=True)
class HeldClaim:
    """What the store knows of a `once` key that some run has taken."""

    run: str
    arguments: str
    outcome: Outcome
    result: Any = None
    is_driven: bool = False


def once_claim(request: FunctionCall, pipeline: str) -> OnceClaim | None:
    if not request.once or request.function is None:
        return None
    call = request.call
    if call.part == "action":
        name, *former = (digest([pipeline, step, request.once]) for step in (request.step, *request.was))
        return OnceClaim(request.once, name, digest(untyped(call.args)), tuple(former))
    arguments = digest(untyped(request.function.hinted.defaults | call.args))
    return OnceClaim(request.once, digest(["_tool", call.name, request.once]), arguments)


def deciding(wanted: OnceClaim, held: Iterable[HeldClaim]) -> HeldClaim | None:
    """The holder that counts. A step's names can have different holders if it ran for a time without `was`."""
    return min(
        held, key=lambda each: (_STRICTEST_FIRST.index(each.outcome), each.arguments != wanted.arguments), default=None
    )
