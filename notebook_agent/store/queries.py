"""Questions about the whole store: which runs there are, and what was decided."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from notebook_agent.engine import each
from notebook_agent.engine.events import Decided, Endorsed, Heard, Started
from notebook_agent.errors import StoreError
from notebook_agent.store import codec, families, liveness
from notebook_agent.store.database import Database
from notebook_agent.store.payloads import Unpacker

_IS_LISTED = "runs.kind != 'trial'"  # There are thousands of those, and nobody has to do anything about one.
_MOST_COMPARED = 1000


class RunSummary(NamedTuple):
    run_id: str
    name: str
    kind: str
    key: str | None
    status: str
    step: str | None
    created: float | None = None
    updated: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Decision(NamedTuple):
    run_id: str
    name: str
    event: Decided
    at: float | None = None


def find(database: Database, reference: str) -> str | None:
    """The run with this id, or the one that holds the request with this id."""
    if not reference.isascii():
        return None
    query = "SELECT id FROM runs WHERE id = ? UNION ALL SELECT run FROM requests WHERE id = ?"
    return next((str(row[0]) for row in database.read(query, (reference, reference))), None)


def exists(database: Database, run: str) -> bool:
    return bool(database.read("SELECT 1 FROM runs WHERE id = ?", (run,)))


def kind(database: Database, run: str) -> str:
    return str(database.read("SELECT kind FROM runs WHERE id = ?", (run,))[0][0])


def latest(database: Database, name: str) -> str | None:
    rows = database.read(f"SELECT id FROM runs WHERE name = ? AND {_IS_LISTED} ORDER BY created DESC LIMIT 1", (name,))
    return str(rows[0][0]) if rows else None


def queued_keys(database: Database, names: Sequence[str]) -> set[str]:
    query = "SELECT record_key FROM runs WHERE name = ? AND status = 'queued'"
    return {key for name in names for (key,) in database.read(query, (name,))}


def runs_with_keys(database: Database, name: str, keys: Collection[str]) -> list[str]:
    """Return the runs of a pipeline that have one of these keys, newest first."""
    query = "SELECT id, record_key FROM runs WHERE name = ? ORDER BY created DESC"
    return [run for run, key in database.read(query, (name,)) if key in keys]


def twins_that_began_a_write(database: Database, name: str, run: str) -> list[str]:
    """Return the other runs that started exactly as this one did, and have begun a write, newest first.

    It looks only among the pipeline's latest runs that have no key, so a large store is no slower.
    """
    query = (
        "SELECT id FROM (SELECT id, created FROM runs WHERE name = ? AND record_key IS NULL "
        f"ORDER BY created DESC LIMIT {_MOST_COMPARED}) AS latest CROSS JOIN events ON run = id AND seq = 0 "
        "WHERE id != ? AND replace(body, id, '') = "
        "(SELECT replace(own.body, own.run, '') FROM events AS own WHERE own.run = ? AND own.seq = 0) "
        "AND EXISTS (SELECT 1 FROM events AS later WHERE later.run = id AND later.kind = 'began') ORDER BY created DESC"
    )
    return [twin for (twin,) in database.read(query, (name, run, run))]


def runs_before_receipts(database: Database) -> set[str]:
    """Return the runs whose batches kept no receipt for a file of results."""
    return {run for (run,) in database.read("SELECT id FROM runs WHERE predates_receipts = 1")}


def runs(database: Database) -> list[RunSummary]:
    rows = database.read(
        "SELECT id, name, kind, key, status, step, created, updated, input_tokens, output_tokens, "
        "CASE WHEN NOT EXISTS (SELECT 1 FROM reservations WHERE run = id) THEN cost END, "
        f"expires_at, holder, host, pid, until FROM runs WHERE {_IS_LISTED} ORDER BY created, rowid"
    )
    found, parents = [], {parent for (parent,) in database.read("SELECT DISTINCT parent FROM children")}
    for *values, expires_at, holder, host, pid, until in rows:
        run = RunSummary(*values)
        if liveness.is_alive(database, holder, host, pid, until):
            run = run._replace(status="running")
        elif run.status == "waiting" and expires_at and expires_at < database.now():
            run = run._replace(status="ready" if run.kind == "chat" else "skipped")
        elif run.status == "waiting" and run.run_id in parents:
            run = run._replace(status=each.status_of_parent(families.child_statuses(database, run.run_id)))
        found.append(run)
    return found


def openings(database: Database) -> Iterator[tuple[str, Started | Heard]]:
    """How each run of a pipeline started, and each chat's first message. A run that cannot be read is left out."""
    rows = database.read(
        "SELECT run, format, events.kind, body FROM runs JOIN events ON run = id AND seq = CASE runs.kind "
        "WHEN 'chat' THEN (SELECT min(seq) FROM events WHERE run = id AND events.kind = 'heard') ELSE 0 END "
        f"WHERE {_IS_LISTED} ORDER BY runs.rowid"
    )
    unpacker = Unpacker(database)
    for run, version, kind, body in rows:
        with suppress(StoreError):
            event = codec.decode(codec.Row(version, kind, "", unpacker.unpack(body)))
            if isinstance(event, Started | Heard):
                yield run, event


_WAS_TAKEN = (
    "coalesce((SELECT later.kind FROM events AS later WHERE later.run = events.run AND later.seq > events.seq "
    "AND later.kind IN ('decided', 'rewrite_failed') ORDER BY later.seq LIMIT 1), '') != 'rewrite_failed'"
)


def decisions(database: Database) -> list[Decision]:
    """Return the decisions, oldest first, with the approvals that were short of a quorum."""
    rows = database.read(
        "SELECT run, name, format, events.kind, events.step, at, body FROM events JOIN runs ON runs.id = run "
        f"WHERE events.kind IN ('decided', 'endorsed') AND {_WAS_TAKEN} ORDER BY at, seq"
    )
    found, unpacker = [], Unpacker(database)
    for run, name, version, kind, step, at, body in rows:
        event = codec.decode(codec.Row(version, kind, step, unpacker.unpack(body)))
        assert isinstance(event, Decided | Endorsed)
        found.append(Decision(run, name, event.approval if isinstance(event, Endorsed) else event, at))
    return found


class Waiting(NamedTuple):
    place: int  # In the order in which the runs began.
    run_id: str
    kind: str
    key: str | None
    since: float


_WAITS = (
    "status = 'waiting' AND coalesce(expires_at, 1e99) >= ? AND NOT EXISTS (SELECT 1 FROM children WHERE parent = id)"
)


def waiting(database: Database, name: str | None, after: int, most: int) -> list[Waiting]:
    """The runs and chats that have a request of their own, oldest first."""
    query = (
        "SELECT rowid, id, kind, record_key, updated FROM runs "
        f"WHERE {_WAITS} AND name = coalesce(?, name) AND rowid > ? ORDER BY rowid LIMIT ?"
    )
    return [Waiting(*row) for row in database.read(query, (database.now(), name, after, most))]
