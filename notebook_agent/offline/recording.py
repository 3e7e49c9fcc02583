"""A run's events as the fixtures that would replay it."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import MISSING, Data, as_text, same
from notebook_agent.engine.events import Event
from notebook_agent.engine.state import State


def calls(state: State) -> Data:
    """The arguments that each step's action got, or would have got."""
    return {e.step: e.body["input"] for e in state.current if e.kind in ("acted", "failed") and e.body.get("action")}


def expectation(state: State) -> Data:
    assert state.ending is not None
    expect: Data = {"outcome": state.status}
    if state.ending.kind != "completed":
        expect["stopped_at"] = state.ending.step
    if state.ending.kind == "failed":
        expect["error_contains"] = state.ending.body["error"]
    # An edit takes the model's own draft out of the final data.
    edited = [event.body for event in state.current if event.kind == "decided" and "edit" in event.body]
    if drafts := [as_text(body["draft"]) for body in edited if same(body["draft"], body["original"])]:
        expect["drafts_contain"] = drafts
    return expect | {"route": state.route(), "calls": calls(state), "data": state.data}


def fixtures(state: State, pure_too: set[str]) -> Data:
    """Each step's fixture. A pure step gets one only if it is in `pure_too`, since its result is in the final data."""
    entries: dict[str, list[Any]] = {}
    talks: dict[str, list[Event]] = {}
    stopped_at = state.ending.step if state.ending and state.ending.kind == "stopped" else None
    for event in state.current:
        if "before" in event.body and event.step != stopped_at:
            continue  # A gate that asked again about an edited write will not do so in a replay.
        if event.kind == "heard" or event.step in talks:
            talks.setdefault(event.step, []).append(event)
        elif (entry := _entry(event, pure_too)) is not None:
            entries.setdefault(event.step, []).append(entry)
    found = {step: listed[0] if len(listed) == 1 else listed for step, listed in entries.items()}
    return found | {step: turn(events, events, []) for step, events in talks.items()}


def _entry(event: Event, pure_too: set[str]) -> Data | None:
    kind, step, body = event
    if kind == "replied":
        return {"text": body["text"]}
    if kind == "decided":
        entry = {"action": "skip" if body["action"] == "expire" else body["action"]}
        return (
            entry | ({"text": body["text"]} if body["text"] else {}) | ({"edit": _edit(body)} if "edit" in body else {})
        )
    if kind == "acted" and (body["effect"] != "pure" or step in pure_too):
        value = body["output"]
        if "supplies" in body:
            return None
        if body["effect"] is None and value is None and step not in pure_too:
            return None
        return {"data": value if body["save_as"] else value or {}}
    if kind == "failed" and body.get("meter") and body.get("effect") != "pure":
        return {"error": body["error"]}
    return None


def _edit(decided: Data) -> Any:
    old, new = decided["original"], decided["edit"]
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: value for key, value in new.items() if not same(value, old.get(key, MISSING))}
    return new


def turn(events: list[Event], everything: list[Event], history: list[Data]) -> Data:
    """One turn as a golden trace. `everything` also holds the decisions that came after it."""
    script, results, decisions = [], {}, {}
    recorded: Data = {}
    proposed = {event.body["action_id"]: event.body["id"] for event in events if event.kind == "proposed"}
    for kind, _, body in events:
        if kind == "spoke":
            paused = {"stop_reason": "pause_turn"} if body["stop_reason"] == "pause_turn" else {}
            script.append({"deltas": body["deltas"], "blocks": body["blocks"]} | paused)
            recorded = {key: body["meter"][key] for key in ("recorded_model", "recorded_at") if key in body["meter"]}
        elif kind == "called":
            results[body["id"]] = result(body)
    for kind, _, body in everything:
        if kind == "decided" and body["id"] in proposed and body["action"] != "expire":
            decision = {"action": "confirm" if body["action"] == "approve" else "reject"}
            decisions[proposed[body["id"]]] = decision | ({"text": body["text"]} if body["text"] else {})
        elif kind == "applied" and body["action_id"] in proposed and body["status"] == "failed":
            decisions[body["id"]]["error"] = body["error"]
    found = {"message": events[0].body["message"], "history": history} | recorded | {"script": script}
    return found | {key: value for key, value in (("results", results), ("decisions", decisions)) if value}


def result(called: Data) -> Data:
    """A tool's result as a trace records it. For a proposal, that is its gate's payload."""
    if called.get("proposal"):
        return {"ok": True, "data": called["preview"], "proposed": True}
    if called["ok"]:
        return {"ok": True, "data": called["data"]}
    refused = {"refused": "gate" if called.get("gated") else True} if called["cause"] == "refusal" else {}
    return {"ok": False, "error": called["error"]} | refused
