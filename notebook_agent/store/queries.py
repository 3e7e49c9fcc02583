"""Questions about the whole store: which runs there are, and what was decided."""

from __future__ import annotations

import time

from notebook_agent.base.values import Data, Frame
from notebook_agent.store import leases
from notebook_agent.store.database import Database, unpack


def find(database: Database, reference: str) -> str | None:
    """The run with this id, or the one that holds the request with this id."""
    if not reference.isascii():
        return None
    query = "SELECT id FROM runs WHERE id = ?1 UNION ALL SELECT run FROM requests WHERE id = ?1"
    return next((str(row[0]) for row in database.read(query, (reference,))), None)


def kind(database: Database, run: str) -> str:
    return str(database.read("SELECT kind FROM runs WHERE id = ?", (run,))[0][0])


def latest(database: Database, name: str) -> str | None:
    rows = database.read("SELECT id FROM runs WHERE name = ? ORDER BY created DESC LIMIT 1", (name,))
    return str(rows[0][0]) if rows else None


def by_key(database: Database, name: str, key: str, fingerprint: str) -> str | None:
    query = "SELECT id FROM runs WHERE name = ? AND key = ? AND fingerprint = ? ORDER BY rowid DESC LIMIT 1"
    return next((str(row[0]) for row in database.read(query, (name, key, fingerprint))), None)


def keys(database: Database, name: str) -> set[str]:
    return {key for (key,) in database.read("SELECT key FROM runs WHERE name = ?", (name,))}


def writes_under_key(database: Database, name: str, key: str) -> list[tuple[str, str, bool]]:
    """Each write that began in a run of this key: the run, the action, and whether that run is in doubt."""
    rows = database.read(
        "SELECT DISTINCT id, json_extract(body, '$.action'), status = 'in_doubt' FROM runs JOIN events ON run = id "
        "WHERE name = ? AND key = ? AND events.kind = 'began' AND json_extract(body, '$.effect') = 'write'",
        (name, key),
    )
    return [(run, action, bool(is_in_doubt)) for run, action, is_in_doubt in rows]


def runs(database: Database) -> list[Data]:
    names = (
        "run_id",
        "name",
        "kind",
        "key",
        "status",
        "step",
        "created",
        "updated",
        "input_tokens",
        "output_tokens",
        "cost",
    )
    rows = database.read(
        "SELECT id, name, kind, key, status, step, created, updated, input_tokens, output_tokens, "
        "CASE WHEN id NOT IN (SELECT run FROM reservations) THEN cost END, "
        "expires_at, holder, host, pid, until FROM runs ORDER BY created"
    )
    found = []
    for *values, expires_at, holder, host, pid, until in rows:
        run = dict(zip(names, values, strict=True))
        if leases.is_alive(holder, host, pid, until):
            run["status"] = "running"
        elif run["status"] == "waiting" and expires_at and expires_at < time.time():
            run["status"] = "ready" if run["kind"] == "chat" else "skipped"
        found.append(run)
    return found


def decisions(database: Database) -> list[tuple[str, str, str, Data]]:
    """Each decision as its run, the run's name, the step and the event's body."""
    rows = database.read(
        "SELECT run, name, events.step, at, body FROM events JOIN runs ON runs.id = run "
        "WHERE events.kind = 'decided' ORDER BY at"
    )
    frames: dict[str, Frame] = {}
    return [(run, name, step, {"at": at} | unpack(database, body, frames)) for run, name, step, at, body in rows]
