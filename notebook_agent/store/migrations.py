"""The store's tables, as the steps from an empty file to today's format. All of them run in one transaction."""

from __future__ import annotations

import json

from notebook_agent.engine.safety import keys
from notebook_agent.store import migration_4, migration_5
from notebook_agent.store.transaction import Transaction

APPLICATION = 0x6E626167
_FORMAT_1 = (
    """CREATE TABLE runs (
        id TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, key TEXT, fingerprint TEXT,
        status TEXT NOT NULL, step TEXT, expires_at REAL, created REAL NOT NULL, updated REAL NOT NULL,
        input_tokens INTEGER NOT NULL DEFAULT 0, output_tokens INTEGER NOT NULL DEFAULT 0, cost REAL DEFAULT 0,
        holder TEXT, host TEXT, pid INTEGER, until REAL)""",
    "CREATE INDEX runs_by_key ON runs (name, key, fingerprint)",
    "CREATE INDEX runs_by_age ON runs (name, created)",
    """CREATE TABLE events (
        run TEXT NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, step TEXT NOT NULL,
        body TEXT NOT NULL, PRIMARY KEY (run, seq))""",
    "CREATE INDEX decisions ON events (at) WHERE kind = 'decided'",
    "CREATE TABLE frames (digest TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE requests (id TEXT PRIMARY KEY, run TEXT NOT NULL)",
    """CREATE TABLE claims (
        claim TEXT PRIMARY KEY, args TEXT NOT NULL, run TEXT NOT NULL, state TEXT NOT NULL, result TEXT)""",
    "CREATE INDEX claims_by_run ON claims (run)",
    "CREATE TABLE replies (key TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "CREATE TABLE reservations (run TEXT PRIMARY KEY, day TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL)",
    "CREATE TABLE days (day TEXT PRIMARY KEY, tokens INTEGER NOT NULL, cost REAL NOT NULL)",
    f"PRAGMA application_id = {APPLICATION}",
)
_FORMAT_2 = (
    "ALTER TABLE events ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
    "CREATE TABLE texts (digest TEXT PRIMARY KEY, body TEXT NOT NULL)",
    "ALTER TABLE runs ADD COLUMN job_key TEXT",
    """UPDATE runs SET job_key = coalesce(
        (SELECT json_extract(body, '$.row') FROM events WHERE run = id AND seq = 0 AND json_valid(body)), key)""",
    "DROP INDEX runs_by_key",
    "CREATE INDEX runs_by_job ON runs (name, job_key)",
    """CREATE TABLE deferred_calls (
        key TEXT PRIMARY KEY, day TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL,
        submission TEXT, result TEXT)""",
    """CREATE TABLE submissions (
        id TEXT PRIMARY KEY, at REAL NOT NULL, size INTEGER NOT NULL, bytes INTEGER NOT NULL,
        account TEXT NOT NULL, batch TEXT, holder TEXT, host TEXT, pid INTEGER)""",
    "CREATE TABLE refused_schemas (key TEXT PRIMARY KEY)",
)
# `children` says whom a parent waits for now. What a child spends is added to the totals of each of its ancestors.
_FORMAT_3 = (
    "ALTER TABLE runs ADD COLUMN child_tokens INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE runs ADD COLUMN child_cost REAL NOT NULL DEFAULT 0",
    """CREATE TABLE children (
        parent TEXT NOT NULL, child TEXT NOT NULL, at REAL NOT NULL, PRIMARY KEY (parent, child)) WITHOUT ROWID""",
    "CREATE INDEX parents ON children (child)",
    "CREATE TABLE names_before_format_3 AS SELECT DISTINCT name FROM runs",
    "CREATE TABLE staged (run TEXT NOT NULL, who TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (run, who))",
    "DROP INDEX decisions",
    "CREATE INDEX decisions ON events (at) WHERE kind IN ('decided', 'endorsed')",
    "CREATE INDEX waiting_runs ON runs (status) WHERE status = 'waiting'",
    "CREATE TABLE reviewers (name TEXT PRIMARY KEY COLLATE NOCASE, token_hash TEXT NOT NULL, added REAL NOT NULL)",
    "CREATE TABLE noticed (run TEXT NOT NULL, notice TEXT NOT NULL, PRIMARY KEY (run, notice)) WITHOUT ROWID",
    "CREATE TABLE erased (job TEXT NOT NULL, run TEXT NOT NULL, began REAL NOT NULL, events TEXT NOT NULL)",
    "CREATE INDEX erased_by_job ON erased (job)",
    "CREATE TABLE salt (value TEXT NOT NULL)",
)
# See `records` for record_keys and footprints, `claims` for claimants, and `identity`.
_FORMAT_4 = (
    "DROP INDEX runs_by_job",
    "DROP TABLE names_before_format_3",
    "ALTER TABLE runs RENAME COLUMN job_key TO record_key",
    "ALTER TABLE runs ADD COLUMN superseded_by TEXT",
    "ALTER TABLE runs ADD COLUMN predates_receipts INTEGER NOT NULL DEFAULT 0",
    "UPDATE runs SET predates_receipts = 1 WHERE id IN (SELECT run FROM events WHERE seq = 0 AND format = 1)",
    "UPDATE runs SET kind = 'trial' WHERE kind = 'evaluation'",
    """CREATE TABLE record_keys (
        form TEXT NOT NULL, run TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (form, run, key)) WITHOUT ROWID""",
    "CREATE INDEX keys_by_run ON record_keys (run)",
    """CREATE TABLE footprints (
        run TEXT PRIMARY KEY, pipeline TEXT NOT NULL, keyed_by TEXT NOT NULL, began REAL NOT NULL,
        body TEXT NOT NULL, recognised_as TEXT)""",
    "CREATE INDEX footprints_by_columns ON footprints (pipeline, keyed_by)",
    "CREATE TABLE claimants (name TEXT PRIMARY KEY, target TEXT NOT NULL)",
    "CREATE TABLE identity AS SELECT lower(hex(randomblob(8))) AS id",
    "INSERT INTO salt SELECT lower(hex(randomblob(16))) WHERE NOT EXISTS (SELECT 1 FROM salt)",
)
# A copy names the run that it goes with. See `sweeping`, and `labels`.
_FORMAT_5 = (
    """CREATE TABLE allowances (
        name TEXT PRIMARY KEY, most REAL NOT NULL, spent REAL NOT NULL, is_finished INTEGER NOT NULL)""",
    "ALTER TABLE reservations ADD COLUMN allowance TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE reservations ADD COLUMN most_cost REAL NOT NULL DEFAULT 0",
    "ALTER TABLE deferred_calls ADD COLUMN allowance TEXT NOT NULL DEFAULT ''",
    "ALTER TABLE deferred_calls ADD COLUMN most_cost REAL NOT NULL DEFAULT 0",
    "ALTER TABLE replies ADD COLUMN run TEXT",
    "ALTER TABLE deferred_calls ADD COLUMN run TEXT",
    "ALTER TABLE claims ADD COLUMN is_salted INTEGER NOT NULL DEFAULT 0",
    """CREATE TABLE labels (
        id INTEGER PRIMARY KEY, pipeline TEXT NOT NULL, run TEXT, seq INTEGER, at REAL NOT NULL, parent_key TEXT,
        body TEXT NOT NULL)""",
    "CREATE INDEX labels_by_run ON labels (run)",
)
_FORMATS = (_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4, _FORMAT_5)
FORMAT = len(_FORMATS)


