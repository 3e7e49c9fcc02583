"""`export`: definitions from cells go into the project's files, whose comments and layout stay."""

from __future__ import annotations

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from notebook_agent.base import files, limits, yaml_edit, yamldoc
from notebook_agent.base.source_text import SourceText
from notebook_agent.base.values import Data, files_in, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project import families
from notebook_agent.definitions.project.workspace import Subject, Workspace
from notebook_agent.definitions.steps import ActionStep, AgentStep, AiStep, EachStep, Step
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.case_writing.baselines import WantedFile
from notebook_agent.suite.export import function_export
from notebook_agent.suite.export.function_export import Models, Named


def export(context: Context, names: Sequence[str], overwrite: bool) -> list[str]:
    workspace, layout = context.workspace, context.layout
    workspace.refresh()
    functions = _functions(workspace, names)
    models = _models(workspace, names)
    chosen = _chosen(workspace, names, functions, models)
    code = function_export.plan(workspace, functions, models)
    wanted = []
    for kind, name, given in chosen:
        if found := files_in(given):
            cause = f'"{name}" has the file "{found[0].name}" in its vars, which YAML cannot hold.'
            raise UsageError(cause, next_step="Pass it in the run data, or with using(vars=…).")
        if kind == "skill":
            filed = workspace.in_files("skill").get(name)
            path = layout.root / filed.place.file if filed else layout.skills / f"{name}.yaml"
            wanted.append(_wanted(path, yaml_edit.dump(given), given))
    subjects = [(kind, name, given) for kind, name, given in chosen if kind != "skill"]
    if subjects or functions or models:
        wanted.append(_config(context, subjects, code.modules_to_list))
    paths = baselines.write_all(layout, wanted + code.wanted, overwrite)
    for note in code.notes:
        environment.say(note)
    for step in (
        step for kind, name, _ in chosen if kind == "pipeline" for step in context.pipeline(name).steps_of(ActionStep)
    ):
        if step.effect == "write" and step.function is None:
            environment.say(
                f'The action "{step.action}" has no function. List its module under modules: in the config.'
            )
    return paths


def _wanted(path: Any, text: str, value: Any, is_addition: bool = False) -> WantedFile:
    if not same(yamldoc.load(files.tidy(text, path.name), path.name), value):
        raise ProjectError(
            f"{path.name} is laid out in a way that export cannot edit safely.",
            file=path.name,
            next_step="Paste the definition in by hand.",
        )
    return WantedFile(path, text, lambda present: same(yamldoc.load(present, path.name), value), is_addition)


def _chosen(
    workspace: Workspace, names: Sequence[str], functions: Named, models: Models
) -> list[tuple[str, str, Data]]:
    cells = [(kind, name, given) for kind, items in workspace.cells.items() for name, (_, given) in items.items()]
    known = [name for _, name, _ in cells] + [name for _, name in functions] + list(models)
    known += [name for name in names if _functions(workspace, [name]) or _models(workspace, [name])]
    if unknown := next((name for name in names if name not in known), None):
        raise UsageError(f'no cell defines "{unknown}".', next_step=suggest(unknown, known))
    if not (cells or functions or models):
        raise UsageError("no cell has defined anything, so there is nothing to export.")
    children, pipelines = families.below(workspace, names), workspace.all("pipeline")
    steps = [step for name in (*names, *children) if name in pipelines for step in pipelines[name].steps]
    used = {("skill", step.skill) for step in steps if isinstance(step, AiStep | EachStep)}
    used |= {("agent", step.agent_name) for step in steps if isinstance(step, AgentStep | EachStep)}
    used |= {(kind, name) for name in children for kind in ("pipeline", "agent")}
    used |= {("skill", name) for name in workspace.all("skill") if workspace.skill_subject(name) in children}
    return [(kind, name, given) for kind, name, given in cells if not names or name in names or (kind, name) in used]


def _subjects(workspace: Workspace, names: Sequence[str]) -> Iterator[Subject]:
    """The named pipelines, agents and skills, or all of them."""
    for kind in ("pipeline", "agent", "skill"):
        for name in (name for name in workspace.all(kind) if name in names or not names):
            try:
                yield workspace.subject(workspace.skill_subject(name) if kind == "skill" else name)
            except ProjectError:
                if names or name in workspace.cells[kind]:
                    raise  # A broken definition in a file does not stop the export of others.


def _steps(subject: Subject) -> Iterator[Step]:
    for step in () if isinstance(subject, Agent) else subject.steps:
        yield step
        if step.child:
            yield from _steps(step.child)


def _models(workspace: Workspace, names: Sequence[str]) -> Models:
    """The notebook's pydantic models that are named, or that the named pipelines and skills use."""
    found = {name: model for name in names for model in workspace.models(name)}
    for step in (step for subject in _subjects(workspace, names) for step in _steps(subject)):
        if isinstance(step, AiStep) and step.model_name and step.reply_type:
            found[step.model_name.name] = step.reply_type.model
    return {name: model for name, model in found.items() if model not in workspace.modules.models.get(name, [])}


def _functions(workspace: Workspace, names: Sequence[str]) -> Named:
    """The notebook's actions and tools that are named, or that the named pipelines, agents and skills use."""
    found: Named = {}
    for name in (name for name in names if name not in workspace.all("pipeline") | workspace.all("agent")):
        found |= {(kind, name): it for kind in ("action", "tool") if (it := workspace.function(kind, name))}
    for subject in _subjects(workspace, names):
        found |= {(it.kind, known_as): it for known_as, it in _used_by(subject)}
    return {key: own for key, it in found.items() if (own := function_export.from_notebook(workspace, key[1], it))}


def _used_by(subject: Subject) -> Iterator[tuple[str, Function]]:
    if isinstance(subject, Agent):
        yield from subject.tools.items()
        return
    for step in _steps(subject):
        yield from step.functions.items()
        if step.agent:
            yield from _used_by(step.agent)


def _config(context: Context, subjects: list[tuple[str, str, Data]], modules: Sequence[str] = ()) -> WantedFile:
    path = context.layout.config
    label = context.layout.label(path)
    source = SourceText.read(path, label, limits.YAML_BYTES) if path.exists() else None
    text = source.text if source else ""
    value = dict(yamldoc.load(files.tidy(text, label), label) or {})
    is_addition = True
    for module in modules:
        present = value.get("modules") or []
        value["modules"] = [*([present] if isinstance(present, str) else present), module]
        with suppress(yaml_edit.CannotEdit):  # The check on the result then refuses it.
            text = yaml_edit.with_names(text, "modules", value["modules"])
    for kind, name, given in subjects:
        listed = list(value.get(section := f"{kind}s") or [])
        at = next((n for n, item in enumerate(listed) if item["name"].strip() == name), len(listed))
        if at == len(listed) or not same(listed[at], given):
            is_addition &= at == len(listed)
            with suppress(yaml_edit.CannotEdit):
                text = yaml_edit.with_item(text, section, at, given)
            value[section] = [*listed[:at], given, *listed[at + 1 :]]
    mark = "\ufeff" if source and source.mark == codecs.BOM_UTF8 else ""
    return _wanted(path, mark + text, value, is_addition)
