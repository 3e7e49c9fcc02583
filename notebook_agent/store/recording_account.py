"""What one `record`, or one evaluation on golden traces, leaves in the store: its spending and its replies.

The cases themselves are never stored. Their gates were answered by fixtures, so nobody may ever resume one.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from notebook_agent.engine.driver import Journal
from notebook_agent.engine.event_fields import Reservation
from notebook_agent.engine.events import Completed, Defined, ModelCallBegan, Started
from notebook_agent.engine.requests import Failure, Reply
from notebook_agent.engine.state import State
from notebook_agent.store import ledger, replies
from notebook_agent.store.database import Database
from notebook_agent.store.run_store import RunStore
from notebook_agent.store.transaction import Transaction

_BUDGET_WAIT = 600.0


class RecordingAccount:
    """`runs` lists it as one run with no steps, which has ended before the first call is sent."""

    def __init__(self, database: Database, run: str, name: str) -> None:
        self._database, self._run, self._name = database, run, name
        self._numbers = itertools.count(1)

    @contextmanager
    def held(self) -> Iterator[None]:
        """Store a run for the recording, and hold its lease in here.

        The run's lease tells other processes that its reservations are of calls still in flight.
        """
        state = State()
        store = RunStore(self._database, self._run, state, is_new=True)
        start = Started(id=self._run, name=self._name, live=True)
        Journal(store, state).record([start, Defined(steps=()), Completed()])
        with store.hold():
            store.flush()
            yield

    def reserve(self, wanted: Reservation) -> str | Failure:
        """Reserve what a call may cost, and return the name of the reservation, or why the day's budget refuses it."""
        name, deadline = f"{self._run}{ledger.PART}{next(self._numbers)}", time.monotonic() + _BUDGET_WAIT
        while failure := self._database.write(lambda transaction: ledger.reserve(transaction, name, wanted)):
            if not failure.may_pass or time.monotonic() > deadline:
                return failure
            time.sleep(0.05)
        return name

    def settle(self, reservation: str, key: str, answer: Reply | Failure | None) -> None:
        """Settle a call's reservation, and keep its reply, or drop the stored one if it gave none.

        With no answer, the call was interrupted, and what it cost is not known.
        """
        meter = answer.meter if answer else ledger.UNKNOWN

        def work(transaction: Transaction) -> None:
            ledger.settle(transaction, reservation, meter)
            if meter.is_paid:
                ledger.add_to_run(transaction, self._run, meter)
            if isinstance(answer, Reply):
                replies.keep(transaction, self._run, key, answer)
            else:  # An older reply is not what this recording has shown.
                replies.drop(transaction, [key])

        self._database.write(work)

    def kept_reply(self, call: ModelCallBegan) -> Reply | None:
        return replies.for_call(self._database, call)

    def drop_replies(self, keys: Sequence[str]) -> None:
        self._database.write(lambda transaction: replies.drop(transaction, keys))
