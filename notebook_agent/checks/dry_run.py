"""Plays one case of a pipeline, and judges the run."""

from __future__ import annotations

import time
from collections.abc import Iterator

from notebook_agent.base.wording import times
from notebook_agent.checks import expectations, golden_rules
from notebook_agent.checks.replay import unproposed
from notebook_agent.checks.verdict import Miss, Verdict
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.engine import stream
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.events import Acted, Asked, Event, Started, of_type
from notebook_agent.engine.jobs import World
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk
from notebook_agent.offline.cases import Case
from notebook_agent.offline.folders import DEFAULT
from notebook_agent.offline.memory import MemoryStore
from notebook_agent.offline.source import FixtureSource


def play(pipeline: Pipeline, case: Case, reject: str | None = None) -> Verdict:
    state, source = (
        State([Started(id=case.name, name=pipeline.name, data=case.input)]),
        FixtureSource(case, None, reject),
    )
    drive(Walk(pipeline, state, World(time.time)), Journal(MemoryStore(), state), source)
    expect = {} if reject else case.expect
    misses = agent_misses(pipeline, state, source)
    if failure := state.failure:
        if failure.fault.cause == "test" or not expectations.foresees_failure(expect):
            misses.append(Miss(failure.fault.located()))
    if not reject and not misses:
        misses += _unplayed(case, source, state)
    if expect and not (state.failure and misses):
        misses += expectations.misses(expect, state)
    name = f"{case.name} --reject {reject}" if reject else case.name
    verdict = Verdict(pipeline.name, name, misses, case.label, pipeline, state, rejected_at=reject)
    verdict.warnings += [warning for event in state.current for warning in warnings(pipeline, event)]
    if "absent" in expect:
        verdict.warnings += expectations.near_misses(expect["absent"], state.data)
    return verdict


def _unplayed(case: Case, source: FixtureSource, state: State) -> Iterator[Miss]:
    for step, used in source.used.items():
        if (fixture := case.fixtures[step]).own and used < len(fixture.entries):
            counts = f"recorded {times(len(fixture.entries))}, requested {times(used)}"
            yield Miss(f"fixture {fixture.label}: {counts}", next_step="Remove the entries that are left over")
    for step, fixture in case.fixtures.items() if case.name != DEFAULT or state.failure else ():
        if fixture.own and step not in source.used and "error" in fixture.entries[-1]:
            yield Miss(f"fixture {fixture.label} stages a failure, but the run never reaches that step")


def play_rejections(pipeline: Pipeline, case: Case) -> list[Verdict]:
    """One run for each gate that the case reaches. A case that breaks before any gate is reported as it is."""
    plain = play(pipeline, case)
    assert plain.state is not None
    reached = {asked.step: None for asked in of_type(Asked, plain.state.current)}
    if not reached and plain.outcome == "failed" and not plain.ok:
        return [plain]
    return [play(pipeline, case, gate) for gate in reached]


def warnings(pipeline: Pipeline, event: Event) -> list[str]:
    # A proposal's request can only tell of a rejection that the same trace records.
    found = [] if isinstance(event, Asked) and event.proposal else list(event.warnings)
    if isinstance(event, Acted) and event.call.effect == "write":
        step = pipeline.steps[pipeline.index[event.step]]
        if step.function is None:
            found.append(f'the action "{step.action}" has no function here, so it is stubbed and cannot run live')
    return [f'step "{event.step}": {text}' for text in found]


def agent_misses(pipeline: Pipeline, state: State, source: FixtureSource) -> list[Miss]:
    """The golden checks on each agent step that `source` played."""
    misses: list[Miss] = []
    for name, playback in source.playbacks.items():
        agent = pipeline.steps[pipeline.index[name]].agent
        if agent is None or 0 not in playback.sent:  # The turn was played earlier, and judged then.
            continue
        record = stream.turns(event for event in state.current if event.step == name)[0]
        played = golden_rules.Played(stream.replayed(record.events), playback.sent, record.events)
        # The step's prompt may be reworded, so the recorded message is not compared.
        turn = playback.turn._replace(message=record.heard.message)
        found = golden_rules.judge(agent, turn, played) + unproposed(turn.decisions, record.events)
        misses += [miss.at(playback.label) for miss in found]
    return misses
