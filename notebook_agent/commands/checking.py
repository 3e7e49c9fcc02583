"""The commands that look at a project and judge it."""

from __future__ import annotations

import json
import sys
from contextlib import nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from notebook_agent.api import testing
from notebook_agent.api.definition import Definition
from notebook_agent.api.internals import context_of, raise_unless_ok
from notebook_agent.api.report import Report
from notebook_agent.base import files, limits
from notebook_agent.base.values import dumps
from notebook_agent.base.wording import count
from notebook_agent.checks.suite import Options
from notebook_agent.checks.verdict import Miss, Verdict
from notebook_agent.commands.invocation import Exit, Invocation
from notebook_agent.definitions.layout import discover
from notebook_agent.definitions.tolerant_workspace import Survey
from notebook_agent.errors import CheckFailed, Place, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.views import reports, transcript


def list_all(call: Invocation) -> Any:
    call.show(call.project)


def show(call: Invocation) -> Any:
    call.show(Definition(context_of(call.project), call.options.name))


def _print_json(value: Any) -> None:
    print(json.dumps(json.loads(dumps(value)), indent=2), flush=True)


def _verdicts(call: Invocation) -> list[Verdict]:
    given = call.options
    try:
        context = context_of(call.project)
        options = Options(given.scenario, given.reject, given.strict)
        if given.surface == "http":
            from notebook_agent.commands.chatting import require_http

            require_http()
            from notebook_agent.http.replay import HttpChat

            options = options._replace(surface=lambda agent, trace: HttpChat(context, agent, trace))
        return testing.verdicts(context, given.names, options, given.update, given.accept_failures)
    except ProjectError as error:
        return [Verdict("project", "", [Miss.of(error)])]


def _is_spare(path: Path) -> bool:
    return (
        files.read_bytes(path, str(path), limits.JSON_BYTES).startswith(b"<?xml")
        if path.exists()
        else bool(path.suffix)
    )


def test(call: Invocation) -> Any:
    given = call.options
    if given.junit is not None and not given.junit.lower().endswith(".xml") and not _is_spare(Path(given.junit)):
        raise UsageError(
            f'--junit would write to "{given.junit}", which does not look like a report.',
            next_step="Name a file that ends in .xml.",
        )
    with redirect_stdout(sys.stderr) if given.json else nullcontext():  # The project's own code may print.
        report = Report(verdicts := _verdicts(call))
    if given.junit:
        files.write_atomically(Path(given.junit), reports.as_junit(verdicts), given.junit)
    if given.json:
        _print_json({"ok": report.ok, "results": [verdict.as_data() for verdict in verdicts]})
    elif given.verbose or not call.is_magic:
        print(report.transcript if given.verbose else transcript.for_console(verdicts), flush=True)
    if not call.is_magic:
        raise Exit(0 if report.ok else 1)
    raise_unless_ok(report)
    return None if given.json else call.show(report)


def _survey(call: Invocation) -> Survey:
    given = call.options
    survey = Survey(discover(".", given.config, given.skills, given.fixtures), environment.namespace())
    if environment.shell():
        with suppress(ProjectError):  # A project that never loaded has nothing from cells.
            held = context_of(call.project).workspace
            survey.cells, survey.given = held.cells, held.given
    return survey


def validate(call: Invocation) -> Any:
    from notebook_agent.checks import lint

    given = call.options
    with redirect_stdout(sys.stderr) if given.json else nullcontext():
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
        _print_json({"ok": ok, "findings": [problem._asdict() for problem in problems]})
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
