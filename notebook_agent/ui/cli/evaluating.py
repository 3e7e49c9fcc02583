"""The command that checks scorecards, and measures them again."""

from __future__ import annotations

from typing import Any

from notebook_agent.api import eval_report
from notebook_agent.api.internals import context_of
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.evals.checking import Checked
from notebook_agent.runtime import environment
from notebook_agent.ui.cli import reporting
from notebook_agent.ui.cli.invocation import Invocation


def evaluate(call: Invocation) -> Any:
    reporting.refuse_bad_junit(call)
    with reporting.prints_kept_out_of_json(call):
        report = eval_report.EvalReport(_checked(call))
    return reporting.finish(call, report, None if call.is_magic else report.transcript)


def _checked(call: Invocation) -> list[Checked]:
    given = call.options
    live = environment.boolean(given.live, "--live")
    if given.accept_failures and not given.save:
        raise UsageError("--accept-failures has no effect without --save.", next_step="Add it.")
    try:
        context = context_of(call.project)
        if live or given.save:
            return eval_report.remeasure(
                context, given.names, live, given.save, given.concurrency, given.accept_failures
            )
        return eval_report.check(context, given.names)
    except (ProjectError, CheckFailed) as error:
        return [Checked("project", [str(error)])]
