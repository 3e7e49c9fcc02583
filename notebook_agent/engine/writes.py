"""The rule that keeps a write from happening twice, for steps and tools alike.

1. A job makes each write once. A later try with the same arguments gets the first one's result. With other
   arguments it is held back. Only a person's `--again` repeats it.
2. A write that returned has happened. One that raised, or never ended, may have happened, and so it holds back every
   later try under its key until a person says what became of it.
3. A `once` key is spent by the first write that succeeds, in whichever run or job. Not even `--again` overrides that.
4. A step's writes and `once` keys are also those of each name in its `was`.

`admit` is called inside the transaction that journals the start of the write, so the facts cannot change under it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from notebook_agent.base.by_value import is_retyped, same_value
from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, same
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.engine import jobs
from notebook_agent.engine.event_fields import Call, Target, Write, WriteStep
from notebook_agent.engine.events import Acted, Applied, Called, Defined, Event, Failed, Heard, Resolved, WriteBegan
from notebook_agent.engine.jobs import OtherRun
from notebook_agent.engine.once import HeldClaim, Outcome, once_claim
from notebook_agent.engine.requests import Failure, FunctionCall
from notebook_agent.engine.state import State


@dataclass(frozen=True, slots=True)
class Facts:
    others: Sequence[OtherRun] = ()
    claim: HeldClaim | None = None


@dataclass(frozen=True, slots=True)
class Duplicate:
    """The write has been made before, with this result."""

    result: Any


@dataclass(frozen=True, slots=True)
class _Earlier:
    write: Write
    run: OtherRun | None  # None for this run.
    is_of_job: bool
    is_certain: bool = True  # Otherwise it may be another write, and its result is never handed on.


def history(state: State, only_last_turn: bool = False) -> list[Write]:
    """Every write that this run has made or may have made, oldest first. A rewind forgets none."""
    found = list(state.start.written)
    among: tuple[WriteStep, ...] = ()
    began: Write | None = None
    turn, first = (state.turns - 1, state.turn_began) if only_last_turn else (0, 0)
    for event in state.events[first:]:
        match event:
            case Defined():
                among = jobs.write_steps(event.steps)
            case Heard():
                turn += 1
            case WriteBegan():
                began = Write(
                    _target(event.step, event.call, among), event.call, "in_doubt", turn=turn, claim=event.claim
                )
                found.append(began)
            case Resolved():
                settled = [write for write in found if _is_unsettled_try(write, event.step, event.call)]
                found, began = [write for write in found if write not in settled], None
                found += [replace(write, outcome="made", result=event.value) for write in settled[-1:] if event.done]
            case Acted() | Called() | Applied() | Failed() if event.call and event.call.effect == "write":
                found = [write for write in found if write is not began]
                outcome, result = outcome_of(event)
                if outcome and event.meter.source != "person":  # A person's word has been counted already.
                    found = [write for write in found if not _is_unsettled_try(write, event.step, event.call)]
                    target, claim = _target(event.step, event.call, among), began.claim if began else None
                    is_borrowed = event.meter.deduplicated or event.meter.reused
                    found.append(Write(target, event.call, outcome, result, is_borrowed, turn, claim))
                began = None
    return found


def outcome_of(ending: Acted | Called | Applied | Failed) -> tuple[Outcome | None, Any]:
    """How a write ended, and its result. The outcome is None if the function never started, or refused."""
    if isinstance(ending, Acted) or (isinstance(ending, Failed) and ending.has_returned):
        return "made", ending.output
    if ending.fault:
        return "raised" if ending.fault.ran else None, None
    assert not isinstance(ending, Failed)
    return "made", ending.data


def _target(step: str, call: Call, among: tuple[WriteStep, ...]) -> Target:
    return Target(step, call.name or "", call.part != "action", among)


def target_of(request: FunctionCall, state: State) -> Target:
    return _target(request.step, request.call, jobs.write_steps(state.definitions))


def _is_unsettled_try(write: Write, step: str, call: Call) -> bool:
    is_same_call = call.part == "action" or (write.call.id, write.call.args) == (call.id, call.args)
    return write.outcome != "made" and write.target.step == step and is_same_call


def unsettled(state: State) -> Write | None:
    """The write of this run that a person's word would be about: the one in doubt, or else the last that raised."""
    found = [write for write in history(state) if write.outcome != "made" and not write.is_borrowed]
    return found[-1] if found else None


def run_in_doubt(others: Sequence[OtherRun]) -> OtherRun | None:
    """While a write under a key is in doubt, no new run starts under it, and so nothing is spent on one."""
    return next((other for other in others if other.state.status == "in_doubt"), None)


