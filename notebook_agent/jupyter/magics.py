"""`%pipeline`, `%%pipeline`, `%%skill` and `%%agent`, with their tab completion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from IPython.core.magic import no_var_expand

from notebook_agent.api.project import load
from notebook_agent.commands import defining, parser
from notebook_agent.commands.invocation import invoke
from notebook_agent.errors import Error, UsageError
from notebook_agent.jupyter import line as lines

_ALL = parser.COMMANDS | parser.CELL_COMMANDS


def register(shell: Any) -> None:
    def pipeline(line: str, cell: str | None = None) -> Any:
        return invoke(lines.split(line, shell.user_ns), is_magic=True, body=cell)

    pipeline.__doc__ = parser.overview("%pipeline", _ALL)
    shell.register_magic_function(no_var_expand(pipeline), "line_cell", "pipeline")
    for kind in ("skill", "agent"):
        # A line magic too, or a forgotten % would be IPython's own UsageError, which lax nbval lets pass.
        shell.register_magic_function(no_var_expand(_definer(shell, kind)), "line_cell", kind)
    shell.set_hook("complete_command", _complete, re_key=r"\s*(\w+\s*=\s*)?%%?pipeline\s")


def _definer(shell: Any, kind: str) -> Callable[..., None]:
    def define(line: str, cell: str | None = None) -> None:
        words = lines.split(line, shell.user_ns)
        if words in (["--help"], ["-h"]):
            print(define.__doc__)
        elif len(words) != 1 or words[0].startswith("-") or cell is None:
            raise UsageError(f"start the cell with %%{kind} NAME, and write its YAML below.")
        else:
            defining.define_from_cell(load(), kind, words[0], cell)

    keys = "prompt, output_schema, system, role" if kind == "skill" else "system, tools, max_rounds, never_say"
    define.__doc__ = f"%%{kind} NAME\n\nDefine the {kind} NAME from the YAML in the rest of the cell: {keys} and so on."
    return define


def _complete(shell: Any, event: Any) -> list[str]:
    typed = event.text_until_cursor.partition("pipeline")[2]
    words = typed.split() + ([""] if typed[-1:].isspace() else [])
    try:
        found = [each for each in _candidates(words[:-1], words[-1]) if each.startswith(words[-1])]
    except Error:
        return []
    # IPython replaces only the part of the word that it takes for a name.
    return [each[max(0, len(words[-1]) - len(event.symbol)) :] for each in found]


def _candidates(before: list[str], word: str) -> list[str]:
    if not before:
        return list(_ALL)
    if (command := _ALL.get(before[0])) is None:
        return []
    if word.startswith("-"):
        return parser.flags(command)
    context = load()._context
    workspace = context.workspace
    workspace.refresh()
    names = [*workspace.all("pipeline"), *workspace.all("agent")]
    named = next((each for each in before[1:] if each in names), None)
    if before[-1] == "--scenario" and named:
        folder = context.suite.shelf.folder(workspace.subject(named))
        return [*dict.fromkeys(case.group for case in folder.cases.values()), *(trace.name for trace in folder.traces)]
    if before[0] == "step" or (before[0] == "fixture" and named):
        pipeline = workspace.all("pipeline").get(named or getattr(context.current, "name", ""))
        return list(pipeline.index) if pipeline else []
    return names
