"""`max_cost`: a sum of money that the model calls of one job share, in any process and after a kill."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from numbers import Real
from typing import NamedTuple

from notebook_agent.base.values import digest
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.requests import Failure
from notebook_agent.errors import UsageError
from notebook_agent.store import ledger, queries
from notebook_agent.store.database import Database
from notebook_agent.store.event_log import start_of


class JobRows(NamedTuple):
    digests: Sequence[str]  # Of their values.
    keys: Mapping[str, Set[str]]  # By the name of each pipeline that runs them.


class Allowance:
    """What one job may spend in all. Give it as the `max_cost` of several maps or evaluations, and they share it.

    `job` is any JSON value that says what the work is. The same job goes on from what it has spent, under the limit
    that was given last. Only with `fresh`, and only once it has finished, does it begin again from nothing.

    With `rows`, other rows are another job, unless an unfinished one has already begun some of them.
    """

    def __init__(
        self, database: Database, job: object, limit: float, fresh: bool = False, rows: JobRows | None = None
    ) -> None:
        refuse_bad_limit(limit)
        work = digest(job)[:16]
        own = work + digest(sorted(rows.digests) if rows else [])[:16]
        joined = _unfinished_job(database, work, own, rows) if rows else None
        self._database, self.name, self.limit = database, joined or own, float(limit)
        self._spent_when_joined = self.spent if joined else None
        database.write(lambda transaction: ledger.open_allowance(transaction, self.name, self.limit, fresh))

    def limit_to(self, limit: float) -> None:
        self.limit = limit
        self._database.write(lambda transaction: ledger.open_allowance(transaction, self.name, limit, False))

    @property
    def spent(self) -> float:
        """In dollars. A call that is queued, or whose usage never came, counts as the most that it could cost."""
        return self._database.write(lambda transaction: ledger.spent_from(transaction, self.name))

    def finish(self) -> None:
        """Note that nothing of the job is left to do. It is for whoever made the allowance to call."""
        if self._spent_when_joined is not None and self.spent == self._spent_when_joined:
            return  # A look at some rows that were paid for says nothing of the others.
        self._database.write(lambda transaction: ledger.finish_allowance(transaction, self.name))


def _unfinished_job(database: Database, work: str, own: str, rows: JobRows) -> str | None:
    """Return the name of an unfinished job of this work, on another table, under which one of these rows was begun."""
    unfinished = database.write(lambda transaction: ledger.unfinished_allowances(transaction, work))
    if not unfinished or own in unfinished:
        return None
    runs = (run for name, keys in rows.keys.items() for run in queries.runs_with_keys(database, name, keys))
    starts = (start_of(database, run) for run in runs)
    return next((start.allowance for start in starts if start and start.allowance in unfinished), None)


MaxCost = float | Allowance | None


def charge_repeat(database: Database, wanted: Reservation) -> Failure | None:
    return database.write(lambda transaction: ledger.charge_repeat(transaction, wanted))


def refuse_bad_limit(limit: object) -> None:
    if limit is None or isinstance(limit, Allowance):
        return
    if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 <= float(limit) < math.inf:
        raise UsageError(f"max_cost takes a number of dollars, such as 5 or 0.25, not {limit!r}.")
