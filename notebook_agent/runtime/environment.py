"""Where the code is running, and whether a person is there."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from notebook_agent.base.wording import printable
from notebook_agent.errors import UsageError
from notebook_agent.wherever import IN_MARIMO
from notebook_agent.wherever import shell as shell

OFFLINE, INTERACTIVE = "NOTEBOOK_AGENT_OFFLINE", "NOTEBOOK_AGENT_INTERACTIVE"
_YES, _NO = ("true", "1", "yes", "on"), ("false", "0", "no", "off", "none", "")
BOOLEAN_WORDS = _YES + _NO

_last_allowed_stdin = False


def boolean(value: object, name: str) -> bool:
    """Read a value or a word as true or false, or raise UsageError.

    papermill passes `-p live false` as text, which Python would take for true.
    """
    word = str(value).strip().lower()
    if word not in BOOLEAN_WORDS:
        raise UsageError(f"{name} takes true or false, not {value!r}.")
    return word in _YES


def is_live(wanted: object, name: str) -> bool:
    """Whether this option asks for live work, and nothing forces it offline. Unlike `goes_live`, it is silent."""
    return boolean(wanted, name) and not is_forced_offline()


def is_forced_offline() -> bool:
    return os.environ.get(OFFLINE, "").strip().lower() not in _NO


def refuse_if_forced_offline() -> None:
    if is_forced_offline():
        raise UsageError(f"{OFFLINE} is set, so live runs are out of reach.", next_step="Unset it to work with them.")


def login_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


def goes_live(live: object) -> bool:
    wanted = boolean(live, "live")
    if wanted and is_forced_offline():
        say(f"{OFFLINE} is set, so this runs from fixtures and not live.")
        return False
    return wanted


def in_kernel() -> bool:
    return hasattr(shell(), "kernel")


def _request() -> Mapping[str, Any]:
    return (shell().kernel.get_parent() or {}) if in_kernel() else {}


def is_attended() -> bool:
    """Whether somebody could click or type. papermill, nbval and nbconvert run cells with stdin switched off."""
    global _last_allowed_stdin
    if os.environ.get(INTERACTIVE, "").strip():
        return boolean(os.environ[INTERACTIVE], INTERACTIVE)
    if IN_MARIMO:
        return True
    if not in_kernel():
        return (shell() is not None or hasattr(sys, "ps1")) and at_terminal()
    # A widget's callback has no such field, and inherits the answer of the cell that drew it.
    _last_allowed_stdin = bool(_request().get("content", {}).get("allow_stdin", _last_allowed_stdin))
    return _last_allowed_stdin


def fixtures_decide(live: bool) -> bool:
    """Whether a gate's fixture may stand in for a person: only offline, and only with nobody there to ask."""
    return not (live or is_attended())


def at_terminal() -> bool:
    return not (in_kernel() or IN_MARIMO) and sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()


def has_widgets() -> bool:
    return in_kernel() and is_attended()


def is_headless_kernel() -> bool:
    return in_kernel() and not is_attended()


def _marimo_execution() -> Any:
    """Return marimo's execution context, or None.

    marimo makes one of these each time that it runs a cell. It has no public way to name the cell.
    """
    from marimo._runtime.context.types import safe_get_context

    return getattr(safe_get_context(), "execution_context", None)


def cell() -> str | None:
    """The notebook's own id of the cell that is running."""
    if IN_MARIMO:
        return getattr(_marimo_execution(), "cell_id", None)
    return _request().get("metadata", {}).get("cellId")  # type: ignore[no-any-return]


def execution() -> object:
    """Something that differs for each running of a cell."""
    if IN_MARIMO:
        return id(running := _marimo_execution()), running  # Two compare as equal. Holding one keeps its id its own.
    return _request().get("header", {}).get("msg_id") or getattr(shell(), "execution_count", None)


def namespace() -> Mapping[str, Any]:
    return shell().user_ns if shell() else vars(sys.modules["__main__"])


def say(text: str) -> None:
    """Print a notice: to stdout under IPython, and otherwise to stderr.

    In a program it keeps out of the program's own output; in a notebook stderr would look like a fault.
    """
    print(printable(text), file=sys.stdout if shell() else sys.stderr, flush=True)
