"""The commands that look at a project and judge it."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from notebook_agent.api import testing
from notebook_agent.api.definition import Definition
from notebook_agent.api.internals import context_of
from notebook_agent.api.report import Report
from notebook_agent.base import extras
from notebook_agent.base.wording import count
from notebook_agent.definitions.project.layout import discover
from notebook_agent.definitions.project.tolerant_workspace import Survey
from notebook_agent.errors import CheckFailed, Place, ProjectError
from notebook_agent.runtime import environment
from notebook_agent.runtime.offline.misses import Miss
from notebook_agent.suite.replay.suite import SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict
from notebook_agent.suite.reports import transcript
from notebook_agent.ui.cli import reporting
from notebook_agent.ui.cli.invocation import Exit, Invocation


def list_all(call: Invocation) -> Any:
    call.show(call.project)


def show(call: Invocation) -> Any:
    call.show(Definition(context_of(call.project), call.options.name))


def _verdicts(call: Invocation) -> list[Verdict]:
    given = call.options
    try:
        context = context_of(call.project)
        options = SuiteOptions(given.scenario, given.reject, given.strict)
        if given.surface == "http":
            extras.require("http", "the HTTP surface")
            from notebook_agent.ui.http.replay import HttpChat

            options = options._replace(surface=lambda agent, trace: HttpChat(context, agent, trace))
        return testing.verdicts(context, given.names, options, given.update, given.accept_failures)
    except ProjectError as error:
        return [Verdict("project", "", [Miss.of(error)])]


def test(call: Invocation) -> Any:
    reporting.refuse_bad_junit(call)
    with reporting.prints_kept_out_of_json(call):
        report = Report(verdicts := _verdicts(call))
    if call.options.verbose:
        return reporting.finish(call, report, report.transcript)
    return reporting.finish(call, report, None if call.is_magic else transcript.for_console(verdicts))


def _survey(call: Invocation) -> Survey:
    given = call.options
    survey = Survey(discover(".", given.config, given.skills, given.fixtures), environment.namespace())
    if environment.shell():
        with suppress(ProjectError):  # A project that never loaded has nothing from cells.
            held = context_of(call.project).workspace
            survey.cells, survey.given = held.cells, held.given
    return survey


def validate(call: Invocation) -> Any:
    from notebook_agent.suite.validate import lint

    given = call.options
    with reporting.prints_kept_out_of_json(call):
        try:
            problems = lint.validate(_survey(call), given.names)
        except ProjectError as error:
            problems = [lint.from_error(error, Place(given.config or "config.yaml"))]
    errors = sum(problem.level == "error" for problem in problems)
    warnings = sum(problem.level == "warning" for problem in problems)
    ok = not (errors or (given.strict and warnings))
    tally = f"{count(errors, 'error')}, {count(warnings, 'warning')}"
    text = "\n".join([*map(str, problems), f"[validate] {'OK' if ok else 'FAILED'}: {tally}"])
    if given.json:
        reporting.print_json({"ok": ok, "findings": [problem._asdict() for problem in problems]})
    elif ok or not call.is_magic:
        call.print(text)
    if not ok:
        raise CheckFailed(text) if call.is_magic else Exit(1)


def pin(call: Invocation) -> Any:
    call.print("\n".join(f"pinned {path}" for path in call.project.pin(*call.options.names)))


def _score(call: Invocation, measure: Any) -> Any:
    try:
        return call.show(measure(*call.options.names, fail_under=call.options.fail_under))
    except CheckFailed as failure:
        if call.is_magic:
            raise
        call.print(str(failure))
        raise Exit(1) from None


def coverage(call: Invocation) -> Any:
    return _score(call, call.project.coverage)


def mutate(call: Invocation) -> Any:
    return _score(call, call.project.mutate)
