"""What a card shows of a file: a page or the image at a bounded size, or the start of its text."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace

from notebook_agent.base import file_value
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data, files_in
from notebook_agent.base.wording import count, shorten
from notebook_agent.engine.events import Asked
from notebook_agent.views import html

MOST_SHOWN = 4
_EXCERPT_CHARS = 2_000
# Apart from the shared sheet, which is in the saved outputs that nbval compares.
_STYLE = (
    ".na-beside{display:flex;flex-wrap:wrap;gap:0 24px}.na-beside>div{flex:1 1 22em;min-width:0}"
    ".na .na-files img{max-width:100%;max-height:44em;border:1px solid #8886}"
    ".na-files .na-box{white-space:pre-wrap;max-height:30em;overflow:auto}"
)


@dataclass(frozen=True, slots=True)
class Preview:
    """It has one of `image`, `excerpt` and `error`. All but `image` is the user's text, and must be escaped."""

    name: str
    pages: int = 1
    page: int = 1
    image: str = ""  # A data URI of a JPEG that we made, of 270,000 characters at most.
    excerpt: str = ""
    error: str = ""

    @property
    def caption(self) -> str:
        return self.name + (f", page {self.page} of {self.pages}" if self.pages > 1 else "")


def preview(file: File, page: int = 1) -> Preview:
    """Return a preview of one page of the file, or one that says why there is none.

    It never raises. A page past either end gives the nearest.
    """
    try:
        with file_value.reading(file) as content:
            pages = content.facts.pages
            shown = Preview(file.name, pages, max(1, min(page, pages)))
            if content.facts.format.kind == "text":
                return replace(shown, excerpt=shorten(content.pages()[0].text, _EXCERPT_CHARS))
            encoded = base64.b64encode(content.picture(shown.page)).decode()
            return replace(shown, image=f"data:image/jpeg;base64,{encoded}")
    except Unfit as error:
        return Preview(file.name, error=str(error))


def of_request(asked: Asked, data: Data | None = None) -> list[File]:
    """Return the request's files, each once: first those that the writes get, then the others in the run `data`."""
    written = [[write.all_args, write.preview] for write in asked.writes]
    return list(dict.fromkeys(files_in([written, asked.draft, data])))


def beside(words: html.Markup, files: Sequence[File]) -> html.Markup:
    """Lay out the words beside the files: the first few as figures, and the others by name."""
    parts = [_figure(preview(file)) for file in files[:MOST_SHOWN]]
    if others := [file.name for file in files[MOST_SHOWN:]]:
        parts.append(html.dim(f"and {count(len(others), 'more file')}: {shorten(', '.join(others), 500)}"))
    style = html.tag("style", html.Markup(_STYLE))
    return html.tag("div", style, words, html.tag("div", *parts, cls="na-files"), cls="na-beside")


def _figure(shown: Preview) -> html.Markup:
    if shown.error:
        body = html.note(shown.error, "bad")
    else:
        body = html.image(shown.image, shown.caption) if shown.image else html.tag("div", shown.excerpt, cls="na-box")
    return html.tag("div", html.heading(shown.caption), body)
