"""The children of an `each` step, as the rows of a batch."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from notebook_agent.base.values import thaw
from notebook_agent.definitions.steps import EachStep
from notebook_agent.engine import each
from notebook_agent.engine.events import Asked, Gathered, Spawned, of_type
from notebook_agent.engine.safety.record import ending_of
from notebook_agent.errors import UsageError
from notebook_agent.runtime import parents
from notebook_agent.runtime.children import THREADS
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.tables import decisions
from notebook_agent.tables.mapper import MapOptions, Mapper
from notebook_agent.tables.rows import Row


class ChildRows(Mapper):
    """The children of one run, or of several that are at the same step. A child that they share has one row."""

    lifts_max_cost = False

    def __init__(self, parent: RunSession, *others: RunSession) -> None:
        self._parents = parent, *others
        rows, latest = self._read_rows(), _latest(parent)
        if start := next((row.session.state.start for row in rows if row.session), None):
            name, variant = parent.context.workspace.present_name(start.name), start.variant
        else:
            setup = parent.setup()
            step = setup.pipeline.steps[parent.index(setup, latest.step)]
            name, variant = parent.name, ()
            if isinstance(step, EachStep) and step.child:
                name, variant = step.child.name, step.child_variant
        options = MapOptions(key=None, live=parent.live, concurrency=THREADS)
        super().__init__(parent.context, name, variant, pd.DataFrame(), options)
        self.rows, self.table = rows, pd.DataFrame([thaw(row.data) for row in rows], index=range(len(rows)))
        self.has_key = any(ref.has_key for ref in latest.children)

    def _read_rows(self) -> list[Row]:
        found = (row for parent in self._parents for row in _rows_of(parent))
        rows, seen = list({row.session.id if row.session else row: row for row in found}.values()), Counter[str]()
        for row in rows:
            row.occurrence = seen[row.content]
            seen[row.content] += 1
        return rows

    def start(self, executor: Any = None, again: bool = False, only: Sequence[Row] | None = None) -> None:
        """Have the parents start the children that have no run yet. Only its parent starts a child."""
        if unstarted := [row for row in self.rows if row.session is None and row.status in (None, "held")]:
            for parent in self._parents:
                if parent.state.spawned:
                    parent.resume_children()
            started = {row.key: row for parent in self._parents for row in _rows_of(parent)}
            for row in unstarted:
                now = started.get(row.key, row)
                row.session, row.error, row.since = now.session, now.error, now.since
                row.status = now.status

    def how_to_go_on(self) -> str:
        return "Call .resume() on this batch to go on from here."

    def take_parents_on(self, rows: Sequence[Row]) -> None:
        if rows:
            parents.go_on(self._parents)


def _latest(parent: RunSession) -> Spawned | Gathered:
    parent.look()
    if (latest := each.latest(parent.state)) is None:
        raise UsageError(f'the run of "{parent.name}" has not reached an each step, so it has no children.')
    return latest


def _rows_of(parent: RunSession) -> Iterator[Row]:
    latest, passes = _latest(parent), of_type(Spawned, parent.state.events)
    first_met = {ref.run: ref.charged for event in reversed(passes) for ref in event.children}
    sessions = [parent.child(ref.run) for ref in latest.children]
    listed = [] if all(sessions) else latest.input if isinstance(latest, Gathered) else each.listed_by(parent.state)
    for at, (ref, session) in enumerate(zip(latest.children, sessions, strict=True)):
        row = Row(session.state.start.data if session else listed[at] if listed else {}, ref.error)
        row.key, row.session, row.since = ref.key, session, first_met.get(ref.run, ref.charged)
        row.status = ref.status
        if session and session.state.start.parent != parent.id:
            row.is_finished = row.since == len(session.state.events) and ending_of(session.state) is not None
        yield row


def _levels(mapper: Mapper) -> Iterator[Mapper]:
    """The batch itself, and then the children of its rows for each step at which some are."""
    yield mapper
    by_step: dict[str, list[RunSession]] = defaultdict(list)
    for session in (row.session for row in mapper.rows if row.session and row.session.state.spawned):
        if session.look() == "waiting" and session.state.spawned:
            by_step[session.state.spawned.step].append(session)
    for sessions in by_step.values():
        yield from _levels(ChildRows(*sessions))


def to_review(mapper: Mapper) -> Mapper:
    """The batch, unless only children of its rows wait. Their columns are others, so they have a table of their own."""
    if not any(row.session and row.session.state.spawned for row in mapper.rows):
        return mapper
    return next((level for level in _levels(mapper) if decisions.waiting(level)), mapper)


def reviewed_in(table: pd.DataFrame, mapper: Mapper) -> Mapper:
    """The batch, or those children of its rows, whose requests the table has."""
    if not any(row.session and row.session.state.spawned for row in mapper.rows):
        return mapper
    named = {str(cell) for name, column in table.items() if str(name).endswith("request") for cell in column}

    def is_named(row: Row) -> bool:
        return bool(row.session and any(asked.id in named for asked in of_type(Asked, row.session.state.events)))

    return next((level for level in _levels(mapper) if any(map(is_named, level.rows))), mapper)
