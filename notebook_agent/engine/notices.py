"""What the requests of a job have stood before, and what a person must be told before they approve a write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from notebook_agent.base.by_value import agree
from notebook_agent.base.wording import count, times
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.engine import jobs, writes
from notebook_agent.engine.event_fields import ShownWrite, Target, Told, Write
from notebook_agent.engine.events import Asked, Decided, Defined, of_type
from notebook_agent.engine.jobs import OtherRun
from notebook_agent.engine.state import State

_MOST_WRITES_NAMED = 3


@dataclass(frozen=True, slots=True)
class Guarded:
    """A write that a request stood before. `skip` is the decision, if a person refused it."""

    asked: Asked
    run: OtherRun
    skip: Decided | None


@dataclass(frozen=True, slots=True)
class Notice:
    """Approvals are judged by `fact`, never by the sentence."""

    fact: Told
    sentence: str
    predates_format_2: bool = False  # A skip of release 1, which then told no later request of it.


def _target(write: ShownWrite, state: State) -> Target:
    return Target(write.step, write.action, write.kind != "action", jobs.write_steps(state.definitions))


def guards_of(write: ShownWrite, state: State, others: Sequence[OtherRun]) -> Iterator[Guarded]:
    """Each request of the job that stood before this write, or before one that it may have been.

    A skip in another job of the key counts too, if only data that the write does not use sets the jobs apart.
    """
    now = _target(write, state)
    for run in (each for each in [*others, OtherRun(state)] if each.state.has_asked):
        is_of_job = run.state is state or run.is_of_job(state.start.data)
        skips = {each.request.id: each for each in of_type(Decided, run.state.events) if each.action == "skip"}
        steps: Sequence[StepOutline] = ()
        for event in run.state.events:
            if isinstance(event, Defined):
                steps = event.steps
            elif isinstance(event, Asked) and any(_may_be(target, now) for target in _behind(event, steps)):
                if is_of_job or (event.id in skips and _showed_these_arguments(event, write)):
                    yield Guarded(event, run, skips.get(event.id))


def _showed_these_arguments(asked: Asked, write: ShownWrite) -> bool:
    return any(shown.action == write.action and agree(shown.args, write.args) for shown in asked.writes)


def _may_be(earlier: Target, now: Target) -> bool:
    is_same_tool = earlier.is_tool and now.is_tool and earlier.action == now.action
    has_moved = jobs.is_split_from(earlier, now) or jobs.is_in_place_of(earlier, now)
    return has_moved or (is_same_tool and jobs.have_steps_changed(earlier, now)) or jobs.is_same_write(earlier, now)


def _behind(asked: Asked, steps: Sequence[StepOutline]) -> list[Target]:
    """The writes that a request holds up. A gate also holds up those past the next gate, which it does not show."""
    among = jobs.write_steps(steps)
    shown = [Target(write.step, write.action, write.kind != "action", among) for write in asked.writes]
    gate_at = next((n for n, step in enumerate(steps) if step.name == asked.step), len(steps))
    later = () if asked.before or asked.proposal else steps[gate_at + 1 :]
    return shown + [Target(step.name, name, step.type == "agent", among) for step in later for name in step.writes]


def about(shown: Sequence[ShownWrite], state: State, others: Sequence[OtherRun]) -> list[Notice]:
    """What the key of these writes has written, and who has skipped them."""
    found: list[Notice] = []
    for write in shown:
        target = _target(write, state)
        for other in others:
            own = [each for each in writes.history(other.state) if not each.is_borrowed]
            alike = [each for each in own if each.target.action == write.action or _may_be(each.target, target)]
            for action in dict.fromkeys(each.target.action for each in alike):
                found.append(_written([each for each in alike if each.target.action == action], other, state))
        found += [_skipped(write.action, g.skip, g.run, state) for g in guards_of(write, state, others) if g.skip]
    return list(dict.fromkeys(found))


def _written(tries: list[Write], run: OtherRun, state: State) -> Notice:
    action, n = tries[0].target.action, len(tries)
    sentence = f"{action} already ran{f' {times(n)}' * (n > 1)} with this key, in run {run.id}."
    if tries[-1].outcome != "made":
        sentence += " It did not end well, and may have had its effect."
    elif not run.is_of_job(state.start.data):
        sentence += " The input has changed since, so approving writes again unless the arguments are the same."
    return Notice(Told(run.id, action, writes=n), sentence)


def _skipped(action: str, skip: Decided, run: OtherRun, state: State) -> Notice:
    where = "earlier in this run" if run.state is state else f"in run {run.id}"
    reason = f' The reason was: "{skip.text}"' if skip.text else ""
    sentence = f'{action} was skipped by {skip.meter.who or "a person"} at "{skip.step}", {where}.{reason}'
    return Notice(
        Told(run.id, action, skipped=skip.request.id), sentence, skip.request.is_format_1 and not run.is_newer
    )


def untold(request: Asked, notices: Sequence[Notice]) -> list[Notice]:
    news = [notice for notice in notices if notice.fact not in request.told]
    return [notice for notice in news if not (request.is_format_1 and notice.predates_format_2)]


def sentences(notices: Sequence[Notice]) -> list[str]:
    """A key that is used every day has written too often to name each run."""
    earliest = [notice for notice in notices if notice.fact.writes][:-_MOST_WRITES_NAMED]
    summary = [f"This key also wrote in {count(len({each.fact.run for each in earliest}), 'earlier run')}."]
    return [notice.sentence for notice in notices if notice not in earliest] + summary * bool(earliest)
