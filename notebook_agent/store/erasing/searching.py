"""Looks for a text in values, in events and in files."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from notebook_agent.base import files
from notebook_agent.base.file_value import File, text_layer
from notebook_agent.base.values import Frame
from notebook_agent.errors import Error
from notebook_agent.store.erasing.spelling import Match, Phrase, base64_parts

# These fields of our own could hold a number by chance.
_OURS = (
    "id",
    "hash",
    "code",
    "reach",
    "limits",
    "follows",
    "supersedes",
    "parent",
    "reuse_key",
    "reservation",
    "expires_at",
    "seconds",
    "cost",
)
_TEXTS_REMEMBERED = 4096  # Runs repeat their definitions, and a run's events repeat its input.


class Unread(Match):
    """A picture, a scan or another file that cannot all be read, so it may hold the text. `words` is its name."""


class Search:
    """Each method returns a whole match if there is one, or else an `Unread`, or else a near match, or else None."""

    def __init__(self, text: str) -> None:
        self._phrase = Phrase(text)
        self.in_text = lru_cache(_TEXTS_REMEMBERED)(self._in_text)
        self._files: dict[File, Match | None] = {}

    def in_value(self, value: Any) -> Match | None:
        if isinstance(value, str | int | float):
            return self.in_text(str(value))
        if isinstance(value, File):
            return _best([self.in_text(value.name), self._in_file(value)])
        if isinstance(value, Frame):
            return self.in_value(value.body)
        if isinstance(value, dict):
            return self.in_value([*value, *value.values()])
        if isinstance(value, list | tuple):
            return _best(map(self.in_value, value))
        if dataclasses.is_dataclass(value):
            return self.in_value([getattr(value, it.name) for it in dataclasses.fields(value) if it.name not in _OURS])
        return None

    def in_path(self, path: Path) -> Match | None:
        return self.in_content(path.name, path.read_bytes())

    def in_content(self, name: str, raw: bytes) -> Match | None:
        return self._in_file(File(raw, name=name)) if name.lower().endswith(".pdf") else self._in_bytes(name, raw)

    def _in_text(self, text: str) -> Match | None:
        return _best([self._phrase.find(text), *map(self._in_mail_part, base64_parts(text))])

    def _in_mail_part(self, raw: bytes) -> Match | None:
        if not raw.startswith(b"%PDF"):
            return self._in_bytes("an attachment", raw)
        as_pdf = self.in_content("attachment.pdf", raw)
        return _best([as_pdf, self._in_bytes("attachment.pdf", raw)]) if isinstance(as_pdf, Unread) else as_pdf

    def _in_file(self, file: File) -> Match | None:
        if file not in self._files:
            found, unread = [], Unread(file.name, is_whole=False)
            try:
                found.append(self.in_text(text_layer(file)))
                if is_whole(in_bytes := self._in_bytes(file.name, file.bytes)):
                    found.append(in_bytes)
                found.append(unread if file.scanned_pages else None)
            except Error:
                found.append(unread)
            self._files[file] = _best(found)
        return self._files[file]

    def _in_bytes(self, name: str, raw: bytes) -> Match | None:
        text = files.decode_loosely(raw)
        match = self._in_text(text)
        return match if is_whole(match) or "\0" not in text.rstrip("\0") else Unread(name, is_whole=False)


def is_whole(match: Match | None) -> bool:
    return match is not None and match.is_whole


def _best(matches: Iterable[Match | None]) -> Match | None:
    near = None
    for match in matches:
        if is_whole(match):
            return match
        near = match if isinstance(match, Unread) else near or match
    return near
