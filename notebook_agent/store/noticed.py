"""Which notices have been sent. One is claimed before it is sent, so that two processes never both send it."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from notebook_agent.store.database import Database


class Claim(NamedTuple):
    run: str
    notice: str


def claim(database: Database, wanted: Sequence[Claim]) -> list[Claim]:
    """Those that nobody had."""

    def work(connection: sqlite3.Connection) -> list[Claim]:
        return [
            each for each in wanted if connection.execute("INSERT OR IGNORE INTO noticed VALUES (?, ?)", each).rowcount
        ]

    return database.write(work)


def release(database: Database, claims: Sequence[Claim]) -> None:
    database.write(
        lambda connection: connection.executemany("DELETE FROM noticed WHERE run = ? AND notice = ?", claims)
    )
