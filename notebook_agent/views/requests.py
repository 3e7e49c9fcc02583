"""What a person sees before they decide: the draft, and the writes that it guards."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import Data, Frame, preview, same
from notebook_agent.base.wording import printable
from notebook_agent.engine.events import Event
from notebook_agent.engine.state import State
from notebook_agent.engine.trace import DECIDED
from notebook_agent.views import html

_CHANGED = "This write has no approval as it now stands: its arguments, its code or its gate have changed."


def _title(write: Data) -> str:
    return f"A call of {write['action']}" if "preview" in write else f"Then {write['action']} writes"


def _terms(write: Data) -> str:
    terms = [f"only when {write['when']}"] if write.get("when") else []
    return ", ".join(terms + ([f"once for {write.get('key', write['once'])}"] if write.get("once") else []))


def _arguments(write: Data) -> Data:
    later = {
        "other arguments" if name == "**" else name: f"(not known yet: step {by} gives it)"
        for name, by in write["later"].items()
    }
    return dict(write["args"]) | later | dict.fromkeys(write.get("lacking", ()), "(missing: nothing has supplied it)")


def earlier_draft(state: State, asked: Event) -> Any:
    """The draft that this one rewrites, if any."""
    for event in reversed(state.current):
        if event.kind == "decided" and event.step == asked.step and event.body["id"] != asked.body["id"]:
            return event.body["draft"] if event.body["action"] == "adjust" else None
    return None


def as_html(asked: Event, before: Any = None) -> html.Markup:
    body = asked.body
    parts: list[object] = [html.note(warning, "warn") for warning in body.get("warnings") or ()]
    if "before" in body:
        parts.append(html.note(_CHANGED, "warn"))
    if body["draft"] is not None:
        parts += [html.heading("Draft"), html.value(body["draft"], None)]
        if before is not None:
            changed = (
                html.dim("The rewrite is the same.")
                if same(before, body["draft"])
                else html.changes(before, body["draft"])
            )
            parts.append(html.fold(["What the rewrite changed"], changed, unfolded=True))
    for write in body["guards"]:
        terms = _terms(write)
        parts.append(html.heading(_title(write), html.dim(f" ({terms})") if terms else ""))
        args = _arguments(write)
        if isinstance(body["draft"], dict):
            args = {
                name: html.dim("the draft above") if same(arg, body["draft"]) else arg for name, arg in args.items()
            }
        parts.append(html.value(args, None) if args else html.dim("no arguments"))
        if write.get("preview") is not None:
            parts += [html.heading("What it applies"), html.value(write["preview"], None)]
    if not body["guards"]:
        parts.append(html.tag("div", html.dim("No write follows this gate.")))
    return html.tag("div", *parts)


def decision_html(decided: Event) -> html.Markup:
    body = decided.body
    who = f" by {body['meter']['who']}" if body["meter"].get("who") else ""
    parts: list[object] = [
        html.tag(
            "div",
            html.tag("b", decided.step),
            " ",
            html.badge(DECIDED[body["action"]]),
            who,
            f": {body['text']}" if body["text"] else "",
        )
    ]
    if "edit" in body:
        parts += [html.heading("With this edit"), html.changes(body["original"], body["edit"])]
    return html.tag("div", *parts)


def _lines(value: Any, indent: str) -> list[str]:
    def flat(item: Any) -> str:
        return (str(item) if isinstance(item, str | Frame) else preview(item)).replace("\n", f"\n{indent}| ")

    if isinstance(value, dict) and value:
        return [f"{indent}{flat(key)}: {flat(item)}" for key, item in value.items()]
    return [indent + flat(value)]


def as_text(asked: Event) -> str:
    body = asked.body
    lines = [*(body.get("warnings") or ()), *([_CHANGED] if "before" in body else [])]
    if body["draft"] is not None:
        lines += ["Draft:", *_lines(body["draft"], "  ")]
    for write in body["guards"]:
        terms = _terms(write)
        lines += [f"{_title(write)}{f' ({terms})' if terms else ''}:", *_lines(_arguments(write), "  ")]
        if write.get("preview") is not None:
            lines += ["What it applies:", *_lines(write["preview"], "  ")]
    return printable("\n".join(lines))
