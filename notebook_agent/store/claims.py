"""The table of `once` keys. Who may take one is decided in engine/writes.py."""

from __future__ import annotations

import sqlite3
from typing import Any

from notebook_agent.engine.event_fields import OnceClaim
from notebook_agent.engine.writes import HeldClaim, Outcome
from notebook_agent.store import liveness, payloads

_STORED: dict[Outcome, str] = {"in_doubt": "started", "raised": "raised", "made": "done"}
_OUTCOMES = {stored: outcome for outcome, stored in _STORED.items()}


def holder(connection: sqlite3.Connection, unpacker: payloads.Unpacker, claim: OnceClaim) -> HeldClaim | None:
    row = connection.execute("SELECT run, args, state, result FROM claims WHERE claim = ?", (claim.name,)).fetchone()
    if row is None:
        return None
    run, arguments, state, result = row
    result = None if result is None else unpacker.unpack(result)
    return HeldClaim(run, arguments, _OUTCOMES[state], result, liveness.is_driven(connection, run))


def take(connection: sqlite3.Connection, run: str, claim: OnceClaim) -> None:
    row = claim.name, claim.arguments, run, _STORED["in_doubt"]
    connection.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, NULL)", row)


def settle(connection: sqlite3.Connection, run: str, claim: OnceClaim, outcome: Outcome | None, result: Any) -> None:
    """With no outcome the write did not happen, and the key is free again."""
    ours = "claim = ? AND run = ? AND state != 'done'"
    if outcome is None:
        connection.execute(f"DELETE FROM claims WHERE {ours}", (claim.name, run))
    else:
        values = _STORED[outcome], payloads.pack(connection, result), claim.name, run
        connection.execute(f"UPDATE claims SET state = ?, result = ? WHERE {ours}", values)
