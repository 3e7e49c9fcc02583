"""What stays of an erased run: enough for the rules on writes and approvals, with each value as a salted hash."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from notebook_agent.base.seals import seal
from notebook_agent.base.values import Data
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.engine import writes
from notebook_agent.engine.event_fields import Call, Meter, ShownWrite, Write
from notebook_agent.engine.events import Asked, Decided, Defined, Event, Proposed, Started
from notebook_agent.engine.state import State

_OF_A_STEP = ("name", "type", "action", "effect")
Sealer = Callable[[Data], Data]


def of_run(state: State, salt: str, is_private: Callable[[str], bool]) -> list[Event]:
    """Nothing, if it has neither written nor asked. Give these events to `as_state`.

    A column whose very name `is_private` is left out. That can only make two jobs count as one, which holds a write.
    """
    dropped = set(filter(is_private, state.start.data))

    def sealed(values: Data) -> Data:
        return {name: seal(value, salt) for name, value in values.items() if name not in dropped}

    written = tuple(_write(each, sealed) for each in writes.history(state) if each.outcome == "made")
    if not (written or state.has_asked):
        return []
    start = Started(id=state.start.id, name="", live=True, data=sealed(state.start.data), written=written)
    return [start, *_shown(state, sealed)]


def as_state(events: list[Event]) -> State:
    """It is never walked, and with no definitions no key reopens it."""
    state = State(events[:1])
    state.events = events
    state.has_asked = any(isinstance(event, Asked) for event in events)
    state.proposed_tools = {event.call.name for event in events if isinstance(event, Proposed)}
    return state


def _write(write: Write, sealed: Sealer) -> Write:
    call = replace(write.call, args=sealed(write.call.args), id="")
    return replace(write, call=call, result=None, turn=-1, claim=None)


def _shown(state: State, sealed: Sealer) -> Iterator[Event]:
    for event in state.events:
        if isinstance(event, Defined):
            yield Defined(steps=tuple(map(_step, event.steps)))
        elif isinstance(event, Asked):
            yield _request(event, sealed)
        elif isinstance(event, Proposed):
            yield Proposed(id=event.id, hash="", call=Call("tool", event.call.name, {}, None))
        elif isinstance(event, Decided) and event.action == "skip":
            yield Decided(
                step=event.step, meter=Meter("person"), request=_request(event.request, sealed), action="skip"
            )


def _step(step: StepOutline) -> StepOutline:
    content = {key: value for key, value in step.content.items() if key in _OF_A_STEP}
    if "agent" in step.content:
        content["agent"] = {"tools": {name: {"effect": "write"} for name in step.writes}}
    return StepOutline(content, step.was)


def _request(asked: Asked, sealed: Sealer) -> Asked:
    shown = tuple(ShownWrite(it.step, it.action, sealed(it.args), it.kind) for it in asked.writes)
    kept = Asked(step=asked.step, id=asked.id, hash="", writes=shown, before=asked.before, proposal=asked.proposal)
    return replace(kept, panel=asked.panel, is_format_1=asked.is_format_1)
