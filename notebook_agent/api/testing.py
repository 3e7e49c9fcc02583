"""`test`, with or without `update`, for every surface."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.base.wording import printable
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.suite.replay.suite import Suite, SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict
from notebook_agent.suite.reports import causes


def options(scenario: str | None, reject: object, strict: object) -> SuiteOptions:
    return SuiteOptions(scenario, environment.boolean(reject, "reject"), environment.boolean(strict, "strict"))


def verdicts(
    context: Context, names: Sequence[str], options: SuiteOptions, update: object, accept_failures: object
) -> list[Verdict]:
    """After an update, the cases are tested as they now stand. A refused update gives its reasons."""
    accepts = environment.boolean(accept_failures, "accept_failures")
    if environment.boolean(update, "update"):
        if options.reject:
            raise UsageError("--reject sets expectations aside, so it cannot update them.", next_step="Use one.")
        if refused := _update(context, names, options.scenario, accepts):
            return refused
    elif accepts:
        raise UsageError("--accept-failures has no effect without --update.", next_step="Add it (update=True).")
    return Suite.of(context).test(names, options)


def _update(context: Context, names: Sequence[str], scenario: str | None, accept_failures: bool) -> list[Verdict]:
    from notebook_agent.suite import updating

    update = updating.plan(context, names, scenario, accept_failures)
    if update.refused:
        environment.say("[update] Nothing was written, because of what follows.")
        return update.refused
    environment.say(printable("\n".join(causes.changes(update.accepted))))
    updating.apply(context, update)
    return []
