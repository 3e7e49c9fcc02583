"""What to do next with a run, in the words of the place where its user is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from notebook_agent.base.wording import count
from notebook_agent.engine.events import Asked, Failed
from notebook_agent.engine.reopening import expired_request
from notebook_agent.engine.safety.record import has_write_to_retry
from notebook_agent.engine.state import State
from notebook_agent.runtime.interrupts import in_doubt

_NAMED = 3


class Audience(NamedTuple):
    in_ipython: bool
    is_attended: bool

    @property
    def program(self) -> str:
        return "%pipeline" if self.in_ipython else "notebook-agent"

    def run(self, state: State, flag: str = "") -> str:
        """The words that name a run in a command. By the time a person follows the advice, another may be current."""
        is_named = state.start.live or (self.in_ipython and self.is_attended)
        return f" {flag} {state.start.id}".replace("  ", " ") if is_named else ""


def next_step(state: State, audience: Audience) -> str:
    if state.status == "in_doubt":
        return in_doubt(state, f"{audience.program} ")
    if state.failure:
        return _after_failure(state, state.failure, audience)
    if state.pending:
        return _how_to_decide(state, state.pending, audience)
    if unmade := _of_a_tool_that_raised(state, f"{audience.program} "):
        return unmade
    if state.status == "queued":
        return f"Its model call is deferred. To collect it: {audience.program} resume {state.start.id}"
    if expired_request(state):
        return f"To ask again, with no new model call: {audience.program} reopen {state.start.id}"
    # A headless notebook's saved output is compared with what earlier releases showed, and has nobody to advise.
    is_compared = audience.in_ipython and not (audience.is_attended or state.start.live)
    return how_to_go_on(state, audience) if state.status == "ready" and not is_compared else ""


def how_to_go_on(state: State, audience: Audience) -> str:
    """Return the commands that continue a run that is ready."""
    live, say, ahead = state.start.live, audience.program, state.definitions[len(state.done) :]
    if live or audience.in_ipython:
        resume = f"{say} resume{audience.run(state)}"
        step = f"{say} step {ahead[0].name}{audience.run(state, '--run')}" if ahead else ""
    else:
        resume, step = ".resume()", f'.step("{ahead[0].name}")' if ahead else ""
    return (
        f"For the next step: {step}\nTo go on to the end: {resume}" if state.stepped and step else f"To go on: {resume}"
    )


def for_parent(state: State, status: str, children: Sequence[State], audience: Audience) -> str:
    """Return the advice for a run at an `each` step, whose status follows from those of its children."""
    resume = f"{audience.program} resume{audience.run(state)}"
    held = [child for child in children if child.status == "in_doubt" or (child.failure and child.failure.needs_again)]
    own = [f"Run {child.start.id}: {next_step(child, audience)}" for child in held[:_NAMED] if state.start.live]
    reopen = []
    if expired := sum(expired_request(child) is not None for child in children):
        reopen = [f"{count(expired, 'request')} expired. To ask again: {audience.program} reopen {state.start.id}"]
    if status == "waiting":
        return "\n".join([_how_to_decide_items(state, children, audience), *own, *reopen])
    if state.failure:
        return "\n".join(own) or _after_failure(state, state.failure, audience)
    if status == "queued":
        return f"A batch has deferred the model calls of its items. To collect them: {resume}"
    return "\n".join([*reopen, f"To go on{' without them' * bool(expired)}: {resume}"]) if status == "ready" else ""


def _how_to_decide_items(state: State, children: Sequence[State], audience: Audience) -> str:
    ids, say = [child.start.id for child in children if child.pending], audience.program
    others = Counter(child.status.replace("_", " ") for child in children if not child.pending)
    tally = f" ({', '.join(f'{n:,} {status}' for status, n in sorted(others.items()))})" if others else ""
    waits = f"{count(len(ids), 'item')} {'waits' if len(ids) == 1 else 'wait'} for a decision{tally}."
    if audience.in_ipython or not (state.start.live and ids):
        return f"{waits} Use .children.review(), or .children.decide(frame)."
    return (
        f"{waits} In Python, use .children.pending and .children.decide(frame).\n"
        f"To go through them at a terminal: {say} resume {state.start.id}\n"
        f"To see the first: {say} use {ids[0]}\nTo list them: {say} runs"
    )


def _of_a_tool_that_raised(state: State, prefix: str = "") -> str:
    """Return the advice for a live run in which a write's tool raised, or "" if there is none.

    Such a run has completed all the same, since the model was told and went on.
    """
    if not (state.start.live and state.status == "completed"):
        return ""
    run = state.start.id
    if write := state.history.unsettled():
        return (
            f"{write.call.name} raised, and may have had its effect. Find out, then say `{prefix}resolve {run} --done` "
            f"if it did, or `{prefix}resolve {run} --retry` if it did not."
        )
    return "A write was not made. To make it, run or map this row again." if has_write_to_retry(state) else ""


def row_error(state: State) -> str | None:
    """Return the error cell for a row of a batch, or None. The error and the advice share that one cell."""
    if state.status == "in_doubt":
        return in_doubt(state)
    if (failure := state.failure) is None:
        return state.referred.refusal if state.referred else _of_a_tool_that_raised(state) or None
    error, run = failure.fault.located(), state.start.id
    if state.start.live and failure.needs_again and failure.fault.ran:
        return f"{error}. It may have had its effect: say `resolve {run} --done`, or `resume {run} --again`"
    return error


def _after_failure(state: State, failure: Failed, audience: Audience) -> str:
    live, say = state.start.live, audience.program
    run = audience.run(state)
    if not (live or audience.in_ipython):
        return ""
    if failure.fault.cause == "held":
        return f"To run those items again, and repeat no write: {say} resume{run} --again"
    if not failure.needs_again:
        return f"When the cause is mended, run the step again, or: {say} resume{run}"
    if not failure.fault.ran:
        return f"To make the write all the same: {say} resume{run} --again"
    done = f" If it did: {say} resolve{run} --done." if live else ""
    return f"The write may have had its effect.{done} To repeat it: {say} resume{run} --again"


def _how_to_decide(state: State, asked: Asked, audience: Audience) -> str:
    can_adjust = asked.drafted is not None and asked.drafted.adjusted < asked.drafted.max_adjust
    needs_edit = asked.drafted is not None and bool(asked.drafted.refusal) and asked.edit is None
    if not (state.start.live or audience.in_ipython):
        others = ", skip(reason) or adjust(text)" if can_adjust else " or skip(reason)"
        return f"Decide with approve({'edit' * needs_edit}){others}." if audience.is_attended else ""
    which = f" {asked.id}" if state.start.live else ""
    edit = " --edit EDIT" * needs_edit
    return f"Decide with: {audience.program} approve{which}{edit} (or skip{', or adjust' * can_adjust})"
