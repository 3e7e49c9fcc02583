"""The changes to the children of a pipeline, as changes to that pipeline, so that its items can catch them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from notebook_agent.definitions.parts import Agent, Pipeline, Step
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.suite.mutate import mutants
from notebook_agent.suite.mutate.mutants import Mutant


def of_family(pipeline: Pipeline, cases: list[Case]) -> Iterator[Mutant]:
    yield from mutants.of_pipeline(pipeline, cases)
    for step in (step for step in pipeline.steps if step.child):
        for mutant in _of_child(step, cases):
            assert isinstance(mutant.subject, Pipeline)
            steps = (replace(step, child=mutant.subject) if each is step else each for each in pipeline.steps)
            subject = replace(pipeline, steps=tuple(steps))
            yield mutant._replace(subject=subject, cases=_holding(mutant, step.name, cases), child=mutant.name)


def _of_child(step: Step, cases: list[Case]) -> Iterator[Mutant]:
    child = step.child
    assert child is not None
    lines = (line for case in cases if step.name in case.fixtures for line in case.fixtures[step.name].items)
    yield from of_family(child, list({line.case.label: line.case for line in lines}.values()))
    if agent := child.steps[0].agent if child.name.endswith(".agent") else None:
        for mutant in mutants.of_agent(agent, []):
            assert isinstance(mutant.subject, Agent)
            subject = replace(child, steps=(replace(child.steps[0], agent=mutant.subject),))
            yield mutant._replace(subject=subject, child=agent.name)


def _holding(mutant: Mutant, step: str, parents: list[Case]) -> list[Case]:
    """The parent's cases, with the mutant's items in the place of their own."""
    changed = {case.label: case for case in mutant.cases if isinstance(case, Case)}
    is_in_fixture, found = mutant.kind == "value" and bool(changed), []
    for parent in parents:
        fixture = parent.fixtures.get(step)
        if fixture and any(line.case.label in changed for line in fixture.items):
            items = tuple(line._replace(case=changed.get(line.case.label, line.case)) for line in fixture.items)
            found.append(parent._replace(fixtures=parent.fixtures | {step: fixture._replace(items=items)}))
        elif not is_in_fixture:
            found.append(parent)
    return found
