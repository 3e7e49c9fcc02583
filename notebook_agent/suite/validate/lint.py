"""`validate`: what is wrong or unsafe in the definitions, found without running them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import dotted
from notebook_agent.base.wording import as_sentence, suggest
from notebook_agent.definitions import variants
from notebook_agent.definitions.expressions.template import ROOT, Template
from notebook_agent.definitions.parts import Agent, Change, Settings, Skill
from notebook_agent.definitions.project import families
from notebook_agent.definitions.project.tolerant_workspace import Survey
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
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import Place, ProjectError, explanation
from notebook_agent.runtime.offline.folders import Folder
from notebook_agent.runtime.offline.survey import survey as survey_cases
from notebook_agent.suite.replay import contract
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.suite.validate import missing_names, recorded_names, template_slips, ungated_writes
from notebook_agent.suite.validate.recorded_names import RecordedNames

_KINDS = ("pipeline", "agent", "skill")


class Problem(NamedTuple):
    level: str  # "error", "warning", or "note", which fails nothing.
    file: str
    line: int | None
    message: str

    def __str__(self) -> str:
        return f"{Place(self.file, self.line)}: {self.level}: {self.message}"


def from_error(error: ProjectError, fallback: Place) -> Problem:
    return Problem("error", *(error.place or fallback), explanation(error))


def validate(survey: Survey, names: Sequence[str]) -> list[Problem]:
    suite, config = Suite(survey), Place(survey.layout.label(survey.layout.config))
    problems = [from_error(fault, config) for fault in survey.faults]
    for name in suite.tested(names):
        try:
            problems += _subject(survey, suite, name)
        except ProjectError as error:
            problems.append(from_error(error, config))
    if not names:
        for skill in survey.all("skill").values():
            said = [problem._replace(level="warning") for problem in problems]
            problems += [found for found in _role(survey.settings, skill, "warning") if found not in said]
        for label, note in suite.orphans().items():
            owner = label.rpartition("/")[2].removesuffix(".skill")
            if not any(survey.may_be_broken(kind, owner) for kind in _KINDS):
                problems.append(Problem("warning", label, None, note))
        if not (survey.faults or any(survey.all(kind) for kind in _KINDS)):
            problems.append(Problem("error", *config, "nothing is defined. Start with `notebook-agent init`."))
    named = [*names, *families.below(survey, names)]
    chosen = [pipeline for name, pipeline in survey.all("pipeline").items() if name in named or not names]
    return list(dict.fromkeys([*problems, *_foreign_settings(survey.settings, chosen)]))


def _subject(survey: Survey, suite: Suite, name: str) -> Iterator[Problem]:
    if agent := survey.all("agent").get(name):
        yield from _agent(survey, suite, agent)
    elif pipeline := survey.all("pipeline").get(name):
        yield from _pipeline(survey, suite, pipeline)
    elif name.removesuffix(".skill") in survey.all("skill") or not any(survey.may_be_broken(k, name) for k in _KINDS):
        alone = survey.subject(name)  # A skill or an agent, as a pipeline of one step.
        assert isinstance(alone, Pipeline)
        if isinstance(step := alone.steps[0], AiStep):
            alone = replace(alone, steps=(replace(step, role=None),))  # Its role is the skill's to answer for.
        yield from _pipeline(survey, suite, alone)


def _foreign_settings(settings: Settings, pipelines: Sequence[Pipeline]) -> Iterator[Problem]:
    """A note on each setting that loads and that nothing acts on. One is enough for all the steps that have it."""
    owners: list[Settings | Pipeline | Step] = [settings, *pipelines]
    owners += [step for pipeline in pipelines for step in pipeline.steps]
    ignored: dict[str, Place] = {}
    for owner in owners:
        if isinstance(owner, GateStep) and owner.panel.is_out_of_reach:
            yield Problem("note", *owner.place, '"quorum" has too few approvers, so a live run is refused.')
        for setting, place in owner.ignored:
            ignored.setdefault(setting, place)
    yield from (Problem("note", *place, f'"{setting}" has no effect here.') for setting, place in ignored.items())


def _role(settings: Settings, speaker: AiStep | Agent | Skill, level: str = "error") -> Iterator[Problem]:
    try:
        settings.model_for(speaker.role, getattr(speaker, "model", None))
    except Unfit as error:
        if defined_at := dict(settings.role_places).get(speaker.role or "default"):
            yield Problem(level, *defined_at, str(error))
        else:
            noun = "step" if isinstance(speaker, Step) else type(speaker).__name__.lower()
            place = speaker.role_place if isinstance(speaker, Skill) else speaker.place
            yield Problem(level, *place, f'{noun} "{speaker.name}": {error}')


def _agent(survey: Survey, suite: Suite, agent: Agent) -> Iterator[Problem]:
    what = f'agent "{agent.name}"'
    yield from _role(survey.settings, agent)
    for name in agent.tool_names:
        if (tool := survey.function("tool", name)) is None:
            if not survey.may_be_broken("function", name):
                why = survey.why_no_function("tool", name)
                yield Problem("error", *agent.place, f'{what}: unknown tool "{name}". {why}')
            continue
        gate = survey.settings.tool_gate
        for level, place, message in ungated_writes.through_tool(agent, name, tool, gate):
            yield Problem(level, *place, message)
        try:
            _ = tool.hinted
            if gate:
                gate.refuse_unknown_arguments(name, tool)
        except ProjectError as error:
            yield from_error(error, agent.place)
    yield from _fixtures(suite, agent)[0]


def _fixtures(suite: Suite, subject: Pipeline | Agent) -> tuple[list[Problem], RecordedNames]:
    try:
        folder = suite.shelf.reading(subject)
    except ProjectError as error:
        return [from_error(error, subject.place)], RecordedNames(inputs={"*"})
    problems = [from_error(error, subject.place) for error in folder.errors]
    problems += [Problem("warning", folder.label, None, as_sentence(warning)) for warning in folder.warnings]
    if folder.contract and (why := contract.unreadable(folder.contract.value)):
        problems.append(Problem("error", folder.contract.label, None, f"{why}."))
    if isinstance(subject, Agent):
        return problems, RecordedNames()
    problems += [from_error(error, subject.place) for error in _misfits(subject, folder)]
    return problems, recorded_names.read(subject, folder)


def _misfits(pipeline: Pipeline, folder: Folder) -> Iterator[ProjectError]:
    """Each fixture that does not fit the pipeline. Saved rows mostly fail alike, so one of each file is enough."""
    told, failed = set(folder.errors), set()
    for entry in survey_cases(pipeline, folder):
        errors = [error for error in (*entry.errors, *(stray.error for stray in entry.strays)) if error not in told]
        if errors and not (entry.is_row and entry.group in failed):
            told.update(errors)
            failed.add(entry.group)
            yield from errors[:1] if entry.is_row else errors


def _pipeline(survey: Survey, suite: Suite, pipeline: Pipeline) -> Iterator[Problem]:
    linked, problems = _linked(survey, suite, pipeline, ())
    yield from problems
    problems, recorded = _fixtures(suite, linked)
    yield from problems
    yield from _names(survey, linked, recorded)
    yield from (Problem(level, *place, message) for level, place, message in ungated_writes.find(linked))


def _linked(
    survey: Survey, suite: Suite, pipeline: Pipeline, parents: tuple[str, ...]
) -> tuple[Pipeline, list[Problem]]:
    steps, problems = [], []
    for step in pipeline.steps:
        if isinstance(step, EachStep):
            step, found = _link_each(survey, suite, step, (*parents, pipeline.name))
        else:
            step, found = _link(survey, suite, step)
        steps.append(step)
        problems += found + [Problem("warning", *step.place, f'step "{step.name}": {slip}') for slip in _slips(step)]
    return replace(pipeline, steps=tuple(steps)), problems


def _link_each(survey: Survey, suite: Suite, step: EachStep, parents: tuple[str, ...]) -> tuple[Step, list[Problem]]:
    """Return the `each` step with its child linked, and the problems found.

    The child is linked step by step, so that one fault in it hides no other.
    """
    try:
        name = survey.child_name(step)
        if name in parents:
            survey.link_step(step, [], parents)  # It raises, and names the circle.
    except ProjectError as error:
        is_lost = any(survey.may_be_broken(kind, step.runs) for kind in _KINDS) and step.runs not in parents
        return step, [] if is_lost else [from_error(error, step.place)]
    child, problems = _linked(survey, suite, survey.unlinked(name), parents)
    if step.prompt:
        child = replace(child, steps=(replace(child.steps_of(ModelStep)[0], prompt=step.prompt, place=step.place),))
    used = {need.name.partition(".")[0] for need in missing_names.needs(step)}
    used |= {name for each in child.family() for name in used_columns(each, step.vars)}
    for var in [] if problems else [var for var in step.vars if var not in used]:
        problems.append(
            Problem("warning", *step.place, f'step "{step.name}": no step of "{name}" uses the var "{var}".')
        )
    return variants.of_child(replace(step, child=child), Change(vars=step.vars, is_for_items=True)), problems


def _link(survey: Survey, suite: Suite, step: Step) -> tuple[Step, list[Problem]]:
    """The step, linked as far as it can be. What it refers to is not called unknown if that did not load."""
    problems: list[Problem] = []
    if isinstance(step, AgentStep):
        if agent := survey.all("agent").get(step.agent_name):
            return step, list(_agent(survey, suite, agent))
        if survey.may_be_broken("agent", step.agent_name):
            return step, []
    if isinstance(step, AiStep):
        skill = survey.all("skill").get(step.skill or "")
        problems += _role(survey.settings, skill if skill and not (step.role or step.model) else step)
        if step.skill and not skill and survey.may_be_broken("skill", step.skill):
            return step, problems
        owners: list[AiStep | Skill] = [step, skill] if skill else [step]
        if any(each.check_names or each.model_name for each in owners) and survey.may_be_broken("function", ""):
            return step, problems
    try:
        step = survey.link_step(step, [])
        step.refuse_bad_enums()
    except ProjectError as error:
        return step, [*problems, from_error(error, step.place)]
    if not (isinstance(step, ActionStep) and step.action and step.effect == "write"):
        return step, problems
    if not (step.function or survey.may_be_broken("function", step.action)):
        message = f'step "{step.name}": unknown action "{step.action}", so it cannot run live.'
        problems.append(Problem("warning", *step.place, f"{message} {survey.why_no_function('action', step.action)}"))
    return step, problems


def _names(
    survey: Survey, pipeline: Pipeline, recorded: RecordedNames, given: str = "_input.json"
) -> Iterator[Problem]:
    def warning(step: Step, template: Template | None, pattern: str, message: str) -> Problem:
        key = template and template.place
        place = template_slips.place_of(pattern, key, survey.layout.root) if key else step.place
        where = "" if place.file == step.place.file else f' of "{pipeline.name}"'
        return Problem("warning", *place, f'step "{step.name}"{where}: {message}')

    for step, need, hint in missing_names.unmet(pipeline, recorded.inputs, recorded.results):
        message = f"{need.words}, which no var, earlier step, schema or {given} supplies.{hint}"
        yield warning(step, need.template, rf"\{{\{{[{{& ]*{re.escape(need.name)} *\}}", message)
    for step, template, written, name in template_slips.single_braces(pipeline, recorded):
        message = f"{written} has single braces, so it is not filled in. Write {{{{{name}}}}}."
        yield warning(step, template, rf"(?<!\{{){re.escape(written)}", message)
    for step, scope in missing_names.scopes(pipeline, recorded.inputs, recorded.results):
        if isinstance(step, EachStep) and step.child:
            items = recorded.items.get(step.name, RecordedNames())
            fields = items.inputs | missing_names.fields_of_items(step.over, scope)
            for name in (name for name in step.key if fields and not name.startswith(ROOT)):
                if not fields & {name, dotted(name).partition(".")[0]}:
                    yield warning(step, None, "", f'no item has the key "{name}".{suggest(name, fields)}')
            yield from _names(survey, step.child, replace(items, inputs=fields or {"*"}), f'item of "{step.name}"')


def _slips(step: Step) -> Iterator[str]:
    """What loads and runs, but is unlikely to be what was meant."""
    if isinstance(step, AiStep):
        for name, check in step.checks.items():
            if not (check.takes_everything or check.parameters.keys() & {*step.output_names, "ai_raw"}):
                yield f"the check {name} never sees the reply. Give it the argument ai_output."
    if not isinstance(step, ActionStep):
        return
    if step.once and not step.once.names():
        yield f'once "{step.once.source}" is the same for every run. Name data in it, as in "{{{{ticket_id}}}}".'
    if function := step.function:
        used = {need.name.partition(".")[0] for need in missing_names.needs(step)} | function.parameters.keys()
        for key, value in step.vars.items():
            if key not in used and not function.takes_everything:
                yield f'{step.action} has no argument "{key}" for that var.{suggest(key, function.parameters)}'
            elif isinstance(value, str) and re.search(r"\{\{[\w. ]+\}\}", value):
                yield f'vars are not templates, so "{key}" is passed as it is written.'
