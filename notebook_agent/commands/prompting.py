"""In a terminal, a gate is a prompt."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.run import Request, Run
from notebook_agent.base import jsondoc
from notebook_agent.base.wording import printable
from notebook_agent.errors import DecisionError, ProjectError


def ask(question: str) -> str | None:
    """None at the end of input. What was typed before the question appeared does not answer it."""
    try:
        import termios

        termios.tcflush(0, termios.TCIFLUSH)
    except Exception:
        pass
    try:
        return input(question).strip()
    except EOFError:
        print()
        return None


def ask_at_gates(run: Run) -> None:
    while (request := run.pending) is not None:
        print(
            printable(
                f'\n"{request.step}" waits for a decision ({"LIVE" if run.live else "from fixtures"}).\n{request!r}'
            )
        )
        try:
            if not _answer(run, request):
                return
        except (DecisionError, ProjectError) as error:
            print(printable(str(error)))


def _answer(run: Run, request: Request) -> bool:
    # Whole words only: "a" could be approve or adjust, and a bare Enter must never approve.
    while (word := ask("approve, adjust, edit, skip or later? ")) is not None and word.lower() != "later":
        action, edit = word.lower(), None
        if action not in ("approve", "adjust", "edit", "skip"):
            print("Type one of those words in full, on its own.")
            continue
        follow_up = {
            "adjust": "What should change? ",
            "skip": "Why? ",
            "edit": "The corrected text, or fields as JSON: ",
        }
        if (text := ask(follow_up[action]) if action in follow_up else "") is None:
            return False
        if action == "edit":
            action, edit, text = "approve", _edit(request, text), ""
        run._decide(action, text, edit, request.id, "terminal")
        return True
    return False


def _edit(request: Request, text: str) -> Any:
    return text if request._asked.body.get("schema") is None else jsondoc.load(text, "the edit")
