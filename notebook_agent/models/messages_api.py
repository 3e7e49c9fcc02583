"""Anthropic's Messages API, through the anthropic SDK."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import lru_cache
from types import ModuleType
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Model
from notebook_agent.errors import ProjectError
from notebook_agent.models import structured_output
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import (
    CLOSED_EARLY,
    NOT_A_MESSAGE,
    Broken,
    Reception,
    ServiceError,
    calling_sdk,
    events_of,
    without_retries,
)

TOOL_TOKENS, SCHEMA_TOKENS = 600, 150
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_WITHOUT_EFFORT = ("claude-3", "claude-haiku-4-5", "claude-sonnet-4-5")
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}
_CONNECTING = threading.Lock()


def sdk() -> ModuleType:
    try:
        import anthropic
    except ImportError:
        raise ProjectError("a live run needs the anthropic package.", next_step="Run: pip install anthropic") from None
    return anthropic


def connect(endpoint: Endpoint) -> Any:
    """Return the SDK's client for the endpoint.

    All calls share one, since an identity token can be exchanged only once.
    """
    with _CONNECTING:
        if endpoint.client is not None:
            return without_retries(endpoint.client)
        if not (key := endpoint.key()) and endpoint.key_name != endpoint.service.key_name:
            raise endpoint.lacks_key()
        settings = () if key else tuple(sorted(pair for pair in os.environ.items() if pair[0].startswith("ANTHROPIC_")))
        if (client := _client(key, endpoint.url, settings, os.getpid())) is None:
            _client.cache_clear()  # A login may come before the next try.
            raise endpoint.lacks_key()
        return client


@lru_cache(maxsize=8)
def _client(key: str, base_url: str | None, settings: object, pid: int) -> Any:
    anthropic = sdk()
    try:
        client = anthropic.Anthropic(api_key=key or None, base_url=base_url, max_retries=0)
    except anthropic.AnthropicError as error:
        cause = f"the SDK found no usable credentials ({error})."
        raise ProjectError(cause, next_step="Set ANTHROPIC_API_KEY.") from None
    return client if client.api_key or client.auth_token or getattr(client, "credentials", None) else None


def why_unusable(model: Model) -> str | None:
    if model.effort and model.effort not in _EFFORTS:
        return f'its effort is "{model.effort}". Choose from: {", ".join(_EFFORTS)}'
    if model.effort and any(family in model.id for family in _WITHOUT_EFFORT):
        return "it has no effort setting. Remove effort, or choose another model"
    if model.max_tokens and model.thinking_budget >= model.max_tokens:
        return f"thinking counts toward max_tokens. Raise that above the budget_tokens of {model.thinking_budget:,}"
    return None


def enforceable(endpoint: Endpoint, schema: Data) -> Data | None:
    return structured_output.for_messages(schema)


def takes_cache_marks(endpoint: Endpoint, model: Model) -> bool:
    return True


def calling(seconds: float, to_connect: float) -> AbstractContextManager[Any]:
    return calling_sdk(sdk(), _service_error, seconds, to_connect)


def _service_error(error: Any) -> ServiceError:
    words = error.api_message or str(error.body)
    headers = error.response.headers
    return ServiceError(error.status_code, words, error.type or "", error.error_code or "", error.request_id, headers)


def send(endpoint: Endpoint, params: Data, timeout: Any, reception: Reception) -> Data:
    client = connect(endpoint)
    with reception.open(sdk(), client, client.messages, params | {"timeout": timeout}) as stream:
        request_id = {"request_id": stream.response.headers.get("request-id")}
        if (whole := reception.whole_body(stream.response)) is None:
            return _assemble(events_of(stream), reception) | request_id
    if isinstance(whole, dict) and whole.get("type") == "error":
        raise sdk().APIStatusError("", response=stream.response, body=whole)
    if not isinstance(whole, dict) or not isinstance(whole.get("content"), list):
        raise Broken(NOT_A_MESSAGE)
    for block in whole["content"]:
        reception.emit(block["text"] if block["type"] == "text" else "")
    return whole | request_id


def _assemble(events: Iterator[Data], reception: Reception) -> Data:
    """Put a whole message together from the events of a stream, and pass on its text as it comes.

    The SDK's own helper would pass off a half-sent tool input as whole.
    """
    message: Data = {}
    blocks: dict[int, Data] = {}
    inputs: dict[int, str] = {}
    for event in events:
        if (kind := event["type"]) == "content_block_delta":
            delta, block = event["delta"], blocks[event["index"]]
            if field := _DELTA_FIELDS.get(delta["type"]):
                block[field] = (block.get(field) or "") + delta[field]
                reception.emit(delta["text"] if field == "text" else "")
            elif delta["type"] == "input_json_delta":
                inputs[event["index"]] = inputs.get(event["index"], "") + delta["partial_json"]
            elif delta["type"] == "citations_delta":
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        elif kind == "message_start":
            message = event["message"]
        elif kind == "content_block_start":
            block = blocks[event["index"]] = event["content_block"]
            reception.emit(block["text"] if block["type"] == "text" else "")
        elif kind == "message_delta":
            message |= {name: event["delta"].get(name) for name in ("stop_reason", "stop_details")}
            counted = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            message["usage"] = (message.get("usage") or {}) | counted
    if not message.get("stop_reason"):
        raise Broken(CLOSED_EARLY)
    if message["stop_reason"] in ("tool_use", "end_turn", "pause_turn", "stop_sequence"):
        for index, text in inputs.items():
            blocks[index]["input"] = json.loads(text) if text.strip() else {}
    return message | {"content": [blocks[index] for index in sorted(blocks)]}
