"""Gives each live row of a `map`, or item of an `each` step, its run. `engine/safety/rows.py` has the rule."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import Data, digest
from notebook_agent.base.wording import count
from notebook_agent.definitions.parts import trial_of
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine import each
from notebook_agent.engine.events import FIRST_KEYLESS_ROW, Started
from notebook_agent.engine.safety import keys, recognition, rows
from notebook_agent.engine.safety.record import Record
from notebook_agent.engine.safety.rows import Candidate, EarlierRun
from notebook_agent.engine.state import State
from notebook_agent.errors import Raced
from notebook_agent.runtime import environment, starting
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.store import records


class RowRun(NamedTuple):
    """A row has a `session`, or a `fault`, or else its run is erased."""

    session: RunSession | None = None
    is_new: bool = False
    is_finished: bool = False  # Earlier, so it stays as it is.
    erased_ending: str | None = None
    fault: Fault | None = None


class RowOutlook(NamedTuple):
    choice: rows.RowChoice
    earlier: list[EarlierRun]  # The newest first.
    reply_key: str


@dataclass
class RowRuns:
    """For one pass over a table. `table` has the data of each row by its key."""

    setup: RunSetup
    table: Mapping[str, Data]
    key_columns: tuple[str, ...]
    parent: RunSession | None = None
    only_looks: bool = False  # It changes no record, so it recognises no run that had another key.
    _reply_keys: dict[str, str] = field(init=False)
    _twins: dict[str, tuple[str, ...]] = field(init=False)
    _new_keys: set[str] = field(init=False, default_factory=set)  # They had no run when this pass began.
    _opened: set[str] = field(init=False, default_factory=set)

    def __post_init__(self) -> None:
        self._twins = keys.twins(self.table) if self.key_columns else {}
        self._reply_keys = {} if self.key_columns else self._places_among_equals()
        if self.key_columns and not (trial_of(self.setup.variant) or self.only_looks):
            self._recognise()
        if self.parent is None:  # An item is not opened again if another process has started it first.
            self._new_keys = records.keys_without_runs(
                self.setup.context.database, self.setup.pipeline.names, self.table
            )

    def _places_among_equals(self) -> dict[str, str]:
        """What keyless rows keep their replies under, so that a column that nothing uses costs no call."""
        used = used_columns(self.setup.pipeline, {name for data in self.table.values() for name in data})
        seen: Counter[str] = Counter()
        places = {}
        for key, data in self.table.items():
            content = digest(_first_request(self.setup.pipeline, data) or {name: data.get(name) for name in used})
            places[key] = FIRST_KEYLESS_ROW + str(seen[content] or "")
            seen[content] += 1
        return places

    def _recognise(self) -> None:
        setup, pipeline, database = self.setup, self.setup.pipeline, self.setup.context.database
        known, which = setup.batch.unplaced, (pipeline.name, *self.key_columns)
        with setup.batch.lock:  # The parents of one batch look once, and each takes the runs that are its own.
            if which not in known:
                known[which] = records.unplaced(database, pipeline.names, self.key_columns, setup.targets)
            if not known[which]:
                return
            parent = self.parent.state.data if self.parent else {}
            table = {key: each.with_parent(data, parent) for key, data in self.table.items()}
            used = partial(used_columns, pipeline)
            if found := list(recognition.recognise(known[which], table, self.key_columns, used, self._has_runs)):
                database.write(lambda it: records.place(it, pipeline.name, self.key_columns, found))
                self._tell_of({match.key for match in found if match.is_final and not match.by_columns})
                placed = {match.run for match in found if match.is_final}
                known[which] = [run for run in known[which] if run.run not in placed]

    def _tell_of(self, guessed: set[str]) -> None:
        if guessed:
            environment.say(
                f"Earlier rows lack a column of the key ({', '.join(self.key_columns)}). By their other values, they "
                f'are taken for {count(len(guessed), "row")} of this table, such as "{min(guessed)}". '
                "What they have written is not written again."
            )

    def _has_runs(self, key: str) -> bool:
        left = records.footprints(self.setup.context.database, self._record_id(key))
        return any(each.pipeline in self.setup.pipeline.names for each in left)

    def has_used_values(self, key: str, data: Data) -> bool:
        return not Candidate(self.table[key], self.setup.pipeline, self.setup.steps).changed_columns(data)

    def queued_run(self, key: str) -> State | None:
        """The row's run, if it has a paid call to collect."""
        choice, _ = self._choose(key, redo=False, fresh=False)
        return choice.run.state if isinstance(choice, rows.Keep) and choice.run.status == "queued" else None

    def look(self, key: str, redo: bool = False, fresh: bool = False) -> RowOutlook:
        """Say what `open` would find, and start nothing."""
        seems_new = key in self._new_keys and key not in self._opened
        choice, earlier = self._choose(key, redo or fresh, fresh, seems_new)
        return RowOutlook(choice, earlier, self._reply_key(key, earlier))

    def as_it_is(self, key: str) -> RowRun:
        """The row's latest run, under whichever definitions. None is started."""
        earlier = records.runs(self.setup.context.database, self._record_id(key))
        runs = (run for run in earlier if run.fingerprint and run.state.start.variant == self.setup.variant)
        if (latest := next(runs, None)) and self.has_used_values(key, latest.state.start.data):
            return RowRun(RunSession(self.setup.context, latest.id))
        return RowRun()

    def open(self, key: str, redo: bool = False, fresh: bool = False) -> RowRun:
        while True:
            with suppress(Raced):
                return self._open(key, redo, fresh)

    def _open(self, key: str, redo: bool, fresh: bool) -> RowRun:
        starting.keep_files(self.setup, self.table[key])
        choice, earlier = self._choose(key, redo or fresh, fresh, seems_new=self._seems_new(key))
        if fault := self._taken_by_sibling(key, earlier):
            return RowRun(fault=fault)
        match choice:
            case rows.Keep(run, is_finished):
                return RowRun(RunSession(self.setup.context, run.id), is_finished=is_finished)
            case rows.Erased(ending):
                return RowRun(is_finished=True, erased_ending=ending)
            case rows.Held(why):
                return RowRun(fault=why)
        start = Started(
            id="",
            name="",
            data=self.table[key],
            key=f"row {key}",
            record_key=key,
            key_columns=self.key_columns,
            apart=self._twins.get(key, ()),
            row=self._reply_key(key, earlier),
            parent=self.parent.id if self.parent else None,
            redo=redo,
            fresh=fresh,
            allowance=self.setup.allowance,
            budgets_above=tuple(budget.pipeline for budget in self.setup.pipeline.budgets_above),
            limits=self.setup.limits,
        )
        return RowRun(starting.start_run(self.setup, start, earlier), is_new=True)

    def _seems_new(self, key: str) -> bool:
        """Whether the key had no run when this pass began, and has not been opened since.

        That may be out of date. The store looks again as it creates the run, before any effect, and raises Raced. The
        row is then opened a second time, and from there on every key is looked up.
        """
        if key in self._opened:
            self._new_keys = set()
        self._opened.add(key)
        return key in self._new_keys

    def _record_id(self, key: str) -> records.RecordId:
        return self.setup.record_id(key, self._twins.get(key, ()), self.key_columns)

    def _choose(
        self, key: str, redo: bool, fresh: bool, seems_new: bool = False
    ) -> tuple[rows.RowChoice, list[EarlierRun]]:
        setup, which = self.setup, self._record_id(key)
        row = Candidate(
            data=self.table[key],
            pipeline=setup.pipeline,
            steps=setup.steps,
            variant=setup.variant,
            targets=setup.targets,
            key_columns=self.key_columns,
            by=setup.login,
            is_experiment=setup.is_experiment,
            redo=redo,
            fresh=fresh,
            how_to_redo=f"say `notebook-agent resume {self.parent.id} --again`"
            if self.parent
            else Candidate.how_to_redo,
        )
        if seems_new and not self._footprints(which):
            return rows.for_row(row, [], (), setup.context.database.now()), []
        earlier = records.runs(setup.context.database, which)
        record = self._footprints(which)  # Second, so that no run that is being erased slips between the two.
        return rows.for_row(row, earlier, record, setup.context.database.now()), earlier

    def _footprints(self, which: records.RecordId) -> Record:
        return records.footprints(self.setup.context.database, which) if self.setup.can_leave_footprints else ()

    def _reply_key(self, key: str, earlier: Sequence[EarlierRun]) -> str:
        """Return the key under which the row's replies are cached.

        A record keeps its replies, also under a key by which it has been recognised.
        """
        own = self._reply_keys.get(key, key)
        if trial := trial_of(self.setup.variant):
            return f"{own}\n{trial.repeat}" if trial.repeat else own
        return (earlier[0].state.start.row if earlier else None) or own

    def _taken_by_sibling(self, key: str, earlier: Sequence[EarlierRun]) -> Fault | None:
        """Return a fault if the item's key is taken by an item of another row of the same table.

        Two orders that each have a line 1 would share one record, and only one line would be sent.
        """
        setup = self.setup
        if not (setup.parent_keys and self.parent and self.key_columns and earlier and setup.can_leave_footprints):
            return None
        own, other = (
            self.parent.state.start.record_key,
            records.parent_key(setup.context.database, earlier[0].state.start),
        )
        if other == own or other not in setup.parent_keys:
            return None
        columns = ", ".join(['"@root.COLUMN"', *self.key_columns])
        return Fault(
            f'the rows "{other}" and "{own}" both have an item with the key "{key}", which can be only one record',
            "blocked",
            next_step=f"Give the step a key that also names its row: key: [{columns}]",
        )


def _first_request(pipeline: Pipeline, data: Data) -> list[object] | None:
    """The filled prompts of a pipeline that begins with an ai step. Others depend on what their first steps give."""
    step = pipeline.steps[0]
    with suppress(Unfit):  # That row fails when it runs.
        if isinstance(step, AiStep) and step.when is None:
            return [list(template.fill(data | step.vars).parts) for template in (step.system, step.prompt) if template]
    return None