def borrowed_by_fork(state: State, earlier_steps: Sequence[StepOutline]) -> tuple[Write, ...]:
    """A fork that is a job of its own still repeats nothing from before its first step, and nothing in doubt."""
    earlier = {name for step in earlier_steps for name in (step.name, *step.was)}
    return tuple(
        replace(write, outcome="made" if write.outcome == "made" else "raised", is_borrowed=True, turn=-1, claim=None)
        for write in history(state)
        if earlier & jobs.names_of(write.target) or write.outcome == "in_doubt"
    )


def hold_agent_step(step: str, state: State) -> Failure | None:
    """A new turn would call its tools afresh, so one that has written is not begun again unasked."""
    now = jobs.write_steps(state.definitions)
    for write in history(state):
        if jobs.is_same_write(write.target, Target(step, write.target.action, True, now)):
            return _held_in_this_run(step, "has already made a write in this run")
    return None


def admit(request: FunctionCall, state: State, facts: Facts) -> Duplicate | Failure | None:
    """None if the write may start."""
    earlier = _earlier(request, state, facts.others)
    for each in earlier:
        if each.run and each.write.outcome == "in_doubt":
            return _held(request, "this key", HeldClaim(each.run.id, "", "in_doubt", is_driven=each.run.is_driven))
    by_job = None
    if not request.again:
        by_job = (_admit_step if request.call.part == "action" else _admit_tool)(request, state, earlier)
    if isinstance(by_job, Duplicate) or (by_job and by_job.needs_again):
        return by_job
    return _admit_once(request, state, facts.claim) or by_job


def _earlier(request: FunctionCall, state: State, others: Sequence[OtherRun]) -> list[_Earlier]:
    """Every earlier try at this write under the run's key, with those of this run last."""
    # With no key, a chat's earlier turns hold nothing back, except through `once`.
    is_keyless_chat = state.start.kind == "chat" and not state.start.job_key and not state.definitions
    now, own = target_of(request, state), history(state, only_last_turn=is_keyless_chat)

    def is_a_try(write: Write, in_other_run: bool) -> bool:
        # Steps can be renamed past recognition, and a model may call a tool from another step. Equal arguments tell.
        may_have_moved = jobs.have_steps_changed(write.target, now) or (now.is_tool and in_other_run)
        is_alike = (write.target.action, write.target.is_tool) == (now.action, now.is_tool) and may_have_moved
        return jobs.is_same_write(write.target, now) or (is_alike and _has_same_arguments(request, write, state))

    def may_be_a_try(write: Write) -> bool:
        if jobs.is_in_place_of(write.target, now):
            return write.call.args.keys() == request.call.args.keys()
        is_branched = any(step.action == now.action and step.content.get("when") for step in state.definitions)
        is_accounted_for = any(mine.is_borrowed and jobs.is_same_write(write.target, mine.target) for mine in own)
        return jobs.is_split_from(write.target, now) and is_branched and not is_accounted_for

    found = []
    for other, made in [*((other, history(other.state)) for other in others), (None, own)]:
        is_of_job = other is None or (bool(made) and other.is_of_job(state.start.data))
        for write in made:
            if is_a_try(write, other is not None):
                found.append(_Earlier(write, other, is_of_job))
            elif is_of_job and may_be_a_try(write):
                found.append(_Earlier(write, other, is_of_job, is_certain=False))
    return found


def _has_same_arguments(request: FunctionCall, write: Write, state: State) -> bool:
    """The input is compared by value, as it is for the job. In all else, spelling counts."""
    function, data = request.function, state.start.data
    if request.call.part != "action":
        defaults: Data = function.hinted.defaults if function else {}
        return is_retyped(defaults | write.call.args, defaults | request.call.args)
    fewer, more = sorted((write.call.args, request.call.args), key=len)
    takes_added_columns = function and function.takes_everything
    if not fewer.keys() <= more.keys() or (len(fewer) < len(more) and not takes_added_columns):
        return False
    inputs = {name for name, value in request.call.args.items() if name in data and same(value, data[name])}
    return all((same_value if name in inputs else is_retyped)(fewer[name], more[name]) for name in fewer)


def _admit_step(request: FunctionCall, state: State, earlier: list[_Earlier]) -> Duplicate | Failure | None:
    of_job = [each for each in earlier if each.is_of_job]
    made = [each for each in of_job if each.write.outcome == "made"]
    for each in reversed(made):
        if each.is_certain and _has_same_arguments(request, each.write, state):
            return Duplicate(each.write.result)
    if of_job:
        return _held_by(request, (made or of_job)[-1])
    if not earlier:
        return None
    latest = earlier[-1]  # Of another job. A column that the write does not use may be all that has changed.
    if latest.write.outcome != "made":
        return _held_by(request, latest)
    return Duplicate(latest.write.result) if _has_same_arguments(request, latest.write, state) else None


