"""Records the decisions of many runs in few commits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.safety import quorum
from notebook_agent.errors import Busy, DecisionError
from notebook_agent.runtime.run_session import RunSession

_RUNS_IN_A_COMMIT = 500  # Other processes cannot write meanwhile.


class Prepared(NamedTuple):
    """A decision that is not recorded yet. Its `events` hold for a run whose events are `seen`."""

    session: RunSession
    request: str
    choice: Choice
    seen: list[Event]
    events: list[Event]


def prepare(session: RunSession, request: str, choice: Choice) -> Prepared:
    """Work out the events of a decision, without recording them. Raises DecisionError."""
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
        if some[0].session.live:
            left = _write_unchanged(some)
        for decision in left:
            try:
                decision.session.record_decision(decision.request, decision.choice)
            except (Busy, DecisionError) as refusal:
                refusals[decision.session] = refusal
        for decision in some:
            decision.session.catch_up()
    return refusals


def _write_unchanged(decisions: Sequence[Prepared]) -> list[Prepared]:
    """Write those whose runs are unchanged, in one commit, and return the others."""
    from notebook_agent.store.run_store import Addition, RunStore, add_where_unchanged

    additions = []
    for decision in decisions:
        store = decision.session.journal.store
        assert isinstance(store, RunStore)
        additions.append(Addition(store, decision.seen, decision.events))
    written = add_where_unchanged(decisions[0].session.context.database, additions)
    return [decision for decision, is_written in zip(decisions, written, strict=True) if not is_written]
