"""Which runs belong to one job, and which of their writes are the same write.

A job is a pipeline, a key and its input. Without a key, each run is a job of its own.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product

from notebook_agent.base import file_value
from notebook_agent.base.by_value import agree
from notebook_agent.base.values import Data, digest, untyped
from notebook_agent.base.wording import storable
from notebook_agent.definitions.outline import StepOutline, first_change
from notebook_agent.definitions.panel import Panel
from notebook_agent.definitions.parts import Variant
from notebook_agent.engine.event_fields import Target, WriteStep
from notebook_agent.engine.state import State

CONTENT_KEY_CHARS = 16
_TIME_KEY = re.compile(r"((?:row )?\d{4}-\d\d-\d\d)[ T](\d\d:\d\d:\d\d[-+.:\d]*)")


@dataclass(frozen=True, slots=True)
class OtherRun:
    """A run of the same pipeline and key. Its input says whether it is of the same job."""

    state: State
    is_driven: bool = False
    is_newer: bool = False  # Than the run that asks.

    @property
    def id(self) -> str:
        return self.state.start.id

    def is_of_job(self, data: Data) -> bool:
        return agree(self.state.start.data, data)


@dataclass(frozen=True, slots=True)
class World:
    """What the engine may ask about, beyond the run itself."""

    clock: Callable[[], float]
    other_runs: Callable[[], Sequence[OtherRun]] = tuple  # Oldest first.
    patience: float | None = None  # How long a request stays open.
    panels: Mapping[str, Panel] = field(default_factory=dict)  # Of the gates that name approvers now.

    def deadline(self) -> float | None:
        return self.clock() + self.patience if self.patience else None


def to_reopen(others: Sequence[OtherRun], key: str | None, data: Data, steps: Sequence[StepOutline]) -> OtherRun | None:
    """The latest run that a key stands for: one with this very data and these definitions.

    A run and a batch's row can be of one job, but neither stands for the other.
    """
    for other in reversed(others):
        state = other.state
        if (
            key
            and state.start.key in spellings(key)
            and not (state.is_superseded or _is_worth_redoing(state))
            and first_change(state.definitions, steps) is None
        ):
            if digest(state.start.data) == digest(data):
                return other
    return None


def _is_worth_redoing(state: State) -> bool:
    """An evaluation runs the user's code again, since what that reads may have changed. Replies are still reused."""
    has_code = (step.content.keys() & {"code", "tools", "steps"} for step in state.definitions)
    return state.start.is_evaluation and state.ending is not None and any(has_code)


def to_supersede(others: Sequence[OtherRun], data: Data, variant: Variant = ()) -> list[OtherRun]:
    """Variants are queued side by side to be compared, and each is paid for."""

    def is_outdated(state: State) -> bool:
        return state.status == "waiting" or (state.status == "queued" and state.start.variant == variant)

    return [other for other in others if is_outdated(other.state) and other.is_of_job(data)]


def content_key(data: Data) -> str:
    """What stands for the key of a batch's row that has none."""
    return digest(untyped(data))


def keyless_rows(contents: Iterable[str], suffixes: Sequence[str] = ()) -> list[str]:
    """The keys of rows or items with these `content_key`s. Equal ones are told apart by their order."""
    seen: Counter[tuple[str, str]] = Counter()
    keys = []
    for at, content in enumerate(contents):
        suffix = suffixes[at] if suffixes else ""
        keys.append(f"{content[:CONTENT_KEY_CHARS]}-{seen[content, suffix]}{suffix}")
        seen[content, suffix] += 1
    return keys


def given_key(value: object) -> str:
    """The key of a row or an item that has this value under `key`. Stores hold these, so the rule cannot change."""
    if isinstance(value, file_value.File):
        return storable(file_value.identity(value))
    return storable(str(untyped(value)).strip())


def spellings(key: str) -> tuple[str, ...]:
    """The keys that count as this one.

    A time in a cell prints with a space. In run data, where items come from, it is ISO text with a T, and cannot be
    told from a cell that held such text. So a job is looked for under both.
    """
    time = _TIME_KEY.fullmatch(key)
    return (" ".join(time.groups()), "T".join(time.groups())) if time else (key,)


