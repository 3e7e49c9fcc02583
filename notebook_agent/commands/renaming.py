"""The command that renames a step."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.internals import context_of
from notebook_agent.base.wording import count
from notebook_agent.commands.invocation import Invocation
from notebook_agent.recording.rename import renaming

_MOST_FILES_NAMED = 20


def rename(call: Invocation) -> Any:
    given = call.options
    paths = renaming.rename(context_of(call.project), given.pipeline, given.old, given.new)
    if not paths:
        call.print(f'No file changed, since none has a step "{given.old}" of "{given.pipeline}".')
        return
    lines = [f'Renamed step "{given.old}" to "{given.new}" in {count(len(paths), "file")}:']
    lines += [f"  {path}" for path in paths[:_MOST_FILES_NAMED]]
    if len(paths) > _MOST_FILES_NAMED:
        lines.append(f"  … and {len(paths) - _MOST_FILES_NAMED} more")
    call.print("\n".join(lines))
