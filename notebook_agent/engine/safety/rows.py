"""Which run a row of `map` or an item of `each` gets, by what its record has done.

| The record                               | No used value has changed            | A used value has changed |
|------------------------------------------|--------------------------------------|--------------------------|
| Has ended, and has written               | Stays as it is                       | Is held                  |
| Has ended by a decision, with no write   | Keeps that decision                  | Runs again               |
| Waits                                    | Keeps its request, unless redefined  | Is superseded            |
| Anything else, an expiry too             | Runs, reusing replies                | Runs                     |

A mistake here could cost money or a question, but no second write: every run still meets `admission`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from notebook_agent.base import file_value
from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, digest, files_in, same
from notebook_agent.definitions.outline import StepOutline, first_change
from notebook_agent.definitions.parts import Variant, trial_of
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine import redefining
from notebook_agent.engine.event_fields import Target
from notebook_agent.engine.events import ReadBegan
from notebook_agent.engine.safety import writes
from notebook_agent.engine.safety.equality import same_as_spelt, same_value
from notebook_agent.engine.safety.record import (
    FinalStatus,
    Record,
    ending_of,
    has_write_to_retry,
    is_same_write,
    may_replace,
)
from notebook_agent.engine.state import State

_WORDING = ("name", "prompt", "system", "model", "vars", "when")


@dataclass
class EarlierRun:
    """A run of the record. Its events are read only if they are needed, since a key may have many runs."""

    id: str
    status: str
    fingerprint: str | None  # None for a fork and for a superseded run, which stand for no row.
    is_driven: bool
    read: Callable[[], State]

    @cached_property
    def state(self) -> State:
        return self.read()


def fingerprint(data: Data, steps: Sequence[StepOutline], variant: Variant) -> str:
    """Return a digest that narrows down the runs that may have this very data and these definitions. Stores hold it."""
    wording = [[step.content.get(name) for name in _WORDING] for step in steps]
    trial = trial_of(variant)
    return digest([data, [file.name for file in files_in(data)], wording, trial and [trial.trial, trial.repeat]])


def fingerprint_of(state: State) -> str | None:
    """Return the run's `fingerprint`, or None if it has no key or was superseded. See `EarlierRun.fingerprint`."""
    start = state.start
    return fingerprint(start.data, state.definitions, start.variant) if start.key and not state.is_superseded else None


@dataclass(frozen=True)
class Candidate:
    """The run that would be started."""

    data: Data
    pipeline: Pipeline
    steps: Sequence[StepOutline]
    variant: Variant = ()
    targets: Sequence[Target] = ()
    key_columns: Sequence[str] = ()
    by: str | None = None
    is_experiment: bool = False  # `using` has made it, or its parent.
    redo: bool = False
    fresh: bool = False
    how_to_redo: str = "add --redo (redo=True)"

    def changed_columns(self, earlier: Data, with_new: bool = False) -> list[str]:
        """The used values that differ. `with_new` also counts those that only one of the two has."""
        names = self.data.keys() | earlier.keys() if with_new else self.data.keys() & earlier.keys()
        pairs = {name: (earlier.get(name), self.data.get(name)) for name in sorted(names)}
        differing = {name: pair for name, pair in pairs.items() if not same(*pair) or _is_renamed_file(*pair)}
        return [name for name, (old, new) in differing.items() if self._is_change(name, old, new)]

    def _is_change(self, name: str, old: object, new: object) -> bool:
        if name in self.key_columns and old is not None and not same_as_spelt(old, new):
            return True  # The key only looks like the stored one, so this may be another record.
        if _is_renamed_file(old, new):
            return bool(used_columns(self.pipeline, [f"{name}.name"]))
        return not same_value(old, new) and bool(used_columns(self.pipeline, [name]))

    def has_definitions_of(self, state: State) -> bool:
        is_same_trial = trial_of(state.start.variant) == trial_of(self.variant)
        return is_same_trial and first_change(redefining.mended(state, self.steps), self.steps) is None


