"""A turn's events as its callers see them: in Python, in the chat widget and over HTTP."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Event

_FIELDS = {
    "text": ("message_delta", ("text",)),
    "calling": ("tool_call", ("id", "tool", "args")),
    "called": ("tool_result", ("id", "tool", "ok", "data", "error")),
    "proposed": ("action_proposed", ("action_id", "tool", "args", "preview", "expires_s")),
}


class TurnEvent(dict[str, Any]):
    """A `type` and that type's fields, as keys or as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def public(event: Event) -> Data | None:
    kind, _, body = event
    if kind in _FIELDS:
        name, fields = _FIELDS[kind]
        shown = {"type": name}
        for field in fields:
            shown[field] = body[field]
        return shown
    if kind in ("closed", "failed"):
        return {"type": "error", "message": body["error"]} if "error" in body else {"type": "done"}
    return None


def replayed(events: list[Event]) -> list[Data]:
    """The stream of one finished turn, from the events that were kept of it."""
    stream: list[Data] = []
    for event in events:
        if event.kind == "spoke":
            stream += [{"type": "message_delta", "text": text} for text in event.body["deltas"]]
        elif shown := public(event):
            stream.append(shown)
            if shown["type"] in ("done", "error"):
                break
    return stream


def turns(events: list[Event]) -> list[list[Event]]:
    """The events of each turn, from its message up to the next one."""
    found: list[list[Event]] = []
    for event in events:
        if event.kind == "heard":
            found.append([])
        if found:
            found[-1].append(event)
    return found
