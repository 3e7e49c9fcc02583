"""`max_cost`: a sum of money that the model calls of one job share, in any process and after a kill."""

from __future__ import annotations

import math
from numbers import Real

from notebook_agent.base.values import digest
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.requests import Failure
from notebook_agent.errors import UsageError
from notebook_agent.store import ledger
from notebook_agent.store.database import Database


class Allowance:
    """What one job may spend in all. Give it as the `max_cost` of several maps or evaluations, and they share it.

    `job` is any JSON value that says what the work is. The same job goes on from what it has spent, under the limit
    that was given last. Only with `fresh`, and only once it has finished, does it begin again from nothing.
    """

    def __init__(self, database: Database, job: object, limit: float, fresh: bool = False) -> None:
        refuse_bad_limit(limit)
        self._database, self.name, self.limit = database, digest(job), float(limit)
        database.write(lambda transaction: ledger.open_allowance(transaction, self.name, self.limit, fresh))

    @property
    def spent(self) -> float:
        """In dollars. A call that is queued, or whose usage never came, counts as the most that it could cost."""
        return self._database.write(lambda transaction: ledger.spent_from(transaction, self.name))

    def finish(self) -> None:
        """Note that nothing of the job is left to do. It is for whoever made the allowance to call."""
        self._database.write(lambda transaction: ledger.finish_allowance(transaction, self.name))


MaxCost = float | Allowance | None


def charge_repeat(database: Database, wanted: Reservation) -> Failure | None:
    return database.write(lambda transaction: ledger.charge_repeat(transaction, wanted))


def refuse_bad_limit(limit: object) -> None:
    if limit is None or isinstance(limit, Allowance):
        return
    if isinstance(limit, bool) or not isinstance(limit, Real) or not 0 <= float(limit) < math.inf:
        raise UsageError(f"max_cost takes a number of dollars, such as 5 or 0.25, not {limit!r}.")
