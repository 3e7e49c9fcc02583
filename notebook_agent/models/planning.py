"""Turns what the engine asks into the request that a service is sent."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from notebook_agent.base.values import Data, as_text, digest
from notebook_agent.definitions.parts import Model, Settings
from notebook_agent.engine.requests import ModelCall
from notebook_agent.models import caching, endpoints, file_blocks, history, prices
from notebook_agent.models.apis import api_of
from notebook_agent.models.caching import Shared, estimate_tokens
from notebook_agent.models.endpoints import Endpoint

DEFAULT_MAX_TOKENS = 4096
_MOST_TOKENS_FOR_ONE_COUNTED = 3  # We count three bytes to a token, and no token is less than a byte.


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What a request depends on, beyond the call and the config."""

    used_by_run: int = 0  # Tokens.
    bindings: Mapping[str, str | None] = field(default_factory=dict)  # See `history.sendable`.
    shared: Shared | None = None
    is_deferred: bool = False


@dataclass(frozen=True, slots=True)
class Plan:
    call: ModelCall
    model: Model
    endpoint: Endpoint
    plain: Data  # The request with no cache marks, no max_tokens, and no bytes of its files.
    max_tokens: int
    input_tokens: int
    limited_by: str  # The setting that gave `max_tokens`.
    binding: str  # What a thinking block of the reply is bound to.
    circumstances: Circumstances

    @property
    def schema_key(self) -> str | None:
        """Names this schema at this model, if it is to be sent as structured output."""
        is_enforced = "format" in self.plain.get("output_config", ())
        return digest([self.endpoint.url, self.model.id, self.call.schema]) if is_enforced else None

    def params(self, schema_in_prompt: bool = False) -> Data:
        """Return the request to send, with its cache marks and its files. Raises Unfit if a file cannot be read."""
        params = _with_schema_in_prompt(self.plain, self.call) if schema_in_prompt else self.plain
        params = params | {"max_tokens": self.max_tokens}
        if schema_in_prompt or self._is_long_enough_to_cache:  # The schema may make it long enough.
            params, _ = self._with_shared_marked(params)
        if self._marks_history:
            params = caching.with_history_marked(params, {"type": "ephemeral"})
        return params | {"messages": list(map(file_blocks.filled_in, params["messages"]))}

    @property
    def shared_tokens(self) -> int:
        """About how much of the input is marked as shared with the other rows."""
        return self._with_shared_marked(self.plain)[1] if self._is_long_enough_to_cache else 0

    @property
    def written_tokens(self) -> int:
        """The most that it could write to the cache."""
        return self.input_tokens if self._marks_history else self.shared_tokens

    @property
    def _caches(self) -> bool:
        return self.model.cache and api_of(self.endpoint).takes_cache_marks(self.endpoint, self.model)

    @property
    def _is_long_enough_to_cache(self) -> bool:
        return self.input_tokens >= caching.minimum(self.model.id)

    @property
    def _marks_history(self) -> bool:
        """Whether the end of the conversation is marked for the service's cache.

        A row's first round may well be its last, and a deferred one is followed only hours later.
        """
        given = self.circumstances
        goes_on = self.call.tools is not None and bool(self.call.visit or not given.shared) and not given.is_deferred
        return goes_on and self._caches and self._is_long_enough_to_cache

    def _with_shared_marked(self, params: Data) -> tuple[Data, int]:
        shared = self.circumstances.shared
        if not (shared and self._caches):
            return params, 0
        # A batch often starts after the five minutes that an entry lasts.
        mark = {"type": "ephemeral"} | ({"ttl": "1h"} if self.circumstances.is_deferred else {})
        return caching.with_shared_marked(params, shared, mark)


def plan(call: ModelCall, settings: Settings, client: Any, circumstances: Circumstances) -> Plan:
    """Work out a call's model, endpoint, request and token limit. Raises Unfit for an unknown role or provider."""
    model, endpoint = endpoints.locate(settings.model_for(call.role, call.model, call.effort), settings, client)
    api, is_agent = api_of(endpoint), call.tools is not None
    messages, binding = call.messages, ""
    if is_agent:
        opening = digest([model.id, call.system, call.tools])
        owner = history.reasoning_owner(endpoint.service.name, model.id)
        messages, binding = history.sendable(messages, opening, circumstances.bindings, owner)
    params: Data = {"messages": messages}
    params |= {
        key: value for key, value in (("system", call.system.strip() and call.system), ("tools", call.tools)) if value
    }
    added = api.TOOL_TOKENS if call.tools else 0
    if call.schema is not None and (enforced := api.enforceable(endpoint, call.schema)):
        params["output_config"] = {"format": {"type": "json_schema", "schema": enforced}}
        added += api.SCHEMA_TOKENS
    elif call.schema is not None:
        params = _with_schema_in_prompt(params, call)
    needed = estimate_tokens(params) + added
    if model.effort:
        params["output_config"] = params.get("output_config", {}) | {"effort": model.effort}
    params |= {"model": model.id} | ({"thinking": model.thinking} if model.thinking else {})
    most, limited_by = _max_tokens(model, settings, needed, circumstances.used_by_run)
    return Plan(call, model, endpoint, history.well_formed(params), most, needed, limited_by, binding, circumstances)


def full_price(plan: Plan, is_deferred: bool, input_times: int = 1) -> float | None:
    """Return the price of a call whose reply takes all of max_tokens, and which reads nothing from the cache."""
    sent = plan.input_tokens * input_times
    written = min(plan.written_tokens * input_times, sent)  # Writing to the cache costs more than plain input.
    for_an_hour = written if plan.circumstances.is_deferred else 0
    usage = prices.Usage(sent - written, plan.max_tokens, written, 0, for_an_hour)
    return prices.cost(plan.model, plan.endpoint, usage, is_deferred)


def worst_case(plan: Plan, is_deferred: bool) -> float | None:
    """Return what a call takes from `max_cost` until its usage is known."""
    return full_price(plan, is_deferred, _MOST_TOKENS_FOR_ONE_COUNTED)


def _with_schema_in_prompt(params: Data, call: ModelCall) -> Data:
    system = f"{params.get('system', '')}\n\nReply with only JSON that fits this schema: {as_text(call.schema)}".strip()
    output = {key: value for key, value in params.get("output_config", {}).items() if key != "format"}
    others = {key: value for key, value in params.items() if key != "output_config"}
    return others | {"system": history.well_formed(system)} | ({"output_config": output} if output else {})


def _max_tokens(model: Model, settings: Settings, needed: int, used_by_run: int) -> tuple[int, str]:
    most = model.max_tokens or DEFAULT_MAX_TOKENS + model.thinking_budget
    limited_by = "max_tokens for this model under models: in the config"
    room = {"per_step_tokens": needed}
    if model.max_tokens is None:  # Our own default must not be what makes a small budget refuse every call.
        room["per_pipeline_tokens"] = needed + used_by_run
    for name, taken in room.items():
        if model.thinking_budget < (left := int(settings.budgets.get(name, 0)) - taken) < most:
            most, limited_by = left, f"budgets.{name}"
    return most, limited_by
