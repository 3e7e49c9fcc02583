"""Turns a case that was played with the real model into its new files, and proves that they replay."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import MISSING, Data, differences, same
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import AgentStep, Pipeline, Step
from notebook_agent.engine import stream
from notebook_agent.engine.requests import ModelCall
from notebook_agent.errors import Place
from notebook_agent.runtime.offline import as_fixtures, cases, entries, golden, item_lines
from notebook_agent.runtime.offline.cases import Case, Fixture
from notebook_agent.runtime.offline.folders import DEFAULT, Raw, RawCase, row_case
from notebook_agent.runtime.offline.golden import Trace, Turn
from notebook_agent.suite.case_writing.expecting import renewed
from notebook_agent.suite.record.playing import ItemTake, Take
from notebook_agent.suite.replay import dry_run
from notebook_agent.suite.replay.replay import replay

EXPECT = "_expect"
_RECORDED = ("script", "results", "decisions", "recorded_model", "recorded_at")
_OF_THE_CASE = ("error", "invalid", "cap")  # Any other fault says nothing of what the model answers.


class Difference(NamedTuple):
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Renewal:
    """`files` holds the new values, by step or "_expect". A trace has one, under its own name."""

    case: Case | Trace
    files: Data = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    failure: str = ""
    asked: dict[str, ModelCall] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()  # The steps whose fixtures go, since the run no longer reaches them.

    @property
    def is_changed(self) -> bool:
        return bool(self.files or self.dropped)


def _refusal(fault: Fault | None, accept_failures: bool) -> str:
    if fault is None or (accept_failures and fault.cause in _OF_THE_CASE):
        return ""
    text = replace(fault, can_retry=False).located()
    if fault.cause in _OF_THE_CASE:
        return f"it now fails, which only --accept-failures (accept_failures=True) records: {text}"
    return text


def _differences(old: Any, new: Any, path: str) -> list[Difference]:
    return [Difference(*found) for found in differences(old, new, path)]


def with_files(raw: RawCase, files: Data) -> RawCase:
    def label(name: str) -> str:
        return f"{raw.label} ({name})" if raw.is_row else f"{raw.label}/{name}.json"

    return raw._replace(files=raw.files | {name: Raw(label(name), value) for name, value in files.items()})


def of_case(pipeline: Pipeline, old: Case, raw: RawCase, base: Case | None, take: Take, accepts: bool) -> Renewal:
    """Return what a new recording changes in a case, or why it cannot be kept.

    `base` is the folder's own case as it will be, from which a scenario inherits.
    """
    if failure := next(filter(None, (_refusal(fault, accepts) for fault in take.faults())), ""):
        return Renewal(old, failure=failure)
    files, found, dropped = _changes(pipeline, old, raw, {} if base is None or raw.is_row else base.fixtures, take)
    raw = raw._replace(files={name: file for name, file in raw.files.items() if name not in dropped})
    if dropped and not raw.files and not files:
        return Renewal(old, failure=f"the run no longer reaches {', '.join(dropped)}, so this case would test nothing")
    if not found and dry_run.play(pipeline, cases.bind(pipeline, old.name, raw, base)).ok:
        return Renewal(old, asked=take.asked)
    verdict = dry_run.play(pipeline, cases.bind(pipeline, old.name, with_files(raw, files), base))
    if not verdict.ok:
        return Renewal(old, failure=f"its new recording fails `test`: {verdict.errors[0]}")
    return Renewal(old, files, found, asked=take.asked, dropped=dropped)


def _changes(
    pipeline: Pipeline, old: Case, raw: RawCase, inherited: dict[str, Fixture], take: Take
) -> tuple[Data, list[Difference], tuple[str, ...]]:
    """The new files of a case or an item, what differs in them, and the steps whose fixtures go."""
    pure = {step.name for step in pipeline.steps if step.effect == "pure" and step.name in old.fixtures}
    files: Data = {}
    found: list[Difference] = []
    for name, value in as_fixtures.fixtures(take.state, pure).items():
        step = pipeline.step(name)
        if name not in take.asked and name not in pure:
            continue
        if isinstance(value, list) and any(done.step == name for done in take.state.done):
            value = value[-1]  # With the refused replies, the case would stage a retry, and never be recorded again.
        new = _meaning(step, entries.for_step(step, value, name))
        found += _differences(
            _meaning(step, old.fixtures[name].entries) if name in old.fixtures else MISSING, new, name
        )
        if name in raw.files:
            files[name] = _in_place_of(raw.files[name].value, step, value)
        elif name not in inherited or not same(_meaning(step, inherited[name].entries), new):
            files[name] = value
    for name, takes in take.items.items():
        own = raw.files.get(name)
        played = own.value if own else inherited[name].entries[0] if name in inherited else None
        if played or any(taken.take.asked for taken in takes):
            value, differing = _items(pipeline.step(name), played or {"items": []}, takes)
            found += differing
            if own or differing or not played:
                files[name] = value
    if EXPECT in raw.files or take.fault:
        expected = raw.files[EXPECT].value if EXPECT in raw.files else {}
        files[EXPECT] = renewed(expected, take.state)
        found += _differences(expected, files[EXPECT], "expect")
    route = take.state.route()
    unreached = (name for name in raw.files if name in pipeline.index and name not in route)
    dropped = () if old.name == DEFAULT else tuple(unreached)  # Those of the folder's own case are also inherited.
    found += [Difference(f"{name} (no longer reached)", raw.files[name].value, MISSING) for name in dropped]
    return files, found, dropped


def _items(step: Step, fixture: Data, takes: list[ItemTake]) -> tuple[Data, list[Difference]]:
    """Return the new fixture of an `each` step, and how it differs from the old one.

    A field is named without its item, so that the summary gives each once.
    """
    assert step.child is not None
    lines, found = [], []
    for item, line, case, take in takes:
        if line is None:
            lines.append(as_fixtures.line(take.state, item.key if item.has_key else None))
            found.append(Difference(f"{step.name} (a new item)", MISSING, item.data))
            continue
        files, differing, dropped = _changes(step.child, case, row_case(line, Place(case.label), ""), {}, take)
        kept = {name: value for name, value in item_lines.files_of(line).items() if name not in dropped}
        lines.append(new := item_lines.for_item(item_lines.with_files(line, kept | files), item))
        differing += [each for part in ("key", "input") for each in _differences(line.get(part), new.get(part), part)]
        found += [each._replace(field=f"{step.name}{item_lines.INSIDE}{each.field}") for each in differing]
    if (before := len(fixture["items"])) > sum(taken.line is not None for taken in takes):
        found.append(Difference(f"{step.name} (items)", before, len(takes)))
    return fixture | {"items": lines}, found


def of_trace(agent: Agent, old: Trace, take: Take, accepts: bool) -> Renewal:
    if failure := _refusal(take.fault, accepts):
        return Renewal(old, failure=failure)
    events = take.state.events
    value = _with_turns(old.raw, [as_fixtures.turn(record, events, []) for record in stream.turns(events)])
    new = Trace(old.name, old.label, golden.parse(value, old.label), value)
    found = [
        difference
        for before, now in zip(old.turns, new.turns, strict=True)
        for difference in _differences(_turn_meaning(before), _turn_meaning(now), "")
    ]
    if not found and replay(agent, old).ok:
        return Renewal(old)
    if not (verdict := replay(agent, new)).ok:
        return Renewal(old, failure=f"its new recording fails `test`: {verdict.errors[0]}")
    return Renewal(old, {old.name: value}, found)


def _in_place_of(old: Any, step: Step, new: Any) -> Any:
    """The new fixture, with the comments of the old one."""
    if isinstance(step, AgentStep):
        return _with_turns(old, [new])
    first = old[0] if isinstance(old, list) else old
    comments = {key: first[key] for key in entries.COMMENTS if key in first}
    return [comments | new[0], *new[1:]] if isinstance(new, list) else comments | new


def _with_turns(old: Data, turns: list[Data]) -> Data:
    """Return the trace with its turns replaced by the new ones. The history, and any notes in the file, stay."""

    def merged(before: Data, now: Data) -> Data:
        kept = {key: value for key, value in before.items() if key not in _RECORDED or key in now}
        return kept | {key: value for key, value in now.items() if key != "history"}

    return old | {"turns": list(map(merged, old["turns"], turns))} if "turns" in old else merged(old, turns[0])


def _meaning(step: Step, recorded: list[Any]) -> Any:
    """A fixture as a person would compare it: field by field, and without call ids or times."""
    if isinstance(step, AgentStep):
        return _turn_meaning(recorded[0])
    entry = recorded[-1]
    if step.schema and "text" in entry:
        try:
            return step.schema.value_in(entry["text"])
        except Unfit:
            return entry["text"]
    return entry.get("text", entry.get("data"))


def _turn_meaning(turn: Turn) -> Data:
    calls = [call for each in turn.script for call in each.calls]
    return {
        "tools": [call["name"] for call in calls],
        "arguments": [call["input"] for call in calls],
        "decisions": [turn.decisions[call["id"]]["action"] for call in calls if call["id"] in turn.decisions],
        "text": "\n".join(each.text for each in turn.script if each.text),
        "results": [turn.results.get(call["id"]) for call in calls],
        "model": turn.recorded.get("recorded_model"),
    }
