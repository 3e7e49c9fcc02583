"""JSON as the store keeps it: each DataFrame, and each long text that rows share, is stored once.

A long string is cut into pieces at places that depend only on the text nearby. So two prompts that share their
instructions share those pieces, wherever a row's own words stand in them. In the stored JSON, a piece is its digest
between two marks. `json.dumps` escapes the mark, so it cannot come from a value.
"""

from __future__ import annotations

import base64
import hashlib
import json
import re
import sqlite3
import zlib
from collections.abc import Iterator
from typing import Any

from notebook_agent.base.values import FRAME_KEY, Data, Frame
from notebook_agent.store.database import Database, damaged

_MARK = "\x1f"
_LONG, _SHORTEST_PIECE, _LONGEST_PIECE = 512, 128, 512
_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_SENTENCE_END, _WORD_END = re.compile(r"(?<=\\n)|(?<=\. )"), re.compile(r"(?<= )")


def pack(connection: sqlite3.Connection, value: Any, is_shared: bool = False) -> str:
    """`is_shared` says that the whole value is likely to be stored again as it is."""
    pieces: dict[str, str] = {}

    def frame_reference(frame: Frame) -> Data:
        if not connection.execute("SELECT 1 FROM frames WHERE digest = ?", (frame.digest,)).fetchone():
            connection.execute("INSERT INTO frames VALUES (?, ?)", (frame.digest, json.dumps(frame.body)))
        return {FRAME_KEY: frame.digest}

    def reference(piece: str) -> str:
        if len(piece) < _SHORTEST_PIECE:
            return piece
        name = base64.b64encode(hashlib.sha256(piece.encode()).digest()[:15]).decode()
        pieces[name] = piece
        return f"{_MARK}{name}{_MARK}"

    def shortened(string: re.Match[str]) -> str:
        return string[0] if len(string[0]) < _LONG else "".join(map(reference, _pieces(string[0])))

    text = json.dumps(value, default=frame_reference, separators=(",", ":"))
    text = _STRING.sub(shortened, text) if len(text) >= _LONG else text
    text = reference(text) if is_shared else text
    if pieces:
        connection.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", pieces.items())
    return text


def _pieces(text: str) -> Iterator[str]:
    piece = ""
    for unit, rarity in _units(text):
        piece += unit
        if len(piece) >= _LONGEST_PIECE or (len(piece) >= _SHORTEST_PIECE and zlib.crc32(unit.encode()) % rarity == 0):
            yield piece
            piece = ""
    yield piece


def _units(text: str) -> Iterator[tuple[str, int]]:
    """Sentences and lines, or the words of a long one. One in so many of each ends a piece."""
    for sentence in _SENTENCE_END.split(text):
        if len(sentence) <= _LONG:
            yield sentence, 3
        else:
            for word in _WORD_END.split(sentence):
                yield from ((word[at : at + _LONG], 32) for at in range(0, len(word), _LONG))


class Unpacker:
    """Remembers what it has read, so that a run holds one copy of each frame."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._frames: dict[str, Frame] = {}

    def unpack(self, text: str) -> Any:
        try:
            text = self._whole(text)
            return json.loads(text, object_hook=self._with_frames if FRAME_KEY in text else None)
        except (ValueError, LookupError, TypeError) as error:
            raise damaged(f"a record is malformed ({error})") from None

    def _whole(self, text: str) -> str:
        while _MARK in text:
            parts = text.split(_MARK)
            query = "SELECT digest, body FROM texts WHERE digest IN (SELECT value FROM json_each(?))"
            pieces = dict(self._database.read(query, (json.dumps(parts[1::2]),)))
            parts[1::2] = [pieces[name] for name in parts[1::2]]
            text = "".join(parts)
        return text

    def _with_frames(self, value: Data) -> Any:
        if (digest := value.get(FRAME_KEY)) is None:
            return value
        if digest not in self._frames:
            ((body,),) = self._database.read("SELECT body FROM frames WHERE digest = ?", (digest,))
            self._frames[digest] = Frame(json.loads(body))
        return self._frames[digest]
