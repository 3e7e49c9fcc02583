"""Tab completion on the line of `%pipeline`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from IPython.core import completer

from notebook_agent.api.internals import context_of
from notebook_agent.api.loading import load
from notebook_agent.definitions.steps import GateStep
from notebook_agent.errors import Error
from notebook_agent.runtime import environment
from notebook_agent.ui.cli.parser import MAGIC_COMMANDS, flags

_LINE = re.compile(r"\s*(?:\w+\s*=\s*)?%%?pipeline(\s.*)")


def register(shell: Any) -> None:
    if not hasattr(
        completer, "context_matcher"
    ):  # Colab's IPython 7 has only the hook, which leaves Python's names in.
        shell.set_hook("complete_command", lambda _, event: _offers(event.text_until_cursor)[0], re_key=_LINE.pattern)
    elif _match not in shell.Completer.custom_matchers:
        shell.Completer.custom_matchers.append(completer.context_matcher(priority=100)(_match))


def _match(context: Any) -> Any:
    """Return the completions for IPython.

    Where it has something to offer, Python's own names are kept out of the list.
    """
    found, word = _offers(context.text_until_cursor)
    completions = [completer.SimpleCompletion(each, type="text") for each in found]
    return {"completions": completions, "suppress": bool(found), "matched_fragment": word}


def _offers(typed: str) -> tuple[list[str], str]:
    """What the last word could become, and that word."""
    if not (line := _LINE.fullmatch(typed)):
        return [], ""
    *before, word = re.split(r"\s+", line[1])[1:]
    try:
        return [each for each in _candidates(before, word) if each.startswith(word)], word
    except Error:
        return [], word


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
        folder = context.shelf.folder(workspace.subject(named))
        return [*dict.fromkeys(case.group for case in folder.cases.values()), *(trace.name for trace in folder.traces)]
    if before[0] in ("step", "approve", "skip") or (before[0] == "fixture" and named):
        pipeline = workspace.all("pipeline").get(named or (context.current.session.name if context.current else ""))
        wants_gate = before[0] in ("approve", "skip")
        return (
            [step.name for step in pipeline.steps if isinstance(step, GateStep) or not wants_gate] if pipeline else []
        )
    return names
