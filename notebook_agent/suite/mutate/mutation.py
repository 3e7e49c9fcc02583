"""Plays the suite against each mutant, and says what would catch those that survive."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from notebook_agent.base.values import MISSING, Data, differences, preview, same
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import ActionStep, AiStep, Pipeline
from notebook_agent.engine import stream
from notebook_agent.engine.events import Called, ReplyRejected, of_type
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline import as_fixtures
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.golden import Trace
from notebook_agent.suite.mutate import mutants
from notebook_agent.suite.mutate.mutants import Mutant
from notebook_agent.suite.replay import expectations
from notebook_agent.suite.replay.replay import replay
from notebook_agent.suite.replay.suite import Suite, SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict


class MutantResult(NamedTuple):
    name: str
    kind: str
    change: str
    result: str  # "caught", "survived", or one that does not count: "equivalent" or "invalid"
    detail: str


@dataclass
class Baseline:
    """How the cases went with nothing changed."""

    verdicts: dict[str, Verdict]  # By case.
    contract: Callable[[Pipeline | Agent], Verdict] | None  # Judges by the pinned contract, if that passes today.

    @cached_property
    def results(self) -> dict[str, list[Data]]:
        return {case: _results(verdict) for case, verdict in self.verdicts.items()}


def generate(subject: Pipeline | Agent, cases: Sequence[Case | Trace]) -> list[Mutant]:
    if isinstance(subject, Agent):
        return list(mutants.of_agent(subject, [case for case in cases if isinstance(case, Trace)]))
    return list(mutants.of_pipeline(subject, [case for case in cases if isinstance(case, Case)]))


def try_mutant(mutant: Mutant, baseline: Baseline) -> MutantResult:
    def finding(result: str, detail: str) -> MutantResult:
        return MutantResult(mutant.name, mutant.kind, mutant.change, result, detail)

    advice = ""
    if mutant.kind in ("name", "key"):
        # A recorded reply is the same whatever the prompt says, so for most names the contract is the only check.
        if baseline.contract and not (pinned := baseline.contract(mutant.subject)).ok:
            return finding("caught", f"by {pinned.label}")
        what = "the names that each template uses" if mutant.kind == "name" else "the key"
        advice = f"run `pin {mutant.subject.name}`, which records {what}"
    for case in mutant.cases:
        try:
            verdict, before = _play(mutant, case, baseline)
        except ProjectError as error:
            return finding("invalid", str(error))
        if mutant.kind == "value" and _refused_replies(verdict) > _refused_replies(baseline.verdicts[case.name]):
            return finding("invalid", "a validator or a check refuses it, whatever the case expects")
        if not verdict.ok:
            return finding("caught", f"by {case.label}")
        advice = advice or _advice_on_items(mutant, baseline.verdicts[case.name], verdict)
        advice = advice or _advice(mutant, case, before(), _observe(verdict))
    advice = advice or ("" if mutant.kind == "order" and _reaches_both(mutant, baseline.verdicts) else mutant.advice)
    return (
        finding("survived", advice) if advice else finding("equivalent", "it changes nothing that a case could expect")
    )


def pooled(findings: list[MutantResult], tried: list[Mutant]) -> list[MutantResult]:
    """A change to a child is tried on its own cases and on each parent's, and counts once, with the best result."""
    ranks, of_children = ("caught", "invalid", "survived", "equivalent"), {mutant.child for mutant in tried}
    best: dict[object, MutantResult] = {}
    for n, finding in enumerate(findings):
        change = (finding.name, finding.kind, finding.change) if finding.name in of_children else n
        best[change] = min(best.get(change, finding), finding, key=lambda each: ranks.index(each.result))
    return list(best.values())


def _refused_replies(verdict: Verdict) -> int:
    return sum(len(of_type(ReplyRejected, each.state.current)) for each in verdict.family() if each.state)


