"""A model call from end to end: its parameters, its budget, waiting out a busy server, and its stop reason."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from notebook_agent.base import jsondoc
from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import Data, as_text, clean
from notebook_agent.definitions.parts import Model, Settings
from notebook_agent.definitions.schema import rewrite
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.requests import Failure, ModelCall, Reply
from notebook_agent.providers import prices
from notebook_agent.providers.messages_api import Outcome

DEFAULT_MAX_TOKENS = 4096
_TRIES = 3
_STOPS = {
    "refusal": ("the model refused to answer (stop reason: refusal)", "Change the prompt or the input"),
    "model_context_window_exceeded": ("the reply was cut off by the model's context window", "Send less"),
    "schema_enforcement_failed": ("the model could not keep to the schema", "If it does so again, simplify the schema"),
}


class Plan(NamedTuple):
    model: Model
    params: Data
    input_tokens: int
    limited_by: str


def estimate_tokens(content: Any) -> int:
    """Three bytes to a token, which is high for English. The true count is known only after the call."""
    return math.ceil(len(as_text(content).encode("utf-8", "replace")) / 3)


def plan(request: ModelCall, settings: Settings, used_by_run: int = 0) -> Plan:
    """Raises Unfit for an unknown role."""
    model = settings.model_for(request.role, request.model)
    params: Data = {"messages": request.messages}
    system = request.system
    if request.schema is not None:
        if enforced := _enforceable(as_text(request.schema)):
            params["output_config"] = {"format": {"type": "json_schema", "schema": enforced}}
        else:
            system = f"{system}\n\nReply with only JSON that fits this schema: {as_text(request.schema)}".strip()
    params |= {key: value for key, value in (("system", system), ("tools", request.tools)) if value}
    needed = estimate_tokens(params)
    most, limited_by = model.max_tokens or DEFAULT_MAX_TOKENS, "max_tokens for this model under models: in the config"
    room = {"per_step_tokens": needed}
    if model.max_tokens is None:  # Our own default must not be what makes a small budget refuse every call.
        room["per_pipeline_tokens"] = needed + used_by_run
    for name, taken in room.items():
        if 0 < (left := int(settings.budgets.get(name, 0)) - taken) < most:
            most, limited_by = left, f"budgets.{name}"
    params |= {"model": model.id, "max_tokens": most} | ({"thinking": model.thinking} if model.thinking else {})
    return Plan(model, params, needed, limited_by)


@lru_cache(maxsize=256)
def _enforceable(schema_text: str) -> Data | None:
    """The schema in the form that the API can enforce, unless that would forbid replies that the original allows."""
    from anthropic import transform_schema

    def refuse_open_maps(node: Data) -> Data:
        is_object = "object" in (node["type"] if isinstance(node.get("type"), list) else [node.get("type")])
        is_open = isinstance(node.get("additionalProperties"), dict) or "patternProperties" in node
        if is_open or (is_object and not node.get("properties")):
            raise ValueError
        return node

    try:
        return dict(transform_schema(rewrite(jsondoc.DECODER.decode(schema_text), refuse_open_maps)))
    except (ValueError, TypeError, KeyError, AssertionError):
        return None


class Throttle:
    """Shared by a project's calls, so that one rate limit holds them all back."""

    def __init__(self) -> None:
        self._until = 0.0
        self.last_success = 0.0

    def hold_back(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left + random.uniform(0, min(0.25, left)))


def persist(attempt: Callable[[], Outcome], throttle: Throttle, patience: float) -> Outcome:
    """Try until the call works or waiting is no use. A rate limit is waited out as long as other calls get through."""
    started, tries = time.monotonic(), 0
    while True:
        throttle.wait()
        outcome, tries = attempt(), tries + 1
        if outcome.wait is None:
            if outcome.message:
                throttle.last_success = time.monotonic()
            return outcome
        pause, is_limit = outcome.wait or min(0.5 * 2 ** min(tries - 1, 4), 8), outcome.status == 429
        waited = time.monotonic() - max(started, throttle.last_success if is_limit else 0)
        if waited + pause > patience or (tries >= _TRIES and not is_limit):
            if not outcome.status or outcome.fault is None:
                return outcome
            asked = f". It asks for a wait of {outcome.wait:,.0f}s, past timeouts.rate_limit_wait"
            message = outcome.fault.message + (asked if outcome.wait > patience else "")
            fault = Fault(message, "setup" if is_limit else "provider", next_step="Wait a while", can_retry=True)
            return outcome._replace(fault=fault)
        if is_limit:
            throttle.hold_back(pause)
        else:
            time.sleep(pause)


def judge(outcome: Outcome, call: Plan, is_agent: bool, seconds: float) -> Reply | Failure:
    meter = Meter("live", model=call.model.id, seconds=seconds)
    if (message := outcome.message) is None:
        assert outcome.fault is not None
        return Failure(outcome.fault, replace(meter, unmetered=outcome.billed))
    meter = _with_usage(meter, message.get("usage") or {}, call.model)

    def unusable(why: str, next_step: str = "") -> Failure:
        return Failure(Fault(why, "provider", next_step=next_step, can_retry=True), meter)

    stop = message.get("stop_reason")
    if stop == "max_tokens":
        why = f"the reply was cut off at max_tokens ({call.params['max_tokens']}), so nothing of it was used"
        return unusable(why, f"Raise {call.limited_by}")
    if stop not in ("end_turn", "stop_sequence", *(("tool_use", "pause_turn") if is_agent else ())):
        return unusable(
            *_STOPS.get(str(stop), (f'the reply ended with the stop reason "{stop}", and was not used', ""))
        )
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
    meter = replace(meter, recorded_model=message.get("model") or call.model.id, recorded_at=now)
    return Reply(text, meter, blocks, outcome.deltas, stop)


def _with_usage(meter: Meter, usage: Data, model: Model) -> Meter:
    names = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
    fresh, output, written, read = counts = [usage.get(name) or 0 for name in names]
    if not all(type(number) is int and number >= 0 for number in counts) or not any(counts):
        return replace(meter, unmetered=True)
    cost = prices.cost(model, fresh, output, written, read)
    return replace(meter, input_tokens=fresh + written + read, output_tokens=output, cost=cost)
