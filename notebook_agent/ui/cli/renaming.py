"""The command that renames a pipeline or a step."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.wording import count
from notebook_agent.errors import UsageError
from notebook_agent.ui.cli.invocation import Invocation

_MOST_FILES_NAMED = 20


def rename(call: Invocation) -> Any:
    if len(names := call.options.renamed) not in (2, 3):
        raise UsageError("say `rename OLD NEW` for a pipeline, or `rename PIPELINE OLD NEW` for a step.")
    *pipeline, old, new = names
    what = f'step "{old}"' if pipeline else f'pipeline "{old}"'
    if not (paths := call.project.rename(*names)):
        call.print(f"No file changed, since none has a {what}" + (f' of "{pipeline[0]}".' if pipeline else "."))
        return
    lines = [f'Renamed {what} to "{new}" in {count(len(paths), "file")}:']
    lines += [f"  {path}" for path in paths[:_MOST_FILES_NAMED]]
    if len(paths) > _MOST_FILES_NAMED:
        lines.append(f"  … and {len(paths) - _MOST_FILES_NAMED} more")
    call.print("\n".join(lines))
