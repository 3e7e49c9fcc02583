"""Tab completion on the line of `%pipeline`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from IPython.core.completer import SimpleCompletion, context_matcher

from notebook_agent.api.internals import context_of
from notebook_agent.api.project import load
from notebook_agent.commands.parser import MAGIC_COMMANDS, flags
from notebook_agent.errors import Error
from notebook_agent.runtime import environment

_LINE = re.compile(r"\s*(?:\w+\s*=\s*)?%%?pipeline(\s.*)")


@context_matcher(priority=100)  # type: ignore[untyped-decorator]
def complete(context: Any) -> Any:
    """Where it has something to offer, Python's own names are kept out of the list."""
    found, word = [], ""
    if line := _LINE.fullmatch(context.text_until_cursor):
        *before, word = re.split(r"\s+", line[1])[1:]
        with suppress(Error):
            found = [each for each in _candidates(before, word) if each.startswith(word)]
    completions = [SimpleCompletion(each, type="text") for each in found]
    return {"completions": completions, "suppress": bool(found), "matched_fragment": word}


def _candidates(before: list[str], word: str) -> list[str]:
    if not before:
        return list(MAGIC_COMMANDS)
    if (command := MAGIC_COMMANDS.get(before[0])) is None:
        return []
    if word.startswith("-"):
        return flags(command)
    if before[-1] in ("--data", "--edit"):
        return [
            name for name, value in environment.namespace().items() if isinstance(value, Mapping) and name[0] != "_"
        ]
    context = context_of(load())
    workspace = context.workspace
    workspace.refresh()
    names = [*workspace.all("pipeline"), *workspace.all("agent")]
    named = next((each for each in before[1:] if each in names), None)
    if before[-1] == "--scenario" and named:
        folder = context.suite.shelf.folder(workspace.subject(named))
        return [*dict.fromkeys(case.group for case in folder.cases.values()), *(trace.name for trace in folder.traces)]
    if before[0] in ("step", "approve", "skip") or (before[0] == "fixture" and named):
        pipeline = workspace.all("pipeline").get(named or (context.current.session.name if context.current else ""))
        wants_gate = before[0] in ("approve", "skip")
        return [step.name for step in pipeline.steps if step.type == "approval" or not wants_gate] if pipeline else []
    return names
