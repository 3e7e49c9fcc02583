"""Asks an expired request again. Nothing else that has ended a run can be undone.

The request is the one that expired, word for word, with a new id and deadline. So no model is called, an answer to the
old id stays void, and the rules of `approvals` judge its writes as they would have before.
"""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.events import Asked, Decided, Event, Reopened, Stopped
from notebook_agent.engine.safety import notices
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError


def expired_request(state: State) -> Asked | None:
    """The request whose expiry ended this run."""
    match state.current[-2:]:
        case [Decided(action="expire", request=asked), Stopped()]:
            return asked
    return None


def reopen(
    state: State, world: World, meter: Meter, newer: str | None = None, gathered_by: str | None = None
) -> list[Event]:
    """Return the events that ask the run's expired request again, with a new id and a new deadline.

    `newer` is a later run of the record, and `gathered_by` a parent that has gone on. Raises DecisionError.
    """
    if (asked := expired_request(state)) is None:
        raise _not_expired(state)
    if newer:
        raise DecisionError(
            f"run {newer} has since taken up the same key, so this one was not reopened.",
            next_step=f"Look at it with `notebook-agent use {newer}`.",
        )
    if gathered_by:  # Its later steps may have acted on the skip, and would never learn of the write.
        raise DecisionError(
            f"run {gathered_by} has gone on with this item as skipped, so it was not reopened.",
            next_step=f'To deal with the item all the same, run "{state.start.name}" on its data.',
        )
    anew = replace(asked, id=notices.request_id(state, asked.step, asked.hash), expires_at=world.deadline())
    return [Reopened(step=asked.step, meter=meter), anew]


def _not_expired(state: State) -> DecisionError:
    if isinstance(ending := state.ending, Stopped):
        why = f"did not end by expiry ({ending.reason})"
        then = f"Decide in run {ending.superseded_by}." if ending.superseded_by else "Start a new run."
    else:
        why, then = f"is {state.status}", "Only an expired request can be reopened."
    return DecisionError(f'the run of "{state.start.name}" {why}, so nothing was reopened.', next_step=then)
