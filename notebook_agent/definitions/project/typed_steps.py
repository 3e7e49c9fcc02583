"""Links an ai step to its skill, its pydantic model and its checks, and finds the parameters that get an instance."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.wording import as_sentence, did_you_mean
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.reply_types import Typed, is_model, of_model
from notebook_agent.definitions.examples import NAME, Examples
from notebook_agent.definitions.parts import Skill
from notebook_agent.definitions.schemas import labels
from notebook_agent.definitions.steps import ActionStep, AiStep, Step
from notebook_agent.errors import ProjectError


def with_schemas(definition: Any, change: Callable[[Any], Any]) -> Any:
    """A skill or a pipeline as it was given, with `change` applied to each `output_schema`."""
    if type(definition) is not dict:  # What YAML gave holds no class and no array, and knows its lines.
        return definition
    changed = dict(definition)
    if "output_schema" in changed:
        changed["output_schema"] = change(changed["output_schema"])
    if isinstance(changed.get("steps"), list | tuple):
        changed["steps"] = [with_schemas(step, change) for step in changed["steps"]]
    return changed


def as_written(schema: Any) -> Any:
    """Return an `output_schema` as a file would hold it: a model by its name, and a column of labels as a list."""
    return schema.__name__ if is_model(schema) else labels.listed(schema)


def with_skill(step: AiStep, skill: Skill) -> AiStep:
    """Return the step with the skill's prompt and settings.

    What the step sets wins, except that its checks come after the skill's.
    """
    shaper = step if step.schema or step.model_name else skill
    return replace(
        step,
        vars=(skill.vars or {}) | step.vars,
        prompt=skill.prompt,
        system=step.system or skill.system,
        schema=shaper.schema,
        model_name=shaper.model_name,
        role=step.role or skill.role,
        retries=step.retries if step.sets_retries else skill.retries,
        check_names=tuple(dict.fromkeys(skill.check_names + step.check_names)),
    )


def with_examples(step: AiStep, examples: Examples) -> AiStep:
    """Return the step with its skill's examples, or raise if they lack what its templates need."""
    try:
        if NAME in step.vars:
            raise Unfit("vars has that name too. Remove one of the two")
        examples.pool(step.templates.values(), step.vars)
    except Unfit as error:
        cause = as_sentence(f'skill "{step.skill}": {NAME}: {error}')
        raise ProjectError(cause, place=examples.source.place) from None
    return replace(step, examples=examples)


def with_model(step: AiStep, found: list[type], known: Collection[str]) -> AiStep:
    """Return the step with the pydantic model that it names, and with that model's schema.

    `found` are the classes that have the name which the step gives.
    """
    assert step.model_name is not None
    name, what = step.model_name.name, f'step "{step.name}": output_schema'
    if len(found) > 1:
        raise ProjectError(f'{what}: two modules define the model "{name}".', place=step.place, next_step="Rename one.")
    if not found:
        hint = did_you_mean(name, known) or "Define that pydantic model in a cell or a module, or give a mapping."
        raise ProjectError(f'{what}: unknown model "{name}".', place=step.place, next_step=hint)
    reply_type = of_model(found[0])
    try:
        return replace(step, reply_type=reply_type, schema=reply_type.schema)
    except Unfit as error:
        raise ProjectError(f"{what}: {error}.", place=step.place, next_step="Correct its fields.") from None


def with_check(step: AiStep, name: str, check: Function | str) -> AiStep:
    """Return the step with this check added, or raise if the check is missing or is not pure.

    `check` is the action, or else advice. A missing one is never stubbed, since every reply would then pass.
    """
    if isinstance(check, str):
        advice = check.replace("@na.action", '@na.action(effect="pure")')
        raise ProjectError(f'step "{step.name}": unknown check "{name}".', place=step.place, next_step=advice)
    if check.effect != "pure":
        cause = f'step "{step.name}": the check "{name}" is a {check.effect}, and a check must be pure.'
        raise ProjectError(cause, place=step.place, next_step='Mark it @na.action(effect="pure").')
    return replace(step, checks=step.checks | {name: check})


def with_instances(steps: Iterable[Step]) -> tuple[Step, ...]:
    """The linked steps, whose actions and checks now know which of their parameters get an instance."""
    typed_steps: list[AiStep] = []
    found = []
    for step in steps:
        if isinstance(step, AiStep):
            typed_steps += [step] if step.reply_type else []
        if typed_steps and isinstance(step, AiStep):
            checks = {name: replace(it, typed=_typed(it, step, typed_steps)) for name, it in step.checks.items()}
            step = replace(step, checks=checks)
        elif typed_steps and isinstance(step, ActionStep) and step.function:
            step = replace(step, typed=_typed(step.function, step, typed_steps))
        found.append(step)
    return tuple(found)


def _typed(function: Function, step: Step, typed_steps: list[AiStep]) -> tuple[Typed, ...]:
    found = []
    for name in function.parameters:
        givers = [each for each in typed_steps if each.reply_type and each.reply_type.annotates(function.call, name)]
        own = [each for each in givers if name in ("ai_output", each.save_as) and name not in step.vars]
        if givers and (reply_type := (own or givers)[-1].reply_type):
            found.append(Typed(name, reply_type, bool(own)))
    return tuple(found)
