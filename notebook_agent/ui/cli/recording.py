"""The command that asks the model again for saved cases."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.definition import Definition
from notebook_agent.api.internals import context_of
from notebook_agent.errors import CheckFailed
from notebook_agent.runtime import environment
from notebook_agent.ui.cli.invocation import Exit, Invocation


def record(call: Invocation) -> Any:
    given = call.options
    definition = Definition(context_of(call.project), given.name)
    try:
        definition.record(given.live, given.scenario, given.overwrite, given.accept_failures)
    except CheckFailed as failure:
        if call.is_magic:
            raise
        call.print(str(failure))
        raise Exit(1) from None
    if environment.is_forced_offline() and not call.is_magic:
        raise Exit(1)  # A notebook goes on in CI, but a script must not take this for a recording.