def key_for_fork(job_key: str | None, row: str | None, data: Data) -> str | None:
    """A fork belongs to its parent's job, unless nobody gave that a key."""
    return None if row and (job_key or row).startswith(content_key(data)[:CONTENT_KEY_CHARS]) else job_key


def write_steps(definitions: Sequence[StepOutline]) -> tuple[WriteStep, ...]:
    return tuple(WriteStep(step.name, step.action or "", step.was) for step in definitions if step.writes)


def names_of(target: Target) -> set[str]:
    """Every name that the target's step has had."""
    return {target.step}.union(*(step.was for step in target.among if step.name == target.step))


def have_steps_changed(earlier: Target, now: Target) -> bool:
    """Whether the pipeline's write steps differ by more than the renames that `was` declares."""
    return len(earlier.among) != len(now.among) or any(
        old.action != new.action or not old.names & new.names for old, new in zip(earlier.among, now.among, strict=True)
    )


def is_same_write(earlier: Target, now: Target) -> bool:
    """Whether two targets are one write of the pipeline, although its step or its action may have been renamed."""
    if earlier.is_tool != now.is_tool or (now.is_tool and earlier.action != now.action):
        return False
    return (earlier.step, now.step) in _counterparts(_with_own_step(earlier), _with_own_step(now))


def is_split_from(earlier: Target, now: Target) -> bool:
    """Whether `now` is a step that has been added with the action of `earlier`."""
    return _is_new_step(earlier, now) and earlier.action == now.action


def is_in_place_of(earlier: Target, now: Target) -> bool:
    """Whether `now` has come and `earlier` has gone, as when a step and its action are renamed together."""
    pairs = _counterparts(_with_own_step(earlier), _with_own_step(now))
    return _is_new_step(earlier, now) and all(old != earlier.step for old, _ in pairs)


def _is_new_step(earlier: Target, now: Target) -> bool:
    pairs = _counterparts(_with_own_step(earlier), _with_own_step(now))
    return not (earlier.is_tool or now.is_tool) and all(new != now.step for _, new in pairs)


def _with_own_step(target: Target) -> tuple[WriteStep, ...]:
    """A dry run and a chat store no definitions."""
    own = WriteStep(target.step, "" if target.is_tool else target.action)
    is_listed = any((step.name, step.action) == (own.name, own.action) for step in target.among)
    return target.among if is_listed else (*target.among, own)


@lru_cache(maxsize=256)
def _counterparts(old: tuple[WriteStep, ...], new: tuple[WriteStep, ...]) -> frozenset[tuple[str, str]]:
    """The pairs of an old and a new step that may be one step. What `was` declares needs no guess."""
    renamed = {(a.name, b.name) for a, b in product(old, new) if a.name != b.name and a.names & b.names}
    # A step may have taken the name of one that was removed.
    namesakes = {(a.name, b.name) for a, b in product(old, new) if (a.name, a.action) == (b.name, b.action)}
    other_old = [step for step in old if all(step.name != name for name, _ in renamed)]
    other_new = [step for step in new if all(step.name != name for _, name in renamed)]
    return frozenset(renamed | namesakes | _guessed_counterparts(other_old, other_new))


def _guessed_counterparts(old: list[WriteStep], new: list[WriteStep]) -> set[tuple[str, str]]:
    """In doubt both readings count, so no write repeats."""
    pairs: set[tuple[str, str]] = set()
    for action in {step.action for step in old}:
        before, after = ([step.name for step in steps if step.action == action] for steps in (old, new))
        pairs |= {(name, name) for name in before if name in after}
        if len(before) == len(after):
            pairs |= set(zip(before, after, strict=True))
        else:
            pairs |= set(product(set(before) - set(after), set(after) - set(before)))
    unmatched_old = {step.name for step in old} - {name for name, _ in pairs}
    unmatched_new = {step.name for step in new} - {name for _, name in pairs}
    return pairs | {(name, name) for name in unmatched_old & unmatched_new}  # Their action was renamed.
