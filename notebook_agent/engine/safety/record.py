"""What a record's runs have written, shown and skipped, and which of its writes are the same write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Literal

from notebook_agent.base.values import Data
from notebook_agent.definitions.expressions.template import ROOT
from notebook_agent.definitions.panel import Panel
from notebook_agent.engine.event_fields import Target, Write
from notebook_agent.engine.events import Applied, Decided, Resolved, Stopped
from notebook_agent.engine.history import Guard, Skip
from notebook_agent.engine.safety import keys
from notebook_agent.engine.safety.seals import seal
from notebook_agent.engine.state import State

FinalStatus = Literal["completed", "skipped"]


@dataclass(frozen=True, slots=True)
class Footprint:
    """All that the rules need of one run. The store keeps it beside the run, and also once the run is erased."""

    run: str = ""
    pipeline: str = ""
    is_driven: bool = False
    writes: tuple[Write, ...] = ()
    guards: tuple[Guard, ...] = ()
    skips: tuple[Skip, ...] = ()
    proposed_tools: tuple[str, ...] = ()
    erased_input: Data | None = None  # Of an erased run, with each value sealed.
    erased_ending: FinalStatus | None = None


Record = Sequence[Footprint]  # Of the other runs under a key, in any pipeline, oldest first.


@dataclass(frozen=True, slots=True)
class World:
    """What the engine may ask about, beyond the run itself."""

    clock: Callable[[], float]
    record: Callable[[], Record] = tuple
    patience: float | None = None  # How long a request stays open.
    panels: Mapping[str, Panel] = field(default_factory=dict)  # Of the gates that name approvers now.

    def deadline(self) -> float | None:
        return self.clock() + self.patience if self.patience else None


def is_same_write(earlier: Target, now: Target) -> bool:
    """Whether two targets are the same write.

    A write is known by its pipeline and its step, and by the names in their `was`.
    """
    return not set(earlier.names).isdisjoint(now.names)


def is_of_steps(target: Target, steps: Iterable[str]) -> bool:
    """Whether the write's step has had one of these names."""
    return not {target.step, *(name.split("/")[1] for name in target.names)}.isdisjoint(steps)


def is_same_tool(earlier: Target, now: Target) -> bool:
    """Whether a call of a tool is of the tool that `now` calls, from whichever step of the pipeline."""

    def without_step(target: Target) -> set[tuple[str, ...]]:
        return {tuple(name.split("/")[::2]) for name in target.names}

    return not without_step(earlier).isdisjoint(without_step(now))


def may_replace(earlier: Target, now: Target) -> bool:
    """Whether `earlier` is gone and `now` has appeared since. Nothing says that they are not one write."""
    is_gone = bool(now.beside) and set(earlier.names).isdisjoint(now.beside)
    return is_gone and set(now.names).isdisjoint(earlier.beside)


def may_be_same_write(earlier: Target, now: Target) -> bool:
    return is_same_write(earlier, now) or may_replace(earlier, now)


def footprint(state: State) -> Footprint:
    """Return what the run leaves on its record, without the writes that it only took over from another."""
    history, start = state.history, state.start
    writes = tuple(write for write in history.writes if not write.is_borrowed)
    return Footprint(start.id, start.name, False, writes, history.guards, history.skips, history.proposed_tools)


def erased_footprint(state: State, parent: Data, salt: str, is_private: Callable[[str], bool]) -> Footprint:
    """Return the footprint that stays of a run once it is erased.

    It has each value as a salted hash, and no results, reasons, or columns whose name `is_private`. An item also keeps
    those values of its `parent` that a key could name.
    """
    given = state.start.data | {ROOT + name: value for name, value in parent.items() if keys.is_usable(value)}
    dropped = set(filter(is_private, given))

    def sealed(values: Data) -> Data:
        return {name: seal(value, salt) for name, value in values.items() if name not in dropped}

    def erased(write: Write) -> Write:
        return replace(write, call=replace(write.call, args=sealed(write.call.args), id=""), result=None, claim=None)

    return replace(
        footprint(state),
        writes=tuple(erased(write) for write in state.history.writes if write.outcome == "made"),
        skips=tuple(Skip(skip.number, skip.guard) for skip in state.history.skips),
        erased_input=sealed(given),
        erased_ending=ending_of(state),
    )


def ending_of(state: State) -> FinalStatus | None:
    """How the run came to its end. None if it has not, if a write of it failed, or if it expired or was superseded."""
    if state.status == "completed":
        return None if state.history.unsettled() or has_write_to_retry(state) else "completed"
    has_expired = any(
        (isinstance(event, Decided) and event.action == "expire")
        or (isinstance(event, Applied) and event.status == "expired")
        for event in state.current
    )
    return "skipped" if isinstance(state.ending, Stopped) and not (state.is_superseded or has_expired) else None


def has_write_to_retry(state: State) -> bool:
    """Whether the run went on after a write tool raised, and a person has since said that the write was not made."""
    after_ending = takewhile(lambda event: event is not state.ending, reversed(state.events))
    return state.status == "completed" and any(isinstance(event, Resolved) and not event.done for event in after_ending)
