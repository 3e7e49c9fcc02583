"""Words a command so that it runs as printed where the person is.

A message writes a command as a terminal takes it, between backticks: `notebook-agent resume 1f0c`. So it can be stored
in one place, and read in another.
"""

from __future__ import annotations

import re
import sys
from typing import Any

PROGRAM, MAGIC = "notebook-agent", "%pipeline"
_IN_TEXT = re.compile(rf"(?<=`){PROGRAM} ([^`\n]+)(?=`)")
_KEYWORDS = {"--again": "again=True", "--done": "done=True", "--retry": "done=False"}
# Asked once, by the cell that imports us, because marimo answers no in any other thread.
IN_MARIMO: bool = getattr(sys.modules.get("marimo"), "running_in_notebook", lambda: False)()


def shell() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.get_ipython() if hasattr(ipython, "get_ipython") and ipython else None


def has_magics() -> bool:
    return shell() is not None and shell().find_line_magic("pipeline") is not None


def types_python() -> bool:
    """Whether the person is at a Python prompt without the magics. A script's output is read at a terminal."""
    return (shell() is not None or IN_MARIMO or hasattr(sys, "ps1")) and not has_magics()


def program() -> str:
    """Return what goes before the words of a command. In IPython without the magics, that is a shell escape."""
    if shell() is None:
        return PROGRAM
    return MAGIC if has_magics() else f"!{PROGRAM}"


def command(words: str) -> str:
    """Return the command with these words, such as "resume 1f0c --again", as it is typed here."""
    if types_python() and (call := _as_call(words.split())):
        return f"{_package()}.load().{call}"
    return f"{program()} {words}"


def reworded(text: str) -> str:
    """Return the text with each of its commands as it is typed here."""
    return _IN_TEXT.sub(lambda match: command(match[1]), text)


def _as_call(words: list[str]) -> str | None:
    """Return the calls on a `Project` that do what the command does, or None if it is not about a run."""
    keywords = [_KEYWORDS[word] for word in words if word in _KEYWORDS]
    match [word for word in words if word not in _KEYWORDS]:
        case ["runs"]:
            return "runs()"
        case ["use", run]:
            return f'open("{run}")'
        case ["resume" | "resolve" | "reopen" as verb, run]:
            return f'open("{run}").{verb}({", ".join(keywords)})'
        case ["step", step, "--run", run]:
            arguments = ", ".join([f'"{step}"', *keywords])
            return f'open("{run}").step({arguments})'
        case ["approve", request]:
            return f'open("{request}").approve(request="{request}")'
    return None


def _package() -> str:
    """Return the name under which the person has imported the package, or else an import of it."""
    names = shell().user_ns if shell() else vars(sys.modules["__main__"])
    imported = (name for name in ("na", __package__) if name and names.get(name) is sys.modules["notebook_agent"])
    return "na" if IN_MARIMO else next(imported, "import notebook_agent as na; na")
