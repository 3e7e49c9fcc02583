"""Reads release 1's rows, in which the keys of a body told an event's meaning. Only `migration_4` uses it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.definitions.parts import write_names
from notebook_agent.engine import events
from notebook_agent.engine.event_fields import (
    Call,
    Draft,
    Edit,
    Meter,
    OnceClaim,
    Reservation,
    ShownFact,
    ShownWrite,
    Target,
    Write,
)
from notebook_agent.engine.events import Asked, Event

_DIGEST_CHARS = 32


class Decoder:
    """Reads one run's rows, in order. A row may need what earlier ones said."""

    def __init__(self) -> None:
        self._code: dict[str, str] = {}  # Of each tool, as it was last defined.
        self._requests: dict[str, Asked] = {}

    def read(self, kind: str, step: str, body: Data) -> Event | None:
        """Return the event that a row stands for, or None for a kind that format 1 does not have."""
        event = self._read_own_fields(kind, step, body)
        meter, warnings = Meter(**body.get("meter") or {}), tuple(body.get("warnings") or ())
        event = event and replace(event, step=step, meter=meter, warnings=warnings)
        if isinstance(event, Asked):
            self._requests[event.id] = event
        return event

    def _read_own_fields(self, kind: str, step: str, body: Data) -> Event | None:
        match kind:
            case "started":
                return self._started(body)
            case "defined":
                return self._defined(body["steps"])
            case "began":
                return _began(body)
            case "asked":
                return self._asked(step, body)
            case "decided":
                request = self._requests.get(body["id"]) or self._asked(step, body)
                edit = Edit(body["original"], body["edit"], _saved_as(body["revised"])) if "edit" in body else None
                return events.Decided(request=request, action=body["action"], text=body["text"], edit=edit)
            case "proposed":
                kept = {name: body[name] for name in ("hash", "defaults", "preview", "expires_s", "expires_at")}
                return events.Proposed(
                    id=body["action_id"], call=_tool(body), code=self._code.get(body["tool"]), **kept
                )
        return _step_event(kind, body) or _turn_event(kind, body) or _run_event(kind, body)

    def _started(self, body: Data) -> events.Started:
        plain = ("id", "name", "live", "data", "history", "key", "row", "fresh", "scenario", "stepped", "limits")
        inherited = [self.read(*listed[-1]) for listed in body.get("inherited", {}).values()]
        return events.Started(
            **{name: body[name] for name in (*plain, "forked_from") if name in body},
            record_key=body.get("job_key") or body.get("row") or body.get("key"),  # The first is a fork's.
            inherited=tuple(e for e in inherited if isinstance(e, events.Acted | events.Replied | events.Concluded)),
            written=tuple(
                _borrowed(body["name"], step, written) for _, step, written in body.get("written", {}).values()
            ),
        )

    def _defined(self, steps: list[Data]) -> events.Defined:
        for step in steps:
            if "type" not in step:  # A chat stored its tools in the place of steps.
                self._code[step["name"]] = step["code"]
            elif "agent" in step:
                for name, (_, code_with_gates) in zip(step["agent"]["tools"], step["tools"], strict=True):
                    self._code[name] = code_with_gates[:_DIGEST_CHARS]
        return events.Defined(steps=tuple(StepOutline(step) for step in steps if "type" in step))

    def _asked(self, step: str, body: Data) -> Asked:
        """Read a request from the body of its own row, or of its decision's.

        A decision repeats most of its request, which is enough where the request itself was not stored or read.
        """
        drafted = None
        if "output" in body:
            drafted = Draft(
                body["drafter"], *(body[k] for k in ("output", "schema", "save_as", "adjusted", "max_adjust"))
            )
        return Asked(
            step=step,
            id=body["id"],
            hash=body["hash"],
            draft=body.get("draft"),
            writes=tuple(self._shown(write) for write in body.get("guards", ())),
            told=_told(body.get("warnings") or ()),
            drafted=drafted,
            save_as=next((name for name in body.get("changes", ()) if name != "approved"), None),
            expires_at=body.get("expires_at"),
            before=body.get("before"),
            proposal=body["id"] if "call" in body else None,
            call_id=body.get("call", ""),
            covers_unlisted_tools=True,  # Release 1 showed no agent's tools.
        )

    def _shown(self, write: Data) -> ShownWrite:
        shown = ShownWrite(write["step"], write["action"], write["args"], later=write["later"])
        if "preview" in write:
            return replace(shown, kind="call", preview=write["preview"], code=self._code.get(write["action"]))
        return replace(
            shown,
            lacking=tuple(write.get("lacking", ())),
            fixed=tuple(write["fixed"]),
            once_key=write.get("key"),
            **{name: write[name] for name in ("when", "once", "code")},
        )