def _play(mutant: Mutant, case: Case | Trace, baseline: Baseline) -> tuple[Verdict, Callable[[], Data]]:
    """The verdict on a changed case, and a way to see what it gave unchanged.

    A changed turn is played alone, so that the work grows in step with the chat. If its tools then give other results,
    they depend on what came before, and the whole chat is played.
    """
    subject, unchanged = mutant.subject, partial(_observe, baseline.verdicts[case.name])
    if not (isinstance(subject, Agent) and isinstance(case, Trace)):
        return Suite.judge(subject, case, SuiteOptions())[0], unchanged
    if mutant.cut_from:
        whole, n = mutant.cut_from
        alone, before = replay(subject, case), baseline.results[case.name][n]
        if all(same(result, before.get(call)) for call, result in _results(alone)[0].items()):
            return alone, lambda: {"results": [before]}
        case = whole._replace(turns=[*whole.turns[:n], *case.turns, *whole.turns[n + 1 :]])
    return replay(subject, case, stops_at_miss=True), unchanged


def _results(verdict: Verdict) -> list[Data]:
    """For each turn, what each call gave."""
    assert verdict.state is not None
    turns = stream.turns(verdict.state.current)
    return [{called.call.id: as_fixtures.result(called) for called in of_type(Called, turn.events)} for turn in turns]


def _observe(verdict: Verdict) -> Data:
    state = verdict.state
    assert state is not None
    if isinstance(verdict.subject, Agent):
        return {"results": _results(verdict)}
    seen = as_fixtures.expectation(state)
    return seen | {"drafts_contain": expectations.drafts(state), "sent_contain": expectations.notifications(state)}


def _advice(mutant: Mutant, case: Case | Trace, before: Data, after: Data) -> str:
    if not isinstance(case, Trace):
        wanted = _expectation(mutant, before, after)
        return wanted and f"add {wanted} to {case.label if case.is_row else f'{case.label}/_expect.json'}"
    if all(same(before[key], after.get(key)) for key in before):
        return ""
    return f"run `pin {mutant.subject.name}`, which records the results of the tools in {case.label}"


def _advice_on_items(mutant: Mutant, before: Verdict, after: Verdict) -> str:
    for old, new in zip(before.family(), after.family(), strict=False) if mutant.child else ():
        if old.item is None or old.name not in (mutant.child, f"{mutant.child}.agent"):
            continue
        if wanted := _expectation(mutant, _observe(old), _observe(new)):
            if old.line is None:
                return (
                    f'write {old.label} as {{"items": […]}}, and add {wanted} to the "expect" of item {old.item.number}'
                )
            return f'add {wanted} to the "expect" of {old.label}'
        if not same(_results(old), _results(new)) and old.name != mutant.child:
            return f"run `pin {mutant.subject.name}`, which records the results of the tools in {old.label}"
    return ""


def _expectation(mutant: Mutant, before: Data, after: Data) -> str:
    """The key and value of an expectation that tells the two runs apart, if one is called for."""
    if not (differing := [key for key in before if not same(before[key], after.get(key))]):
        return ""
    free = mutant.steps and all(
        isinstance(step, AiStep | ActionStep) and step.effect != "write" for step in mutant.steps
    )
    if differing == ["route"] and free:  # Two steps that touch nothing and ignore each other may run in any order.
        return ""
    key = differing[0]
    wanted = {key: before[key]}
    if key == "calls":
        step = next(name for name in before[key] | after[key] if not same(before[key].get(name), after[key].get(name)))
        wanted = {key: {step: before[key].get(step)}}
    elif key == "data":
        path, value, _ = min(differences(before[key], after[key]), key=lambda found: found[0] == "ai_raw")
        wanted = {"absent": [path]} if value is MISSING else {key: {path: value}}
    return preview(wanted)[1:-1]


def _reaches_both(mutant: Mutant, baseline: dict[str, Verdict]) -> bool:
    """Whether the cases, between them, run every step of the mutant.

    If so, a swap that shows nowhere is of two steps that never meet, or that ignore each other.
    """
    played = (each for verdict in baseline.values() for each in verdict.family() if each.name == mutant.name)
    ran = {step for verdict in played if verdict.state for step in verdict.state.route()}
    return all(step.name in ran for step in mutant.steps)
