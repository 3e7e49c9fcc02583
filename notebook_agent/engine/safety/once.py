"""What a write's `once` key claims: that no run of any record makes the write again for the same value.

A write takes the claim under each of its names, so a process that still has an old name finds it too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from notebook_agent.base.values import digest, untyped
from notebook_agent.engine.event_fields import OnceClaim, Target
from notebook_agent.engine.history import Outcome
from notebook_agent.engine.requests import FunctionCall
from notebook_agent.engine.safety.record import may_replace
from notebook_agent.engine.state import State

_STRICTEST_FIRST: tuple[Outcome, ...] = ("made", "in_doubt", "raised")


@dataclass(frozen=True, slots=True)
class HeldClaim:
    """What the store knows of a `once` key that some run has taken."""

    run: str
    arguments: str
    outcome: Outcome
    result: Any = None
    is_driven: bool = False
    gone: Target | None = None  # The step that took it, if that is gone and this one has appeared since.


def once_claim(request: FunctionCall, state: State) -> OnceClaim | None:
    if not request.once or request.function is None:
        return None
    call = request.call
    if call.part == "action":
        name, *former = _names(state.history.target(request.step, call), request.once)
        return OnceClaim(request.once, name, digest(untyped(call.args)), tuple(former))
    arguments = digest(untyped(request.function.hinted.defaults | call.args))
    return OnceClaim(request.once, digest(["_tool", call.name, request.once]), arguments)


def _names(target: Target, key: str) -> list[str]:
    return [digest([*name.split("/"), key]) for name in target.names]


def holder(
    wanted: OnceClaim, target: Target, claimants: Iterable[Target], find: Callable[[str], HeldClaim | None]
) -> HeldClaim | None:
    """Who has the key. `claimants` are the steps that have ever taken one, and `find` looks a claim up by its name.

    A step's names can have different holders if it ran for a time without `was`. The strictest counts.
    """
    if held := list(filter(None, map(find, wanted.names))):
        return min(held, key=lambda each: (_STRICTEST_FIRST.index(each.outcome), each.arguments != wanted.arguments))
    for gone in (each for each in claimants if may_replace(each, target)):
        for found in filter(None, map(find, _names(gone, wanted.key))):
            return replace(found, gone=gone)
    return None