def _step_event(kind: str, body: Data) -> Event | None:
    match kind:
        case "acted":
            return events.Acted(call=_call(body), output=body["output"])
        case "replied" if "error" in body:
            return events.ReplyRejected(input=body["input"], text=body["text"], misfit=body["error"].partition(": ")[2])
        case "replied" | "concluded":
            changes, ending = body["changes"], events.Replied if kind == "replied" else events.Concluded
            return ending(
                input=body["input"], text=changes["ai_raw"], output=changes["ai_output"], save_as=_saved_as(changes)
            )
        case "bypassed":
            return events.Bypassed(when=body["when"])
        case "kept":
            return events.Kept(changes=body.get("changes") or {})
    return None


def _turn_event(kind: str, body: Data) -> Event | None:
    match kind:
        case "heard":
            return events.Heard(message=body["message"], news=body.get("news", ""))
        case "spoke":
            deltas = tuple(body["deltas"])
            return events.Spoke(
                text=body["text"], blocks=body["blocks"], deltas=deltas, stop_reason=body["stop_reason"]
            )
        case "calling":
            return events.Calling(call=_tool(body))
        case "called":
            return events.Called(
                call=replace(_tool(body), part="gate" if body.get("gated") else "tool"),
                content=body["content"],
                data=body["data"],
                fault=None if body["ok"] else _fault(body),
                is_proposal=body.get("proposal", False),
                preview=body.get("preview"),
            )
        case "applied":
            call, fault = replace(_tool(body), part="apply"), None if body["ok"] else _fault(body)
            return events.Applied(
                proposal=body["action_id"], call=call, status=body["status"], data=body["data"], fault=fault
            )
        case "closed":
            return events.Closed(fault=_fault(body) if "error" in body else None)
    return None


def _run_event(kind: str, body: Data) -> Event | None:
    match kind:
        case "paced":
            return events.Paced(stepped=body["stepped"])
        case "rewound":
            return events.Rewound(keep=body["keep"])
        case "retried":
            return events.Retried(limits=body.get("limits"))
        case "resolved":
            return events.Resolved(call=_call(body | {"effect": "write"}), done=body["done"], value=body["value"])
        case "completed":
            return events.Completed()
        case "stopped":
            return events.Stopped(reason=body["reason"])
        case "failed":
            return _failed(body)
    return None


def _began(body: Data) -> Event:
    if body["effect"] == "model":
        return events.ModelCallBegan(reservation=Reservation(body["reserve"]["tokens"], body["reserve"]["cost"]))
    if body["effect"] == "read":
        return events.ReadBegan(call=_call(body))
    claim = OnceClaim(body["once"], body["claims"][0], body["arguments"]) if body["once"] else None
    return events.WriteBegan(call=_call(body), claim=claim)


def _failed(body: Data) -> events.Failed:
    is_write = body.get("effect") == "write"
    has_returned = is_write and "output" in body
    return events.Failed(
        fault=_fault(body),
        call=_call(body) if "action" in body else None,
        prompt=None if "action" in body else body.get("input"),
        needs_again=bool(body.get("held") or (is_write and body.get("ran") and not has_returned)),
        has_returned=has_returned,
        output=body.get("output"),
    )


def _borrowed(pipeline: str, step: str, body: Data) -> Write:
    call = _tool(body) if "tool" in body else _call(body | {"effect": "write"})
    result: Any = body.get("output", body.get("data"))
    names = write_names([pipeline], [step], body.get("tool", ""))
    target = Target(step, call.name or "", names, names)
    return Write(target, call, "made" if "output" in body or body.get("ok") else "raised", result, True, turn=-1)


def _call(body: Data) -> Call:
    part, call_id = body.get("part", "action"), body.get("call", "")
    return Call(part, body["action"], body["input"], body["effect"], call_id, body.get("save_as"))


def _tool(body: Data) -> Call:
    return Call("tool", body["tool"], body["args"], body.get("effect"), body["id"])


def _fault(body: Data) -> Fault:
    return Fault(body["error"], body["cause"], body.get("where", ""), ran=body.get("ran", False))


def _saved_as(changes: Data) -> str | None:
    return next((name for name in changes if name not in ("ai_output", "ai_raw")), None)


def _told(warnings: Sequence[str]) -> tuple[ShownFact, ...]:
    """Work out from a request's warnings which earlier writes it told of.

    Format 1 kept only a sentence for each write that the key had made.
    """
    found = (re.fullmatch(r"(.+) already ran with this key, in run (\w+)\.", text) for text in warnings)
    made = Counter(match.groups() for match in found if match)
    return tuple(ShownFact(run, action, n) for (action, run), n in made.items())
