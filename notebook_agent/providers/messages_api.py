"""One attempt at a model call through the anthropic SDK. It may run on a worker, so it returns and never raises."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import shorten
from notebook_agent.errors import ProjectError

DEFAULT_KEY = "ANTHROPIC_API_KEY"
_DELTA_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class Endpoint(NamedTuple):
    """Holds the name of the key and not the key, so that it can be sent to a worker."""

    key_name: str | None
    base_url: str | None
    client: Any = None

    def connect(self) -> Any:
        if self.client is not None:
            return self.client
        name = self.key_name or DEFAULT_KEY
        key = os.environ.get(name, "").strip()
        if key and not (key.isascii() and key.isprintable()):
            raise ProjectError(f"{name} holds characters that no key has.", next_step="Set it again.")
        base_url = self.base_url or os.environ.get("ANTHROPIC_BASE_URL")
        client = (
            _client(key, base_url, os.getpid())
            if key
            else _client.__wrapped__("", base_url, 0)
            if name == DEFAULT_KEY
            else None
        )
        if client is None or not (client.api_key or client.auth_token or getattr(client, "credentials", None)):
            raise ProjectError(
                "a live run needs a key.",
                next_step=f"Set {name} in the environment (for a local server, any text will do), or "
                "pass client= to na.load. To go on without one, leave out --live, and "
                "fixtures answer.",
            )
        return client

    def scrub(self, text: str) -> str:
        """Take the key and the client's own headers out of an error's text, which a server may have echoed."""
        client = self.client
        secrets = [os.environ.get(name) for name in (self.key_name or DEFAULT_KEY, "ANTHROPIC_AUTH_TOKEN")]
        secrets += [line.partition(":")[2] for line in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines()]
        secrets += [getattr(client, name, None) for name in ("api_key", "auth_token", "aws_secret_key", "access_token")]
        secrets += dict(getattr(client, "_custom_headers", None) or {}).values()
        for secret in secrets:
            if isinstance(secret, str) and len(secret.strip()) >= 6:
                text = text.replace(secret.strip(), "[hidden]")
        return text


@lru_cache(maxsize=8)
def _client(key: str, base_url: str | None, pid: int) -> Any:
    try:
        import anthropic
    except ImportError:
        raise ProjectError("a live run needs the anthropic package.", next_step="Run: pip install anthropic") from None
    try:
        return anthropic.Anthropic(api_key=key or None, base_url=base_url, max_retries=0)
    except anthropic.AnthropicError as error:
        raise ProjectError(f"the SDK found no usable credentials ({error}).", next_step=f"Set {DEFAULT_KEY}.") from None


class Outcome(NamedTuple):
    message: Data | None = None
    deltas: tuple[str, ...] = ()
    fault: Fault | None = None
    status: int = 0
    wait: float | None = None  # Set if trying again may help: what the server asks for, or else 0.
    billed: bool = False  # The call may have been paid for, although no usage came back.


class _Broken(Exception):
    pass


class _ErrorEvent(Exception):
    pass


def attempt(endpoint: Endpoint, params: Data, timeout: float, on_text: Callable[[str], None] | None = None) -> Outcome:
    try:
        client = endpoint.connect()
    except ProjectError as error:
        return Outcome(fault=Fault(str(error), "setup"))
    import anthropic

    if client.max_retries:  # The SDK would obey any retry-after, however long.
        client = client.with_options(max_retries=0)
    deltas: list[str] = []
    deadline = time.monotonic() + timeout
    late = _lost(f"the call timed out after {timeout:g}s", "If calls need longer, raise timeouts.ai_call")
    try:
        with client.messages.create(**params, stream=True, timeout=timeout) as stream:
            message = _receive(stream, deadline, deltas, on_text)
        return Outcome(message, tuple(deltas))
    except anthropic.APIStatusError as error:
        return _refused(error, endpoint)
    except (anthropic.APITimeoutError, TimeoutError):
        return late
    except anthropic.APIConnectionError as error:
        reason = endpoint.scrub(str(error.__cause__ or error))
        never_sent = type(error.__cause__).__name__ in ("ConnectError", "UnsupportedProtocol", "ProxyError")
        lost = _lost(f"the model's server cannot be reached ({reason})", "Check the network and provider.base_url")
        assert lost.fault is not None
        return Outcome(fault=replace(lost.fault, cause="setup"), wait=0) if never_sent else lost._replace(wait=0)
    except _ErrorEvent as error:
        return _in_mid_stream(shorten(endpoint.scrub(str(error)), 300))
    except _Broken as error:
        return _lost(f"{error}. Nothing of it was used")
    except Exception as error:  # The SDK lets through its HTTP library's errors, and whatever odd events cause.
        if "Timeout" in type(error).__name__:
            return late
        reason = shorten(endpoint.scrub(f"{type(error).__name__}: {error}"))
        return _lost(f"the reply broke off or could not be read ({reason})")


def _lost(message: str, next_step: str = "") -> Outcome:
    return Outcome(fault=Fault(message, "provider", next_step=next_step, can_retry=True), billed=True)


def _in_mid_stream(said: str) -> Outcome:
    return _lost(f"the server sent an error in mid-stream: {said}")


def _refused(error: Any, endpoint: Endpoint) -> Outcome:
    status, body = error.status_code, error.body
    detail = body.get("error") if isinstance(body, dict) else None
    said = shorten(endpoint.scrub(str(detail.get("message", detail) if isinstance(detail, dict) else body)), 300)
    if status == 200:
        return _in_mid_stream(said)
    text = f"the model's server answered {status}: {said.rstrip('.')}"
    if status in (401, 402, 403, 404):
        check = (
            "the model's id and provider.base_url"
            if status == 404
            else f"the key in {endpoint.key_name or DEFAULT_KEY}"
        )
        return Outcome(fault=Fault(text, "setup", next_step=f"Check {check}", can_retry=True), status=status)
    if status not in (408, 409, 429) and status < 500:
        return Outcome(fault=Fault(text, "provider", next_step="Change the request"), status=status)
    return Outcome(fault=Fault(text, "provider"), status=status, wait=_asked_wait(error.response.headers))


def _asked_wait(headers: Any) -> float:
    from email.utils import parsedate_to_datetime

    given = headers.get("retry-after", "0")
    try:
        return max(0.0, float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(given))
    except ValueError:
        try:
            return max(0.0, float(parsedate_to_datetime(given).timestamp() - time.time()))
        except ValueError:
            return 0.0


def _receive(stream: Any, deadline: float, deltas: list[str], on_text: Callable[[str], None] | None) -> Data:
    def emit(text: str) -> None:
        if text:
            deltas.append(text)
            if on_text:
                on_text(text)

    kind = stream.response.headers.get("content-type", "")
    if "json" in kind:  # Some compatible servers ignore the request to stream.
        whole = json.loads(stream.response.read())
        if not isinstance(whole, dict) or not isinstance(whole.get("content"), list):
            raise _Broken("the server answered 200 with JSON that is not a message; check provider.base_url")
        for block in whole["content"]:
            emit(block["text"] if block["type"] == "text" else "")
        return whole
    if "html" in kind:
        raise _Broken(
            "the server answered 200 with an HTML page and not a message; check provider.base_url and any proxy"
        )
    # Building the SDK's typed events takes a sixth of a call's CPU time. Bedrock frames its stream in its own way.
    events = _server_sent(stream) if "text/event-stream" in kind else map(_plain, stream)
    return _assemble(events, deadline, emit)


def _server_sent(stream: Any) -> Iterator[Data]:
    for sent in stream.raw_events(stream.response):
        if sent.event == "error":
            said = re.search(r'"message":\s*"((?:[^"\\]|\\.)*)"', sent.data)
            raise _ErrorEvent(said[1] if said else sent.data)
        if sent.data and sent.data != "[DONE]":
            yield {"type": sent.event} | json.loads(sent.data)


def _assemble(events: Iterator[Data], deadline: float, emit: Callable[[str], None]) -> Data:
    """Build the message from raw events. The SDK's own helper passes off a half-sent tool input as whole."""
    message: Data = {}
    blocks: dict[int, Data] = {}
    inputs: dict[int, str] = {}
    for event in events:
        if time.monotonic() > deadline:
            raise TimeoutError
        if (kind := event["type"]) == "content_block_delta":
            delta, block = event["delta"], blocks[event["index"]]
            if field := _DELTA_FIELDS.get(delta["type"]):
                block[field] = (block.get(field) or "") + delta[field]
                emit(delta["text"] if field == "text" else "")
            elif delta["type"] == "input_json_delta":
                inputs[event["index"]] = inputs.get(event["index"], "") + delta["partial_json"]
            elif delta["type"] == "citations_delta":
                block["citations"] = [*(block.get("citations") or []), delta["citation"]]
        elif kind == "message_start":
            message = event["message"]
        elif kind == "content_block_start":
            block = blocks[event["index"]] = event["content_block"]
            emit(block["text"] if block["type"] == "text" else "")
        elif kind == "message_delta":
            message["stop_reason"] = event["delta"].get("stop_reason")
            counted = {key: value for key, value in (event.get("usage") or {}).items() if value is not None}
            message["usage"] = (message.get("usage") or {}) | counted
    if not message.get("stop_reason"):
        raise _Broken("the stream closed early, before the reply was whole")
    if message["stop_reason"] in ("tool_use", "end_turn", "pause_turn", "stop_sequence"):
        for index, text in inputs.items():
            blocks[index]["input"] = json.loads(text) if text.strip() else {}
    return message | {"content": [blocks[index] for index in sorted(blocks)]}


def _plain(model: Any) -> Data:
    return dict(model.to_dict(mode="json", warnings=False))
