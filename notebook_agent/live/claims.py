"""`once`: a write claims its key across all runs before it starts."""

from __future__ import annotations

import json
import sqlite3

from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Failure, Result
from notebook_agent.live import leases
from notebook_agent.live.database import Database, pack, unpack
from notebook_agent.live.ledger import Wait
from notebook_agent.spec.values import Data, digest, untyped


def claim(database: Database, connection: sqlite3.Connection, run: str, entry: Data) -> Result | Failure | None:
    """None if the write may start."""
    name, args = digest(entry["claim"]), entry["arguments"]
    row = connection.execute("SELECT args, run, state, result FROM claims WHERE claim = ?", (name,)).fetchone()
    is_new_job = row and row[2] == "done" and row[0] != args and not entry["once"] and _differ(connection, run, row[1])
    if row is None or is_new_job or (row[2] == "raised" and entry["again"]):
        connection.execute("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, 'started', NULL)", (name, args, run))
        return None
    earlier_args, owner, state, result = row
    what = f"{entry['action']} for " + (f'once key "{entry["once"]}"' if entry["once"] else "this key")
    if state == "done":
        if earlier_args == args:
            return Result(unpack(database, result, {}), {"source": "live", "deduplicated": True})
        fix = "Use another key if this is a different job"
        if not entry["once"]:
            fix += f", or repeat the write with `resume {run} --again`"
        return Failure(f"{what} already ran with different arguments, in run {owner}. {fix}", "blocked")
    if state == "raised":
        fix = f"Find out, then say `resolve {owner} --done` or `--retry`; or resume this run with --again"
        return Failure(f"{what} raised in run {owner}, and may have had its effect. {fix}", "blocked")
    if owner != run and leases.is_driven(connection, owner):
        return Wait(f"{what} is still under way in run {owner}. Resume this run when that one has ended", "blocked")
    fix = f"Find out whether it happened, say `resolve {owner} --done` or `--retry`, and resume this run"
    return Failure(f"{what} is in doubt in run {owner}. {fix}", "blocked")


def _differ(connection: sqlite3.Connection, *runs: str) -> bool:
    """Whether two runs' inputs disagree on a name that both have. An added column makes no new job."""
    query = "SELECT json_extract(body, '$.data') FROM events WHERE run = ? AND seq = 0"
    a, b = (untyped(json.loads(connection.execute(query, (run,)).fetchone()[0])) for run in runs)
    return any(a[name] != b[name] for name in a.keys() & b.keys())


def settle(connection: sqlite3.Connection, run: str, entry: Data, ending: Event) -> None:
    """Record how the claimed write ended, or what a person said of it."""
    body, where = ending.body, (digest(entry["claim"]), run)
    if "output" in body or body.get("ok") or body.get("done"):
        result = pack(connection, body.get("output", body.get("data", body.get("value"))))
        connection.execute("UPDATE claims SET state = 'done', result = ? WHERE claim = ? AND run = ?", (result, *where))
    elif body.get("ran"):
        connection.execute("UPDATE claims SET state = 'raised' WHERE claim = ? AND run = ?", where)
    else:
        connection.execute("DELETE FROM claims WHERE claim = ? AND run = ? AND state != 'done'", where)