def _admit_tool(request: FunctionCall, state: State, earlier: list[_Earlier]) -> Duplicate | Failure | None:
    """A turn may call a tool several times, so each call is a write of its own."""
    this_turn = [each.write for each in earlier if each.run is None and each.write.turn == state.turns]
    if request.call.part == "tool":
        if any(write.outcome != "made" and _has_same_arguments(request, write, state) for write in this_turn):
            why = (
                f"{request.call.name} failed with these arguments and may have had its effect, so it is not run again."
            )
            return Failure(Fault(why, "blocked"))
    if not state.start.job_key:
        return None
    latest_run = next((each.run for each in reversed(earlier) if each.run), None)  # Of other jobs only it counts.
    counted = [each for each in earlier if each.is_of_job or each.run is latest_run or each.write.outcome != "made"]
    alike = [each for each in counted if _has_same_arguments(request, each.write, state)]
    if made := [each for each in alike if each.write.outcome == "made"]:
        return Duplicate(made[-1].write.result)
    # Unless this turn has matched every call of the job's earlier runs, this call may be one of them in new words.
    unmatched = [
        each
        for each in earlier
        if each.run and each.is_of_job and not any(is_retyped(w.call.args, each.write.call.args) for w in this_turn)
    ]
    return _held_by(request, (alike or unmatched)[-1]) if alike or unmatched else None


def _admit_once(request: FunctionCall, state: State, held: HeldClaim | None) -> Duplicate | Failure | None:
    wanted = once_claim(request, state.start.name)
    if wanted is None or held is None:
        return None
    if held.outcome == "made" and held.arguments == wanted.arguments:
        return Duplicate(held.result)
    # A chat has no --again. There, confirming a new proposal is the person's word.
    if held.outcome == "raised" and (request.again or (request.call.part == "apply" and not request.step)):
        return None
    held = replace(held, is_driven=held.is_driven and held.run != state.start.id)
    return replace(_held(request, f'once key "{wanted.key}"', held), stops_run=False)


def _held_by(request: FunctionCall, earlier: _Earlier) -> Failure:
    outcome = earlier.write.outcome
    if not earlier.is_certain:
        was, where = earlier.write.target.step, f"run {earlier.run.id}" if earlier.run else "this run"
        return _held_in_this_run(request.step, f'may be the write that step "{was}" made in {where}')
    if earlier.run:
        return _held(request, "this key", HeldClaim(earlier.run.id, "", outcome), can_repeat=True)
    why = "already ran with other arguments" if outcome == "made" else "failed partway, so it may have had its effect"
    return _held_in_this_run(request.step, why)


def _held_in_this_run(step: str, why: str) -> Failure:
    message = f'step "{step}" {why}, and a write repeats only when you say so: add --again (again=True)'
    return Failure(Fault(message, "blocked"), stops_run=True, needs_again=True)


def _held(request: FunctionCall, key: str, by: HeldClaim, can_repeat: bool = False) -> Failure:
    if by.outcome == "made":
        state = f"already ran with different arguments, in run {by.run}"
        next_step = "If that write was meant for this job, do nothing. Use another key only for a different job"
        next_step += ", or repeat the write by resuming this run with --again" if can_repeat else ""
    elif by.outcome == "raised":
        state = f"raised in run {by.run}, and may have had its effect"
        next_step = f"Find out, then say `resolve {by.run} --done` or `--retry`; or resume this run with --again"
    elif by.is_driven:
        state, next_step = f"is still under way in run {by.run}", "Resume this run when that one has ended"
    else:
        state = f"is in doubt in run {by.run}"
        next_step = f"Find out whether it happened, say `resolve {by.run} --done` or `--retry`, and resume this run"
    fault = Fault(f"{request.call.name} for {key} {state}", "blocked", next_step=next_step)
    return Failure(fault, stops_run=True, may_pass=by.outcome == "in_doubt" and by.is_driven)


def claim_after(event: Event) -> tuple[Outcome | None, Any]:
    """What a write's ending, or a person's word on it, makes of its `once` claim. None sets the key free."""
    if isinstance(event, Resolved):
        return "made" if event.done else None, event.value
    assert isinstance(event, Acted | Called | Applied | Failed)
    return outcome_of(event)
