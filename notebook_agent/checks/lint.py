"""`validate`: what is wrong or unsafe in the definitions, found without running them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.wording import suggest
from notebook_agent.checks import contract, missing_names
from notebook_agent.checks.suite import Suite
from notebook_agent.definitions.parts import Agent, Pipeline, Settings, Skill, Step
from notebook_agent.errors import Place, ProjectError, explanation
from notebook_agent.offline.cases import all_cases


class Problem(NamedTuple):
    level: str
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{Place(self.file, self.line)}: {self.level}: {self.message}"


def from_error(error: ProjectError, fallback: Place) -> Problem:
    return Problem("error", *(error.place or fallback), explanation(error))


def validate(suite: Suite, names: Sequence[str]) -> list[Problem]:
    workspace = suite.workspace
    config = Place(workspace.layout.label(workspace.layout.config))
    problems: list[Problem] = []
    try:
        workspace.refresh()
        _ = workspace.modules
        pipelines, agents, skills = (workspace.all(kind) for kind in ("pipeline", "agent", "skill"))
        for name in names or [*pipelines, *agents]:
            if name in agents:
                problems += _agent(suite, agents[name])
            else:
                pipeline = pipelines.get(name) or workspace.subject(name)
                assert isinstance(pipeline, Pipeline)
                problems += _pipeline(suite, pipeline)
    except ProjectError as error:
        return [from_error(error, config)]
    if not names:
        problems += [found for skill in skills.values() for found in _role(workspace.settings, skill, "warning")]
        problems += [Problem("warning", label, None, note) for label, note in suite.orphans().items()]
        if not (pipelines or agents or skills):
            problems.append(Problem("error", *config, "nothing is defined. Start with `notebook-agent init`."))
    return list(dict.fromkeys(problems))


def _role(settings: Settings, speaker: Step | Agent | Skill, level: str = "error") -> Iterator[Problem]:
    try:
        settings.model_for(speaker.role, getattr(speaker, "model", None))
    except Unfit as error:
        yield Problem(level, *speaker.place, f'{type(speaker).__name__.lower()} "{speaker.name}": {error}')


def _agent(suite: Suite, agent: Agent) -> Iterator[Problem]:
    workspace, what = suite.workspace, f'agent "{agent.name}"'
    yield from _role(workspace.settings, agent)
    for name in agent.tool_names:
        if (tool := workspace.function("tool", name)) is None:
            yield Problem(
                "error", *agent.place, f'{what}: unknown tool "{name}". {workspace.why_no_function("tool", name)}'
            )
            continue
        if tool.effect == "write" and not tool.confirm:
            fix = 'Add confirm=True, or effect="read" if it changes nothing.'
            yield Problem(
                "warning", *agent.place, f'{what}: the model can run the write tool "{name}" unconfirmed. {fix}'
            )
        try:
            _ = tool.hinted
        except ProjectError as error:
            yield from_error(error, agent.place)
    yield from _fixtures(suite, agent, set())


def _fixtures(suite: Suite, subject: Pipeline | Agent, inputs: set[str]) -> Iterator[Problem]:
    try:
        folder = suite.shelf.folder(subject)
        if folder.contract and (why := contract.unreadable(folder.contract.value)):
            yield Problem("error", folder.contract.label, None, f"{why}.")
        for case in all_cases(subject, folder) if isinstance(subject, Pipeline) else ():
            inputs.update(case.input)
    except ProjectError as error:
        inputs.add("*")
        yield from_error(error, subject.place)


def _pipeline(suite: Suite, pipeline: Pipeline) -> Iterator[Problem]:
    workspace, steps = suite.workspace, []
    for step in pipeline.steps:
        try:
            step = workspace.link_step(step, [])
        except ProjectError as error:
            yield from_error(error, step.place)
        steps.append(step)
        what = f'step "{step.name}"'
        if step.agent:
            yield from _agent(suite, step.agent)
        if step.type == "ai":
            yield from _role(workspace.settings, step)
        if step.effect == "write" and step.function is None:
            why = workspace.why_no_function("action", step.action or "")
            yield Problem(
                "warning", *step.place, f'{what}: unknown action "{step.action}", so it cannot run live. {why}'
            )
    linked = replace(pipeline, steps=tuple(steps))
    inputs: set[str] = set()
    yield from _fixtures(suite, linked, inputs)
    for step, _, need, hint in missing_names.lacks(linked, inputs):
        message = f'step "{step.name}": {need}, which no var, earlier step, schema or _input.json supplies.{hint}'
        yield Problem("warning", *step.place, message)
    for step in steps:
        yield from (Problem("warning", *step.place, f'step "{step.name}": {slip}') for slip in _slips(step, inputs))
    yield from _ungated(linked)


def _slips(step: Step, inputs: set[str]) -> Iterator[str]:
    """What loads and runs, but is unlikely to be what was meant."""
    if step.once and not step.once.names():
        yield f'once "{step.once.source}" is the same for every run. Name data in it, as in "{{{{ticket_id}}}}".'
    for template in filter(None, (step.prompt, step.system, step.draft)):
        for name in re.findall(r"(?<!\{)\{(\w+)[\w.]*\}(?!\})", template.source):
            if name in inputs or name in step.vars or name == "ai_output":
                yield f"{{{name}}} has single braces, so it is not filled in. Write {{{{{name}}}}}."
    if function := step.function:
        used = {name.partition(".")[0] for name, _ in missing_names.needs(step)} | function.parameters.keys()
        for key, value in step.vars.items():
            if key not in used and not function.takes_everything:
                yield f'{step.action} has no argument "{key}" for that var.{suggest(key, function.parameters)}'
            elif isinstance(value, str) and re.search(r"\{\{[\w. ]+\}\}", value):
                yield f'vars are not templates, so "{key}" is passed as it is written.'


def _condition(step: Step) -> object:
    return step.when and (step.when.canonical, {key: step.vars[key] for key in step.when.paths if key in step.vars})


def _ungated(pipeline: Pipeline) -> Iterator[Problem]:
    speaker: Step | None = None  # The last model step whose output nobody is sure to have approved.
    conditional: Step | None = None
    shared = None  # A condition under which the gate just before was certainly asked.
    for step in pipeline.steps:
        if step.type == "approval":
            speaker, conditional = (speaker, step) if step.when else (None, None)
            shared = _condition(step)
        elif step.type in ("ai", "agent"):
            speaker, conditional, shared = step, None, None
        else:
            covered = shared and _condition(step) == shared
            if speaker and step.function and step.effect == "write" and not covered:
                why = (
                    f'the gate "{conditional.name}" has a condition and may be bypassed'
                    if conditional
                    else "there is no gate"
                )
                message = f'step "{step.name}" writes ({step.action}) after the model step "{speaker.name}", '
                message += f"and {why} between them."
                yield Problem("warning", *step.place, f"{message} Put an approval step with no condition before it.")
            shared = shared if covered else None
