"""Judges how a call ended: what it cost, and whether its reply may be used."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator
from dataclasses import replace

from notebook_agent.base.faults import Cause, Fault, Unfit
from notebook_agent.base.values import Data, clean
from notebook_agent.base.wording import shorten
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.engine.attachments import as_blocks
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.requests import Failure, Reply
from notebook_agent.models import file_blocks, prices
from notebook_agent.models.history import THINKING
from notebook_agent.models.planning import Plan
from notebook_agent.models.prices import Usage
from notebook_agent.models.refusals import CallAttempt

# A word, or four characters of Chinese or Japanese. No tokeniser takes much less than a token for each.
_WORD = re.compile(r'[\u3040-\u9fff]{1,4}|[^\W_][^\s,;:|"/]{0,31}')
_FEWEST_TOKENS_A_WORD = 0.9
_SMALLEST_CONTEXT = 500  # A lower count is no context's size: such a server counts only what it had not cached.


def judge(outcome: CallAttempt, plan: Plan, meter: Meter) -> Reply | Failure:
    """Return the reply if it may be used, or else the failure. Either has `meter`, with what the call cost."""
    is_agent = plan.call.tools is not None
    if (message := outcome.message) is None:
        assert outcome.fault is not None
        return Failure(outcome.fault, replace(meter, unmetered=outcome.billed))
    meter, stop = _with_usage(meter, message.get("usage") or {}, plan), message.get("stop_reason")

    def unusable(why: str, next_step: str = "", cause: Cause = "provider") -> Failure:
        why += f" (request {message['request_id']})" if message.get("request_id") else ""
        return Failure(Fault(why, cause, next_step=next_step, can_retry=True), meter)

    if words := _words_if_cut(plan, meter.input_tokens or 0):
        why = f"the server cut the prompt: it read {meter.input_tokens:,} tokens of a prompt of {words:,} words"
        return unusable(
            why, "Send less, or give the model a larger context (in Ollama, OLLAMA_CONTEXT_LENGTH)", "request"
        )
    if stop not in ("end_turn", "stop_sequence", *(("tool_use", "pause_turn") if is_agent else ())):
        return unusable(*_why_it_stopped(message, plan))
    try:
        blocks = [block for block in clean(message["content"]) if block["type"] != "text" or block["text"]]
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        calls = [(b["id"].strip(), b["name"].strip(), b["input"].keys()) for b in blocks if b["type"] == "tool_use"]
    except (Unfit, KeyError, TypeError, AttributeError) as error:
        return unusable(f"the reply is malformed ({type(error).__name__}: {error})")
    if not is_agent:
        return Reply(text, meter) if text.strip() else unusable("the model's reply is empty")
    if stop == "tool_use" and not calls:
        return unusable("the model stopped to use a tool, but named none")
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    meter = replace(meter, recorded_model=message.get("model") or plan.model.id, recorded_at=now)
    if any(block["type"] in THINKING for block in blocks):
        meter = replace(meter, binding=plan.binding)
    return Reply(text, meter, blocks, outcome.deltas, stop)


def _words_if_cut(plan: Plan, tokens_read: int) -> int:
    """Return how many words the prompt has, if the server read too few tokens for them, and else 0."""
    if not _SMALLEST_CONTEXT <= tokens_read < plan.input_tokens:
        return 0
    # A chat template may rightly drop a part of what the model itself has said.
    said = [block for each in plan.plain["messages"] if each["role"] == "user" for block in as_blocks(each["content"])]
    words = sum(len(_WORD.findall(text)) for text in (plan.plain.get("system", ""), *_texts(said)))
    return words if tokens_read < words * _FEWEST_TOKENS_A_WORD else 0


def _texts(blocks: list[Data]) -> Iterator[str]:
    for block in blocks:
        if block["type"] == "tool_result":
            yield from _texts(as_blocks(block.get("content") or ""))
        else:
            yield block.get("text") or file_blocks.plain_text(block)


def _why_it_stopped(message: Data, plan: Plan) -> tuple[str, str, Cause]:
    match stop := message.get("stop_reason"):
        case "max_tokens":
            why = f"the reply was cut off at max_tokens ({plan.max_tokens}), so nothing of it was used"
            if spent := _spent_on_thinking(message):
                return (
                    f"{why}. Thinking used {spent} of those tokens",
                    f"Lower effort, or raise {plan.limited_by}",
                    "provider",
                )
            return why, f"Raise {plan.limited_by}", "provider"
        case "refusal":
            details = message.get("stop_details") or {}
            said = "".join(f": {shorten(str(details[key]))}" for key in ("category", "explanation") if details.get(key))
            why = f"the model refused to answer (stop reason: refusal){said.rstrip('.')}"
            return why, "Change the prompt or the input", "request"
        case "model_context_window_exceeded":
            return "the reply was cut off by the model's context window", "Send less", "request"
        case "schema_enforcement_failed":
            return "the model could not keep to the schema", "If it does so again, simplify the schema", "provider"
    return f'the reply ended with the stop reason "{stop}", and was not used', "", "provider"


def _spent_on_thinking(message: Data) -> str:
    if counted := ((message.get("usage") or {}).get("output_tokens_details") or {}).get("thinking_tokens"):
        return f"{counted:,}"
    text = "".join(block.get("text") or "" for block in message["content"])
    has_thought = any(block.get("type") in THINKING for block in message["content"])
    if has_thought or without_thinking(text) != text:
        return "some" if without_thinking(text).strip() else "all"
    return ""


def _with_usage(meter: Meter, given: Data, plan: Plan) -> Meter:
    names = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    for_an_hour = (given.get("cache_creation") or {}).get("ephemeral_1h_input_tokens")
    counts = [number or 0 for number in (*map(given.get, names), for_an_hour)]
    if not all(type(number) is int and number >= 0 for number in counts) or not any(counts):
        return replace(meter, unmetered=True)
    usage, model = Usage(*counts), plan.model
    cost = prices.cost(model, plan.endpoint, usage, meter.deferred)
    if type(charged := given.get("cost")) in (int, float) and model.cost_per_1k_input is None:
        cost = charged
    meter = replace(meter, input_tokens=usage.input, output_tokens=usage.output, cached_tokens=usage.read, cost=cost)
    is_discounted = meter.deferred or usage.read or usage.written
    plain = prices.cost(model, plan.endpoint, Usage(usage.input, usage.output)) if is_discounted else None
    return meter if plain is None or cost is None else replace(meter, saved=plain - cost)
