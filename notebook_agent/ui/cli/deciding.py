"""The commands that answer a gate or a proposal."""

from __future__ import annotations

import re
from typing import Any

from notebook_agent.api.chat import Chat, Proposal
from notebook_agent.api.internals import control_of, session_of
from notebook_agent.api.run import Run
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Action
from notebook_agent.errors import DecisionError, UsageError
from notebook_agent.ui.cli.invocation import Invocation
from notebook_agent.ui.cli.running import conclude

_RUN_ID, _REQUEST_ID = re.compile(r"offline-\d+|[0-9a-f]{12}"), re.compile(r"[0-9a-f]{16}")


def approve(call: Invocation) -> Any:
    return _decide(call, "approve")


def skip(call: Invocation) -> Any:
    return _decide(call, "skip")


def adjust(call: Invocation) -> Any:
    return _decide(call, "adjust")


def reopen(call: Invocation) -> Any:
    run = call.run()
    control_of(run).reopen("code" if call.is_magic else "terminal")
    return conclude(call, run)


def _decide(call: Invocation, action: Action) -> Any:
    words, reference, request = list(call.options.words), call.options.run, None
    if words and not reference and _RUN_ID.fullmatch(words[0]):
        reference = words.pop(0)
    if words and _REQUEST_ID.fullmatch(words[0]):
        request = words.pop(0)
    # The latest run of a name could be one that another person has just started.
    if not call.is_magic and not request and not _RUN_ID.fullmatch(reference or ""):
        raise UsageError(
            f"name the request or the run by its id: notebook-agent {action} ID.",
            next_step="`notebook-agent runs` lists runs.",
        )
    held = call.held(reference or request)
    steps = [] if isinstance(held, Chat) else control_of(held).session.state.definitions
    gates = [step.name for step in steps if step.type in ("approval", "agent")]
    if isinstance(held, Run) and (asked := control_of(held).session.state.pending):
        gates.append(asked.step)  # A gate that has been taken out can still ask.
    # A gate's name is taken for text if it begins a longer text, or is the only feedback that adjust has.
    may_name_gate = action == "approve" or (len(words) == 1 and (action == "skip" or call.body))
    if words and not request and words[0] in gates and may_name_gate:
        request = words.pop(0)
    body = (call.body or "").strip()
    if action == "approve" and words:
        raise UsageError(
            f'"{words[0]}" is no id and no gate of "{held.name}".',
            next_step="To correct the draft, use --edit. For a note, use --note.",
        )
    if action == "approve" and body and call.options.edit is not None:
        raise UsageError("there is an edit in --edit and another in the cell.", next_step="Remove one of them.")
    said = [call.options.note] if action == "approve" else [*words, getattr(call.options, "reason", None), body]
    text = " ".join(filter(None, said))
    edit = call.value(body or call.options.edit, "the edit", or_text=True) if action == "approve" else None
    via = "code" if call.is_magic else "terminal"
    if not isinstance(held, Chat):
        control_of(held).decide(action, via=via, text=text, edit=edit, request=request)
        return conclude(call, held)
    if action == "adjust" or edit is not None:
        raise DecisionError(
            "a proposal can only be confirmed as it is, or rejected.", next_step="Ask the agent for another."
        )
    if action == "approve" and text:
        raise UsageError("a chat's proposal is confirmed without a note.", next_step="Leave out --note.")
    session = session_of(held)
    if request is None:
        ids = ", ".join(asked.id for asked in commands.open_requests(session.state)) or "there are none"
        raise DecisionError(
            f"name the proposal by its id ({ids}).", next_step=f"`notebook-agent use {held.id}` shows each."
        )
    session.confirm(request, via) if action == "approve" else session.reject(request, text, via)
    return call.show(Proposal(session, request))
