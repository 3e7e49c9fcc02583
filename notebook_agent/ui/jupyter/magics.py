"""`%pipeline`, `%%pipeline`, `%%skill` and `%%agent`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from IPython.core.magic import no_var_expand

from notebook_agent.api.loading import load
from notebook_agent.errors import UsageError
from notebook_agent.ui.cli import defining, parser
from notebook_agent.ui.cli.invocation import invoke
from notebook_agent.ui.jupyter import completion
from notebook_agent.ui.jupyter import line as lines


def register(shell: Any) -> None:
    def pipeline(line: str, cell: str | None = None) -> Any:
        return invoke(lines.split(line, shell.user_ns), is_magic=True, body=cell)

    pipeline.__doc__ = parser.overview("%pipeline", parser.MAGIC_COMMANDS)
    shell.register_magic_function(no_var_expand(pipeline), "line_cell", "pipeline")
    for kind in ("skill", "agent"):
        # A line magic too, or a forgotten % would be IPython's own UsageError, which lax nbval lets pass.
        shell.register_magic_function(no_var_expand(_definer(shell, kind)), "line_cell", kind)
    completion.register(shell)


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
