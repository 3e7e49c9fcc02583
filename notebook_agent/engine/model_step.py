"""An ai step: the call that it needs next, and what a reply does to it."""

from __future__ import annotations

from collections.abc import Callable

from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import Data, as_text
from notebook_agent.definitions.parts import Step
from notebook_agent.definitions.reply_json import extract, without_thinking
from notebook_agent.engine import approvals
from notebook_agent.engine.binding import Binder
from notebook_agent.engine.driver import Move
from notebook_agent.engine.events import Event, Failed, Replied, ReplyRejected
from notebook_agent.engine.requests import ModelCall, Reply
from notebook_agent.engine.state import State

_REWRITE = (
    "A reviewer read your reply and asks for this change:\n\n{}\n\nWrite the whole reply again, in the same format."
)
_RETRY = "That reply was refused: {}\n\nReply again with only JSON that fits this schema: {}"


def plan(step: Step, state: State, binder: Binder, inherited: Callable[[Step, str], list[Event] | None]) -> Move:
    """`inherited` gives the step's earlier result for a prompt, if there is one."""
    prompt, system = binder.text(step.prompt), binder.text(step.system)
    if not prompt.strip():
        raise Unfit("the prompt is empty once it is filled in. Supply the data that it uses")
    is_rewrite = state.rewriting == step.name
    if not is_rewrite and (earlier := inherited(step, prompt)):
        return earlier
    if len(state.rejected) > step.retries:
        return [Failed(step=step.name, fault=Fault(state.rejected[-1].error, "invalid"))]
    exchanges = [(draft, _REWRITE.format(text)) for draft, text in state.feedback[step.name]] if is_rewrite else []
    schema = step.schema.json if step.schema else None
    exchanges += [(reply.text, _RETRY.format(reply.error, as_text(schema))) for reply in state.rejected]
    messages: list[Data] = [{"role": "user", "content": binder.content(prompt)}]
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
        warnings=binder.warnings,
    )


def replied(step: Step, state: State, request: ModelCall, reply: Reply) -> Event:
    meter, warnings = reply.meter, request.warnings
    output: object = without_thinking(reply.text)
    if not step.schema and reply.text and not output:
        fault = Fault("the reply is all thinking, with no answer after it", "provider", can_retry=True)
        return Failed(step=step.name, meter=meter, warnings=warnings, fault=fault, prompt=request.prompt)
    if step.schema:
        try:
            output = extract(reply.text, step.schema.json.get("type") == "object")
            if faults := step.schema.faults(output):
                faults = step.schema.faults(output := step.schema.respelt(output))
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
    return Replied(
        step=step.name,
        meter=meter,
        warnings=warnings,
        input=request.prompt,
        text=reply.text,
        output=output,
        save_as=step.save_as,
        only_saves=bool(approvals.edited_names(state, step)),
    )
