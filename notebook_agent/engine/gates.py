"""What a gate shows to a person, and what their decision does."""

from __future__ import annotations

from notebook_agent.base.values import Data, Unfit, as_text, clean, digest, same, untyped
from notebook_agent.base.wording import suggest, times
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.definitions.schema import Schema
from notebook_agent.engine.binding import Binder, arguments
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.state import State


def request_id(state: State, step: str, content: Data) -> Data:
    """An id over the run, the step, the attempt and the content, so that a decision fits one request only."""
    shown = digest(content)
    return {"id": digest(f"{state.start['id']} {step} {len(state.events)} {shown}")[:16], "hash": shown}


def guard(step: Step, args: Data, later: Data) -> Data:
    return {
        "step": step.name,
        "action": step.action,
        "args": args,
        "later": later,
        "fixed": list(step.vars),
        "when": step.when.source if step.when else None,
        "once": step.once.source if step.once else None,
        "code": step.function.code if step.function else None,
    }


def _guards(steps: tuple[Step, ...], data: Data) -> list[Data]:
    """The writes up to the next gate that is sure to be asked. `later` names the step that has yet to give a value."""
    found: list[Data] = []
    replaced: Data = {}
    opaque = ""
    for step in steps:
        if step.type == "approval" and step.when is None:
            break
        if step.effect == "write":
            args, missing = arguments(step, data)
            names = step.function.parameters if step.function else {}
            later = {name: opaque for name in names if opaque and name not in args}
            later |= {name: by for name, by in replaced.items() if name in args | names and name not in step.vars}
            if opaque and step.function and step.function.takes_everything:
                later["**"] = opaque
            write = guard(step, {name: value for name, value in args.items() if name not in later}, later)
            if lacking := [name for name in missing if name not in later]:
                write["lacking"] = lacking
            if step.once and not any(name.partition(".")[0] in replaced for name in step.once.names()):
                write["key"] = step.once.render(untyped(data | step.vars))[0]
            found.append(write)
        if step.type in ("ai", "agent"):
            replaced["ai_output"] = replaced["ai_raw"] = step.name
        if step.save_as:
            replaced[step.save_as] = step.name
        elif step.type == "deterministic":
            opaque = step.name
    return found


def _repeats(state: State, writes: list[Data]) -> tuple[str, ...]:
    actions = {write["action"] for write in writes}
    return tuple(
        f"{action} already ran with this key, in run {run}."
        for run, action in state.start.get("earlier", ())
        if action in actions
    )


def was_shown(now: Data, shown: Data | None) -> bool:
    """Whether the write that is about to run is the one that the person saw."""
    if shown is None or any(now[key] != shown[key] for key in ("action", "when", "once", "code")):
        return False
    if "**" not in shown["later"] and not now["args"].keys() <= shown["args"].keys() | shown["later"].keys():
        return False
    return all(name in now["args"] and same(value, now["args"][name]) for name, value in shown["args"].items())


def _drafter(pipeline: Pipeline, state: State, gate: Step) -> tuple[Step, Event] | None:
    """The ai step that wrote the draft: the last one, or the last whose `save_as` the draft's template uses."""
    spoken = [
        (step, done.event)
        for step, done in zip(pipeline.steps, state.done, strict=False)
        if step.type in ("ai", "agent") and done.event.kind != "bypassed"
    ]
    if gate.draft:
        used = {name.partition(".")[0] for name in gate.draft.names()}
        if not used & {"ai_output", "ai_raw"}:
            spoken = [pair for pair in spoken if pair[0].save_as in used] or spoken
    return spoken[-1] if spoken and spoken[-1][0].type == "ai" else None


