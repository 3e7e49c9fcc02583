"""Holds each model call, and its reply, to the `model_policy`. The driver makes no call that has not passed here.

Each text is judged alone: the system prompt, a message, a tool's arguments or result, a file. So the approval of one
text covers no other, and the same text is not asked about again in the next round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.file_value import text_layer
from notebook_agent.base.values import Data, as_text, digest
from notebook_agent.definitions.policy import Match, Phase, matches
from notebook_agent.engine import attachments
from notebook_agent.engine.event_fields import Meter, Review
from notebook_agent.engine.event_queries import reviews_decided
from notebook_agent.engine.events import Asked, Closed, Event, ReplyHeld
from notebook_agent.engine.requests import Answer, Failure, ModelCall, Reply
from notebook_agent.engine.safety import notices
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.state import State
from notebook_agent.errors import UsageError

_WHAT = {"input": "what the model would be sent", "output": "the model's reply"}


def screened(
    call: ModelCall, state: State, world: World, ask_model: Callable[[], Answer | Asked | None]
) -> Answer | Asked | list[Event] | None:
    """Return the model's answer if the policy lets the call and its reply pass. Else a failure, or a request."""
    prompt = digest(call.prompt)
    if (held := state.held) and held.answers == prompt:
        paid = held.meter  # What it cost has been counted.
        meter = Meter(paid.source, paid.fixture, model=paid.model, binding=paid.binding, is_local=paid.is_local)
        meter = replace(meter, recorded_model=paid.recorded_model, recorded_at=paid.recorded_at)
        reply = Reply(held.text, meter, held.blocks, held.deltas, held.stop_reason)
        return _objection(call, "output", _said(call, reply), state, world) or reply
    if objection := _objection(call, "input", _sent(call), state, world):
        return objection
    answer = ask_model()
    if not isinstance(answer, Reply):
        return answer
    objection = _objection(call, "output", _said(call, answer), state, world)
    if isinstance(objection, Asked):
        held = ReplyHeld(step=call.step, meter=answer.meter, text=answer.text, answers=prompt, blocks=answer.blocks)
        return [replace(held, deltas=answer.deltas, stop_reason=answer.stop_reason), objection]
    return replace(objection, meter=answer.meter) if objection else answer


def checks_output(call: ModelCall) -> bool:
    return any(rule.phase != "input" for rule in call.policy)


def kept_from_model(end: Closed) -> bool:
    """Whether the policy stopped what the model would be sent. A reply that it stops leaves its meter."""
    return end.fault is not None and end.fault.cause == "policy" and end.meter.source is None


def nobody_to_ask(review: Review, where: str) -> Failure:
    message = f'model_policy rule "{review.rule}" wants a person to review {_WHAT[review.phase]}'
    return Failure(Fault(f"{message}, and nobody can be asked in {where}", "policy"))


def _objection(
    call: ModelCall, phase: Phase, texts: Iterable[str], state: State, world: World
) -> Failure | Asked | None:
    if not (rules := [rule for rule in call.policy if rule.phase in (phase, "both")]):
        return None
    try:
        matched = [found for text in texts if text for found in matches(rules, text)]
    except UsageError as error:
        return Failure(Fault(f"model_policy cannot check a file, since {error.cause.rstrip('.')}", "policy"))
    if denied := next((found.rule for found in matched if found.rule.action == "deny"), None):
        reason = f": {denied.reason.rstrip('.')}" if denied.reason else ""
        return Failure(Fault(f'model_policy rule "{denied.id}" denies {_WHAT[phase]}{reason}', "policy"))
    approved = [(review.rule, it.request.draft) for review, it in reviews_decided(state.current)]  # A skip ends a run.
    unseen = next((found for found in matched if (found.rule.id, found.text) not in approved), None)
    return _request(call, phase, unseen, state, world) if unseen else None


def _request(call: ModelCall, phase: Phase, found: Match, state: State, world: World) -> Failure | Asked:
    review = Review(found.rule.id, phase, found.rule.reason, found.passage)
    if state.start.is_trial:
        return nobody_to_ask(review, "an evaluation")
    if state.start.kind == "chat":
        return nobody_to_ask(review, "a chat")
    asked = Asked(step=call.step, id="", hash="", draft=found.text, expires_at=world.deadline(), review=review)
    return notices.as_request(asked, state, world.record())


def _sent(call: ModelCall) -> Iterator[str]:
    yield call.system
    for message in call.messages:
        yield from _texts(message["content"])
    yield "\n".join(_labels(call.schema))


def _said(call: ModelCall, reply: Reply) -> Iterator[str]:
    yield reply.text
    if call.tools is not None:
        yield from _texts(reply.blocks or [])


def _texts(content: str | list[Data]) -> Iterator[str]:
    """Yield a message's words as one text, and then each call, result and file in it. Thinking is left out."""
    blocks = attachments.as_blocks(content)
    yield "".join(block["text"] for block in blocks if block["type"] == "text")
    for block in blocks:
        if file := attachments.file_of(block):
            yield file.name
            yield text_layer(file)
        elif block["type"] == "tool_use":
            yield f"{block['name']}({as_text(block['input'])})"
        elif block["type"] == "tool_result":
            yield from _texts(block.get("content") or "")
        elif block["type"] not in ("text", "thinking", "redacted_thinking"):
            yield as_text(block)


def _labels(schema: Any) -> Iterator[str]:
    """Yield the values of a schema's enums, which `enum_from` may have taken from the run's data."""
    if isinstance(schema, dict):
        yield from map(as_text, schema["enum"]) if isinstance(schema.get("enum"), list) else ()
        schema = list(schema.values())
    for part in schema if isinstance(schema, list) else ():
        yield from _labels(part)
