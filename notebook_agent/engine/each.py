"""An `each` step: which child runs it needs, what they are charged, and what it leaves when they have ended.

1. A child's record is its own pipeline and key. So the rules on writes and approvals hold for it as for a row of a
   batch, whichever parent starts it, and no approval of a parent covers it.
2. The step ends only when every child has ended. A child that has failed or is held fails it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.faults import Cause, Fault, Unfit
from notebook_agent.base.values import MISSING, Data, Frame, brief, lookup
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.expressions.template import ROOT
from notebook_agent.definitions.steps import EachStep
from notebook_agent.engine.event_fields import NO_METER, ChildRef, Meter
from notebook_agent.engine.events import Event, Failed, Gathered, Spawned
from notebook_agent.engine.requests import EachCall, Item
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State

ITEM = "item"  # The name under which a child gets an item that has no fields.
ENDED = ("completed", "skipped", "failed", "held")
_MOST_URGENT_FIRST = ("waiting", "running", "in_doubt", "queued")
STOPS_THE_REST: tuple[Cause, ...] = ("setup", "day_budget")
_PASSED_UP: tuple[Cause, ...] = ("test", *STOPS_THE_REST)
_FAILURES_NAMED = 3


@dataclass(frozen=True, slots=True)
class Child:
    """An item's run. `fault` says why it has none, or why the run could not be driven."""

    item: Item
    state: State | None
    fault: Fault | None = None
    erased_ending: str | None = None  # How its run had ended, if that is erased.

    @property
    def status(self) -> str:
        if self.fault:
            return "held" if self.fault.cause == "held" else "failed"
        return self.state.status if self.state else self.erased_ending or "failed"

    @property
    def failure(self) -> Fault | None:
        return self.fault or (self.state.failure.fault if self.state and self.state.failure else None)


def items(step: EachStep, found: Any, parent: Data) -> tuple[Item, ...]:
    """The items in the value of `over`. Raises Unfit, before any child has started."""
    if not isinstance(found, list | Frame):
        raise Unfit(f'over: "{step.over}" must be a list or a DataFrame, but is {brief(found, 60)}')
    if (size := len(found.to_pandas() if isinstance(found, Frame) else found)) > limits.ITEMS:
        raise Unfit(f'over: "{step.over}" has {size:,} items, and the limit is {limits.ITEMS:,}. Use map for a table')
    data = _fields(found)
    found_keys = _given_keys(step.key, data, parent) if step.key else keys.keyless_rows(map(keys.content_key, data))
    return tuple(
        Item(n, key, each, bool(step.key)) for n, (key, each) in enumerate(zip(found_keys, data, strict=True), 1)
    )


def listed_by(state: State) -> list[Data]:
    """The items of the step at hand, as far as the run data tells."""
    found = lookup(state.data, state.definitions[len(state.done)].content["over"])
    return _fields(found) if isinstance(found, list | Frame) else []


def _fields(found: list[Any] | Frame) -> list[Data]:
    listed = found.records() if isinstance(found, Frame) else found
    return [item if isinstance(item, dict) else {ITEM: item} for item in listed]


def with_parent(item: Data, parent: Data) -> Data:
    """What an item's key can name."""
    return item | {ROOT.removesuffix("."): parent}


def _given_keys(names: Sequence[str], data: list[Data], parent: Data) -> list[str]:
    numbers: dict[str, int] = {}
    for n, item in enumerate(data, 1):
        key = keys.joined([_key_value(name, n, item, parent) for name in names])
        if numbers.setdefault(key, n) != n:
            raise Unfit(f'key: items {numbers[key]} and {n} have the same "{", ".join(names)}", {brief(key, 60)}')
    return list(numbers)


