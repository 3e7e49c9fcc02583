"""Applies both rules to a write.

The store calls this inside the transaction that journals the start of the write, so the facts cannot change under it.
"""

from __future__ import annotations

from notebook_agent.engine.event_fields import ShownWrite
from notebook_agent.engine.events import Proposed
from notebook_agent.engine.requests import FunctionCall
from notebook_agent.engine.safety import approvals, writes
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.safety.verdicts import Allow, Verdict
from notebook_agent.engine.state import State


def admit(
    request: FunctionCall, shown: ShownWrite, proposal: Proposed | None, state: State, facts: writes.Facts, world: World
) -> Verdict:
    """Return the verdict on a write: first whether it would be a repeat, and then whether it is approved.

    `shown` is the write as a request would show it now.
    """
    verdict = writes.verdict(request, state, facts)
    if not isinstance(verdict, Allow):
        return verdict
    return approvals.verdict(shown, proposal, state, facts.record, world, repeats=request.again)