def _is_renamed_file(old: object, new: object) -> bool:
    return isinstance(old, file_value.File) and isinstance(new, file_value.File) and old == new and old.name != new.name


class Keep(NamedTuple):
    """The row has this run. One that `is_finished` is not driven again."""

    run: EarlierRun
    is_finished: bool = False


class Erased(NamedTuple):
    """The row was finished by a run that has been erased."""

    ending: FinalStatus


class Held(NamedTuple):
    """The row gets no run."""

    why: Fault


class Start(NamedTuple):
    """The row gets a new run."""


RowChoice = Keep | Erased | Held | Start


def for_row(row: Candidate, runs: Sequence[EarlierRun], record: Record, now: float) -> RowChoice:
    """Choose what a row gets: an earlier run, a new run, a hold, or the ending of a run that was erased.

    `runs` has the newest first.
    """
    for run in runs:
        if run.status == "in_doubt" or (run.status == "queued" and _is_queued_for(row, run.state)):
            return Keep(run)
    latest = next((run for run in runs if run.fingerprint), None)
    is_open = latest is not None and _is_open(latest.state, now)
    if latest and is_open and not row.fresh and _can_go_on(row, latest.state):
        return Keep(latest)
    if row.redo:
        return Start()
    if finished := _finished(row, list(_endings(row, latest, runs, record))):
        return finished
    if latest and not is_open and (unfinished := _unfinished(row, latest)):
        return unfinished
    if held := _held_by_gone(row, record) or _held_by_request(row, runs, now):
        return held
    twin = for_run(row, runs)
    has_other_request = any(run.status == "waiting" and run is not twin for run in runs)  # Only a new run closes it.
    return Keep(twin) if twin and not has_other_request and _stands_for_a_new_run(row, twin.state, now) else Start()


def for_run(row: Candidate, runs: Sequence[EarlierRun]) -> EarlierRun | None:
    """The latest run with this very data and these definitions. A trial runs its code again, with the same replies."""
    wanted = fingerprint(row.data, row.steps, row.variant) if runs else None
    for run in (run for run in runs if run.fingerprint == wanted):
        if first_change(run.state.definitions, row.steps) is None:
            has_code = any(step.reach for step in row.steps)
            is_stale_trial = run.state.start.is_trial and run.state.ending and has_code
            return None if is_stale_trial or has_write_to_retry(run.state) else run
    return None


def to_supersede(runs: Sequence[EarlierRun], variant: Variant) -> list[EarlierRun]:
    """The runs whose request a new run closes. One that is driven or queued is closed when it comes to wait."""
    return [
        run
        for run in runs
        if run.status == "waiting" or run.is_driven or (run.status == "queued" and run.state.start.variant == variant)
    ]


def _is_open(state: State, now: float) -> bool:
    deadline = state.pending.expires_at if state.pending else None
    return state.ending is None and (deadline is None or deadline >= now)


def _is_queued_for(row: Candidate, state: State) -> bool:
    """Whether a queued run has this row's variant and used values.

    A call that is paid for is collected, whatever the definitions are now. Variants are queued side by side.
    """
    return state.start.variant == row.variant and not row.changed_columns(state.start.data, with_new=True)


def _can_go_on(row: Candidate, state: State) -> bool:
    """Whether an earlier run can go on with this row's values and definitions.

    A run that has written is not started over for a change to a step that it has passed.
    """
    if row.changed_columns(state.start.data, with_new=True):
        return False
    if state.history.writes:
        mended = redefining.mended(state, row.steps)
        return redefining.first_changed_ahead(mended, len(state.done), row.steps) is None
    return row.has_definitions_of(state)


class _Ended(NamedTuple):
    id: str
    data: Data
    has_written: bool
    choice: Keep | Erased


