"""The children of an `each` step, as the rows of a batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from notebook_agent.base.values import thaw
from notebook_agent.batches.mapper import Mapper, Options
from notebook_agent.batches.rows import Row
from notebook_agent.engine import each
from notebook_agent.engine.events import Spawned, of_type
from notebook_agent.errors import UsageError
from notebook_agent.runtime import parents
from notebook_agent.runtime.children import THREADS
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup

_NOT_STARTED = "its run has not started. Resume the parent"


class ChildRows(Mapper):
    def __init__(self, parent: RunSession) -> None:
        parent.look()
        if (latest := each.latest(parent.state)) is None:
            raise UsageError(f'the run of "{parent.name}" has not reached an each step, so it has no children.')
        first_met = {
            ref.run: ref.charged for event in reversed(of_type(Spawned, parent.state.events)) for ref in event.children
        }
        rows, seen = [], Counter[str]()
        for ref in latest.children:
            session = parent.child(ref.run)
            row = Row(session.state.start.data if session else {}, ref.error or (None if session else _NOT_STARTED))
            row.key, row.session, row.since = ref.key, session, first_met.get(ref.run, ref.charged)
            row.occurrence = seen[row.content]
            seen[row.content] += 1
            rows.append(row)
        if start := next((row.session.state.start for row in rows if row.session), None):
            name, variant = start.name, start.variant
        else:
            setup = parent.setup()
            step = setup.pipeline.steps[parent.index(setup, latest.step)]
            name, variant = step.child.name if step.child else parent.name, step.child_variant
        super().__init__(
            parent.context, name, variant, pd.DataFrame(), Options(None, parent.live, THREADS, False, None, False)
        )
        self.rows, self.table = rows, pd.DataFrame([thaw(row.data) for row in rows], index=range(len(rows)))
        self.has_key = any(ref.has_key for ref in latest.children)

    def start(self, executor: Any = None, again: bool = False) -> None:
        """Only the parent starts a child."""

    def work(self, chosen: Sequence[Row], setup: RunSetup, job: Callable[[Row], None]) -> BaseException | None:
        fault = super().work(chosen, setup, job)
        if not self.stopped and (
            ended := [row.session for row in self.rows if row.session and row.session.state.ending]
        ):
            parents.go_on_after(ended[-1])
        return fault
