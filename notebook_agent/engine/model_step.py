"""An ai step: the call that it needs next, and what a reply does to it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import Data, as_text, digest
from notebook_agent.definitions import examples
from notebook_agent.definitions.schemas import matches
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.definitions.steps import AiStep, Step
from notebook_agent.engine import asking, judging
from notebook_agent.engine.binding import Binder
from notebook_agent.engine.driver import Move
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.events import Event, Failed, Kept, Referred, Replied, ReplyReceived, ReplyRejected
from notebook_agent.engine.requests import Answer, Failure, ModelCall, Reply, Result
from notebook_agent.engine.state import State

_REWRITE = (
    "A reviewer read your reply and asks for this change:\n\n{}\n\nWrite the whole reply again, in the same format."
)
_RETRY = "That reply was refused: {}\n\nReply again with only JSON that fits this schema: {}"
_RETRY_TEXT = "That reply was refused: {}\n\nWrite the whole reply again, with that put right."


def plan(step: AiStep, state: State, binder: Binder, inherited: Callable[[Step, str], list[Event] | None]) -> Move:
    """Return what the ai step needs next: a model call, the checks of a reply, or the events that end it.

    `inherited` gives the step's earlier result for a prompt, if there is one.
    """
    if received := state.received:
        return judging.request(step, state.data, output=received.output, text=received.text)
    checked_with = _checked_with(step, state)  # A check that lacks an argument fails the step before it spends.
    prompt, system, content = _filled(step, state, binder)
    if not prompt.strip():
        raise Unfit("the prompt is empty once it is filled in. Supply the data that it uses")
    is_rewrite = state.rewriting == step.name
    if not is_rewrite and (earlier := inherited(step, prompt)):
        ending = state.kept[step.name].event if isinstance(earlier[0], Kept) else earlier[0]
        if isinstance(ending, Replied) and ending.checked_with == checked_with:
            return earlier
    if len(state.rejected) > step.retries:
        return [_out_of_retries(step, state)]
    exchanges = [(draft, _REWRITE.format(text)) for draft, text in state.feedback[step.name]] if is_rewrite else []
    schema = filled.json if (filled := step.schema_for(state.data)) else None
    for reply in state.rejected:
        why = reply.misfit if reply.checks else reply.error
        exchanges.append((reply.text, _RETRY.format(why, as_text(schema)) if schema else _RETRY_TEXT.format(why)))
    messages: list[Data] = [{"role": "user", "content": content}]
    for said, response in exchanges:
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": response}]
    return ModelCall(
        step=step.name,
        visit=state.visits.get(step.name, 0),
        role=step.role,
        model=step.model,
        effort=step.effort,
        system=system,
        messages=messages,
        schema=schema,
        prompt=prompt,
        is_rewrite=is_rewrite and not state.rejected,
        policy=step.policy,
        warnings=binder.warnings,
    )


def _filled(step: AiStep, state: State, binder: Binder) -> tuple[str, str, str | list[Data]]:
    """Return the prompt as the run keeps it, the system prompt, and the content of the message that is sent.

    A live run keeps no examples. They are other customers' words, which `forget` must be able to erase without it.
    """
    if step.examples:
        pool, start = step.example_pool, state.start
        shown = pool.for_row(state.data, start.record_key, start.key_columns) if pool else []
        binder.scope = binder.scope | {examples.NAME: shown}
    prompt, system = binder.text(step.prompt), binder.text(step.system)
    content = binder.content(prompt)
    if step.examples and step.prompt and (state.start.live or not step.examples.work_offline):
        prompt = examples.without_examples(step.prompt).fill(binder.scope).text
    return prompt, system, content


def _out_of_retries(step: AiStep, state: State) -> Referred | Failed:
    """Return the end of a step whose every reply was refused: the last one that a person can correct, or a failure."""
    correctable = [reply for reply in state.rejected if reply.output is not None]
    if not (step.reviews_refusals and correctable):
        return Failed(step=step.name, fault=Fault(state.rejected[-1].error, "invalid"))
    reply = correctable[-1]
    return Referred(
        step=step.name,
        input=reply.input,
        text=reply.text,
        output=reply.output,
        save_as=step.save_as,
        only_saves=bool(asking.edited_names(state, step)),
        refusal=reply.error,
        refused_by=reply.checks or step.judges[:1],
        is_raw=not reply.checks,
    )


def replied(step: AiStep, state: State, request: ModelCall, reply: Reply) -> Event:
    meter, warnings = reply.meter, request.warnings
    output: object = without_thinking(reply.text)
    if not step.schema and reply.text and not output:
        fault = Fault("the reply is all thinking, with no answer after it", "provider", can_retry=True)
        return Failed(step=step.name, meter=meter, warnings=warnings, fault=fault, prompt=request.prompt)
    if schema := step.schema_for(state.data):
        # Pydantic judges, since a validator may mend a value. But it does not know the values of an `enum_from`.
        is_left_to_pydantic = step.reply_type and schema is step.schema
        try:
            output = schema.value_in(reply.text)
            if faults := schema.faults(output):
                faults = schema.faults(output := schema.respelt(output))
            faults = [] if is_left_to_pydantic else faults
        except Unfit as error:
            faults = [str(error)]
        if faults:
            return ReplyRejected(
                step=step.name,
                meter=meter,
                warnings=warnings,
                input=request.prompt,
                text=reply.text,
                misfit="; ".join(faults),
            )
    if step.judges:
        return ReplyReceived(
            step=step.name, meter=meter, warnings=warnings, input=request.prompt, text=reply.text, output=output
        )
    return _accepted(step, state, request.prompt, reply.text, output, meter, warnings)


def judged(step: AiStep, state: State, received: ReplyReceived, answer: Answer) -> Event:
    """What the validators and the checks make of a reply. If one breaks, the reply is kept for the next try."""
    if isinstance(answer, Failure):
        return Failed(step=step.name, fault=answer.fault, prompt=received.input)
    assert isinstance(answer, Result)
    paid, prompt, text = received.meter, received.input, received.text
    meter = Meter(paid.source, paid.fixture, model=paid.model)  # What it cost has been counted.
    if refusals := answer.value.get("refusals"):
        checks = tuple(name for name in refusals if name in step.checks)
        misfit = judging.reasons(refusals) if checks else "; ".join(refusals.values())
        output = answer.value.get("output", received.output) if step.reviews_refusals else None
        return ReplyRejected(
            step=step.name, meter=meter, input=prompt, text=text, misfit=misfit, checks=checks, output=output
        )
    output = matches.kept_in(answer.value["output"], received.output, state.data)
    return _accepted(step, state, prompt, text, output, meter)


def _accepted(
    step: AiStep, state: State, prompt: str, text: str, output: object, meter: Meter, warnings: tuple[str, ...] = ()
) -> Replied:
    return Replied(
        step=step.name,
        meter=meter,
        warnings=warnings,
        input=prompt,
        text=text,
        output=output,
        save_as=step.save_as,
        only_saves=bool(asking.edited_names(state, step)),
        checked_with=_checked_with(step, state),
    )


def _checked_with(step: AiStep, state: State) -> str | None:
    """Return a digest of the values that the step's checks and `enum_from`s take, or None if it has neither.

    An earlier reply to the same prompt stands only if it was judged by the same values.
    """
    of_checks = digest(judging.scope_of_checks(step, state.data)) if step.checks else None
    schema = step.schema_for(state.data)
    return digest([of_checks, schema.json]) if schema and schema is not step.schema else of_checks


def with_refusal(state: State, failure: Failure) -> Failure:
    """Return the failure, with the reason for the last refused reply put first if the fault is a fixture's.

    A fixture that has no further reply is short because the last one was refused.
    """
    if not (state.rejected and failure.fault.cause == "test"):
        return failure
    return replace(
        failure, fault=replace(failure.fault, message=f"{state.rejected[-1].error}; {failure.fault.message}")
    )
