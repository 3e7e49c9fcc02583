"""The commands that define things in cells, and move them into files."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.internals import context_of
from notebook_agent.api.project import Project
from notebook_agent.base import yamldoc
from notebook_agent.errors import Place, ProjectError, UsageError
from notebook_agent.runtime.offline.folders import DEFAULT
from notebook_agent.suite.save import saving
from notebook_agent.ui.cli.invocation import Invocation


def define_from_cell(project: Project, kind: str, name: str, body: str) -> None:
    source = f"cell {name}"
    given = yamldoc.load(f"\n{body}", source)  # Lines are counted as in the cell, whose first is the magic.
    if not isinstance(given, yamldoc.Map):
        first = {"pipeline": "steps: [...]", "skill": "prompt: ...", "agent": "tools: [...]"}[kind]
        raise ProjectError(f"the body must be YAML keys and values, such as {first}", place=Place(source))
    if given.get("name", name) != name:
        raise ProjectError(
            f'the first line says "{name}", but name: says "{given["name"]}".',
            place=Place(source),
            next_step="Remove name:.",
        )
    named = yamldoc.Map({"name": name} | given)
    named.lines = given.lines
    for note in context_of(project).workspace.define([(kind, named)], source):
        print(note)


def _body(call: Invocation, command: str) -> str:
    if call.body is None:
        raise UsageError(
            f"{command} takes the rest of the cell.", next_step=f"Start the cell with %%pipeline {command}."
        )
    return call.body


def define(call: Invocation) -> Any:
    define_from_cell(call.project, "pipeline", call.options.name, _body(call, "define"))


def fixture(call: Invocation) -> Any:
    given, body = call.options, _body(call, "fixture")
    context, scenario = context_of(call.project), given.scenario or DEFAULT
    call.print(
        f"saved {saving.save_fixture(context, given.name, given.step, body, scenario, given.attempt, given.overwrite)}"
    )


def export(call: Invocation) -> Any:
    paths = call.project.export(*call.options.names, overwrite=call.options.overwrite)
    call.print("\n".join(f"exported {path}" for path in paths))
