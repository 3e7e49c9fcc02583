"""A trial: the real model, with no gate to wait at and no function left that writes. Evaluations run trials.

The model is sent what it would be sent in a real run, except for the results of writes. A trial's runs are stored apart
from every record, and share only replies with them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from notebook_agent.definitions.code.functions import NOT_APPLIED, Function, StandIn
from notebook_agent.definitions.parts import Change
from notebook_agent.definitions.steps import ActionStep, AgentStep, AiStep, EachStep, GateStep, Pipeline, Step

_DONE = {"ok": True}  # What an agent hears of a write that needs no confirmation.
NOT_MADE = "a trial makes no write"
_IS_CALLING = ContextVar("is_in_trial", default=False)


@contextmanager
def calling_user_code(is_trial: bool = True) -> Iterator[None]:
    token = _IS_CALLING.set(is_trial)
    try:
        yield
    finally:
        _IS_CALLING.reset(token)


def is_calling() -> bool:
    """Whether a trial has called the code that is running. That code must start no live run, which could write."""
    return _IS_CALLING.get()


def of_pipeline(pipeline: Pipeline, mark: Change) -> Pipeline:
    return replace(pipeline, steps=tuple(_of_step(step, mark) for step in pipeline.steps))


def _of_step(step: Step, mark: Change) -> Step:
    if isinstance(step, EachStep) and step.child:
        return replace(step, child=of_pipeline(step.child, mark), child_variant=(*step.child_variant, mark))
    if isinstance(step, AgentStep) and step.agent:
        tools = {name: _of_tool(tool) for name, tool in step.agent.tools.items()}
        return replace(step, agent=replace(step.agent, tools=tools))
    if isinstance(step, AiStep):  # Nobody is there to correct a refused reply, so it fails its row.
        return replace(step, reviews_refusals=False)
    if isinstance(step, GateStep):
        approved = StandIn(dict.fromkeys(filter(None, ("approved", step.save_as)), True), is_write=False)
        passed = replace(_empty_action("passed over"), stand_in=approved)
        return ActionStep(name=step.name, place=step.place, when=step.when, action=passed.name, function=passed)
    if isinstance(step, ActionStep) and step.effect == "write":
        action = step.function or _empty_action(step.action or "")
        return replace(step, once=None, function=replace(action, effect="pure", stand_in=StandIn(None)))
    return step


def _of_tool(tool: Function) -> Function:
    if tool.effect != "write":
        return tool
    return replace(
        tool, effect="pure", confirm=False, once=None, stand_in=StandIn(NOT_APPLIED if tool.confirm else _DONE)
    )


def _empty_action(name: str) -> Function:
    return Function(_nothing, name, "action", "pure")


def _nothing() -> None:
    """It gives a stand-in a signature, and is never called."""
