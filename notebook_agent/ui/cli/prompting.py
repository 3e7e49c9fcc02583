"""In a terminal, a gate is a prompt."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.internals import control_of
from notebook_agent.api.run import Request, Run
from notebook_agent.base import jsondoc
from notebook_agent.base.values import brief
from notebook_agent.base.wording import printable
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.safety import quorum
from notebook_agent.errors import DecisionError, ProjectError
from notebook_agent.runtime import environment

_ACTIONS: dict[str, Action] = {"approve": "approve", "edit": "approve", "adjust": "adjust", "skip": "skip"}
_FOLLOW_UPS = {"adjust": "What should change? ", "skip": "Why? ", "edit": "The corrected text, or fields as JSON: "}


def ask(question: str) -> str | None:
    """Ask in the terminal, and return the answer, or None at the end of input.

    What was typed before the question appeared does not answer it.
    """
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


def ask_at_gates(run: Run) -> bool:
    """Ask for a decision at each gate of the run and of its items. Return False if the person left one for later."""
    session = control_of(run).session
    while True:
        if not _ask_own(run):
            return False
        waiting = [child for child in session.descendants() if child.look() == "waiting" and child.state.pending]
        if not waiting or session.state.ending:
            return True
        for n, child in enumerate(waiting, 1):
            print(printable(f"\nItem {n} of {len(waiting)}: {brief(child.state.start.data, 300)}"), end="")
            if not ask_at_gates(Run(child)):
                return False


def _ask_own(run: Run) -> bool:
    while (request := run.pending) is not None:
        print(
            printable(
                f'\n"{request.step}" waits for a decision ({"LIVE" if run.live else "from fixtures"}).\n{request!r}'
            )
        )
        try:
            if not _answer(run, request):
                return False
        except (DecisionError, ProjectError) as error:
            print(printable(str(error)))
    return True


def _answer(run: Run, request: Request) -> bool:
    # Whole words only: "a" could be approve or adjust, and a bare Enter must never approve.
    while (word := ask("approve, adjust, edit, skip or later? ")) is not None and word.lower() != "later":
        if (word := word.lower()) not in _ACTIONS:
            print("Type one of those words in full, on its own.")
            continue
        if (text := ask(_FOLLOW_UPS[word]) if word in _FOLLOW_UPS else "") is None:
            return False
        edit, text = (_edit(run, text), "") if word == "edit" else (None, text)
        control_of(run).decide(_ACTIONS[word], via="terminal", text=text, edit=edit, request=request.id)
        state = control_of(run).session.state
        return not (state.pending and quorum.has_approved(state, state.pending, environment.login_name()))
    return False


def _edit(run: Run, text: str) -> Any:
    asked = control_of(run).session.state.pending
    return jsondoc.load(text, "the edit") if asked and asked.drafted and asked.drafted.schema is not None else text
