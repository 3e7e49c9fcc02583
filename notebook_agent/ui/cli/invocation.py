"""One use of a command: its arguments, its project, and where its output goes."""

from __future__ import annotations

import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from notebook_agent.api.chat import Chat
from notebook_agent.api.display import Shown
from notebook_agent.api.internals import announce, context_of
from notebook_agent.api.loading import load
from notebook_agent.api.project import Project
from notebook_agent.api.run import Run
from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.wording import count, printable
from notebook_agent.errors import Error, UsageError
from notebook_agent.runtime import environment, interrupts, lookup
from notebook_agent.ui.cli import parser

_NAMED = 3


class Exit(Error):
    """The console has printed all that there is to say, and ends with this code."""

    def __init__(self, code: int) -> None:
        self.code = code


class Invocation:
    def __init__(self, options: Namespace, is_magic: bool, body: str | None) -> None:
        self.options, self.is_magic, self.body = options, is_magic, body

    def load(self) -> Project:
        return load(config=self.options.config, skills=self.options.skills, fixtures=self.options.fixtures)

    @cached_property
    def project(self) -> Project:
        return self.load()

    def print(self, text: str) -> None:
        print(printable(text), flush=True)

    def show(self, result: Shown) -> Shown:
        announce(result) if self.is_magic else self.print(repr(result))
        return result

    def held(self, reference: str | None) -> Run | Chat:
        """The run or chat that is named, or else the current one."""
        current: Run | Chat | None = found.held if (found := context_of(self.project).current) else None
        if reference is None and current is None:
            if self.is_magic:
                raise UsageError("there is no current run.", next_step=self._how_to_get_a_run())
            raise UsageError("name the run by its id.", next_step="`notebook-agent runs` lists them.")
        if current is not None and reference in (None, current.id, current.name):
            return current
        return self.project.open(str(reference))

    def _how_to_get_a_run(self) -> str:
        waiting = [run for run in lookup.live_runs(context_of(self.project)) if run.status == "waiting"]
        if not waiting:
            names = list(context_of(self.project).workspace.all("pipeline"))
            begin = " or ".join(f"`%pipeline start {name}`" for name in names[:_NAMED])
            return (
                f"Begin one with {begin}. `%pipeline runs` lists the earlier ones." if names else "Define a pipeline."
            )
        lines = [f"{count(len(waiting), 'live run')} {'waits' if len(waiting) == 1 else 'wait'}. Choose with:"]
        for run in reversed(waiting[-_NAMED:]):
            lines.append(f"  %pipeline use {run.run_id}  # {run.name}" + (f", key {run.key}" if run.key else ""))
        more = len(waiting) - _NAMED
        return printable("\n".join(lines + [f"  and {more:,} more, which `%pipeline runs` lists"] * (more > 0)))

    def run(self) -> Run:
        found = self.held(self.options.run or getattr(self.options, "id", None))
        if not isinstance(found, Run):
            raise UsageError(
                f'"{found.name}" is a chat, and this command is for a run.',
                next_step="`notebook-agent runs` lists the runs.",
            )
        return found

    def value(self, given: str | None, flag: str, or_text: bool = False) -> Any:
        """A variable of the notebook, JSON, or a JSON file."""
        if given is None:
            return None
        if self.is_magic and given.isidentifier() and given in environment.namespace():
            return environment.namespace()[given]
        if given.lstrip().startswith(("{", "[", '"')):
            return jsondoc.load(given, flag)
        if or_text:
            return given
        if given == "-" and not self.is_magic:
            return jsondoc.load(files.decode(sys.stdin.buffer.read(limits.JSON_BYTES), "stdin"), "stdin")
        if not os.path.exists(given):
            raise UsageError(
                f'{flag}: "{given}" is not {"a variable, " if self.is_magic else ""}JSON or a file.',
                next_step="Check its name.",
            )
        return jsondoc.load(files.decode(files.read_bytes(given, given, limits.JSON_BYTES), given), given)


def invoke(words: Sequence[str], is_magic: bool, body: str | None = None) -> Any:
    commands = parser.MAGIC_COMMANDS if is_magic else parser.COMMANDS
    try:
        command, options = parser.parse("%pipeline" if is_magic else "notebook-agent", words, commands)
    except parser.Help as asked:
        print(asked)
        return None
    module, _, function = command.handler.partition(".")
    if body is not None and function not in ("define", "fixture", "approve", "skip", "adjust"):
        raise UsageError(
            "this command takes no cell body, so the rest of the cell would be ignored.",
            next_step="Use one % and not two.",
        )
    with interrupts.explained(lambda: "The command did not finish. `notebook-agent runs` shows where each run stands."):
        handler = getattr(importlib.import_module(f"{__package__}.{module}"), function)
        return handler(Invocation(options, is_magic, body))
