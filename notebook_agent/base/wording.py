"""Small pieces of the sentences in messages."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    found = get_close_matches(str(word)[:100].strip().lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[found[0]] if found else None


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, if one is near. It starts with a space."""
    return f' Did you mean "{match}"?' if (match := nearest(word, choices)) else ""


def suggest(word: object, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them. It starts with a space."""
    known = list(choices)
    if hint := did_you_mean(word, known):
        return hint
    if not known:
        return ""
    return f" Choose from: {', '.join(known[:20])}{', …' if len(known) > 20 else ''}."


def as_sentence(text: str) -> str:
    return text if text.endswith((".", "?")) else f"{text}."


def how_to_resolve(run: str) -> str:
    """Return the two commands that settle a write of this run, as a clause."""
    resolve = f"notebook-agent resolve {run}"
    return f"say `{resolve} --done` if it happened, or `{resolve} --retry` if it did not"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number} times")


def shorten(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"


def clip(text: str, most: int) -> str:
    """As `shorten`, where there is no room to say how much is left out."""
    return text if len(text) <= most else f"{text[:most]}…"


def storable(value: T) -> T | str:
    """Return the value, with each lone surrogate escaped if it is text.

    Arrow's strings and widgets refuse half a surrogate pair, which a model can write.
    """
    is_odd = isinstance(value, str) and not value.isascii()
    return str(value).encode("utf-8", "backslashreplace").decode() if is_odd else value


def printable(text: str) -> str:
    """Spell out the characters that could move a terminal's cursor or reorder what a reviewer reads."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def dollars(amount: float) -> str:
    """Write an amount with its cents. One under ten cents gets four decimals."""
    return f"${amount:,.4f}" if 0.00005 <= amount < 0.1 else f"${abs(amount):,.2f}"
