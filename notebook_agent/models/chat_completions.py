"""The Chat Completions API, through the openai SDK: OpenAI, OpenRouter, and servers such as llama.cpp and Ollama."""

from __future__ import annotations

import os
from functools import lru_cache
from types import ModuleType
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Model
from notebook_agent.errors import ProjectError
from notebook_agent.models import chat_format, services, structured_output
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import NOT_A_MESSAGE, Broken, Reception, ServiceError, events_of

TOOL_TOKENS, SCHEMA_TOKENS = 300, 50
_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")


def sdk() -> ModuleType:
    try:
        import openai
    except ImportError:
        raise ProjectError("this provider needs the openai extra.", next_step="Run: pip install openai") from None
    return openai


def connect(endpoint: Endpoint) -> Any:
    if endpoint.client is not None:
        return _without_retries(endpoint.client)
    is_own_server = endpoint.base_url and not endpoint.own_key_name and endpoint.service == services.OPENAI
    if not (key := endpoint.key()) and not (endpoint.is_local or is_own_server):
        raise endpoint.lacks_key()
    return _client(key or "none", endpoint.url, os.getpid())


@lru_cache(maxsize=8)
def _without_retries(client: Any) -> Any:
    return client.with_options(max_retries=0)


@lru_cache(maxsize=8)
def _client(key: str, base_url: str | None, pid: int) -> Any:
    return sdk().OpenAI(api_key=key, base_url=base_url, max_retries=0)


def why_unusable(model: Model) -> str | None:
    return "Chat Completions has no thinking setting. Use effort" if model.thinking else None


def enforceable(schema: Data) -> Data | None:
    return structured_output.for_chat_completions(schema)


def takes_cache_marks(endpoint: Endpoint, model: Model) -> bool:
    """Whether requests to this model need cache marks, as Anthropic's do at OpenRouter.

    Other models cache what requests share without being told.
    """
    return endpoint.service == services.OPENROUTER and model.id.startswith("anthropic/")


def service_error(error: Any) -> ServiceError:
    if (response := getattr(error, "response", None)) is None:
        return _in_body(error.body, 200)
    found = _in_body(error.body, error.status_code)
    return ServiceError(found.status, found.words, found.kind, found.code, error.request_id, response.headers)


def _in_body(body: Any, status: int) -> ServiceError:
    said = body if isinstance(body, dict) else {}
    return ServiceError(
        status, str(said.get("message", body)), str(said.get("type") or ""), str(said.get("code") or "")
    )


def send(endpoint: Endpoint, params: Data, timeout: Any, reception: Reception) -> Data:
    # OpenAI's reasoning models refuse max_tokens, and many other servers know nothing else.
    is_openai = endpoint.url is None or endpoint.host.endswith(_OPENAI_HOSTS)
    request = chat_format.request(params, "max_completion_tokens" if is_openai else "max_tokens")
    request["timeout"] = timeout
    if reception.streams:
        request["stream_options"] = {"include_usage": True}
    client, reply = connect(endpoint), chat_format.Assembly(reception)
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
