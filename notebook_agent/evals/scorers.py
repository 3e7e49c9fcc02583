"""Takes the scorers that a user gives, finds them again in the project's modules, and calls them."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, brief, clean, dotted, thaw
from notebook_agent.base.wording import suggest
from notebook_agent.definitions import trial
from notebook_agent.definitions.code import callables
from notebook_agent.definitions.code.functions import Function, mark_of
from notebook_agent.definitions.code.modules import Modules, file_of_module
from notebook_agent.definitions.code.user_code import describe, file_of, invoke, locate
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.evals.results import ACCURACY, SAME_TOOLS, Attempt, Example
from notebook_agent.evals.task import Scorer, Subject, Task

SCORE = "score"  # The field of a judge's reply.


def checked(given: Mapping[str, Any], workspace: Workspace) -> dict[str, Scorer]:
    found: dict[str, Scorer] = {}
    for name, scorer in given.items():
        if name in (ACCURACY, SAME_TOOLS):
            raise UsageError(f'"{name}" is the name of a built-in metric.', next_step="Give the scorer another.")
        found[name] = (
            _judge(name, scorer, workspace) if isinstance(scorer, Subject) else _function(name, scorer, workspace)
        )
    return found


def _judge(name: str, judge: Subject, workspace: Workspace) -> Subject:
    linked = judge.linked(workspace)
    schemas = [] if isinstance(linked, Agent) else [step.schema for step in linked.steps_of(AiStep)]
    rule = schemas[-1].json.get("properties", {}).get(SCORE) if schemas and schemas[-1] else None
    if not isinstance(rule, dict) or rule.get("type") in ("string", "array", "object"):
        raise UsageError(
            f'the judge "{name}" must be a skill whose reply has a "{SCORE}" that is a boolean or a number.',
            next_step=f"Add {SCORE}: {{type: boolean}} to its output_schema.",
        )
    return judge


def _function(name: str, call: Any, workspace: Workspace) -> Function:
    if not isinstance(callables.underlying(call), FunctionType):
        raise UsageError(
            f'the scorer "{name}" is a {type(call).__name__}.',
            next_step="Give a function, or a judge from project.skill(NAME).",
        )
    if any(mark and mark.effect == "write" for mark in (mark_of(call, "action"), mark_of(call, "tool"))):
        raise UsageError(
            f'the scorer "{name}" is marked as a write, and an evaluation never writes.',
            next_step='Mark it with @na.action(effect="pure"), or not at all.',
        )
    return Function(_as_it_is_now(call, workspace), name, "action", "pure")


def _as_it_is_now(call: Callable[..., Any], workspace: Workspace) -> Callable[..., Any]:
    """Return the function as its file now defines it.

    It may have been imported before its file was edited. The digest is of the file, so the code must be too.
    """
    module, name = getattr(call, "__module__", None) or "", getattr(call, "__qualname__", "")
    file = file_of_module(workspace.layout.config.parent, module) if name.isidentifier() and module else None
    return in_module(module, workspace).get(name, call) if file and str(file) == file_of(call) else call


def in_module(module: str, workspace: Workspace) -> Data:
    layout = workspace.layout
    if file_of_module(layout.config.parent, module) is None:
        raise ProjectError(f'there is no module "{module}" beside {layout.label(layout.config)}.')
    Modules(layout.config.parent, (*workspace.settings.modules, module), layout.root, layout.label(layout.config))
    return vars(sys.modules[module])


def any_reads(scorers: Mapping[str, Scorer], name: str, workspace: Workspace) -> bool:
    """Whether a scorer has a parameter of this name, or a judge uses it."""
    judges = (it.linked(workspace) for it in scorers.values() if isinstance(it, Subject))
    is_parameter = any(isinstance(it, Function) and name in it.parameters for it in scorers.values())
    return is_parameter or any(isinstance(judge, Pipeline) and used_columns(judge, [name]) for judge in judges)


def scope(task: Task, example: Example, attempt: Attempt) -> Data:
    """Return the names by which a scorer or a judge is filled.

    What the run produced hides each column of that name, and those that it flattens to. So does a reply that the run
    never asked for: the table may be an earlier batch's frame.
    """
    offered = {
        "tools": [call.name for call in attempt.calls if call.is_tool],
        "calls": [call.as_data() for call in attempt.calls if call.is_tool],
        "writes": [call.as_data() for call in attempt.calls if call.is_write],
    }
    produced = offered | attempt.data
    hidden = {"ai_output", "ai_raw", *produced}
    row = example.data | ({task.truth: example.truth} if task.truth else {})
    columns = {name: value for name, value in row.items() if dotted(name).partition(".")[0] not in hidden}
    return columns | produced | ({"truth": example.truth} if task.truth else {})


@trial.calling_user_code()
def call(scorer: Function, given: Data) -> bool | float:
    """Call the scorer with the values that it takes, and return its score. Raises Unfit if that fails."""
    for name, is_required in scorer.parameters.items():
        if is_required and name not in given:
            raise Unfit(f'it needs "{name}", which neither the row nor its run has.{suggest(name, given)}')
    arguments = {name: value for name, value in given.items() if scorer.takes_everything or name in scorer.parameters}
    try:
        result = invoke(scorer.call, thaw({name: it for name, it in arguments.items() if name not in scorer.bound}))
    except (Exception, SystemExit) as error:
        raise Unfit(f"it raised {describe(error)} ({locate(error, file_of(scorer.call))})") from None
    return as_score(result)


def as_score(result: Any) -> bool | float:
    """Return a scorer's result as a score. Raises Unfit unless it is true, false or a number."""
    score = clean(result, "its result")
    if not isinstance(score, bool | int | float):
        raise Unfit(f"it gave {brief(result, 60)}, where a score is true, false or a number")
    return score
