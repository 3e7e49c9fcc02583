"""What to do next with a run, in the words of the place where its user is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from notebook_agent.base.wording import count, how_to_resolve
from notebook_agent.engine.commands import may_pass_on_resume
from notebook_agent.engine.events import Asked, Failed
from notebook_agent.engine.reopening import expired_request
from notebook_agent.engine.safety.record import has_write_to_retry
from notebook_agent.engine.state import State
from notebook_agent.runtime.interrupts import in_doubt
from notebook_agent.wherever import PROGRAM, command, has_magics, reworded, types_python

_NAMED = 3


class Audience(NamedTuple):
    in_ipython: bool
    is_attended: bool

    def on_run(self, state: State, verb: str, flag: str = "") -> str:
        """Return a command that names the run, since by the time a person follows it, another may be current."""
        words = verb.split()
        if state.start.live or self.is_attended or not has_magics():
            words += ["--run", state.start.id] if words[0] == "step" else [state.start.id]
        return command(" ".join([*words, *flag.split()]))


def way_back(what: str, run: str) -> str:
    return f"{what}. After a restart, open it with `{command(f'use {run}')}`"


def next_step(state: State, audience: Audience) -> str:
    if state.status == "in_doubt":
        return in_doubt(state)
    if state.failure:
        return _after_failure(state, state.failure, audience)
    if state.pending:
        return _how_to_decide(state, state.pending, audience)
    if unmade := _of_a_tool_that_raised(state):
        return unmade
    if state.status == "queued":
        return f"Its model call is deferred. To collect it: {audience.on_run(state, 'resume')}"
    if expired_request(state):
        return f"To ask again, with no new model call: {audience.on_run(state, 'reopen')}"
    # A headless notebook's saved output is compared with what earlier releases showed, and has nobody to advise.
    is_compared = audience.in_ipython and not (audience.is_attended or state.start.live)
    return how_to_go_on(state, audience) if state.status == "ready" and not is_compared else ""


def how_to_go_on(state: State, audience: Audience) -> str:
    """Return the commands that continue a run that is ready."""
    live, ahead = state.start.live, state.definitions[len(state.done) :]
    if live or audience.in_ipython:
        resume = audience.on_run(state, "resume")
        step = audience.on_run(state, f"step {ahead[0].name}") if ahead else ""
    else:
        resume, step = ".resume()", f'.step("{ahead[0].name}")' if ahead else ""
    return (
        f"For the next step: {step}\nTo go on to the end: {resume}" if state.stepped and step else f"To go on: {resume}"
    )


def after_changes(state: State, step: str | None, audience: Audience) -> str:
    """Return the advice for a live run whose remaining steps have changed. `step` takes up the new ones."""
    changed, failure = "What remains of it has changed since it started.", state.failure
    if step is None:
        return f"{changed} Put the definitions back, or start a new run."
    if failure is None or not failure.needs_again:
        return f"{changed} To go on with the new definitions: {audience.on_run(state, f'step {step}')}"
    repeat = audience.on_run(state, f"step {step}", "--again")
    return f"{_if_it_ran(state, failure, audience)}{changed} To make the write with the new definitions: {repeat}"


def for_parent(state: State, status: str, children: Sequence[State], audience: Audience) -> str:
    """Return the advice for a run at an `each` step, whose status follows from those of its children."""
    resume = audience.on_run(state, "resume")
    held = [child for child in children if child.status == "in_doubt" or (child.failure and child.failure.needs_again)]
    own = [f"Run {child.start.id}: {next_step(child, audience)}" for child in held[:_NAMED] if state.start.live]
    reopen = []
    if expired := sum(expired_request(child) is not None for child in children):
        reopen = [f"{count(expired, 'request')} expired. To ask again: {audience.on_run(state, 'reopen')}"]
    if status == "waiting":
        return "\n".join([_how_to_decide_items(state, children, audience), *own, *reopen])
    if state.failure:
        return "\n".join(own) or _after_failure(state, state.failure, audience)
    if status == "queued":
        return f"A batch has deferred the model calls of its items. To collect them: {resume}"
    return "\n".join([*reopen, f"To go on{' without them' * bool(expired)}: {resume}"]) if status == "ready" else ""


def _how_to_decide_items(state: State, children: Sequence[State], audience: Audience) -> str:
    ids = [child.start.id for child in children if child.pending]
    others = Counter(child.status.replace("_", " ") for child in children if not child.pending)
    tally = f" ({', '.join(f'{n:,} {status}' for status, n in sorted(others.items()))})" if others else ""
    waits = f"{count(len(ids), 'item')} {'waits' if len(ids) == 1 else 'wait'} for a decision{tally}."
    if audience.in_ipython or not (state.start.live and ids):
        return f"{waits} Use .children.review(), or .children.decide(frame)."
    return (
        f"{waits} In Python, use .children.pending and .children.decide(frame).\n"
        f"To go through them at a terminal: {PROGRAM} resume {state.start.id}\n"
        f"To see the first: {command(f'use {ids[0]}')}\nTo list them: {command('runs')}"
    )


def _of_a_tool_that_raised(state: State) -> str:
    """Return the advice for a live run in which a write's tool raised, or "" if there is none.

    Such a run has completed all the same, since the model was told and went on.
    """
    if not (state.start.live and state.status == "completed"):
        return ""
    if write := state.history.unsettled():
        resolve = reworded(how_to_resolve(state.start.id))
        return f"{write.call.name} raised, and may have had its effect. Find out, then {resolve}."
    return "A write was not made. To make it, run or map this row again." if has_write_to_retry(state) else ""


def row_error(state: State) -> str | None:
    """Return the error cell for a row of a batch, or None. The error and the advice share that one cell."""
    if state.status == "in_doubt":
        return in_doubt(state)
    if (failure := state.failure) is None:
        return state.referred.refusal if state.referred else _of_a_tool_that_raised(state) or None
    error, run = failure.fault.located(), state.start.id
    if state.start.live and failure.needs_again and failure.fault.ran:
        done, again = command(f"resolve {run} --done"), command(f"resume {run} --again")
        return f"{error}. It may have had its effect: say `{done}`, or `{again}`"
    return error


def _after_failure(state: State, failure: Failed, audience: Audience) -> str:
    if not (state.start.live or audience.in_ipython):
        return ""
    resume, again = audience.on_run(state, "resume"), audience.on_run(state, "resume", "--again")
    if failure.fault.cause == "held":
        return f"To run those items again, and repeat no write: {again}"
    if failure.needs_again:
        what = "repeat it" if failure.fault.ran else "make the write all the same"
        return f"{_if_it_ran(state, failure, audience)}To {what}: {again}"
    if not may_pass_on_resume(state):
        return ""
    if not state.start.live:
        return f"When the cause is mended, run the step again, or: {resume}"
    step = audience.on_run(state, f"step {failure.step}")
    return f"If you change its prompt or its steps: {step}\nWhen any other cause is mended: {resume}"


def _if_it_ran(state: State, failure: Failed, audience: Audience) -> str:
    if not failure.fault.ran:
        return ""
    if not state.start.live:
        return "The write may have had its effect. "
    return f"The write may have had its effect. If it did: {audience.on_run(state, 'resolve', '--done')}\n"


def _how_to_decide(state: State, asked: Asked, audience: Audience) -> str:
    can_adjust = asked.drafted is not None and asked.drafted.adjusted < asked.drafted.max_adjust
    needs_edit = asked.drafted is not None and bool(asked.drafted.refusal) and asked.edit is None
    if not (state.start.live or audience.in_ipython):
        others = ", skip(reason) or adjust(text)" if can_adjust else " or skip(reason)"
        return f"Decide with approve({'edit' * needs_edit}){others}." if audience.is_attended else ""
    approve = command(f"approve {asked.id}" if state.start.live or not has_magics() else "approve")
    if needs_edit:  # Only the person can fill that in.
        approve = f"{approve[:-1]}, edit=EDIT)" if types_python() else f"{approve} --edit EDIT"
    return f"Decide with: {approve} (or skip{', or adjust' * can_adjust})"
