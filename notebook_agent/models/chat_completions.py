"""The Chat Completions API, through the openai SDK: Azure, OpenRouter, and servers such as llama.cpp and Ollama."""

from __future__ import annotations

import os
import re
from contextlib import AbstractContextManager
from functools import lru_cache
from types import ModuleType
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Model
from notebook_agent.errors import ProjectError
from notebook_agent.models import chat_format, history, services, structured_output
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import (
    NOT_A_MESSAGE,
    Broken,
    Reception,
    ServiceError,
    calling_sdk,
    events_of,
    without_retries,
)

TOOL_TOKENS, SCHEMA_TOKENS = 300, 50
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn")
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens")
# An error about the value of a length field, such as "max_tokens is too large", has none of these.
_UNKNOWN_FIELD = re.compile(r"support|known|recogni|unexpected|extra|permitted|instead", re.IGNORECASE)
# For a server and a model, the fields of ours that it has refused, and has then answered in their other form.
_refused_fields: dict[tuple[str | None, str], frozenset[str]] = {}


def sdk() -> ModuleType:
    try:
        import openai
    except ImportError:
        raise ProjectError("this provider needs the openai extra.", next_step="Run: pip install openai") from None
    return openai


def connect(endpoint: Endpoint) -> Any:
    if endpoint.client is not None:
        return without_retries(endpoint.client)
    return _client(endpoint.needed_key(), endpoint.url, os.getpid())


@lru_cache(maxsize=8)
def _client(key: str, base_url: str | None, pid: int) -> Any:
    return sdk().OpenAI(api_key=key, base_url=base_url, max_retries=0)


def why_unusable(model: Model) -> str | None:
    return "Chat Completions has no thinking setting. Use effort" if model.thinking else None


def enforceable(endpoint: Endpoint, schema: Data) -> Data | None:
    return structured_output.for_chat_completions(schema)


def takes_cache_marks(endpoint: Endpoint, model: Model) -> bool:
    """Whether requests to this model need cache marks, as Anthropic's do at OpenRouter.

    Other models cache what requests share without being told.
    """
    return endpoint.service == services.OPENROUTER and model.id.startswith("anthropic/")


def calling(seconds: float, to_connect: float) -> AbstractContextManager[Any]:
    return calling_sdk(sdk(), _service_error, seconds, to_connect)


def _service_error(error: Any) -> ServiceError:
    if (response := getattr(error, "response", None)) is None:
        return ServiceError.in_body(error.body, 200, {})
    return ServiceError.in_body(error.body, error.status_code, response.headers)


def send(endpoint: Endpoint, params: Data, timeout: Any, reception: Reception) -> Data:
    """Send a request. Where the server refuses a field that we chose, send it again in the other form.

    Servers differ in these fields, and a gateway's address does not tell which it takes.
    """
    target = (endpoint.url, params["model"])
    refused = _refused_fields.get(target, frozenset())
    while True:
        request = _request(endpoint, params, reception.streams, refused)
        try:
            message = _exchange(endpoint, request | {"timeout": timeout}, reception)
        except (sdk().BadRequestError, sdk().UnprocessableEntityError) as error:
            if not (named := _blamed_fields(request, _service_error(error).words) - refused):
                raise
            refused |= named
        else:
            if refused:
                _refused_fields[target] = refused
            return message


def _request(endpoint: Endpoint, params: Data, streams: bool, refused: frozenset[str]) -> Data:
    # OpenAI's reasoning models refuse max_tokens, and many other servers know nothing else.
    is_openai = endpoint.is_openais_own or endpoint.service == services.AZURE or endpoint.host.endswith(_AZURE_HOSTS)
    usual, other = reversed(_LENGTH_FIELDS) if is_openai else _LENGTH_FIELDS
    request = chat_format.request(params, other if usual in refused else usual)
    if streams and "stream_options" not in refused:
        request["stream_options"] = {"include_usage": True}
    if "tools" in request and "reasoning_effort" in refused:
        request.setdefault("reasoning_effort", "none")
    return request


def _blamed_fields(request: Data, words: str) -> set[str]:
    """Return the fields that an error names, of those that have another form. An effort that the user set has none."""
    ours = request.keys() & {"stream_options", *(_LENGTH_FIELDS if _UNKNOWN_FIELD.search(words) else ())}
    if "tools" in request and "reasoning_effort" not in request:
        ours.add("reasoning_effort")
    return {name for name in ours if name in words}


def _exchange(endpoint: Endpoint, request: Data, reception: Reception) -> Data:
    owner = history.reasoning_owner(endpoint.service.name, request["model"])
    client, reply = connect(endpoint), chat_format.Assembly(reception, owner)
    with reception.open(sdk(), client, client.chat.completions, request) as stream:
        if (whole := reception.whole_body(stream.response)) is None:
            for chunk in events_of(stream):
                reply.add(chunk)
        elif isinstance(whole, dict) and whole.get("choices"):
            reply.add(whole)
        elif isinstance(whole, dict) and whole.get("error"):
            raise sdk().APIError("", stream.response.request, body=whole["error"])
        else:
            raise Broken(NOT_A_MESSAGE)
        return reply.message() | {"request_id": stream.response.headers.get("x-request-id")}
