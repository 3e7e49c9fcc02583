"""`using`: a pipeline or an agent with another model, effort or prompt, under the same name."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import TypeVar

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import EFFORTS, Agent, Pipeline, Step
from notebook_agent.definitions.template import Template
from notebook_agent.errors import UsageError

Speaker = TypeVar("Speaker", Step, Agent)


@dataclass(frozen=True, slots=True)
class Change:
    """One call of `using`. A run stores it, so its fields are part of the store's format."""

    step: str | None = None  # None for an agent, and for every model step.
    model: str | None = None
    effort: str | None = None
    prompt: str | None = None
    system: str | None = None
    vars: Data | None = None

    def __str__(self) -> str:
        named = [f"{name} {value}" for name, value in (("model", self.model), ("effort", self.effort)) if value]
        named += [f"other {name}" for name in ("prompt", "system", "vars") if getattr(self, name) is not None]
        return ", ".join(named) + (f' at "{self.step}"' if self.step else "")


Variant = tuple[Change, ...]


def checked(change: Change) -> Change:
    """A private copy, if its values are of any use."""
    for name in (each.name for each in fields(change) if each.name != "vars"):
        value = getattr(change, name)
        if value is not None and not (isinstance(value, str) and (value.strip() or name == "system")):
            raise UsageError(f"using: {name} must be text, and not empty, but is {value!r}.")
    if change.effort and change.effort not in EFFORTS:
        raise UsageError(f'using: unknown effort "{change.effort}".', next_step=suggest(change.effort, EFFORTS))
    try:
        given = clean(change.vars, "vars")
    except Unfit as error:
        raise UsageError(f"using: {error}.") from None
    if not isinstance(given, dict | None):
        raise UsageError(f"using: vars must map names to values, but is a {type(change.vars).__name__}.")
    return replace(change, vars=given)


def model_steps(pipeline: Pipeline) -> list[str]:
    if found := [step.name for step in pipeline.steps if step.type in ("ai", "agent")]:
        return found
    raise UsageError(f'"{pipeline.name}" has no model step, so there is nothing to vary.')


def only_model_step(pipeline: Pipeline) -> str:
    first, *others = steps = model_steps(pipeline)
    if others:
        raise UsageError(
            f'"{pipeline.name}" has several model steps.', next_step=f"Name one with step=: {', '.join(steps)}."
        )
    return first


def of_pipeline(pipeline: Pipeline, variant: Variant) -> Pipeline:
    for change in variant:
        steps = model_steps(pipeline)
        if change.step and change.step not in steps:
            cause = f'"{pipeline.name}" has no model step "{change.step}".'
            raise UsageError(cause, next_step=suggest(change.step, steps))
        chosen = [change.step] if change.step else steps
        pipeline = replace(pipeline, steps=tuple(_step(s, change) if s.name in chosen else s for s in pipeline.steps))
    return pipeline


def of_agent(agent: Agent, variant: Variant) -> Agent:
    for change in variant:
        agent = replace(_with_model(agent, change), system=agent.system if change.system is None else change.system)
    return agent


def _with_model(speaker: Speaker, change: Change) -> Speaker:
    return replace(speaker, model=change.model or speaker.model, effort=change.effort or speaker.effort)


def _step(step: Step, change: Change) -> Step:
    step = replace(step, prompt=_template(change.prompt, step.prompt), vars=step.vars | (change.vars or {}))
    if step.agent:
        return replace(step, agent=of_agent(step.agent, (change,)))
    return replace(_with_model(step, change), system=_template(change.system, step.system))


def _template(source: str | None, otherwise: Template | None) -> Template | None:
    try:
        return otherwise if source is None else Template(source)
    except Unfit as error:
        raise UsageError(f"using: {error}.") from None
