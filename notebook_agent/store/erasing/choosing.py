"""Chooses the runs to erase, and says why some must be spared."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from notebook_agent import wherever
from notebook_agent.base.wording import how_to_resolve
from notebook_agent.engine import commands
from notebook_agent.engine.events import Gathered, ModelCallBegan, Spawned, of_type
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State
from notebook_agent.store import liveness, records
from notebook_agent.store.database import Database
from notebook_agent.store.erasing.searching import Search
from notebook_agent.store.event_log import state_of
from notebook_agent.store.transaction import Reader


class Stored(NamedTuple):
    """A run as its row and its events have it."""

    id: str
    keys: list[str]
    began: float
    updated: float
    is_driven: bool
    state: State

    @property
    def children(self) -> set[str]:
        families = (event for event in self.state.events if isinstance(event, Spawned | Gathered))
        return {child.run for event in families for child in event.children if child.run}

    @property
    def reply_keys(self) -> list[str]:
        return [call.reuse_key for call in of_type(ModelCallBegan, self.state.events) if call.reuse_key]


@dataclass(frozen=True, slots=True)
class Found:
    """What choosing needs of a run. A store may have too many to keep them all in memory."""

    id: str
    name: str
    events: int
    is_wanted: bool
    why_spared: str
    children: frozenset[str]


def read(database: Reader, run: str) -> Stored | None:
    query = "SELECT created, updated, holder, host, pid, until FROM runs WHERE id = ?"
    for began, updated, *lease in database.read(query, (run,)):
        return Stored(
            run, records.keys_of(database, run), began, updated, liveness.is_alive(*lease), state_of(database, run)
        )
    return None


def why_spared(run: Stored) -> str:
    state = run.state
    if run.is_driven:
        return "it is running"
    if state.history.unsettled():
        return wherever.reworded(f"a write may have happened: {how_to_resolve(run.id)}")
    open_requests = commands.open_requests(state)
    if any(asked.expires_at is None or asked.expires_at >= time.time() for asked in open_requests):
        return "it waits for a decision: approve or skip it"
    has_ended = state.ending or open_requests or state.start.kind == "chat"
    if has_ended or (state.start.is_trial and not state.queued):
        return ""
    resume = wherever.command(f"resume {run.id}")
    return f"it is {'waiting for its items' if state.spawned else state.status}: finish it with `{resume}`"


def has_key(key: str) -> Callable[[Stored], bool]:
    """Return a test of whether a run has this key, or has been recognised by it."""
    return lambda run: keys.with_plain_times(key) in map(keys.with_plain_times, run.keys)


def holds(search: Search) -> Callable[[Stored], bool]:
    return lambda run: search.in_value([run.keys, run.state.events])


def survey(database: Database, is_wanted: Callable[[Stored], bool]) -> Iterator[Found]:
    for (run_id,) in database.read("SELECT id FROM runs ORDER BY rowid"):
        if run := read(database, run_id):
            events, name = len(run.state.events), run.state.start.name
            yield Found(run.id, name, events, is_wanted(run), why_spared(run), frozenset(run.children))


class Selection(NamedTuple):
    doomed: list[Found]
    spared: dict[str, str]  # For each run that is wanted and must stay, why.


def choose(found: list[Found], *, with_parents: bool, with_items: bool) -> Selection:
    """Return the runs to erase, and the reason for each wanted one that is spared.

    A parent holds a copy of its items' data, and cannot be read without them. So no item goes before its parent.
    """
    children, parents = {run.id: set(run.children) for run in found}, defaultdict[str, set[str]](set)
    for run in found:
        for child in run.children:
            parents[child].add(run.id)
    wanted = {run.id for run in found if run.is_wanted}
    wanted = _reached(wanted, parents if with_parents else {}) | _reached(wanted, children if with_items else {})
    reasons = {run.id: run.why_spared for run in found if run.why_spared}
    for parent in [run.id for run in found if run.children and (run.why_spared or run.id not in wanted)]:
        for child in _reached(children[parent], children):
            reasons.setdefault(child, f"it is an item of run {parent}, which must stay")
    return Selection(
        [run for run in found if run.id in wanted and run.id not in reasons],
        {run.id: reasons[run.id] for run in found if run.id in wanted and run.id in reasons},
    )


def _reached(start: set[str], links: Mapping[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = links.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found