def upgrade(transaction: Transaction, version: int) -> None:
    """Bring a store of this version to today's format."""
    for number, statements in enumerate(_FORMATS[version:], version + 1):
        for statement in statements:
            transaction.execute(statement)
        if number == 2:
            _give_forks_their_keys(transaction)
        elif number == 4:
            migration_4.Migration(transaction).run()
            transaction.execute("DROP TABLE erased")
        elif number == 5:
            migration_5.run(transaction)
    transaction.execute(f"PRAGMA user_version = {FORMAT}")


def _give_forks_their_keys(transaction: Transaction) -> None:
    """Give each fork its parent's key, where `key_for_fork` allows that.

    In format 1 a fork had no key. Parents come first, so a fork of a fork finds its parent's.
    """
    first_events = "SELECT id, body FROM runs JOIN events ON run = id AND seq = 0 WHERE json_valid(body) AND "
    forks = f"{first_events} json_extract(body, '$.forked_from') IS NOT NULL ORDER BY runs.rowid"
    for fork, body in transaction.read(forks):
        start = json.loads(body)
        for _, parent_body in transaction.read(f"{first_events} id = ?", (start["forked_from"],)):
            parent = json.loads(parent_body)
            parent_key = parent.get("job_key") or parent.get("row") or parent.get("key")
            if key := keys.key_for_fork(parent_key, parent.get("row"), parent["data"]):
                transaction.execute("UPDATE runs SET job_key = ? WHERE id = ?", (key, fork))
                query = "UPDATE events SET body = ? WHERE run = ? AND seq = 0"
                transaction.execute(query, (json.dumps(start | {"job_key": key}), fork))
