"""Records the decisions of many runs in few commits."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.engine import commands
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.safety import quorum
from notebook_agent.errors import Busy, DecisionError
from notebook_agent.runtime.run_session import RunSession

if TYPE_CHECKING:
    import sqlite3

_RUNS_IN_A_COMMIT = 500  # Other processes cannot write meanwhile.


class Prepared(NamedTuple):
    """A decision that is not recorded yet. Its `events` hold for a run whose events are `seen`."""

    session: RunSession
    request: str
    choice: Choice
    seen: list[Event]
    events: list[Event]


def prepare(session: RunSession, request: str, choice: Choice) -> Prepared:
    """Raises DecisionError."""
    with session.unchanging() as state:
        events = quorum.counted(state, session.decision(request, choice))
        return Prepared(session, request, choice, list(state.events), events)


def record(decisions: Sequence[Prepared]) -> dict[RunSession, Busy | DecisionError]:
    """Record them in order, and return the refusals.

    A run that has changed since `prepare`, or is held, is decided anew and by itself, after the others of its commit.
    """
    refusals: dict[RunSession, Busy | DecisionError] = {}
    for at in range(0, len(decisions), _RUNS_IN_A_COMMIT):
        left = some = decisions[at : at + _RUNS_IN_A_COMMIT]
        if (first := some[0].session).live:
            left = first.context.database.write(partial(_write_unchanged, some))
        for decision in left:
            try:
                decision.session.record_decision(decision.request, decision.choice)
            except (Busy, DecisionError) as refusal:
                refusals[decision.session] = refusal
        for decision in some:
            decision.session.catch_up()
    return refusals


def _write_unchanged(decisions: Sequence[Prepared], connection: sqlite3.Connection) -> list[Prepared]:
    """Returns those that it has not written."""
    from notebook_agent.store.run_store import RunStore

    def is_written(decision: Prepared) -> bool:
        store, has_expired = decision.session.journal.store, commands.expire(decision.session.state, time.time())
        assert isinstance(store, RunStore)
        return not has_expired and store.add_if_unchanged(connection, decision.seen, decision.events)

    return [decision for decision in decisions if not is_written(decision)]
