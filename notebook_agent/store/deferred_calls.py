"""Deferred model calls, from being queued until a run takes their result, and the batches that carry them.

A call is known by its reuse key, so two runs that ask the same for the same row share one. It goes with the
later of them. Once that is erased, the call is no longer listed, so its result is not stored when it comes.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from notebook_agent.base.values import Data
from notebook_agent.engine import budgets
from notebook_agent.engine.event_fields import Meter, Reservation
from notebook_agent.engine.requests import Failure
from notebook_agent.store import ledger, liveness
from notebook_agent.store.database import Database
from notebook_agent.store.transaction import Transaction

_LONGEST_SUBMIT = 1200.0


def enqueue(transaction: Transaction, run: str, key: str, wanted: Reservation) -> Failure | None:
    """Queue a deferred call unless it is queued already, or return why a budget refuses it.

    The day and the job are charged the whole reservation until the result comes.
    """
    if transaction.count_changed("UPDATE deferred_calls SET run = ? WHERE key = ?", (run, key)):
        return None
    if failure := ledger.refusal(transaction, wanted):
        return failure
    day = ledger.account(transaction, wanted)
    ledger.charge(transaction, day, budgets.Amount(wanted.tokens, wanted.cost))
    ledger.charge_allowance(transaction, wanted.allowance, wanted.most_cost)
    transaction.execute(
        "INSERT INTO deferred_calls (key, run, day, tokens, cost, allowance, most_cost) VALUES (?, ?, ?, ?, ?, ?, ?)",
        (key, run, day, wanted.tokens, wanted.cost, wanted.allowance, wanted.most_cost),
    )
    return None


def settle(transaction: Transaction, key: str, meter: Meter) -> None:
    query = "SELECT day, tokens, cost, allowance, most_cost FROM deferred_calls WHERE key = ? AND result IS NOT NULL"
    for day, tokens, cost, allowance, most_cost in transaction.read(query, (key,)):
        transaction.execute("DELETE FROM deferred_calls WHERE key = ?", (key,))
        if not meter.unmetered:
            ledger.charge(transaction, day, budgets.Amount(meter.tokens - tokens, (meter.cost or 0.0) - cost))
            ledger.charge_allowance(transaction, allowance, (meter.cost or 0.0) - most_cost)


@dataclass(frozen=True, slots=True)
class DeferredCall:
    submission: str | None  # None until it is sent.
    result: Data | None


@dataclass(frozen=True, slots=True)
class Submission:
    """Journalled before its batch is created. With no `batch`, it is not known whether that happened."""

    id: str
    at: float
    size: int
    bytes: int
    account: str  # A digest of where it went, and with which key.
    batch: str | None = None
    is_under_way: bool = False  # A living process is creating its batch.


class DeferredCalls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def any(self) -> bool:
        return bool(self._database.read("SELECT 1 FROM deferred_calls LIMIT 1"))

    def find(self, key: str) -> DeferredCall | None:
        rows = self._database.read("SELECT submission, result FROM deferred_calls WHERE key = ?", (key,))
        return next((DeferredCall(submission, result and json.loads(result)) for submission, result in rows), None)

    def has_reply(self, key: str) -> bool:
        return bool(self._database.read("SELECT 1 FROM replies WHERE key = ?", (key,)))

    def submission(self, name: str) -> Submission | None:
        query = "SELECT at, size, bytes, account, batch, holder, host, pid FROM submissions WHERE id = ?"
        for at, size, total, account, batch, holder, host, pid in self._database.read(query, (name,)):
            return Submission(
                name,
                at,
                size,
                total,
                account,
                batch,
                liveness.is_alive(self._database, holder, host, pid, at + _LONGEST_SUBMIT),
            )
        return None

    def now(self) -> float:
        """Return the time by the clock that dates the submissions."""
        return self._database.now()

    def keys_of(self, submission: str) -> set[str]:
        return {
            key for (key,) in self._database.read("SELECT key FROM deferred_calls WHERE submission = ?", (submission,))
        }

    def uncollected(self, submission: str) -> int:
        query = "SELECT count(*) FROM deferred_calls WHERE submission = ? AND result IS NULL"
        return int(self._database.read(query, (submission,))[0][0])

    def unsent(self) -> set[str]:
        return {key for (key,) in self._database.read("SELECT key FROM deferred_calls WHERE submission IS NULL")}

    def running(self, account: str) -> list[str]:
        """The submissions whose batch is known, and has not been collected."""
        query = (
            "SELECT DISTINCT id FROM deferred_calls JOIN submissions ON id = submission "
            "WHERE result IS NULL AND batch IS NOT NULL AND account = ?"
        )
        return [name for (name,) in self._database.read(query, (account,))]

    def known_batches(self) -> set[str]:
        return {batch for (batch,) in self._database.read("SELECT batch FROM submissions WHERE batch IS NOT NULL")}

    def begin_submission(self, keys: Sequence[str], total_bytes: int, account: str) -> Submission | None:
        """Record that these calls are about to be sent as one batch, and return the submission.

        None if another process has sent one of these calls first.
        """
        made = Submission(os.urandom(8).hex(), self._database.now(), len(keys), total_bytes, account)

        def work(transaction: Transaction) -> bool:
            unsent = {key for (key,) in transaction.read("SELECT key FROM deferred_calls WHERE submission IS NULL")}
            if not unsent.issuperset(keys):
                return False
            row = (made.id, made.at, made.size, made.bytes, account, made.id, liveness.host(), os.getpid())
            transaction.execute("INSERT INTO submissions VALUES (?, ?, ?, ?, ?, NULL, ?, ?, ?)", row)
            query = "UPDATE deferred_calls SET submission = ? WHERE key = ?"
            transaction.execute_many(query, [(made.id, key) for key in keys])
            return True

        liveness.HELD_HERE.add(made.id)
        return made if self._database.write(work) else None

    def end_submission(self, submission: str, batch: str | None) -> None:
        liveness.HELD_HERE.discard(submission)
        query = "UPDATE submissions SET batch = ?, holder = NULL WHERE id = ?"
        self._database.write(lambda transaction: transaction.execute(query, (batch, submission)))

    def withdraw(self, submission: str) -> None:
        """Mark the submission's calls that have no result as unsent again."""

        def work(transaction: Transaction) -> None:
            query = "UPDATE deferred_calls SET submission = NULL WHERE submission = ? AND result IS NULL"
            transaction.execute(query, (submission,))

        self._database.write(work)

    def charge_repeat(self, submission: str) -> Failure | None:
        """Charge `max_cost` for sending again the calls that have no result, or return why they do not fit it."""
        query = (
            "SELECT allowance, total(most_cost) FROM deferred_calls "
            "WHERE submission = ? AND result IS NULL GROUP BY allowance"
        )

        def work(transaction: Transaction) -> Failure | None:
            for name, cost in transaction.read(query, (submission,)):
                if failure := ledger.charge_repeat(transaction, Reservation(0, 0.0, allowance=name, most_cost=cost)):
                    return failure
            return None

        return self._database.write(work)

    def keep_results(self, submission: str, results: Mapping[str, Data], tokens: Mapping[str, int]) -> None:
        """Store the results of a submission's calls.

        Each reservation shrinks now to the share of its `tokens` that was used, since it may be that no run ever takes
        the result.
        """

        def work(transaction: Transaction) -> None:
            query = "SELECT key, day, tokens, cost FROM deferred_calls WHERE submission = ? AND result IS NULL"
            for key, day, reserved, cost in transaction.read(query, (submission,)):
                if key not in results:
                    continue
                used = min(tokens.get(key, 0), reserved)
                share = cost * used / reserved
                ledger.charge(transaction, day, budgets.Amount(used - reserved, share - cost))
                row = (json.dumps(results[key]), used, share, key)
                transaction.execute("UPDATE deferred_calls SET result = ?, tokens = ?, cost = ? WHERE key = ?", row)

        self._database.write(work)

    def refused_schemas(self) -> set[str]:
        return {key for (key,) in self._database.read("SELECT key FROM refused_schemas")}

    def keep_refused_schemas(self, keys: set[str]) -> None:
        """Store the keys of the schemas that a service has refused.

        A row that is sent again by another process must not meet the same refusal a day later.
        """
        query, rows = "INSERT INTO refused_schemas VALUES (?) ON CONFLICT DO NOTHING", [(key,) for key in keys]
        self._database.write(lambda transaction: transaction.execute_many(query, rows))
