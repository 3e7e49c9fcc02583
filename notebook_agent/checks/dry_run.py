"""Plays one case of a pipeline, and judges the run."""

from __future__ import annotations

from notebook_agent.base.wording import times
from notebook_agent.checks import expectations, golden_rules
from notebook_agent.checks.replay import unproposed
from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.engine import stream
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.events import Event
from notebook_agent.engine.state import State
from notebook_agent.engine.trace import error_text
from notebook_agent.engine.walk import Walk
from notebook_agent.offline.cases import Case
from notebook_agent.offline.folders import DEFAULT
from notebook_agent.offline.memory import MemoryStore
from notebook_agent.offline.source import FixtureSource


def play(pipeline: Pipeline, case: Case, reject: str | None = None) -> Verdict:
    journal, source = Journal(MemoryStore()), FixtureSource(case, None, reject)
    state = journal.state
    start = {"id": case.name, "name": pipeline.name, "kind": "pipeline", "live": False, "data": case.input}
    state.apply(Event("started", "", start))
    drive(Walk(pipeline, state), journal, source)
    assert state.ending is not None
    expect = {} if reject else case.expect
    errors = agent_faults(pipeline, state, source) if source.playbacks else []
    if state.ending.kind == "failed":
        foreseen = expect.get("outcome") == "failed" or expect.get("error_contains")
        if state.ending.body["cause"] == "test" or not foreseen:
            errors.append(error_text(state.ending))
    if not reject and not errors:
        for step, used in source.used.items():
            if (fixture := case.fixtures[step]).own and used < len(fixture.entries):
                counts = f"recorded {times(len(fixture.entries))}, requested {times(used)}"
                errors.append(f"fixture {fixture.label}: {counts}. Remove the entries that are left over")
        for step, fixture in case.fixtures.items() if case.name != DEFAULT or state.status == "failed" else ():
            if fixture.own and step not in source.used and "error" in fixture.entries[-1]:
                errors.append(f"fixture {fixture.label} stages a failure, but the run never reaches that step")
    if expect and not (state.ending.kind == "failed" and errors):
        errors += expectations.misses(expect, state)
    name = f"{case.name} --reject {reject}" if reject else case.name
    verdict = Verdict(pipeline.name, name, errors, case.label, pipeline, state)
    for event in state.current:
        if event.kind == "acted" or "warnings" in event.body:
            verdict.warnings += warnings(pipeline, event)
    if "absent" in expect:
        verdict.warnings += expectations.near_misses(expect["absent"], state.data)
    return verdict


def play_rejections(pipeline: Pipeline, case: Case) -> list[Verdict]:
    """One run for each gate that the case reaches. A case that breaks before any gate is reported as it is."""
    plain = play(pipeline, case)
    assert plain.state is not None
    reached = {event.step: None for event in plain.state.current if event.kind == "asked"}
    if not reached and plain.outcome == "failed" and not plain.ok:
        return [plain]
    return [play(pipeline, case, gate) for gate in reached]


def warnings(pipeline: Pipeline, event: Event) -> list[str]:
    found = list(event.body.get("warnings") or ())
    if event.kind == "acted" and event.body["effect"] == "write" and event.step in pipeline.index:
        step = pipeline.steps[pipeline.index[event.step]]
        if step.function is None:
            found.append(f'the action "{step.action}" has no function here, so it is stubbed and cannot run live')
    return found and [f'step "{event.step}": {text}' for text in found]


def agent_faults(pipeline: Pipeline, state: State, source: FixtureSource) -> list[str]:
    """The golden checks on each agent step that `source` played."""
    faults: list[str] = []
    for name, playback in source.playbacks.items():
        agent, turn = pipeline.steps[pipeline.index[name]].agent, playback.turn
        if agent is None or 0 not in playback.sent:  # The turn was played earlier, and judged then.
            continue
        events = [event for event in state.current if event.step == name]
        played = golden_rules.Played(stream.replayed(events), playback.sent, events)
        # The step's prompt may be reworded, so the recorded message is not compared.
        found = golden_rules.judge(agent, turn._replace(message=events[0].body["message"]), played, [])
        faults += [type(fault)(f"{playback.label}: {fault}") for fault in found + unproposed(turn.decisions, events)]
    return faults
