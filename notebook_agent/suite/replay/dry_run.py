"""Plays one case of a pipeline, and judges the run."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from functools import partial

from notebook_agent.base.wording import times
from notebook_agent.definitions.parts import ActionStep, Agent, ModelStep, Pipeline
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.events import Acted, Asked, Called, Event, Failed, Started, of_type
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk
from notebook_agent.runtime.offline import golden_rules
from notebook_agent.runtime.offline.cases import Case, without_answers
from notebook_agent.runtime.offline.folders import DEFAULT
from notebook_agent.runtime.offline.golden import Turn
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.memory import MemoryStore
from notebook_agent.runtime.offline.misses import RECORD, UPDATE, Miss
from notebook_agent.runtime.offline.source import FixtureSource
from notebook_agent.suite.replay import expectations
from notebook_agent.suite.replay.played_items import PlayedItems
from notebook_agent.suite.replay.staged_cases import staged
from notebook_agent.suite.replay.verdict import Verdict


def play(pipeline: Pipeline, case: Case, reject: str | None = None, *, may_fail: bool = False) -> Verdict:
    """`may_fail` is for an item whose parent expects a failure."""
    state = State([Started(id=case.name, name=pipeline.name, data=case.input)])
    if reject and INSIDE in reject:  # The run goes on past the items that are skipped, and so works out other values.
        may_fail = may_fail or expectations.foresees_failure(case.expect)
        case = without_answers(pipeline, case)
    source, expect = FixtureSource(case, None, reject), {} if reject else case.expect
    may_fail = may_fail or expectations.foresees_failure(expect)
    items = PlayedItems(pipeline, case, reject, partial(play, may_fail=may_fail))
    drive(Walk(pipeline, state, World(time.time)), Journal(MemoryStore(), state), source, children=items)
    misses = [*golden_rules.agent_misses(pipeline, state, source), *items.misses()]
    if (failure := state.failure) and not items.explain(failure.step):
        if failure.fault.cause == "test" or not may_fail:
            misses.append(failure_miss(pipeline, case, failure))
    if not reject and not misses:
        misses += _unplayed(case, source, state)
    if expect and not (state.failure and misses):
        misses += expectations.misses(expect, state)
    name = f"{case.name} --reject {reject}" if reject else case.name
    verdict = Verdict(pipeline.name, name, misses, case.label, pipeline, state, rejected_at=reject)
    verdict.warnings += [warning for event in state.current for warning in warnings(pipeline, event)]
    verdict.used, verdict.is_row = source.used | dict.fromkeys([*source.playbacks, *items.verdicts], 1), case.is_row
    verdict.children = items.verdicts
    verdict.warnings += items.warnings()
    for name, playback in source.playbacks.items():
        events = (event for event in state.current if event.step == name)
        verdict.warnings += unrecorded_gates(pipeline.step(name).agent, playback.turn, events)
    if not misses and not reject:
        labels = (case.fixtures[step].label for step in unreached(case, verdict))
        verdict.warnings += [f"fixture {label} is not read, since the run never reaches that step" for label in labels]
    if case.expects_nothing:
        verdict.warnings.append(f"{case.file('_expect')} checks nothing. Fill it in, or remove it")
    if "absent" in expect:
        verdict.warnings += expectations.near_misses(expect["absent"], state.data)
    return verdict


def failure_miss(pipeline: Pipeline, case: Case, failure: Failed) -> Miss:
    step, cause = pipeline.step(failure.step), failure.fault.cause
    is_stale_reply = isinstance(step, ModelStep) and cause in ("test", "invalid")
    if is_stale_reply and (what := staged(pipeline, case)):
        next_step = f"This case stages {what}, so `record` leaves it alone. Mend its reply by hand, or save it again"
        return Miss(
            failure.fault.located(),
            next_step=next_step,
            topic=f'step "{step.name}" needs another reply, in a case that stages {what}',
        )
    is_stale_result = step.effect == "pure" and cause == "test"
    return Miss(failure.fault.located(), remedy=RECORD if is_stale_reply else UPDATE if is_stale_result else None)


def unreached(case: Case, verdict: Verdict) -> list[str]:
    """The steps whose own fixture was not played. Those of the default case may be there for its scenarios."""
    if case.name == DEFAULT or verdict.state is None:
        return []
    own = [step for step, fixture in case.fixtures.items() if fixture.own and step not in verdict.used]
    return [step for step in own if step not in verdict.state.route()]


def unrecorded_gates(agent: Agent | None, turn: Turn, events: Iterable[Event]) -> list[str]:
    """With no recorded result, a gate could start or stop refusing, and the trace would still pass."""
    calls = (called.call for called in of_type(Called, events) if called.call.id not in turn.results)
    gated = {call.name: None for call in calls if agent and call.name in agent.tools and agent.tools[call.name].gates}
    return [f"the trace does not record what the gate of {name} said. Run `pin` to record it" for name in gated]


def _unplayed(case: Case, source: FixtureSource, state: State) -> Iterator[Miss]:
    for step, used in source.used.items():
        if (fixture := case.fixtures[step]).own and used < len(fixture.entries):
            counts = f"recorded {times(len(fixture.entries))}, requested {times(used)}"
            yield Miss(
                f"fixture {fixture.label}: {counts}", next_step="Remove the entries that are left over", remedy=UPDATE
            )
    for step, fixture in case.fixtures.items() if case.name != DEFAULT or state.failure else ():
        if fixture.own and step not in source.used and "error" in fixture.entries[-1]:
            yield Miss(f"fixture {fixture.label} stages a failure, but the run never reaches that step")


def play_rejections(pipeline: Pipeline, case: Case) -> list[Verdict]:
    """One run for each gate that the case reaches. A case that breaks before any gate is reported as it is."""
    plain = play(pipeline, case)
    reached = _gates_reached(plain)
    if not reached and plain.outcome == "failed" and not plain.ok:
        return [plain]
    return [play(pipeline, case, gate) for gate in reached]


def _gates_reached(verdict: Verdict) -> list[str]:
    assert verdict.state is not None
    gates = [asked.step for asked in of_type(Asked, verdict.state.current)]
    for step, children in verdict.children.items():
        gates += [f"{step}{INSIDE}{gate}" for child in children for gate in _gates_reached(child)]
    return list(dict.fromkeys(gates))


def warnings(pipeline: Pipeline, event: Event) -> list[str]:
    # A proposal's request can only tell of a rejection that the same trace records.
    found = [] if isinstance(event, Asked) and event.proposal else list(event.warnings)
    if isinstance(event, Acted) and event.call.effect == "write":
        step = pipeline.step(event.step)
        if isinstance(step, ActionStep) and step.function is None:
            found.append(f'the action "{step.action}" has no function here, so it is stubbed and cannot run live')
    return [f'step "{event.step}": {text}' for text in found]
