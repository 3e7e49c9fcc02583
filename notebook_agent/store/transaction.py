"""What the store's functions run their SQL on. Their signatures say which of the two they need.

One that takes a `Transaction` is atomic with the rest of its caller's work, and no other writer comes between its
statements. One that takes a `Reader` only reads. Given the database, it sees what has been committed, so a check that
guards a write must be given that write's transaction.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from notebook_agent.engine.events import Event
from notebook_agent.engine.safety.record import Footprint


@dataclass(frozen=True)
class Decoded:
    """Values that many runs of a store have in common, by their stored text. Each is decoded and kept once."""

    definitions: dict[str, Event] = field(default_factory=dict)
    footprints: dict[str, Footprint] = field(default_factory=dict)


class Reader(Protocol):
    """The database, or a transaction on it."""

    path: Path
    decoded: Decoded

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]: ...


class Transaction:
    """Is handed to the work of `Database.write`, and cannot be used once that has ended."""

    def __init__(self, connection: sqlite3.Connection, path: Path, decoded: Decoded) -> None:
        self.path, self.decoded = path, decoded
        self.stored_pieces: set[str] = set()  # See `payloads.pack`.
        self._connection, self._has_ended = connection, False

    def __enter__(self) -> Transaction:
        return self

    def __exit__(self, *_: object) -> None:
        self._has_ended = True

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._open().execute(query, parameters).fetchall()

    def read_one(self, query: str, parameters: Sequence[Any] = ()) -> Any:
        """Return the first row, or None."""
        return self._open().execute(query, parameters).fetchone()

    def scan(self, query: str) -> Iterator[Any]:
        """Give the rows one by one, where all of them may not fit in memory."""
        return self._open().execute(query)

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        """Run a statement, and return how many rows it has changed."""
        return self._open().execute(statement, parameters).rowcount

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._open().executemany(statement, rows)

    def _open(self) -> sqlite3.Connection:
        if self._has_ended:
            raise RuntimeError("a transaction was used after its end")
        return self._connection