def _endings(row: Candidate, latest: EarlierRun | None, runs: Sequence[EarlierRun], record: Record) -> Iterator[_Ended]:
    """The record's runs that have ended with a write, and its latest if a person's decision ended that."""
    by_id = {run.id: run for run in runs}
    if latest and (ending := ending_of(state := latest.state)):
        if state.history.writes or state.approvals or ending == "skipped":
            yield _Ended(latest.id, state.start.data, bool(state.history.writes), Keep(latest, is_finished=True))
    own = [left for left in reversed(record) if left.pipeline in row.pipeline.names]
    for left in own:
        if left.erased_input is not None and left.erased_ending:
            if left.writes or (latest is None and left is own[0]):
                yield _Ended(left.run, left.erased_input, bool(left.writes), Erased(left.erased_ending))
        elif left.writes and (run := by_id.get(left.run)) and ending_of(run.state):
            yield _Ended(run.id, run.state.start.data, True, Keep(run, is_finished=True))


def _finished(row: Candidate, endings: list[_Ended]) -> Keep | Erased | Held | None:
    for ended in endings:
        if not row.changed_columns(ended.data):
            return ended.choice
    return next((_held_by_change(row, ended.id, ended.data) for ended in endings if ended.has_written), None)


def _unfinished(row: Candidate, latest: EarlierRun) -> Keep | Held | None:
    """Keep or hold the row's latest run, which failed or expired. None if neither is called for."""
    state = latest.state
    if state.history.writes and row.changed_columns(state.start.data):
        return _held_by_change(row, latest.id, state.start.data)
    if state.failure and not state.start.is_trial and (state.history.unsettled() or _can_go_on(row, state)):
        return Keep(latest)
    return None


def _stands_for_a_new_run(row: Candidate, state: State, now: float) -> bool:
    """Whether running the row again would give the same. What a read finds now may call for a write."""
    if state.status == "completed":
        return not (row.pipeline.can_write and any(isinstance(event, ReadBegan) for event in state.events))
    return state.failure is not None or _is_open(state, now)


def _held_by_change(row: Candidate, run: str, data: Data) -> Held:
    columns = row.changed_columns(data)
    cause = f"{', '.join(columns)} {'has' if len(columns) == 1 else 'have'} changed since this key wrote, in run {run}"
    next_step = "If this is new work, give it a new key. If not, leave it out. To run it again and repeat no write, "
    next_step += row.how_to_redo
    return Held(Fault(cause, "held", next_step=next_step))


def _held_by_gone(row: Candidate, record: Record) -> Held | None:
    """Hold the row if a write that it has not tried may replace one that its record tried and that is now gone.

    Nothing is spent on a row whose write would be held.
    """
    tried = [write.target for left in record for write in left.writes]
    untried = [target for target in row.targets if not any(is_same_write(old, target) for old in tried)]
    for left in record:
        for gone in (write.target for write in left.writes):
            for target in (target for target in untried if may_replace(gone, target)):
                return Held(writes.gone_fault(gone, target, left.run))
    return None


def _held_by_request(row: Candidate, runs: Sequence[EarlierRun], now: float) -> Held | None:
    """Hold the row if a new run would close an open request of another variant, or of another person's definitions.

    An experiment, or somebody else's definitions, replace no request unasked.
    """
    for run in (run for run in runs if run.status == "waiting" and _is_open(run.state, now)):
        start = run.state.start
        is_other_variant = row.is_experiment and start.variant != row.variant
        is_other_person = start.by not in (None, row.by) and not row.has_definitions_of(run.state)
        if is_other_variant or is_other_person:
            whose = "other definitions" if is_other_variant else f"the definitions that {start.by} had"
            next_step = f"To try yours beside it, add --trial (trial=True). To replace that request, {row.how_to_redo}"
            return Held(Fault(f"this key waits in run {run.id}, under {whose}", "held", next_step=next_step))
    return None
