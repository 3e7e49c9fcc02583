"""Edits a person's file in place: its encoding, byte order mark, line ends and layout stay."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_JSON_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\],]')


class SourceText(NamedTuple):
    raw: bytes
    text: str  # With the file's own line ends.
    mark: bytes
    encoding: str

    @classmethod
    def read(cls, path: Path, label: str, most: int) -> SourceText:
        raw = files.read_bytes(path, label, most)
        files.decode(raw, label)  # Refuses what is not text, or is in the middle of a merge.
        mark, encoding = next((each for each in _MARKS if raw.startswith(each[0])), (b"", json.detect_encoding(raw)))
        return cls(raw, raw[len(mark) :].decode(encoding), mark, encoding)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "backslashreplace")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice]) -> str:
    for start, end, new in sorted(splices, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def line_end(text: str) -> str:
    found = re.search(r"\r\n?|\n", text)
    return found[0] if found else "\n"


class JsonString(NamedTuple):
    """A string in a JSON text. `path` leads to it, or for a key to its object. It leaves out places in arrays."""

    path: tuple[str, ...]
    value: str
    is_key: bool
    start: int
    end: int

    def becomes(self, value: str) -> Splice:
        return Splice(self.start, self.end, json.dumps(value, ensure_ascii=False))


def json_strings(text: str) -> Iterator[JsonString]:
    """The strings of a valid JSON text."""
    keys: list[str | None] = []  # For each open object its latest key, and None for each open array.
    expects_key = False
    for token in _JSON_TOKEN.finditer(text):
        match token[0]:
            case "{" | "[":
                expects_key = token[0] == "{"
                keys.append("" if expects_key else None)
            case "}" | "]":
                keys.pop()
            case ",":
                expects_key = keys[-1] is not None
            case quoted:
                value = json.loads(quoted)
                path = tuple(key for key in (keys[:-1] if expects_key else keys) if key is not None)
                yield JsonString(path, value, expects_key, token.start(), token.end())
                if expects_key:
                    keys[-1], expects_key = value, False
