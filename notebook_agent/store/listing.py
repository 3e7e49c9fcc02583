"""Sorts the store's records into the inbox's three lists, by what is stored and by who is driving them now."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Literal, NamedTuple

from notebook_agent.definitions.steps import GateStep
from notebook_agent.errors import StoreError
from notebook_agent.store import dialect, event_log, liveness
from notebook_agent.store.database import Database

# A run that is "asking" has a request of its own. Only its events tell whether an idle "chat" needs attention.
Standing = Literal["asking", "under_way", "attention", "done", "chat"]

_MOST_LOOKED_UP = 2000  # For more runs than this, reading the whole table is quicker.
_IN = "IN (SELECT value FROM json_each({}))"
_IS_DRIVEN = "{0}.holder IS NOT NULL AND {0}.id NOT " + _IN.format(":abandoned")
_IS_OPEN = "{0}.status = 'waiting' AND coalesce({0}.expires_at, 1e99) >= :now"
_HAS_ACTIVE_ITEM = f"""EXISTS (
    SELECT 1 FROM children CROSS JOIN runs AS item ON item.id = child WHERE parent = runs.id
    AND (item.status = 'queued' OR {_IS_OPEN.format("item")} OR {_IS_DRIVEN.format("item")}))"""
_HAS_EXPIRED = """(
    SELECT instr(body, '"action":"expire"') > 0 AND body NOT LIKE '{"meter":{"source":"person"%'
    FROM events WHERE run = runs.id AND +events.kind = 'decided' ORDER BY seq DESC LIMIT 1)"""
_STANDING = f"""CASE
    WHEN status = 'completed' THEN 'done'
    WHEN status = 'waiting' AND EXISTS (SELECT 1 FROM children WHERE parent = runs.id)
        THEN CASE WHEN {_IS_DRIVEN.format("runs")} OR {_HAS_ACTIVE_ITEM} THEN 'under_way' ELSE 'attention' END
    WHEN {_IS_OPEN.format("runs")} THEN 'asking'
    WHEN status = 'queued' OR {_IS_DRIVEN.format("runs")} THEN 'under_way'
    WHEN status = 'skipped' THEN CASE WHEN {_HAS_EXPIRED} THEN 'attention' ELSE 'done' END
    WHEN status = 'ready' AND kind = 'chat' THEN 'chat'
    ELSE 'attention' END"""
# A record is listed by its latest run. An earlier one is listed only while it has a request or a write left open.
_STANDS_FOR_RECORD = f"""(
    record_key IS NULL OR status = 'in_doubt' OR {_IS_OPEN.format("runs")} OR rowid IN (
        SELECT max(rowid) FROM runs WHERE kind = 'pipeline' AND record_key IS NOT NULL GROUP BY record_key, name))"""
_CONCERNS_PEOPLE = (
    f"(kind = 'pipeline' AND name {_IN.format(':names')} OR status = 'in_doubt' "
    "OR runs.id IN (SELECT run FROM requests))"
)


class Listed(NamedTuple):
    run_id: str
    name: str
    kind: str
    key: str | None
    updated: float
    standing: Standing


def listed(database: Database, among: Collection[str] | None = None) -> list[Listed]:
    """Return the runs that stand for the records, oldest first, or those of them that are `among` these ids.

    Trials are left out, and so are pipelines and chats that neither ask nor write, which are no reviewer's business.
    """
    leases = database.read("SELECT id, holder, host, pid, until FROM runs WHERE holder IS NOT NULL")
    values = {
        "abandoned": dialect.listed([run for run, *lease in leases if not liveness.is_alive(database, *lease)]),
        "now": database.now(),
        "names": dialect.listed(_pipelines_that_ask_or_write(database)),
    }
    chosen = ""
    if among is not None and len(among) <= _MOST_LOOKED_UP:
        chosen, values["among"] = f"AND id {_IN.format(':among')}", dialect.listed(among)
    query = (
        f"SELECT id, name, kind, record_key, updated, {_STANDING} FROM runs "
        f"WHERE kind != 'trial' {chosen} AND {_CONCERNS_PEOPLE} AND {_STANDS_FOR_RECORD} ORDER BY +rowid"
    )
    return [Listed._make(row) for row in database.read(query, values) if among is None or row[0] in among]


def _pipelines_that_ask_or_write(database: Database) -> list[str]:
    found = []
    latest = "SELECT id FROM runs WHERE name = names.name AND kind = 'pipeline' ORDER BY created DESC LIMIT 1"
    for name, run in database.read(f"SELECT name, ({latest}) FROM (SELECT DISTINCT name FROM runs) AS names"):
        with suppress(StoreError):
            if not any(
                step.writes or step.type == GateStep.type for step in event_log.state_of(database, run).definitions
            ):
                continue
        found.append(name)
    return found


def times(database: Database, run: str) -> list[float]:
    """Return when each event of the run was stored."""
    return [at for (at,) in database.read("SELECT at FROM events WHERE run = ? ORDER BY seq", (run,))]


def all_exist(database: Database, runs: Collection[str]) -> bool:
    query = f"SELECT count(*) FROM runs WHERE id {dialect.IN_LIST}"
    return database.read(query, (dialect.listed(runs),)) == [(len(set(runs)),)]
