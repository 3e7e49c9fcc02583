"""Which steps, branches, decisions, tools and refusals the cases reach."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from types import FunctionType
from typing import NamedTuple

from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions import callables
from notebook_agent.definitions.functions import Function
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.engine.events import Bypassed, Called, Decided, Event, Failed
from notebook_agent.errors import Refusal

Key = tuple[str, str, str]  # The kind of target, its step or tool, and the branch.


class Target(NamedTuple):
    name: str
    kind: str
    step: str
    branch: str
    cases: int

    def describe(self) -> str:
        return {
            "step": f"step {self.step} runs",
            "when": f"the condition of {self.step} is {self.branch}",
            "decision": f"{self.step} is answered with {self.branch}",
            "tool": f"tool {self.step} is called and works",
            "refusal": f"tool {self.step} refuses",
        }[self.kind]


def can_refuse(tool: Function) -> bool:
    """Whether the code that a replay depends on names Refusal, itself or in its helpers.

    A confirm tool's body runs after the turn.
    """
    waiting, seen = [*tool.gates, *([] if tool.confirm else [tool.call])], set()
    while waiting:
        if not isinstance(call := callables.underlying(waiting.pop()), FunctionType) or call in seen:
            continue
        seen.add(call)
        names = (*call.__code__.co_names, *call.__code__.co_freevars)
        used = [call.__globals__.get(name) for name in names]
        if "Refusal" in names or any(isinstance(each, type) and issubclass(each, Refusal) for each in used):
            return True
        waiting += [each for each in used if isinstance(each, FunctionType)]
    return False


def _possible(subject: Pipeline | Agent) -> Iterator[Key]:
    if isinstance(subject, Agent):
        for name, tool in subject.tools.items():
            yield "tool", name, ""
            if can_refuse(tool):
                yield "refusal", name, ""
        return
    drafted = False
    for step in subject.steps:
        yield "step", step.name, ""
        if step.when:
            yield from (("when", step.name, branch) for branch in ("true", "false"))
        if step.type == "approval" or (step.agent and any(tool.confirm for tool in step.agent.tools.values())):
            yield from (("decision", step.name, branch) for branch in ("approve", "skip"))
        if step.type == "approval" and drafted and step.max_adjust:
            yield "decision", step.name, "adjust"
        if step.type in ("ai", "agent"):
            drafted = step.type == "ai"


def _reached(event: Event) -> Iterator[Key]:
    if isinstance(event, Bypassed):
        if not event.keeps_edit:
            yield "when", event.step, "false"
    elif event.step and not (isinstance(event, Failed) and event.input is None):
        yield from (("step", event.step, ""), ("when", event.step, "true"))
    if isinstance(event, Decided):
        yield "decision", event.step, event.action
    elif isinstance(event, Called) and (event.fault is None or event.fault.cause == "refusal"):
        yield "refusal" if event.fault else "tool", event.call.name or "", ""


def measure(subject: Pipeline | Agent, verdicts: list[Verdict]) -> list[Target]:
    hits: Counter[Key] = Counter()
    for verdict in verdicts:
        if verdict.state:
            hits.update({key for event in verdict.state.current for key in _reached(event)})
    return [Target(subject.name, *key, hits[key]) for key in _possible(subject)]
