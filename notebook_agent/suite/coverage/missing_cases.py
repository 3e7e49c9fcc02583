"""The files that would reach what `coverage` missed. Each proposal is replayed before it is given."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, count, islice
from typing import NamedTuple

from notebook_agent.base.values import Data, dumps, same
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline import as_fixtures, cases, golden
from notebook_agent.runtime.offline.folders import DEFAULT, Folder, Raw, RawCase
from notebook_agent.suite.coverage import coverage, missing_scenarios, missing_traces
from notebook_agent.suite.coverage.coverage import CoverageTarget
from notebook_agent.suite.coverage.missing_scenarios import Files
from notebook_agent.suite.replay import children, dry_run
from notebook_agent.suite.replay.replay import replay
from notebook_agent.suite.replay.verdict import Verdict

_MOST_TRIES, _MOST_STARTS = 200, 3


class NewCase(NamedTuple):
    files: Data  # The content of each, by its path.
    reaches: set[coverage.Key]  # Empty if the user must still change it.


def advise(
    subject: Pipeline | Agent, folder: Folder, verdicts: list[Verdict], targets: list[CoverageTarget]
) -> list[CoverageTarget]:
    """The targets, with advice on each that was missed. One new case may serve several.

    A child gets a scenario of its own, which is shorter than one of its parent with a line for every item.
    """
    missed = [target for target in targets if not target.cases]
    taken = {path.name.casefold().removesuffix(".json") for path in folder.path.glob("*")}
    advice: dict[coverage.Key, str] = {}
    for target in missed:
        if target.key in advice:
            continue
        name = _free_name(target, taken)
        if isinstance(subject, Agent):
            new_case = _trace(subject, target, f"{folder.label}/{name}.json", verdicts)
        else:
            new_case = _scenario(subject, target, folder, name, verdicts)
        listing = "".join(f"\n{path}: {dumps(content)}" for path, content in new_case.files.items())
        opening = "add" if new_case.reaches else f"add this, and change its values so that {_goal(subject, target)}"
        advice = dict.fromkeys(new_case.reaches or [target.key], f"{opening}:{listing}") | advice
    return [target if target.cases else target._replace(advice=advice[target.key]) for target in targets]


def _free_name(target: CoverageTarget, taken: set[str]) -> str:
    ending = {"step": "runs", "tool": "works", "refusal": "refuses", "check": "refuses"}.get(target.kind)
    stem = re.sub(r"\W+", "_", "_".join(filter(None, [target.step, target.branch, ending]))).strip("_")
    name = next(each for each in chain([stem], (f"{stem}_{n}" for n in count(2))) if each.casefold() not in taken)
    taken.add(name.casefold())
    return name


def _goal(subject: Pipeline | Agent, target: CoverageTarget) -> str:
    if isinstance(subject, Pipeline) and target.kind in ("step", "when"):
        if when := subject.step(target.step).when:
            return f"`{when.source}` is {target.branch or 'true'}"
    return target.describe()


def _reached(verdict: Verdict, target: CoverageTarget) -> set[coverage.Key]:
    reached = coverage.reached(verdict)
    return reached if verdict.ok and target.key in reached else set()


def _trace(agent: Agent, target: CoverageTarget, label: str, verdicts: list[Verdict]) -> NewCase:
    turns = list(islice(missing_traces.turns(agent, target.step, target.kind == "refusal", verdicts), _MOST_TRIES))
    for turn in turns:
        verdict = replay(agent, golden.Trace(label, label, golden.parse(turn, label), turn))
        if reached := _reached(verdict, target):
            return NewCase({label: missing_traces.with_result(turn, verdict)}, reached)
    return NewCase({label: turns[0]}, set())


def _scenario(
    pipeline: Pipeline, target: CoverageTarget, folder: Folder, name: str, verdicts: list[Verdict]
) -> NewCase:
    label, inherited = f"{folder.label}/{name}", _contents(folder.cases[DEFAULT])
    default = cases.one_case(pipeline, folder, None)

    def own(files: Files) -> Files:
        return {key: value for key, value in files.items() if key not in inherited or not same(value, inherited[key])}

    def play(files: Files) -> Verdict:
        """Adds a fixture to `files` for each step that the run meets without one."""
        raws = {key: Raw(f"{label}/{key}.json", value) for key, value in own(files).items()}
        verdict = dry_run.play(pipeline, cases.bind(pipeline, name, RawCase(label, raws, [], name), default))
        if supplied := _with_placeholder(files, verdict):
            files |= supplied
            return play(files)
        return verdict

    def at_paths(files: Files) -> Data:
        return {f"{label}/{key}.json": value for key, value in files.items()}

    first: Files | None = None
    for start in islice(_starts(pipeline, target, folder, verdicts), _MOST_STARTS):
        for files in islice(missing_scenarios.scenarios(pipeline, target, inherited | start, verdicts), _MOST_TRIES):
            first = files if first is None else first
            try:
                verdict = play(files := dict(files))
            except ProjectError:
                continue
            if reached := _reached(verdict, target):
                return NewCase(at_paths(_recorded(pipeline, own(files), verdict)), reached)
    return NewCase(at_paths({"_input": (first or {}).get("_input", {})} | own(first or {})), set())


def _with_placeholder(files: Files, verdict: Verdict) -> Files | None:
    """The files with a fixture for the step that failed for lack of one, in each item too."""
    assert isinstance(verdict.subject, Pipeline) and verdict.state is not None
    if (failure := verdict.state.failure) is None:
        return None
    step = verdict.subject.step(failure.step)
    if not step.child:
        fixture = None if step.name in files else missing_scenarios.placeholder(step)
        return files | {step.name: fixture} if fixture else None
    played = verdict.children.get(step.name, [])
    lines = list(files[step.name]["items"]) if step.name in files else [{} for _ in played]
    supplied = children.rewritten_lines(lines, played, _with_placeholder)
    return files | {step.name: {"items": supplied}} if supplied != lines else None


def _as_scenario(child: Pipeline, item: Verdict) -> Files:
    """Return an item's run as the files of a scenario of the child.

    Its input also holds the vars that it had from the `each` step.
    """
    assert isinstance(item.subject, Pipeline) and item.state is not None
    pairs = zip(item.subject.steps, child.steps, strict=True)
    given = {name: value for step, own in pairs for name, value in step.vars.items() if name not in own.vars}
    return as_fixtures.fixtures(item.state, set()) | {"_input": item.state.start.data | given}


def _contents(case: RawCase) -> Files:
    return {key: raw.value for key, raw in case.files.items() if key not in ("_expect", "_match")}


def _starts(pipeline: Pipeline, target: CoverageTarget, folder: Folder, verdicts: list[Verdict]) -> Iterator[Files]:
    """The saved cases, with those first that come to the target's step, and of them those that run it."""

    def distance(verdict: Verdict) -> tuple[bool, bool]:
        steps = {step for _, step, _ in coverage.reached(verdict)}
        return target.step not in steps, ("step", target.step, "") not in coverage.reached(verdict)

    for verdict in sorted(verdicts, key=distance):
        if verdict.item:
            yield _as_scenario(pipeline, verdict)
        elif verdict.case in folder.cases:
            yield _contents(folder.cases[verdict.case])


def _recorded(pipeline: Pipeline, files: Files, verdict: Verdict) -> Files:
    """Return the files that the run read, with its outcome, its route and the results of its tools recorded.

    The case then fails once it no longer does what it is for.
    """
    assert verdict.state is not None
    turns = {
        step.name: missing_traces.with_result(files[step.name], verdict, step.name)
        for step in pipeline.steps
        if step.agent and "script" in files.get(step.name, {})
    }
    route = verdict.state.route()
    read = {name: value for name, value in (files | turns).items() if name in route or name not in pipeline.index}
    expect: Data = {"outcome": verdict.state.status, "route": route}
    if failure := verdict.state.failure:
        expect["error_contains"] = failure.fault.text()
    if refused_by := as_fixtures.refused_by(verdict.state):
        expect["refused_by"] = refused_by
    if reviews := as_fixtures.reviews(verdict.state):
        expect["reviews"] = reviews
    return read | {"_expect": expect}
