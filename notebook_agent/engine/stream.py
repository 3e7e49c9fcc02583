"""A turn as its callers see it happen: in Python, in the chat widget and over HTTP."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Called, Calling, Closed, Event, Failed, Heard, Proposed, Retried, Spoke


@dataclass(frozen=True, slots=True)
class MessageDelta:
    text: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    tool: str
    args: Data


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str
    tool: str
    ok: bool
    data: Any
    error: str | None


@dataclass(frozen=True, slots=True)
class ActionProposed:
    action_id: str
    tool: str
    args: Data
    preview: Any
    expires_s: float | None


@dataclass(frozen=True, slots=True)
class TurnDone:
    pass


@dataclass(frozen=True, slots=True)
class TurnError:
    message: str


TurnEnd = TurnDone | TurnError
Update = MessageDelta | ToolCall | ToolResult | ActionProposed | TurnEnd
_TYPES: dict[str, type[Update]] = {
    "message_delta": MessageDelta,
    "tool_call": ToolCall,
    "tool_result": ToolResult,
    "action_proposed": ActionProposed,
    "done": TurnDone,
    "error": TurnError,
}
_NAMES = {kind: name for name, kind in _TYPES.items()}


def as_data(update: Update) -> Data:
    """The public form: a `type`, and that type's fields."""
    return {"type": _NAMES[type(update)]} | {field.name: getattr(update, field.name) for field in fields(update)}


def from_data(data: Data) -> Update:
    return _TYPES[data["type"]](**{name: value for name, value in data.items() if name != "type"})


def update_for(event: Event | MessageDelta) -> Update | None:
    match event:
        case MessageDelta():
            return event
        case Calling(call=call):
            return ToolCall(call.id, call.name or "", call.args)
        case Called(call=call):
            return ToolResult(call.id, call.name or "", event.fault is None, event.data, event.error)
        case Proposed(call=call):
            return ActionProposed(event.id, call.name or "", call.args, event.preview, event.expires_s)
        case Closed(fault=fault) | Failed(fault=fault):
            return TurnError(fault.text(in_chat=not event.step)) if fault else TurnDone()
    return None


def standing(events: Iterable[Event]) -> list[Event]:
    """Return a turn's events without each ending that a retry has taken back."""
    kept: list[Event] = []
    for event in events:
        if isinstance(event, Retried):
            kept = [each for each in kept if not isinstance(each, Closed)]
        else:
            kept.append(event)
    return kept


def replayed(events: Iterable[Event]) -> list[Update]:
    """The updates of one finished turn, from the events that were kept of it."""
    stream: list[Update] = []
    for event in standing(events):
        if isinstance(event, Spoke):
            stream += map(MessageDelta, event.deltas)
        elif update := update_for(event):
            stream.append(update)
            if isinstance(update, TurnEnd):
                break
    return stream


@dataclass(frozen=True, slots=True)
class TurnRecord:
    """The events of one turn, from its message up to the next one."""

    heard: Heard
    events: list[Event]


def turns(events: Iterable[Event]) -> list[TurnRecord]:
    found: list[TurnRecord] = []
    for event in events:
        if isinstance(event, Heard):
            found.append(TurnRecord(event, []))
        if found:
            found[-1].events.append(event)
    return found
