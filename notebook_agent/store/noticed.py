"""Which notices have been sent. One is noted only once it is sent, so it may go twice, and is never lost."""

from __future__ import annotations

from notebook_agent.store import dialect
from notebook_agent.store.database import Database


def unsent(database: Database, notices: dict[str, str]) -> dict[str, str]:
    """Return those of these notices that have not been sent. Each is under the id of its run."""
    query = f"SELECT run, notice FROM noticed WHERE run {dialect.IN_LIST}"
    sent = {(run, notice) for run, notice in database.read(query, (dialect.listed(notices),))}
    return {run: notice for run, notice in notices.items() if (run, notice) not in sent}


def note_sent(database: Database, notices: dict[str, str]) -> None:
    statement = "INSERT INTO noticed VALUES (?, ?) ON CONFLICT DO NOTHING"
    database.write(lambda transaction: transaction.execute_many(statement, sorted(notices.items())))
