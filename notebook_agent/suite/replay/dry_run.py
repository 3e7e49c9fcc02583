"""Plays one case of a pipeline, and judges the run."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from notebook_agent.base.values import contrast, differences
from notebook_agent.base.wording import count, times
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import ActionStep, ModelStep, Pipeline, Step
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.each import Child
from notebook_agent.engine.events import Acted, Asked, Called, Event, Failed, Started, of_type
from notebook_agent.engine.requests import EachCall, Item
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk
from notebook_agent.runtime.offline import cases, golden_rules
from notebook_agent.runtime.offline.cases import Case, Fixture, ItemCase, without_answers
from notebook_agent.runtime.offline.folders import DEFAULT
from notebook_agent.runtime.offline.golden import Turn
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.memory import MemoryStore
from notebook_agent.runtime.offline.misses import RECORD, UPDATE, Miss
from notebook_agent.runtime.offline.source import FixtureSource
from notebook_agent.suite.replay import children, expectations
from notebook_agent.suite.replay.staged_cases import staged
from notebook_agent.suite.replay.verdict import Verdict

_MOST_DIFFERENCES = 5


def play(pipeline: Pipeline, case: Case, reject: str | None = None, *, may_fail: bool = False) -> Verdict:
    """Replay one case from its fixtures, and return the verdict.

    `may_fail` is for an item whose parent expects a failure.
    """
    state = State([Started(id=case.name, name=pipeline.name, data=case.input)])
    if reject and INSIDE in reject:  # The run goes on past the items that are skipped, and so works out other values.
        may_fail = may_fail or expectations.foresees_failure(case.expect)
        case = without_answers(pipeline, case)
    source, expect = FixtureSource(case, None, reject), {} if reject else case.expect
    may_fail = may_fail or expectations.foresees_failure(expect)
    items = _PlayedItems(pipeline, case, reject, may_fail)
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
    """Return a warning for each gated tool that was called with no recorded result.

    With no recorded result, a gate could start or stop refusing, and the trace would still pass.
    """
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
    """Replay the case once for each gate that it reaches, with a rejection there.

    A case that breaks before any gate is reported as it is.
    """
    plain = play(pipeline, case)
    reached = _gates_reached(plain)
    if not reached and plain.outcome == "failed" and not plain.ok:
        return [plain]
    return [play(pipeline, case, gate) for gate in reached]


def _gates_reached(verdict: Verdict) -> list[str]:
    assert verdict.state is not None
    gates = [asked.step for asked in of_type(Asked, verdict.state.current)]
    for step, played in verdict.children.items():
        gates += [f"{step}{INSIDE}{gate}" for child in played for gate in _gates_reached(child)]
    return list(dict.fromkeys(gates))


def warnings(pipeline: Pipeline, event: Event) -> list[str]:
    # A proposal's request can only tell of a rejection that the same trace records.
    found = [] if isinstance(event, Asked) and event.proposal else list(event.warnings)
    if isinstance(event, Acted) and event.call.effect == "write":
        step = pipeline.step(event.step)
        if isinstance(step, ActionStep) and step.function is None:
            found.append(f'the action "{step.action}" has no function here, so it is stubbed and cannot run live')
    return [f'step "{event.step}": {text}' for text in found]


class _PlayedItems:
    """The children of a dry run. Each is played to its end, and judged as a case of its own.

    A step that runs again after a rewrite takes the lines of both visits from one fixture.
    """

    def __init__(self, pipeline: Pipeline, case: Case, reject: str | None, may_fail: bool) -> None:
        self._pipeline, self._case, self._reject, self._may_fail = pipeline, case, reject, may_fail
        self.verdicts: dict[str, list[Verdict]] = {}
        self._lineless: dict[str, list[Item]] = {}

    def open(self, call: EachCall) -> list[Child]:
        step, fixture = self._pipeline.step(call.step), self._case.fixtures.get(call.step)
        played = self.verdicts.setdefault(step.name, [])
        opened = []
        for match in children.matches(step, self._case, call.items):
            if fixture and match.line is None:
                self._lineless.setdefault(step.name, []).append(match.item)
                opened.append(Child(match.item, None, cases.no_line(fixture)))
                continue
            verdict = self._play_item(step, match)
            played.append(replace(verdict, item=match.item, line=match.at))
            opened.append(Child(match.item, verdict.state))
        return opened

    def drive(self, call: EachCall, opened: list[Child]) -> list[Child]:
        return opened

    def _play_item(self, step: Step, match: children.ItemMatch) -> Verdict:
        assert step.child is not None
        item, case, line, _ = match
        name = INSIDE.join([self._case.name, step.name, str(len(self.verdicts[step.name]) + 1)])
        outer, _, gate = (self._reject or "").partition(INSIDE)
        reject = gate if outer == step.name else None
        verdict = play(step.child, case._replace(name=name, input=item.data), reject, may_fail=self._may_fail)
        if line and not self._reject:
            verdict.misses[:0] = _changed_item(item, line)
        return verdict

    def explain(self, step: str) -> bool:
        """Whether the misses of its items already say why this step failed."""
        return step in self._lineless or any(verdict.misses for verdict in self.verdicts.get(step, ()))

    def misses(self) -> Iterator[Miss]:
        for name, played in self.verdicts.items():
            yield from by_cause(name, played)
            if fixture := self._case.fixtures.get(name):
                yield from self._unmatched(self._pipeline.step(name), fixture)

    def _unmatched(self, step: Step, fixture: Fixture) -> Iterator[Miss]:
        if lineless := self._lineless.get(step.name):
            yield Miss(
                f"fixture {fixture.label} has no line for {_some(lineless)}",
                next_step="Add one to its items",
                topic=f'step "{step.name}" has more items than its fixture',
                remedy=RECORD,
            )
        taken = {verdict.line for verdict in self.verdicts[step.name]}
        left = [line for at, line in enumerate(fixture.items) if at not in taken]
        if left and fixture.own and not self._reject:
            yield Miss(
                f"fixture {left[0].case.label} is not played, since there is no such item",
                next_step="Remove the lines that are left over",
                topic=f'step "{step.name}" has fewer items than its fixture',
                remedy=UPDATE,
            )

    def warnings(self) -> Iterator[str]:
        for name, played in self.verdicts.items():
            first: dict[str, str] = {}
            for verdict in played:
                for text in verdict.warnings:
                    first.setdefault(text.replace(verdict.label, ""), text)
            yield from (f'step "{name}": {text}' for text in first.values())


def by_cause(step: str, played: list[Verdict]) -> Iterator[Miss]:
    """The misses of the items, as misses of their parent. Each cause is given once, with its first item."""
    causes: dict[str, tuple[Miss, dict[int, Item]]] = {}
    for n, verdict in enumerate(played):
        assert verdict.item is not None
        for miss in verdict.misses:
            topic = miss.topic or miss.cause.replace(verdict.label, "…").partition("\n")[0]
            causes.setdefault(topic, (miss, {}))[1][n] = verdict.item
    for topic, (miss, items) in causes.items():
        yield replace(miss.at(f'step "{step}", {_some(list(items.values()))}'), topic=f'step "{step}": {topic}')


def _some(items: list[Item]) -> str:
    return items[0].label + (f" and {count(len(items) - 1, 'other')}" if items[1:] else "")


def _changed_item(item: Item, line: ItemCase) -> list[Miss]:
    found = differences(item.data, line.case.input, "input")[:_MOST_DIFFERENCES] if line.has_input else []
    if item.has_key and line.key not in (None, item.key):
        found.append(("key", item.key, line.key))
    return [Miss(f"{at}: {contrast(a, b)}", "item", topic=f"{at} differs", remedy=UPDATE) for at, a, b in found]
