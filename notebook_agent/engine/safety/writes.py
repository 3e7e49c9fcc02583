"""The first rule: a record makes each write once.

1. A later try with equal arguments gets the stored result. Any other is held until a person says `again`.
2. A write that raised, or never ended, may have happened. It holds every later try until a person says which.
   For a tool that is any call of it, in any step.
3. A write whose step or pipeline is gone holds every write under its key that has appeared since.
4. A `once` key is spent by the first write that succeeds, in whichever record. Not even `again` overrides that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import how_to_resolve
from notebook_agent.engine.event_fields import Target, Write
from notebook_agent.engine.history import Outcome
from notebook_agent.engine.requests import Failure, FunctionCall
from notebook_agent.engine.safety.equality import same_as_spelt
from notebook_agent.engine.safety.once import HeldClaim, once_claim
from notebook_agent.engine.safety.record import Record, is_of_steps, is_same_tool, is_same_write, may_replace
from notebook_agent.engine.safety.verdicts import Allow, Duplicate, Hold
from notebook_agent.engine.state import State

ONE_WRITE = "It stays that one write, also with --again"


@dataclass(frozen=True, slots=True)
class Facts:
    record: Record = ()
    claim: HeldClaim | None = None


class _Try(NamedTuple):
    write: Write
    run: str | None = None  # None for this run.
    is_driven: bool = False


def verdict(request: FunctionCall, state: State, facts: Facts) -> Allow | Duplicate | Hold:
    target = state.history.target(request.step, request.call)
    earlier = [_Try(write, other.run, other.is_driven) for other in facts.record for write in other.writes]
    earlier += map(_Try, state.history.writes)
    tries = [each for each in earlier if is_same_write(each.write.target, target)]
    for other in tries:
        if other.run and other.write.outcome == "in_doubt":
            return _held_by(request, other)

    by_record = _for_record(request, state, target, tries, earlier)
    if isinstance(by_record, Duplicate):
        return by_record
    if isinstance(by_record, Hold) and tries and tries[-1].run is None:  # This run's own try says more than its claim.
        return by_record
    by_once = _for_once(request, state, target, facts.claim)
    return by_record if isinstance(by_once, Allow) else by_once


def _for_record(
    request: FunctionCall, state: State, target: Target, tries: list[_Try], earlier: list[_Try]
) -> Allow | Duplicate | Hold:
    """Return the verdict on a write, by what its record has written before.

    `tries` are those of the `earlier` writes under the key that are this very write.
    """
    if request.again:
        return Allow()
    gone = [each for each in earlier if may_replace(each.write.target, target)]
    if gone and not tries:
        return _held_by_gone(gone[-1].write.target, target, gone[-1].run or state.start.id)
    if request.call.part == "action":
        return _for_action(request, tries)
    return _for_tool(request, state, tries, [each for each in earlier if is_same_tool(each.write.target, target)])


def _for_action(request: FunctionCall, tries: list[_Try]) -> Allow | Duplicate | Hold:
    made = [each for each in tries if each.write.outcome == "made"]
    for each in reversed(made):
        if same_as_spelt(each.write.call.args, request.call.args):
            return Duplicate(each.write.result)
    return _held_by(request, (made or tries)[-1]) if tries else Allow()


def _for_tool(
    request: FunctionCall, state: State, tries: list[_Try], in_any_step: list[_Try]
) -> Allow | Duplicate | Hold:
    """Return the verdict on a call of a write tool, by the record's earlier calls of that tool.

    Each call of a tool is a write of its own, which the model of a later run may make in another step.
    """
    defaults: Data = request.function.hinted.defaults if request.function else {}

    def is_like(write: Write, args: Data) -> bool:
        return same_as_spelt(defaults | write.call.args, defaults | args)

    if raised := [each for each in in_any_step if each.write.outcome != "made"]:
        return _held_by(request, raised[-1]) if raised[-1].run else _tool_has_raised(request, state)
    if state.start.record_key is None:
        return Allow()
    for each in reversed([*(each for each in in_any_step if each.run), *tries]):
        if is_like(each.write, request.call.args):
            return Duplicate(each.write.result)
    # Unless this run has matched every call of the earlier ones, this call may be one of those in new words.
    own = [each.write.call.args for each in tries if each.run is None]
    unmatched = [each for each in tries if each.run and not any(is_like(each.write, args) for args in own)]
    return _held_by(request, unmatched[-1]) if unmatched else Allow()


def _for_once(request: FunctionCall, state: State, target: Target, held: HeldClaim | None) -> Allow | Duplicate | Hold:
    wanted = once_claim(request, state)
    if wanted is None or held is None:
        return Allow()
    if held.gone:
        return Allow() if request.again else _held_by_gone(held.gone, target, held.run)
    if held.outcome == "made" and held.arguments == wanted.arguments:
        return Duplicate(held.result)
    if held.outcome == "raised" and request.again:
        return Allow()
    what = f'{request.call.name} for once key "{wanted.key}"'
    if held.outcome == "made":
        cause = f"{what} already ran with different arguments, in run {held.run}"
        return Hold(Failure(Fault(cause, "blocked", next_step=ONE_WRITE)))
    is_driven = held.is_driven and held.run != state.start.id
    return Hold(replace(_unsettled(what, held.outcome, held.run, is_driven), stops_run=False))


def for_new_turn(step: str, former_names: tuple[str, ...], state: State) -> Allow | Hold:
    """Hold a new turn of an agent step that has already written in this run, and allow any other.

    A new turn of an agent step would call its tools afresh, so one that has written is not begun again unasked.
    """
    if any(is_of_steps(write.target, (step, *former_names)) for write in state.history.writes):
        return _held_in_this_run(step, "has already made a write in this run")
    return Allow()


def _held_by(request: FunctionCall, earlier: _Try) -> Hold:
    outcome, what = earlier.write.outcome, f"{request.call.name} for this key"
    if earlier.run is None:
        why = (
            "already ran with other arguments" if outcome == "made" else "failed partway, so it may have had its effect"
        )
        return _held_in_this_run(request.step, why)
    if outcome != "made":
        return Hold(_unsettled(what, outcome, earlier.run, earlier.is_driven))
    cause = f"{what} already ran with different arguments, in run {earlier.run}"
    next_step = "New work needs a new key. To make the write a second time, resume this run with --again"
    return Hold(Failure(Fault(cause, "blocked", next_step=next_step), stops_run=True, needs_again=True))


def _held_in_this_run(step: str, why: str) -> Hold:
    message = f'step "{step}" {why}, and a write repeats only when you say so: add --again (again=True)'
    return Hold(Failure(Fault(message, "blocked"), stops_run=True, needs_again=True))


def _unsettled(what: str, outcome: Outcome, run: str, is_driven: bool) -> Failure:
    if outcome == "raised":
        how = f"raised in run {run}, and may have had its effect"
        next_step = f"Find out, then {how_to_resolve(run)}; or resume this run with --again"
    elif is_driven:
        how, next_step = f"is still under way in run {run}", "Resume this run when that one has ended"
    else:
        how = f"is in doubt in run {run}"
        next_step = f"Find out, {how_to_resolve(run)}, and resume this run"
    fault = Fault(f"{what} {how}", "blocked", next_step=next_step)
    return Failure(fault, stops_run=True, may_pass=outcome == "in_doubt" and is_driven)


def _tool_has_raised(request: FunctionCall, state: State) -> Hold:
    """Hold a call of a tool that raised earlier in this run. The model is told, and goes on."""
    cause = f"{request.call.name} failed earlier and may have had its effect, so it is not run again"
    next_step = f"A person must find out, and {how_to_resolve(state.start.id)}"
    return Hold(Failure(Fault(cause, "blocked", next_step=next_step)))


def _held_by_gone(gone: Target, now: Target, run: str) -> Hold:
    fault = gone_fault(gone, now, run)
    next_step = f"{fault.next_step}, or resume this run with --again"
    return Hold(Failure(replace(fault, next_step=next_step), stops_run=True))


def gone_fault(gone: Target, now: Target, run: str) -> Fault:
    """Why a write that has appeared is held back by one that is gone."""
    (was, *_), (pipeline, *_) = gone.names[0].split("/"), now.names[0].split("/")
    if was != pipeline:
        renamed = f'If "{pipeline}" is the new name of "{was}", give the pipeline `was: [{was}]`'
    elif gone.step != now.step:
        renamed = f'If "{now.step}" is its new name, give the step `was: [{gone.step}]`'
    else:
        renamed = f"If {now.action} is the new name of {gone.action}, do nothing"
    cause = (
        f'{gone.action} ran for this key in step "{gone.step}" of "{was}" (run {run}). That write is gone from the '
        f'project, so step "{now.step}" may repeat it'
    )
    return Fault(
        cause, "blocked", next_step=f"{renamed}. If it is another write, put the old one back with `when: false`"
    )
