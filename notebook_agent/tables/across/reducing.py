"""`reduce`: a skill answers for each part of a group, and `combine` for those answers, until one is left."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base import frames
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, brief, clean, digest, thaw, untyped
from notebook_agent.base.wording import count
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import UsageError
from notebook_agent.runtime.allowance import Allowance, JobRows
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.store import queries
from notebook_agent.tables import result_frame, rows
from notebook_agent.tables.across import arguments
from notebook_agent.tables.across.reducer import ROWS, Reducer, Skill
from notebook_agent.tables.cells import listed
from notebook_agent.tables.columns import is_spending
from notebook_agent.tables.mapper import MapOptions, Mapper
from notebook_agent.tables.rows import Row

_UNDER_WAY = ("queued", "running", "ready")


class Part(NamedTuple):
    call: Row
    positions: list[int]  # In the table, of the rows behind it.
    mark: str  # The hash of the last of them, by which the next round is cut. A new reply then moves no cut.


@dataclass
class Group:
    by: Data
    positions: list[int] = field(default_factory=list)
    rounds: list[list[Part]] = field(default_factory=list)
    error: str | None = None  # Of a row that no call can be given. The group then has no rounds.

    @property
    def calls(self) -> list[Row]:
        return [part.call for parts in self.rounds for part in parts]

    @property
    def is_split(self) -> bool:
        return bool(self.rounds) and len(self.rounds[0]) > 1


class ReducingMapper(Mapper):
    """Has a row for each group, which is the group's last call once that exists. Its reducers make the calls."""

    verb = "reduce"

    def __init__(
        self,
        skill: Skill,
        table: pd.DataFrame,
        options: MapOptions,
        by: Any,
        size: object,
        combine: Skill | None = None,
    ) -> None:
        super().__init__(*skill, pd.DataFrame(), options._replace(key=None))
        self.size = arguments.whole_number(size, "size", "rows")
        self.by, self.labels = rows.key_columns(by), table.index
        if ROWS in self.by:
            raise UsageError('by: the prompt has the name "rows" for the rows.', next_step="Rename that column.")
        self.first = Reducer(skill, self.by, options)
        self.combiner = Reducer(combine, self.by, options) if combine else None
        self.reducers = [self.first, *filter(None, [self.combiner])]
        given = self._read(table, options.key)
        self.keys = [row.key for row in given] if rows.key_columns(options.key) else None
        by_columns = _by_columns(table, self.by)
        self.groups = _groups(by_columns)
        for group in self.groups:
            self._add_first_round(group, [given[at] for at in group.positions])
        self._refuse_uncombinable()
        self.table = by_columns.iloc[[group.positions[0] for group in self.groups]].reset_index(drop=True)
        self.table[result_frame.column_name(self.table, "row_count")] = [len(it.positions) for it in self.groups]
        if self.combiner and self.groups and all(group.is_split for group in self.groups):
            self.pipeline = self.combiner.pipeline  # It gives every answer, and so the frame's columns.
        self._show_groups()

    def _read(self, table: pd.DataFrame, key: Any) -> list[Row]:
        """Return the table's rows, without an earlier batch's run ids and costs, which differ from run to run."""
        pipeline = self.first.pipeline
        if "run_id" in table.columns:
            kept = used_columns(pipeline, map(str, table.columns)) | set(rows.key_columns(key))
            table = table.loc[:, [name in kept or not is_spending(name) for name in map(str, table.columns)]]
        given = rows.read(table, key, pipeline)
        if given:
            self.first.refuse_missing_fields(given[0].sources, "the table has no column")
        if self.first.shows_whole_rows:  # Then a bad cell counts in any column.
            for row, whole in zip(given, rows.read(table), strict=True):
                row.error = whole.error
        return given

    def _add_first_round(self, group: Group, given: list[Row]) -> None:
        for at, row in zip(group.positions, given, strict=True):
            if row.error:
                group.error = f"in row {self.labels[at]}, {row.error}"
                return
        named = used_columns(self.first.pipeline, given[0].data)
        items = [row.data | {name: "" for name in named if row.data[name] is None} for row in given]
        shown = given[0].data if self.first.shows_whole_rows else named
        marks = [digest(untyped({name: item[name] for name in sorted(shown)})) for item in items]
        parts = []
        for cut in self.first.split(group.by, items, marks, self.size):
            call = self.first.add_call(group.by, items[cut.start : cut.stop])
            parts.append(Part(call, group.positions[cut.start : cut.stop], marks[cut[-1]]))
        group.rounds.append(parts)

    def _refuse_uncombinable(self) -> None:
        """Raise, before anything is spent, if a group is split and its parts' replies could not be combined."""
        if not (split := [group for group in self.groups if group.is_split]):
            return
        largest = max(split, key=lambda group: len(group.rounds[0]))
        if self.combiner is None:
            which = f"the group {brief(list(largest.by.values()), 60)}" if self.by else "the table"
            is_many = len(largest.positions) > self.size
            why = f"more than size={self.size}" if is_many else "too long for one call of the model"
            raise UsageError(
                f"{which} has {count(len(largest.positions), 'row')}, which is {why}. Nothing was spent.",
                next_step="Name a skill that merges the replies for its parts, with --combine (combine=).",
            )
        has_third_round = self.most_later_calls(len(largest.rounds[0]), self.first)[1:]
        for source in self.reducers if has_third_round else [self.first]:
            if (fields := source.reply_fields) is not None:
                self.combiner.refuse_missing_fields(fields, f'its rows are replies of "{source.name}", which have no')

    def most_later_calls(self, replies: int, source: Reducer) -> list[int]:
        """Return the most calls that each later round could take, to make one of so many replies from `source`."""
        if replies < 2 or self.combiner is None:
            return []
        fit = max(2, min(self.size, self.combiner.room // source.empty_call.max_tokens))
        calls = 1 + max(0, math.ceil((replies - fit) / (fit // 2 + 1)))
        return [calls, *self.most_later_calls(calls, self.combiner)]

    def add_next_rounds(self) -> bool:
        """Give a further round to each group whose last has several parts, all completed. Return whether any had."""
        has_added = False
        for group in (group for group in self.groups if group.rounds and len(group.rounds[-1]) > 1):
            last = group.rounds[-1]
            results = [result_frame.outcome(part.call) for part in last]
            if self.combiner and all(result.status == "completed" for result in results):
                replies = [thaw(result.output) for result in results]
                # With two replies or more to a call, each round is smaller than the one before it.
                cuts = self.combiner.split(group.by, replies, [part.mark for part in last], self.size, fewest=2)
                parts = []
                for cut in cuts:
                    call = self.combiner.add_call(group.by, replies[cut.start : cut.stop])
                    parts.append(Part(call, [at for place in cut for at in last[place].positions], last[cut[-1]].mark))
                group.rounds.append(parts)
                has_added = True
        return has_added

    def _show_groups(self) -> None:
        self.rows = [self._row_of(group) for group in self.groups]

    def _row_of(self, group: Group) -> Row:
        if group.rounds and len(group.rounds[-1]) == 1:
            *earlier, row = group.calls
            row.earlier_calls = earlier
            return row
        row, last = Row(group.by, group.error), group.rounds[-1] if group.rounds else []
        row.earlier_calls, statuses = group.calls, set()
        for number, part in enumerate(last, 1):
            status, error, _, _ = result_frame.outcome(part.call)
            if status not in (*_UNDER_WAY, "completed"):
                ends = f"rows {self.labels[part.positions[0]]} to {self.labels[part.positions[-1]]}"
                row.error = f"part {number} of {len(last)} in round {len(group.rounds)} ({ends}): {error or status}"
                return row
            statuses.add(status)
        row.status = next((status for status in _UNDER_WAY if status in statuses), None)
        return row

    def start(
        self, executor: Any = None, again: bool = False, only: Sequence[Row] | None = None
    ) -> BaseException | None:
        if self.live:
            self._prepare_to_spend()
        return self._go_on_with(lambda reducer: reducer.start(executor, again), executor, again)

    def _prepare_to_spend(self) -> None:
        """Refuse what would stop a later round, and open the one `max_cost` of all rounds."""
        options = self._options
        if self.combiner and any(group.is_split for group in self.groups):
            self.combiner.setup().refuse_unready()
            if options.fresh and queries.queued_keys(self.context.database, self.combiner.pipeline.names):
                cause = f'calls of "{self.combiner.name}" are still queued, and fresh would pay for their parts again.'
                raise UsageError(cause, next_step="Collect them first: reduce without --fresh (fresh=True).")
        if options.max_cost is not None and not isinstance(options.max_cost, Allowance):
            steps = [
                step.content for reducer in self.reducers for step in RunSetup.of_definitions(*reducer.skill).steps
            ]
            job = ["reduce", self.name, self.is_trial, steps]
            calls = JobRows(self.first.shown_digests(), {self.first.pipeline.name: {it.key for it in self.first.rows}})
            self._own_allowance = Allowance(self.context.database, job, options.max_cost, options.fresh, calls)
            for reducer in self.reducers:
                reducer.spend_from(self._own_allowance)

    def resume_all(self, again: bool = False) -> BaseException | None:
        return self._go_on_with(lambda reducer: reducer.resume_all(again), again=again)

    def wait(self, timeout: float | None, every: float) -> BaseException | None:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while True:
            fault = self._go_on_with(lambda reducer: reducer.wait(max(0.0, deadline - time.monotonic()), every))
            if self.stopped or not self.queued() or time.monotonic() >= deadline:
                return fault

    def _go_on_with(
        self, work: Callable[[Reducer], BaseException | None], executor: Any = None, again: bool = False
    ) -> BaseException | None:
        """Do this work on the calls that there are, and then start each round that becomes possible."""
        self.stopped, self._fault = "", None
        for reducer in self.reducers:
            reducer.stopped = ""
        try:
            for reducer, fault in self._passes(work, executor, again):
                if reducer.stopped:
                    self._stop(reducer.stopped, fault)
                    break
        except KeyboardInterrupt as interrupt:
            self._halt(interrupt)
        finally:
            self._show_groups()
        self.cost_stop = next((reducer.cost_stop for reducer in self.reducers if reducer.cost_stop), "")
        if self._own_allowance and not (self.stopped or self.cost_stop or self.queued()):
            self._own_allowance.finish()
        return self._fault

    def _passes(
        self, work: Callable[[Reducer], BaseException | None], executor: Any, again: bool
    ) -> Iterator[tuple[Reducer, BaseException | None]]:
        for reducer in (reducer for reducer in self.reducers if reducer.rows):
            yield reducer, work(reducer)
        while self.combiner and self.add_next_rounds():
            self.combiner.title = self.combiner.name
            yield self.combiner, self.combiner.start(executor, again)

    def queued(self) -> list[Row]:
        return [row for reducer in self.reducers for row in reducer.queued()]


def _by_columns(table: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    if table.shape == (0, 0):
        return pd.DataFrame(columns=list(by))
    names = [str(name) for name in table.columns]
    for name in (name for name in by if name not in names):
        raise UsageError(f'by: there is no column "{name}".', next_step=arguments.column_hint(name, table))
    return table.iloc[:, [names.index(name) for name in by]]


def _groups(by_columns: pd.DataFrame) -> list[Group]:
    """Return the groups in the order in which they first occur. Empty cells are one value, the empty text."""
    cells = {str(name): frames.cells(column) for name, column in by_columns.items()}
    groups: dict[str, Group] = {}
    for at in range(len(by_columns)):
        try:
            values = clean({name: listed(column[at]) for name, column in cells.items()})
        except Unfit as error:
            raise UsageError(f"by: in row {by_columns.index[at]}, the column {error}.") from None
        by = {name: "" if value is None else value for name, value in values.items()}
        groups.setdefault(digest(untyped(by)), Group(by)).positions.append(at)
    return list(groups.values())