def ask(pipeline: Pipeline, state: State, binder: Binder, expires_at: float | None) -> Event:
    gate = binder.step
    changes = {"approved": True, gate.save_as: True} if gate.save_as else {"approved": True}
    content = {
        "draft": binder.text(gate.draft) if gate.draft else state.data.get("ai_output"),
        "guards": _guards(pipeline.steps[len(state.done) + 1 :], state.data | changes),
    }
    body: Data = content | request_id(state, gate.name, content)
    warnings = binder.warnings + _repeats(state, body["guards"])
    body |= {"changes": changes, "expires_at": expires_at, "warnings": warnings, "drafter": None}
    if drafter := _drafter(pipeline, state, gate):
        step, event = drafter
        adjusted = sum(
            e.step == gate.name and e.kind == "decided" and e.body["action"] == "adjust" for e in state.current
        )
        body |= {
            "drafter": step.name,
            "output": event.body["changes"]["ai_output"],
            "schema": step.schema.json if step.schema else None,
            "save_as": step.save_as,
            "adjusted": adjusted,
            "max_adjust": gate.max_adjust,
        }
    return Event("asked", gate.name, body)


def ask_again(state: State, gate: str, write: Data, expires_at: float | None) -> Event:
    """A write is no longer what was approved, so its gate asks about that write alone."""
    content = {"draft": None, "guards": [write]}
    more = {"before": write["step"], "drafter": None, "expires_at": expires_at, "warnings": _repeats(state, [write])}
    return Event("asked", gate, content | request_id(state, gate, content) | more)


def proposal_request(made: Data, step: str = "", draft: str | None = None) -> Event:
    """A tool's proposal, in the shape of a gate's request."""
    args = made["args"] | {name: value for name, value in made["defaults"].items() if name not in made["args"]}
    write = {"step": step, "action": made["tool"], "args": args, "later": {}, "preview": made["preview"]}
    body = {"id": made["action_id"], "hash": made["hash"], "call": made["id"], "expires_at": made["expires_at"]}
    return Event("asked", step, body | {"draft": draft, "guards": [write], "drafter": None})


def decide(asked: Event, choice: Choice) -> list[Event]:
    """The events of a decision. It needs no definitions, so any process can record one. Raises Unfit."""
    _, step, request = asked
    body = {"action": choice.action, "text": choice.text, "meter": choice.meter}
    body |= {
        key: request[key] for key in ("id", "hash", "draft", "guards", "drafter", "before", "call") if key in request
    }
    if choice.action == "approve":
        if "changes" in request:
            body["changes"] = request["changes"]
        if choice.edit is not None:
            body |= _edited(request, choice.edit)
    elif choice.action == "adjust":
        if not request["drafter"]:
            raise Unfit(f'no ai step wrote what "{step}" shows, so there is nothing to adjust. Approve or skip it')
        if request["adjusted"] >= request["max_adjust"]:
            used = times(request["adjusted"])
            raise Unfit(f'"{step}" was adjusted {used}, which is its max_adjust. Approve, edit or skip it')
    elif "call" not in request:
        how = "expired" if choice.action == "expire" else "was skipped"
        reason = f'"{step}" {how}' + (f": {choice.text}" if choice.text else "")
        return [Event("decided", step, body), Event("stopped", step, {"reason": reason})]
    return [Event("decided", step, body)]


def _edited(request: Data, edit: object) -> Data:
    if not request["drafter"]:
        raise Unfit("no ai step wrote this draft, so it cannot be edited. Approve it as it is, or skip it")
    before, after = request["output"], clean(edit, "edit")
    if request["schema"] is None:
        if not isinstance(after, str) or not after.strip():
            raise Unfit("this draft is text, so the edit must be text, and not empty")
    else:
        if isinstance(before, dict) and isinstance(after, dict):
            known = before | request["schema"].get("properties", {})
            for name in after if "properties" in request["schema"] else ():
                if name not in known:  # A misspelt field would leave the real one as the model wrote it.
                    raise Unfit(f'the draft has no field "{name}".{suggest(name, known)}')
            after = before | after
        if faults := Schema(request["schema"]).faults(after):
            raise Unfit(f"the edit does not fit the schema: {'; '.join(faults)}")
    if same(before, after):
        return {}
    revised = {"ai_output": after, "ai_raw": as_text(after)} | (
        {request["save_as"]: after} if request["save_as"] else {}
    )
    guards = [
        each
        | {"args": each["args"] | {k: v for k, v in revised.items() if k in each["args"] and k not in each["fixed"]}}
        for each in request["guards"]
    ]
    return {"original": before, "edit": after, "revised": revised, "guards": guards}
