"""A turn of a chat, drawn from its stream of events."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.base.values import Data, brief
from notebook_agent.base.wording import printable, shorten
from notebook_agent.engine import gates
from notebook_agent.engine.conversation import Proposed
from notebook_agent.views import html, requests


def _merged(stream: Sequence[Data]) -> list[Data]:
    """Deltas joined into texts, and each result joined to its call."""
    parts: list[Data] = []
    for event in stream:
        kind, last = event["type"], parts[-1]["type"] if parts else None
        if kind == last == "message_delta":
            parts[-1]["text"] += event["text"]
        elif kind == "tool_result" and last == "tool_call":
            parts[-1] |= event
        else:
            parts.append(dict(event))
    return parts


def as_html(message: str, stream: Sequence[Data]) -> html.Markup:
    shown: list[object] = [html.note(message, "info")]
    parts = _merged(stream)
    for part, after in zip(parts, [*parts[1:], {}], strict=False):
        if part["type"] == "message_delta":
            shown.append(html.value(part["text"], None))
        elif part["type"] in ("tool_call", "tool_result"):
            status = {True: "completed", False: "not ok", None: "running"}[part.get("ok")]
            status = "proposed" if after.get("type") == "action_proposed" else status
            result = {"Result": part["data"]} if part.get("ok") else {"Error": part["error"]} if "error" in part else {}
            label = [html.tag("b", part["tool"]), " ", html.badge(status), " ", html.dim(brief(part["args"], 80))]
            label += [" ", shorten(part["error"], 120)] if part.get("error") else []
            shown.append(html.fold(label, html.value({"Arguments": part["args"]} | result, 4000)))
        elif part["type"] == "error":
            shown.append(html.note(part["message"], "bad"))
    return html.tag("div", *shown)


def proposal_html(proposal: Proposed, live: bool) -> html.Markup:
    title = html.heading("Proposal ", html.badge(proposal.status), " ", html.mode(live))
    parts = [title, requests.as_html(gates.proposal_request(proposal.body))]
    if proposal.status == "applied":
        parts.append(
            html.tag("div", html.heading("Result"), html.value(proposal.result))
            if live
            else html.note("Offline, the tool does not run.")
        )
    return html.tag("div", *parts, html.note(proposal.reason) if proposal.reason else "", cls="na-box")


def as_text(stream: Sequence[Data]) -> str:
    lines = []
    for part in _merged(stream):
        if part["type"] == "message_delta":
            lines.append(part["text"])
        elif part["type"] == "tool_result":
            lines.append(
                f"[{part['tool']}] {brief(part['args'])} -> {brief(part['data']) if part['ok'] else part['error']}"
            )
        elif part["type"] == "error":
            lines.append(f"[error] {part['message']}")
    return printable("\n".join(lines))
