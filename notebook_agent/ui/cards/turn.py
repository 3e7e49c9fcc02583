"""One turn of a chat as the screen shows it: the message, the agent's words, its tool calls, and how it ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from notebook_agent.base.file_value import File
from notebook_agent.base.values import brief, files_in, preview
from notebook_agent.base.wording import printable, shorten
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.engine import stream
from notebook_agent.engine.events import Proposed, of_type
from notebook_agent.ui.cards import markdown
from notebook_agent.views import turns
from notebook_agent.wherever import reworded

ToolStatus = Literal["running", "no result", "proposed", "done", "failed"]
_LONGEST_DETAIL = 4000


@dataclass(frozen=True, slots=True)
class Words:
    html: str
    kind: Literal["words"] = "words"


@dataclass(frozen=True, slots=True)
class ToolUse:
    tool: str
    status: ToolStatus
    summary: str
    arguments: str
    outcome: str
    kind: Literal["tool"] = "tool"


@dataclass(frozen=True, slots=True)
class TurnView:
    message: str
    files: list[str]
    parts: list[Words | ToolUse]
    proposals: list[str]  # Their ids.
    error: str


def files_of(record: stream.TurnRecord) -> list[File]:
    return files_in(record.heard.blocks)


def of_record(record: stream.TurnRecord, is_running: bool = False) -> TurnView:
    shown = view(record.heard.message, files_of(record), stream.replayed(record.events), is_running)
    return replace(shown, proposals=[made.id for made in of_type(Proposed, record.events)])


def view(message: str, files: Sequence[File], updates: Sequence[stream.Update], is_running: bool) -> TurnView:
    parts: list[Words | ToolUse] = []
    error = "" if is_running or of_type(stream.TurnDone, updates) else "This turn was interrupted."
    for part in turns.merged(updates):
        if isinstance(part, stream.TurnError):
            error = part.message
        elif isinstance(part, turns.ToolUse):
            parts.append(_tool_use(part, is_running))
        elif words := without_thinking(part).strip():
            parts.append(Words(markdown.as_html(printable(words))))
    return TurnView(printable(message), [printable(file.name) for file in files], parts, [], printable(reworded(error)))


def _tool_use(use: turns.ToolUse, is_running: bool) -> ToolUse:
    call, result = use.call, use.result
    status: ToolStatus
    summary, outcome = brief(call.args, 80), ""
    if result is None:
        status = "running" if is_running else "no result"
    elif not result.ok:
        status, summary, outcome = "failed", shorten(result.error or "", 120), result.error or ""
    elif use.is_proposal:
        status = "proposed"
    else:
        status, outcome = "done", preview(result.data, 2)
    return ToolUse(printable(call.tool), status, printable(summary), detail(preview(call.args, 2)), detail(outcome))


def detail(text: str) -> str:
    return printable(shorten(text, _LONGEST_DETAIL))
