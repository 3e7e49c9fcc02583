"""The transcript of a test run."""

from __future__ import annotations

from collections.abc import Iterator

from notebook_agent.base.values import as_text, brief, preview
from notebook_agent.base.wording import count, printable, shorten
from notebook_agent.checks import dry_run
from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.engine.events import Event, notices
from notebook_agent.engine.trace import error_text

_MOST_CHARS = 4000


def line(marker: str, text: str, indent: str = "  ") -> str:
    """Later lines of a text are indented, so that none of them can pass for a line of ours."""
    return f"{indent}[{marker}] " + text.replace("\n", "\n      ")


def error_line(error: str) -> str:
    if error.startswith('pipeline "') and '" not found in ' in error:
        return f"test: {error}"
    return error if error.startswith(("[expect]", "[contract]")) else line("error", error, "")


def conclusion(verdicts: list[Verdict]) -> str:
    failed = sum(not verdict.ok for verdict in verdicts)
    return f"[test] FAILED: {failed} of {count(len(verdicts), 'case')}" if failed else "[test] OK"


def finish(lines: list[str], verdicts: list[Verdict]) -> str:
    # A model or a customer may write the words of a pass, and people grep for them.
    body = printable("\n".join(lines)).replace("[test] OK", "[test] \\u004fK")
    return f"{body}\n{conclusion(verdicts)}".lstrip("\n")


def transcript(verdicts: list[Verdict]) -> str:
    lines = [text for verdict in verdicts for text in _case(verdict)]
    failed = [f"[test] failed: {verdict.name} {verdict.case}".rstrip() for verdict in verdicts if not verdict.ok]
    return finish(lines + (failed if len(verdicts) > 1 else []), verdicts)


def summary(verdicts: list[Verdict], listed: list[Verdict] | None = None) -> str:
    """What a reworded prompt does not change."""
    lines = []
    for verdict in verdicts if listed is None else listed:
        outcome = f" ({verdict.outcome})" if verdict.outcome else ""
        lines.append(f"{'passed' if verdict.ok else 'FAILED'}  {verdict.name} {verdict.case}".rstrip() + outcome)
        lines += [f"  {error_line(error)}" for error in verdict.errors]
        lines += [line("warn", warning) for warning in verdict.warnings]
    return finish(lines, verdicts)


def _case(verdict: Verdict) -> Iterator[str]:
    subject, state = verdict.subject, verdict.state
    if state is None:
        yield from (line("warn", warning, "") for warning in verdict.warnings)
        if subject and verdict.ok:
            yield f"[contract] {verdict.label} holds"
    elif isinstance(subject, Agent):
        yield f"[test] agent={verdict.name} trace={verdict.label}"
        yield from (text for event in state.current for text in _talk(event))
    else:
        assert isinstance(subject, Pipeline)
        rejecting = verdict.case.partition(" --reject ")[2]
        yield f"[test] pipeline={verdict.name} fixtures={verdict.label}" + (f" reject={rejecting}" if rejecting else "")
        step = ""
        for event in state.current:
            if event.step and event.step != step:
                step = event.step
                yield f"[step:{step}] type={subject.steps[subject.index[step]].type}"
            yield from (line("warn", warning) for warning in dry_run.warnings(subject, event))
            yield from _step(event)
            if event.kind == "failed" and error_text(event) not in verdict.errors:
                yield line("stop", f"the step failed: {error_text(event)}")
        yield "[final data]"
        yield "  " + preview(state.data, 2).replace("\n", "\n  ")
    yield from map(error_line, verdict.errors)


def _shown(value: object) -> str:
    return shorten(value if isinstance(value, str) else preview(value), _MOST_CHARS)


def _step(event: Event) -> Iterator[str]:
    kind, _, body = event
    meter = body.get("meter") or {}
    if kind == "acted":
        if shown := notices([event]):
            yield line("notify", _shown(shown[0]))
        elif body["action"]:
            yield line("call", f"{body['action']} {_shown(body['input'])}")
        if meter["source"] == "stub":
            yield line("skip", "no fixture, so the step does nothing")
        elif "fixture" in meter:
            yield line("loaded", meter["fixture"])
        if body["output"] is not None:
            yield line("output", _shown(body["output"]))
    elif kind == "replied":
        yield from (line("prompt", _shown(body["input"])), line("loaded", meter["fixture"]))
        yield line("output", _shown(body["text"]))
        if "error" in body:
            yield line("invalid", body["error"].partition(": ")[2])
    elif kind == "asked":
        yield line("approval-draft", _shown(body["draft"]))
    elif kind == "decided":
        yield line("approval-decision", f"{body['action']} ({meter.get('why', 'from fixture')})")
        if "edit" in body:
            yield line("approval-edit", _shown(body["edit"]))
    elif kind == "bypassed":
        yield line("skip", f"its condition is false: {body['when']}")
    elif kind == "stopped":
        yield line("stop", body["reason"])
    else:
        yield from _talk(event)


def _talk(event: Event) -> Iterator[str]:
    kind, _, body = event
    if kind == "heard":
        yield line("message", _shown(body["message"]))
    elif kind == "spoke" and body["text"]:
        yield line("message_delta", _shown(body["text"]))
    elif kind == "calling":
        yield line("tool_call", f"{body['tool']} {brief(body['args'])}")
    elif kind == "called":
        said = shorten(as_text(body["data"])) if body["ok"] else f"not ok: {body['error']}"
        yield line("tool_result", f"{body['tool']} {said}")
    elif kind == "proposed":
        yield line("action_proposed", f"{body['tool']} {brief(body['args'])}")
    elif kind == "decided":
        yield line("decision", {"approve": "confirm", "skip": "reject"}.get(body["action"], "expire"))
    elif kind == "closed":
        yield line("end", f"error: {body['error']}" if "error" in body else "done")
