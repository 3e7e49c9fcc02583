"""The remains of erased runs, by job. A key may be a person's address, so it is kept only as a salted hash."""

from __future__ import annotations

import json
import os
import sqlite3
from collections.abc import Callable, Sequence

from notebook_agent.base.values import digest
from notebook_agent.engine import jobs, remains
from notebook_agent.engine.state import State
from notebook_agent.store import codec
from notebook_agent.store.database import Database


def keep(
    connection: sqlite3.Connection, state: State, job_key: str, began: float, is_private: Callable[[str], bool]
) -> None:
    if not (events := remains.of_run(state, os.urandom(8).hex(), is_private)):
        return
    if (row := connection.execute("SELECT value FROM salt").fetchone()) is None:
        connection.execute("INSERT INTO salt VALUES (?)", row := (os.urandom(16).hex(),))
    job, body = (
        digest([row[0], state.start.name, jobs.spellings(job_key)[0]]),
        json.dumps(list(map(codec.encode, events))),
    )
    connection.execute("INSERT INTO erased VALUES (?, ?, ?, ?)", (job, state.start.id, began, body))


def of_job(database: Database, name: str, spellings: Sequence[str]) -> list[tuple[float, State]]:
    """Each with the time at which it began."""
    found = []
    for (salt,) in database.read("SELECT value FROM salt"):
        query, decoder = "SELECT began, events FROM erased WHERE job = ? ORDER BY began", codec.Decoder()
        for began, body in database.read(query, (digest([salt, name, spellings[0]]),)):
            found.append((began, remains.as_state([decoder.decode(codec.Row(*row)) for row in json.loads(body)])))
    return found
