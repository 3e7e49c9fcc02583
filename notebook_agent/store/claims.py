"""The table of `once` keys. Who may take one is decided in engine/writes.py."""

from __future__ import annotations

import sqlite3
from typing import Any

from notebook_agent.engine import once
from notebook_agent.engine.event_fields import OnceClaim
from notebook_agent.engine.once import HeldClaim, Outcome
from notebook_agent.store import liveness, payloads
from notebook_agent.store.database import Database

_STORED: dict[Outcome, str] = {"in_doubt": "started", "raised": "raised", "made": "done"}
_OUTCOMES = {stored: outcome for outcome, stored in _STORED.items()}


def holder(connection: sqlite3.Connection, unpacker: payloads.Unpacker, claim: OnceClaim) -> HeldClaim | None:
    query, held = "SELECT run, args, state, result FROM claims WHERE claim = ?", []
    for name in claim.names:
        for run, arguments, state, packed in connection.execute(query, (name,)).fetchall():
            result = None if packed is None else unpacker.unpack(packed)
            held.append(HeldClaim(run, arguments, _OUTCOMES[state], result, liveness.is_driven(connection, run)))
    return once.deciding(claim, held)


def look_up(database: Database, claim: OnceClaim) -> HeldClaim | None:
    """The holder as of now, for showing. It takes no lock, and leaves out the result."""
    query = "SELECT run, args, state FROM claims WHERE claim = ?"
    rows = [row for name in claim.names for row in database.read(query, (name,))]
    return once.deciding(claim, (HeldClaim(run, arguments, _OUTCOMES[state]) for run, arguments, state in rows))


def take(connection: sqlite3.Connection, run: str, claim: OnceClaim) -> None:
    rows = [(name, claim.arguments, run, _STORED["in_doubt"]) for name in claim.names]
    connection.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, NULL)", rows)


def settle(connection: sqlite3.Connection, run: str, claim: OnceClaim, outcome: Outcome | None, result: Any) -> None:
    """With no outcome the write did not happen, and the key is free again."""
    ours = "claim = ? AND run = ? AND state != 'done'"
    if outcome is None:
        connection.executemany(f"DELETE FROM claims WHERE {ours}", [(name, run) for name in claim.names])
    else:
        packed = payloads.pack(connection, result)
        rows = [(_STORED[outcome], packed, name, run) for name in claim.names]
        connection.executemany(f"UPDATE claims SET state = ?, result = ? WHERE {ours}", rows)


def steps_that_claimed(database: Database, pipeline: str) -> set[str]:
    query = (
        "SELECT DISTINCT events.step FROM claims JOIN runs ON id = claims.run JOIN events ON events.run = id "
        "WHERE name = ? AND events.kind = 'began'"
    )
    return {step for (step,) in database.read(query, (pipeline,))}
