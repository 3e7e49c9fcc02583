"""Deletes runs, and then every piece of text, frame and file that only they referred to."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from notebook_agent.store import ledger, replies
from notebook_agent.store.payloads import PIECE_MARK
from notebook_agent.store.transaction import Transaction

_DIGEST = re.compile(r"(?<![0-9a-f])(?:[0-9a-f]{64}|[0-9a-f]{32})(?![0-9a-f])")  # Of a file, or of a frame.
_BODIES = (
    "SELECT body FROM events UNION ALL SELECT body FROM replies UNION ALL SELECT body FROM footprints "
    "UNION ALL SELECT result FROM claims WHERE result IS NOT NULL"
)


def delete_run(transaction: Transaction, run: str, reply_keys: Sequence[str]) -> None:
    """Delete a run with its events, its requests and these replies. Its `once` keys stay spent."""
    ledger.settle(transaction, run, ledger.UNKNOWN)
    for table, column in (
        ("runs", "id"),
        ("events", "run"),
        ("requests", "run"),
        ("staged", "run"),
        ("noticed", "run"),
    ):
        transaction.execute(f"DELETE FROM {table} WHERE {column} = ?", (run,))
    transaction.execute("DELETE FROM children WHERE parent = ?", (run,))
    transaction.execute("UPDATE claims SET result = NULL WHERE run = ?", (run,))
    delete_replies(transaction, reply_keys)


def delete_replies(transaction: Transaction, keys: Iterable[str]) -> None:
    for key in keys:
        replies.drop(transaction, [key])
        transaction.execute("DELETE FROM deferred_calls WHERE key = ? AND result IS NOT NULL", (key,))


def sweep(transaction: Transaction) -> set[str]:
    """Delete the texts and the frames that nothing refers to, and return the digests that something still does.

    Those of the files that are needed are among them.
    """
    pieces: set[str] = set()
    digests: set[str] = set()

    def mark(body: str) -> None:
        for piece in set(body.split(PIECE_MARK)[1::2]) - pieces:
            pieces.add(piece)
            for (text,) in transaction.read("SELECT body FROM texts WHERE digest = ?", (piece,)):
                mark(text)
        for found in set(_DIGEST.findall(body)) - digests if "frame" in body or "file" in body else ():
            digests.add(found)
            for (frame,) in transaction.read("SELECT body FROM frames WHERE digest = ?", (found,)):
                mark(frame)

    for (body,) in transaction.scan(_BODIES):
        mark(body)
    for table, needed in (("texts", pieces), ("frames", digests)):
        unused = [row for row in transaction.scan(f"SELECT digest FROM {table}") if row[0] not in needed]
        transaction.execute_many(f"DELETE FROM {table} WHERE digest = ?", unused)
    transaction.stored_pieces.clear()
    return digests
