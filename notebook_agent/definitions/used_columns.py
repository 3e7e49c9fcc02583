"""Works out which columns of a row a pipeline can read."""

from __future__ import annotations

from collections.abc import Iterable

from notebook_agent.base.values import dotted
from notebook_agent.definitions.examples import is_of_examples
from notebook_agent.definitions.expressions.template import ROOT, bare_name
from notebook_agent.definitions.schemas import matches
from notebook_agent.definitions.steps import (
    ActionStep,
    AgentStep,
    AiStep,
    EachStep,
    GateStep,
    ModelStep,
    Pipeline,
    Step,
)


def used_columns(pipeline: Pipeline, columns: Iterable[str]) -> set[str]:
    """Return those of the columns that the pipeline can read.

    Any step counts, whether or not a row reaches it. So does a name in a section, which may fall through.
    """
    visible = set(columns)
    schema = pipeline.input_schema.json if pipeline.input_schema else {}
    checked = {*schema.get("properties", ()), *schema.get("required", ())}
    used = {column for column in visible if column in checked or column.partition(".")[0] in checked}
    for step in pipeline.steps:
        used |= {column for column in visible if _reads(step, column)}
        visible -= _always_set_by(step)
    return used


def computed_columns(pipeline: Pipeline, columns: Iterable[str]) -> set[str]:
    """Return those of the columns that a function or a condition can read, and not only a template."""
    return {column for column in columns if any(_computes_with(step, column) for step in pipeline.steps)}


def _computes_with(step: Step, column: str) -> bool:
    if any(function.takes_everything or column in function.parameters for function in step.functions.values()):
        return True
    return bool(step.when and _names(step.when.paths, column))


def _names(paths: Iterable[str], column: str) -> bool:
    return any(f"{path}.".startswith(f"{dotted(column).lstrip('#^')}.") for path in paths)


def _always_set_by(step: Step) -> set[str]:
    """The columns in whose place later steps read what this one has produced."""
    if step.when or step.effect == "write":  # A trial has no result of a write.
        return set()
    if not isinstance(step, ModelStep):
        return {step.save_as} if step.save_as else set()
    fields = step.schema.json.get("required", ()) if step.schema else ()
    return {"ai_raw", *step.output_names, *(f"{name}.{field}" for name in step.output_names for field in fields)}


def _reads(step: Step, column: str) -> bool:
    if column in step.vars:
        return False
    if column == matches.COUNT and isinstance(step, AiStep):
        return True
    if _computes_with(step, column) or (isinstance(step, AgentStep) and column == step.history):
        return True
    if column == "ai_output" and (
        isinstance(step, GateStep) or (isinstance(step, ActionStep) and step.action == "notify")
    ):
        return True
    uses = [use for template in step.filled_templates.values() for use in template.uses()]
    if isinstance(step, AiStep) and step.examples:
        uses = [*(use for use in uses if not is_of_examples(use)), *step.examples.source.by]
    if {".", "#.", "^."} & set(uses):  # Outside every section, {{.}} is the whole row.
        return True
    names = [bare_name(tag) for use in uses for tag in (use, use.rpartition(" > ")[2])]
    names += map(dotted, step.schema.sources) if step.schema else ()
    if isinstance(step, EachStep):
        names.append(dotted(step.over))
        names += [dotted(name.removeprefix(ROOT)) for name in step.key if name.startswith(ROOT)]
    return _names(names, column)
