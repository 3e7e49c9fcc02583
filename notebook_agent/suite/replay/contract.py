"""`_contract.json`: what a pipeline or an agent does, without the prose that may be reworded freely."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, digest, dumps, files_in
from notebook_agent.definitions import changes, outline, policy
from notebook_agent.definitions.expressions.condition_meaning import meaning
from notebook_agent.definitions.expressions.template import Template
from notebook_agent.definitions.parts import Agent, Settings
from notebook_agent.definitions.steps import AiStep, GateStep, Pipeline, Step

FORMAT = 2
_LARGEST_VAR = 500  # Characters of JSON. A larger one is pinned by its digest.


def build(subject: Pipeline | Agent, settings: Settings, version: int = FORMAT) -> Data:
    """Return the subject's contract in this format.

    Format 1 is the outline that a stored run also keeps. Format 2 adds to it.
    """
    top: Data = {"format": version, "budgets": dict(settings.budgets)}
    if settings.model_policy:
        top["model_policy"] = policy.behaviour(settings.model_policy)
    if isinstance(subject, Agent):
        return top | (outline.agent_behaviour if version == 1 else _agent)(subject)
    if version > 1 and "operator_approval" in settings.timeouts and any(map(_can_ask, subject.steps)):
        top["approval_timeout"] = settings.timeouts["operator_approval"]
    if version > 1 and subject.was:
        top["was"] = sorted(subject.was)
    steps = list(map(outline.step_behaviour if version == 1 else _step, subject.steps))
    return top | _guards(subject) | {"steps": steps}


def _guards(pipeline: Pipeline) -> Data:
    """Return the pipeline's `input_schema` and `budget`, as far as it has them."""
    found: Data = {"input_schema": pipeline.input_schema.behaviour()} if pipeline.input_schema else {}
    if budget := pipeline.budget:
        found["budget"] = {"per_day_tokens": budget.tokens, "per_day_cost": budget.cost}
    return found


def _can_ask(step: Step) -> bool:
    if step.child:
        return any(map(_can_ask, step.child.steps))
    return isinstance(step, GateStep) or step.effect == "write" or step.agent is not None


def _step(step: Step) -> Data:
    templates = {key: template for key, template in step.templates.items() if key != "once"}  # `once` is pinned whole.
    added: Data = {
        "vars": {name: _var(value) for name, value in step.compared_vars.items()},
        # A gate with no draft shows the model's reply, so a draft that has no name in it still counts.
        "templates": {key: _uses(it) for key, it in templates.items() if it.uses() or key == "draft"},
        "was": sorted(step.was),
        "rules": [rule.id for rule in step.policy] if isinstance(step, AiStep) else None,  # Another role may shed one.
        "approvers": sorted(step.panel.approvers) if isinstance(step, GateStep) else None,
        "items": step.child and _guards(step.child),
        "agent": step.agent and _agent(step.agent),
        "steps": step.child and list(map(_step, step.child.steps)),
    }
    return outline.step_behaviour(step) | {key: value for key, value in added.items() if value}


def _uses(template: Template) -> list[str]:
    """Return the names that the template uses, less those that an inverted section only repeats.

    An inverted section opens no scope, so a name in it that also stands outside it is only repeated.
    """
    uses = template.uses()

    def is_repeat(path: list[str]) -> bool:
        return (
            len(path) > 1
            and path[-2][0] == "^"
            and path[-1][0] not in "#^"
            and " > ".join([*path[:-2], path[-1]]) in uses
        )

    return [use for use in uses if not is_repeat(use.split(" > "))]


def _var(value: Any) -> Any:
    is_shown = len(dumps(value)) <= _LARGEST_VAR and not files_in(value)
    return value if is_shown else f"digest {digest(_rounded(value))}"


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(f"{value:.12g}")
    return value


def _agent(agent: Agent) -> Data:
    behaviour = outline.agent_behaviour(agent)
    for name, tool in agent.tools.items():
        if tool.ends_turn:
            behaviour["tools"][name]["ends_turn"] = True
    if agent.policy:
        behaviour["rules"] = [rule.id for rule in agent.policy]
    return behaviour


def unreadable(pinned: Any) -> str | None:
    """Why a stored contract cannot be compared."""
    version = pinned.get("format") if isinstance(pinned, dict) else None
    if type(version) is int and version > FORMAT:
        return f"has format {version}, from a newer notebook_agent; this one reads up to format {FORMAT}. Upgrade it"
    if type(version) is int and version >= 1:
        has_steps = changes.steps_in(pinned) is not None
        if (has_steps and "tools" not in pinned) or ("steps" not in pinned and isinstance(pinned.get("tools"), dict)):
            return None
    return "is not a contract that `pin` wrote. Restore it from version control, or remove it and pin again"


def by_meaning(part: Any) -> Any:
    """A contract, or a step, an agent or a tool of one, with each condition and `once` in one spelling."""
    if not isinstance(part, dict):
        return part
    plain = dict(part)
    if isinstance(part.get("when"), str):
        plain["when"] = meaning(part["when"])
    if isinstance(part.get("once"), str):
        with suppress(Unfit):
            plain["once"] = Template(part["once"]).canonical()
    if isinstance(part.get("steps"), list):
        plain["steps"] = list(map(by_meaning, part["steps"]))
    if isinstance(part.get("tools"), dict):
        plain["tools"] = {name: by_meaning(tool) for name, tool in part["tools"].items()}
    if "agent" in part:
        plain["agent"] = by_meaning(part["agent"])
    return plain
