"""Finds many values in a text at once, in any letter case and through JSON escapes."""

from __future__ import annotations

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus

_ESCAPE = re.compile(r"""\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|\\["'\\/bfnrt]""")
_CONTROLS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))
_DEEPEST_ESCAPE = 3  # JSON in a reply that is quoted in an error.
_FOUND_INSIDE_WORDS = 5  # "Ann" is not in "planning", but "Smith" is in "jsmith".


class Span(NamedTuple):
    start: int
    end: int
    value: str


def folded(text: str) -> str:
    """Return the text in lower case, with its length unchanged."""
    return text.replace("İ", "i").lower().replace("ς", "σ")


def _spellings(value: str) -> set[str]:
    forms = {value, value.upper(), *(unicodedata.normalize(form, value) for form in ("NFC", "NFD"))}
    forms |= {html.escape(value), html.escape(value, quote=False), value.replace('"', '""'), " ".join(value.split())}
    for cased in (value, value.title()):
        forms |= {quote(cased, safe="", errors="replace"), quote_plus(cased, errors="replace")}
    if re.fullmatch(r"[1-9][0-9]{3,30}", value):
        forms.add(f"{int(value):,}")
    return set(map(folded, forms))


def _unescaped(text: str, places: Sequence[int]) -> tuple[str, list[int]]:
    """The text with one level of escapes undone, and where each character and the end are in the first text."""
    pieces: list[str] = []
    kept: list[int] = []
    at = 0
    for escape in _ESCAPE.finditer(text):
        if (letter := escape[0][1]) == "u":
            letter = bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", "surrogatepass")
        else:
            letter = _CONTROLS.get(letter, letter)
        pieces += [text[at : escape.start()], letter]
        kept += places[at : escape.start() + 1]
        at = escape.end()
    return "".join(pieces) + text[at:], [*kept, *places[at:]]


def _joins(a: str, b: str) -> bool:
    """Whether two characters are of one word or one number. Scripts with no letter case may have no spaces either."""
    return (a.isdigit() and b.isdigit()) or (a != a.upper() and b != b.upper())


class TextSearch:
    """`values` are folded, and not empty."""

    def __init__(self, values: Iterable[str]) -> None:
        listed = sorted(values)
        self._values = {form: value for value in listed for form in _spellings(value)}
        self._values |= {value: value for value in listed}
        lengths: dict[str, set[int]] = {}
        for form in self._values:
            lengths.setdefault(form[:3], set()).add(len(form))
        self._lengths = lengths  # By a value's first characters, so that 10,000 values cost little more than one.
        self._openings = sorted(set(map(len, lengths)))

    def find(self, text: str) -> list[Span]:
        """Return where the values are in the text: from the left, the longest first, and none inside another."""
        view = text
        places: Sequence[int] = range(len(text) + 1)
        every = list(self._in(view, places))
        for _ in range(_DEEPEST_ESCAPE):
            if not _ESCAPE.search(view):
                break
            view, places = _unescaped(view, places)
            every += self._in(view, places)
        chosen: list[Span] = []
        for found in sorted(every, key=lambda each: (each.start, -each.end)):
            if not chosen or found.start >= chosen[-1].end:
                chosen.append(found)
        return chosen

    def _in(self, view: str, places: Sequence[int]) -> Iterator[Span]:
        text = folded(view)
        for opening in self._openings:
            for start in range(len(text) - opening + 1):
                for length in self._lengths.get(text[start : start + opening], ()):
                    end = start + length
                    if end <= len(text) and (value := self._values.get(text[start:end])):
                        if _stands_alone(text, start, end) or (
                            len(value) >= _FOUND_INSIDE_WORDS and _has_letter(value)
                        ):
                            yield Span(places[start], places[end], value)


def _has_letter(value: str) -> bool:
    return any(map(str.isalpha, value))


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not _joins(text[max(start - 1, 0) : start], text[start]) and not _joins(text[end - 1], text[end : end + 1])