def _key_value(name: str, n: int, item: Data, parent: Data) -> Any:
    owner, values = ("the run", parent) if name.startswith(ROOT) else (f"item {n}", item)
    path = name.removeprefix(ROOT)
    if (value := lookup(values, path)) is MISSING:
        raise Unfit(f'key: {owner} has no "{path}".{suggest(path, values)}'.rstrip("."))
    if not keys.is_usable(value):
        rule = "A key is text, a number or a file, and not empty"
        raise Unfit(f'key: "{path}" of {owner} is {brief(value, 60)}. {rule}')
    return value


def spawned(step: str, parent: State, children: Sequence[Child]) -> list[Event]:
    """Names the children, and charges the parent what they have spent since it last looked. Nothing if it knows."""
    refs, meters = [], []
    for child in children:
        events = child.state.events if child.state else []
        run = child.state.start.id if child.state else ""
        # What a child spent before this parent first met it has been charged to another.
        meters += [event.meter for event in events[parent.charged.get(run, len(events)) :] if event.meter.is_paid]
        error = child.fault.text() if child.fault else None
        status = None if child.state else child.status
        refs.append(ChildRef(child.item.key, run, len(events), error, child.item.has_key, status))
    known = parent.spawned.children if parent.spawned else None
    is_known = known is not None and [(a.run, a.error) for a in known] == [(b.run, b.error) for b in refs]
    return [] if is_known and not meters else [Spawned(step=step, meter=total(meters), children=tuple(refs))]


def total(meters: list[Meter]) -> Meter:
    if not meters:
        return NO_METER
    costs = [meter.cost for meter in meters]
    return Meter(
        "live",
        input_tokens=sum(meter.input_tokens or 0 for meter in meters),
        output_tokens=sum(meter.output_tokens or 0 for meter in meters),
        cached_tokens=sum(meter.cached_tokens for meter in meters),
        cost=None if None in costs else sum(filter(None, costs)),
        saved=sum(meter.saved for meter in meters),
        of_children=True,
    )


def ending(call: EachCall, parent: State, children: Sequence[Child]) -> list[Event]:
    """The end of the step, or nothing while a child has not ended."""
    if any(child.status not in ENDED for child in children):
        return []
    if failed := [(child, fault) for child in children if (fault := child.failure)]:
        return [Failed(step=call.step, fault=_fault(call, failed))]
    assert parent.spawned is not None
    gathered = Gathered(
        step=call.step,
        input=[item.data for item in call.items],
        output=[
            {"status": child.status, "data": child.state.checked_data if child.state else child.item.data}
            for child in children
        ],
        save_as=call.save_as,
        children=parent.spawned.children,
    )
    return [gathered]


def _fault(call: EachCall, failed: list[tuple[Child, Fault]]) -> Fault:
    # What stopped the others comes first, and those that it stopped come last.
    failed = sorted(failed, key=lambda pair: (pair[1].cause not in _PASSED_UP, _was_only_stopped(pair[0])))
    lines = [f"{child.item.label}: {fault.text()}" for child, fault in failed[:_FAILURES_NAMED]]
    lines += [f"and {len(failed) - _FAILURES_NAMED:,} more"] if len(failed) > _FAILURES_NAMED else []
    causes = {fault.cause for _, fault in failed}
    items = f'step "{call.step}": {len(failed):,} of {count(len(call.items), "item")}'
    if causes == {"held"}:
        return Fault(f"{items} held:\n" + "\n".join(lines), "held")
    message = f"{items} failed:\n" + "\n".join(lines)
    # No expectation excuses the first of these causes, and the others stop a batch.
    return Fault(message, next((cause for cause in _PASSED_UP if cause in causes), "error"))


def _was_only_stopped(child: Child) -> bool:
    return child.state is not None and child.state.failure is None


def status_of_parent(statuses: Iterable[str]) -> str:
    """The status of a run that waits for children with these. It is "ready" once it can go on without a person."""
    found = set(statuses)
    return next((status for status in _MOST_URGENT_FIRST if status in found), "ready")


def latest(state: State) -> Spawned | Gathered | None:
    """What names the children of the last `each` step that the run has reached."""
    return next((event for event in reversed(state.current) if isinstance(event, Spawned | Gathered)), None)
