"""A pipeline as an evaluation runs it: with no gate to wait at, and no function left that writes.

The model is sent what it would be sent in a real run, except for the results of writes.
"""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.definitions.functions import NOT_APPLIED, Function, StandIn
from notebook_agent.definitions.parts import Change, Pipeline, Step

_DONE = {"ok": True}  # What an agent hears of a write that needs no confirmation.


def of_pipeline(pipeline: Pipeline, mark: Change) -> Pipeline:
    return replace(pipeline, steps=tuple(_of_step(step, mark) for step in pipeline.steps))


def _of_step(step: Step, mark: Change) -> Step:
    if step.child:
        return replace(step, child=of_pipeline(step.child, mark), child_variant=(*step.child_variant, mark))
    if step.agent:
        tools = {name: _of_tool(tool) for name, tool in step.agent.tools.items()}
        return replace(step, agent=replace(step.agent, tools=tools))
    if step.type == "approval":
        approved = StandIn(dict.fromkeys(filter(None, ("approved", step.save_as)), True), is_write=False)
        passed = replace(_empty_action("passed over"), stand_in=approved)
        return Step(step.name, "deterministic", step.place, when=step.when, action=passed.name, function=passed)
    if step.effect == "write":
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
