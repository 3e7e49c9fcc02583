"""OpenAI's Responses API, Google's and Mistral's, through the model layer of Pydantic AI."""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Model
from notebook_agent.errors import ProjectError
from notebook_agent.models import history, services, structured_output
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import Broken, Disconnected, Reception, Refused, ServiceError
from notebook_agent.models.services import Service

TOOL_TOKENS, SCHEMA_TOKENS = 300, 50
_CONNECTING = threading.Lock()


def connect(endpoint: Endpoint) -> Any:
    key, service = endpoint.needed_key(), endpoint.service
    try:
        with _CONNECTING:
            return _models(service, key, endpoint.url, os.getpid())
    except ImportError:
        install = f'Run: pip install "pydantic-ai-slim[{service.extra}]"'
        raise ProjectError(f"this provider needs the {service.extra} extra.", next_step=install) from None


@lru_cache(maxsize=8)
def _models(service: Service, key: str, base_url: str | None, pid: int) -> Callable[[str], Any]:
    """Return a function from a model's id to the model. All of them share one client, which never retries."""
    if service == services.GOOGLE:
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(api_key=key, base_url=base_url)
        return lru_cache(lambda name: GoogleModel(name, provider=google))
    if service == services.MISTRAL:
        from pydantic_ai.models.mistral import MistralModel
        from pydantic_ai.providers.mistral import MistralProvider

        mistral = MistralProvider(api_key=key, base_url=base_url)
        return lru_cache(lambda name: MistralModel(name, provider=mistral))
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = OpenAIProvider(openai_client=AsyncOpenAI(api_key=key, base_url=base_url, max_retries=0))
    return lru_cache(lambda name: OpenAIResponsesModel(name, provider=openai))


@lru_cache(maxsize=1)
def _event_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Start the loop that all calls run on. A kernel's own loop is busy, and a client is tied to one loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="notebook_agent models", daemon=True).start()
    return loop


def why_unusable(model: Model) -> str | None:
    return "only Anthropic has the thinking setting. Use effort" if model.thinking else None


def enforceable(endpoint: Endpoint, schema: Data) -> Data | None:
    """Pydantic AI has no structured output for Mistral."""
    return None if endpoint.service == services.MISTRAL else structured_output.for_chat_completions(schema)


def takes_cache_marks(endpoint: Endpoint, model: Model) -> bool:
    return False


@contextmanager
def calling(seconds: float, to_connect: float) -> Iterator[float]:
    from pydantic_ai import exceptions

    try:
        yield seconds
    except exceptions.ModelConnectionError as error:
        raise Disconnected(error, isinstance(error, exceptions.ModelTimeoutError)) from None
    except exceptions.ModelHTTPError as error:
        said = ServiceError.in_body(error.body, error.status_code, error.headers or {})
        if error.in_stream:
            said = replace(said, status=200, code=str(error.status_code), kind=said.code or said.kind)
        if error.retry_after:  # Google asks for its wait in the body.
            said = replace(said, headers={"retry-after": str(error.retry_after)} | dict(said.headers))
        raise Refused(said) from None
    except exceptions.ModelAPIError as error:
        raise Broken(f"the server gave no usable reply ({error.message})") from None
    except exceptions.UserError as error:  # It would not build the request, so nothing was sent.
        raise Refused(ServiceError(400, error.message)) from None


def send(endpoint: Endpoint, params: Data, timeout: Any, reception: Reception) -> Data:
    from pydantic_ai import direct

    from notebook_agent.models import pydantic_format

    model, messages = connect(endpoint)(params["model"]), pydantic_format.conversation(params)
    options: Data = {
        "model_settings": _settings(endpoint, params, timeout),
        "model_request_parameters": pydantic_format.parameters(params),
    }
    pieces: SimpleQueue[str | None] = SimpleQueue()  # Text is shown from the caller's thread, which owns the cell.

    async def ask() -> Any:
        async with asyncio.timeout(reception.deadline - time.monotonic()):
            if not reception.streams:
                return await direct.model_request(model, messages, **options)
            async with direct.model_request_stream(model, messages, **options) as stream:
                async for event in stream:
                    pieces.put(pydantic_format.text_in(event))
                return stream.get()

    with _CONNECTING:
        loop = _event_loop(os.getpid())
    call = asyncio.run_coroutine_threadsafe(ask(), loop)
    call.add_done_callback(lambda _: pieces.put(None))
    try:
        for piece in iter(pieces.get, None):
            reception.emit(piece)
    finally:
        call.cancel()  # An interrupt closes the connection.
    message = pydantic_format.message(call.result(), history.reasoning_owner(endpoint.service.name, params["model"]))
    if not reception.streams:
        reception.emit("".join(block.get("text", "") for block in message["content"]))
    return message


def _settings(endpoint: Endpoint, params: Data, timeout: float) -> Data:
    settings: Data = {"max_tokens": params["max_tokens"], "timeout": timeout}
    effort = params.get("output_config", {}).get("effort")
    if endpoint.service == services.RESPONSES:  # OpenAI would keep each reply, which erasing a record cannot reach.
        settings["openai_store"] = False
        if effort:
            settings["openai_reasoning_effort"] = effort
    elif effort:
        settings["thinking"] = False if effort == "none" else effort
    return settings
