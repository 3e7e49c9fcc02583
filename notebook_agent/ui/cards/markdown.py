"""A model's Markdown as HTML that can neither run a script nor fetch anything."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

_SAFE_LINKS = ("https://", "http://", "mailto:")


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        """Whether the link is an http, https or mailto one.

        A relative link is refused too: it would act on the Jupyter server, with the reader's login.
        """
        return url.lower().startswith(_SAFE_LINKS)


# With images off, one shows as a link, and so its address learns nothing until a person clicks.
_PARSER = _Parser("js-default", {"html": False, "breaks": True}).disable("image")


def _prepare(tokens: Sequence[Token]) -> None:
    for token in tokens:
        if token.type == "link_open":
            token.attrs |= {"target": "_blank", "rel": "noopener noreferrer", "title": token.attrs["href"]}
        elif token.type == "fence":
            token.info = ""  # It would become a class, which the page around may act on.
        elif alignment := token.attrs.pop("style", None):  # A page's policy may forbid inline styles.
            token.attrs["data-align"] = str(alignment).removeprefix("text-align:")
        _prepare(token.children or ())


@lru_cache(maxsize=512)  # Each piece of a streamed reply draws the whole chat again.
def as_html(text: str) -> str:
    _prepare(tokens := _PARSER.parse(text))
    return str(_PARSER.renderer.render(tokens, _PARSER.options, {}))
