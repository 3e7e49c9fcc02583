"""The pieces of every HTML view. All text from users and models is escaped here, and nowhere else."""

from __future__ import annotations

import html
import re
from collections.abc import Iterable, Sequence
from typing import Any

from notebook_agent.base.file_value import File
from notebook_agent.base.values import Frame, preview
from notebook_agent.base.wording import printable, shorten
from notebook_agent.views import word_changes

# Colours are see-through tints over the theme's own, so one sheet suits light and dark.
_STYLE = (
    ".na{color:var(--jp-content-font-color1,inherit);font:13px/1.5 var(--jp-ui-font-family,system-ui,sans-serif);"
    "max-width:60em;overflow-wrap:anywhere}"
    ".na.na table{border-collapse:collapse;margin:4px 0;table-layout:auto;font-size:inherit;color:inherit}"
    ".na.na.na tr{background:none}"
    ".na.na th,.na.na td{text-align:left;vertical-align:top;padding:3px 14px 3px 0;max-width:none;white-space:pre-wrap;"
    "line-height:1.5;border-bottom:1px solid #8883}"
    ".na.na th{font-weight:600;white-space:pre}.na summary{cursor:pointer}.na details>div{margin-left:1.2em}"
    ".na-wide{overflow-x:auto;overflow-wrap:normal}.na-long{min-width:22em;overflow-wrap:anywhere}"
    ".na:has(.na-wide){max-width:none}"
    ".na-text{white-space:pre-wrap}.na-dim{opacity:.75}.na-head{font-weight:600;margin-top:8px}"
    ".na-box{border:1px solid #8886;border-radius:6px;padding:8px 12px;margin:4px 0}"
    ".na-note{border-left:3px solid #888;padding:3px 8px;margin:4px 0;white-space:pre-wrap}"
    ".na-badge{border-radius:9px;padding:1px 8px;font-size:12px;font-weight:600;white-space:nowrap}"
    ".na-plain{background:#8883}.na-good,.na ins{background:#2da44e40}.na-bad,.na del{background:#e5484d48}"
    ".na-warn{background:#e0a00048}.na-info{background:#2b7fff38}"
)
_TONES = {
    "good": ("completed", "approved", "passed", "applied", "caught"),
    "bad": ("failed", "in_doubt", "LIVE", "survived", "error", "not reached"),
    "warn": ("waiting", "held", "queued", "pending", "proposed", "refused", "not ok", "warning"),
    "info": ("fixtures", "running", "adjusted"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
MOST_CHARS = 20_000


class Markup(str):
    """HTML of ours. Any other string is text."""


def escape(text: object) -> Markup:
    return text if isinstance(text, Markup) else Markup(html.escape(printable(str(text))))


def tag(name: str, *children: object, cls: str = "") -> Markup:
    attribute = f' class="{cls}"' if cls else ""
    return Markup(f"<{name}{attribute}>{''.join(map(escape, children))}</{name}>")


def page(*children: object) -> Markup:
    """Wrap the children in a styled block of HTML. The class names keep MathJax from reading $80-$120 as a formula."""
    return tag("div", tag("style", Markup(_STYLE)), *children, cls="na tex2jax_ignore mathjax_ignore")


def tone_of(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def badge(word: str) -> Markup:
    return tag("span", word, cls=f"na-badge na-{tone_of(word)}")


def mode(live: bool) -> Markup:
    return badge("LIVE" if live else "fixtures")


def progress(done: int, total: int) -> Markup:
    return Markup(f'<progress value="{done:d}" max="{total:d}"></progress>')


def note(text: str, tone: str = "plain") -> Markup:
    return tag("div", text, cls=f"na-note na-{tone}")


def heading(*children: object) -> Markup:
    return tag("div", *children, cls="na-head")


def dim(text: str) -> Markup:
    return tag("span", text, cls="na-dim")


def image(address: str, description: str) -> Markup:
    return Markup(f'<img src="{escape(address)}" alt="{escape(description)}">')


def fold(summary: Iterable[object], *children: object, unfolded: bool = False) -> Markup:
    inner = tag("summary", *summary) + tag("div", *children)
    return Markup(f"<details{' open' if unfolded else ''}>{inner}</details>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    head = tag("tr", *(tag("th", cell) for cell in header))
    whole = tag("table", head, *(tag("tr", *(tag("td", _roomy(cell)) for cell in row)) for row in rows))
    return tag("div", whole, cls="na-wide")


def _roomy(cell: object) -> object:
    """Mark a cell with long text as one that needs a wide column.

    Long text wraps in a wide column, and short words do not break to make room for it.
    """
    return tag("div", cell, cls="na-long") if len(re.sub("<[^<>]*>", "", str(cell))) > 30 else cell


def value(given: Any, most: int | None = MOST_CHARS) -> Markup:
    """A value laid out for reading: a mapping as rows, and text wrapped. With `most=None`, no text is cut."""
    if isinstance(given, dict) and given:
        return tag("table", *(tag("tr", tag("th", key), tag("td", value(item, most))) for key, item in given.items()))
    text = given if isinstance(given, str) else repr(given) if isinstance(given, Frame | File) else preview(given)
    return tag("div", text if most is None or isinstance(text, Markup) else shorten(text, most), cls="na-text")


def changes(old: Any, new: Any) -> Markup:
    """The new value, with the words that went and came marked."""
    if isinstance(old, dict) and isinstance(new, dict):
        return value({key: changes(old.get(key, ""), new.get(key, "")) for key in new | old}, None)
    runs = word_changes.between(*(side if isinstance(side, str) else preview(side) for side in (old, new)))
    return tag("span", *(words if name == "span" else tag(name, words) for name, words in runs))
