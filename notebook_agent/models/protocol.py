"""What the module of a model API provides. Requests and replies have the form of Anthropic's Messages API."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from types import ModuleType
from typing import Any, Protocol

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Model
from notebook_agent.models.endpoints import Endpoint


class Broken(Exception):
    """The server answered 200, but not with a whole reply."""


@dataclass(frozen=True, slots=True)
class ServiceError:
    """An error in the server's own terms. The status is 200 for one that came inside a stream."""

    status: int
    words: str
    kind: str = ""
    code: str = ""
    request_id: str | None = None
    headers: Any = field(default_factory=dict)

    @classmethod
    def in_body(cls, body: Any, status: int, headers: Any) -> ServiceError:
        """Read an error in OpenAI's form, which the other services vary a little."""
        said = _detail(body)
        words, metadata = str(said.get("message") or body), said.get("metadata")
        if isinstance(metadata, dict) and (raw := metadata.get("raw")):  # A gateway passes on its provider's error.
            words += f": {_detail(raw).get('message') or raw}"
        kind, code = str(said.get("type") or ""), str(said.get("code") or "")
        return cls(status, words, kind, code, headers.get("x-request-id"), headers)


def _detail(body: Any) -> Data:
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    if isinstance(body, list) and body:
        return _detail(body[0])
    if not isinstance(body, dict):
        return {}
    return _detail(body["error"]) if isinstance(body.get("error"), dict) else body


class Refused(Exception):
    """The server answered with an error."""

    def __init__(self, error: ServiceError) -> None:
        super().__init__(error.words)
        self.error = error


class Disconnected(Exception):
    """The connection failed. `chain` is the SDK's error and then its causes."""

    def __init__(self, error: BaseException, is_timeout: bool) -> None:
        super().__init__(str(error.__cause__ or error))
        self.is_timeout, self.chain = is_timeout, [error]
        while cause := self.chain[-1].__cause__:
            self.chain.append(cause)


@lru_cache(maxsize=8)
def without_retries(client: Any) -> Any:
    """Return the client with the SDK's own retries switched off.

    The SDK would obey any retry-after, however long, and would create a batch twice.
    """
    return client.with_options(max_retries=0) if client.max_retries else client


@contextmanager
def calling_sdk(
    sdk: ModuleType, read: Callable[[Any], ServiceError], seconds: float, to_connect: float
) -> Iterator[Any]:
    """Do `Api.calling` for the anthropic or the openai SDK, which name their errors alike."""
    try:
        yield sdk.Timeout(seconds, connect=to_connect)
    except sdk.APIConnectionError as error:
        raise Disconnected(error, isinstance(error, sdk.APITimeoutError)) from None
    except sdk.APIResponseValidationError:
        raise
    except sdk.APIError as error:
        raise Refused(read(error)) from None


@dataclass
class Reception:
    """One reply as it arrives."""

    deadline: float
    streams: bool  # Whether the server is asked for the reply in pieces.
    on_text: Callable[[str], None] | None = None
    deltas: list[str] = field(default_factory=list)

    def emit(self, text: str | None) -> None:
        if text:
            self.deltas.append(text)
            if self.on_text:
                self.on_text(text)

    @contextmanager
    def open(self, sdk: ModuleType, client: Any, resource: Any, request: Data) -> Iterator[Any]:
        """Send the request, and give the SDK's stream over the unread response.

        It is a stream even if none was asked for, since a server may answer in either form.
        """
        if self.streams:
            with resource.create(**request, stream=True) as stream:
                self._keep_deadline(stream.response)
                yield stream
        else:
            with resource.with_streaming_response.create(**request) as unread:
                self._keep_deadline(unread.http_response)
                yield sdk.Stream(cast_to=sdk.BaseModel, response=unread.http_response, client=client)

    def whole_body(self, response: Any) -> Any:
        """The JSON of a reply that comes in one piece, or None for a stream."""
        kind = response.headers.get("content-type", "")
        if "html" in kind:
            raise Broken(
                "the server answered 200 with an HTML page and not a message; check provider.base_url and any proxy"
            )
        is_stream = "json" not in kind if self.streams else "event-stream" in kind
        if is_stream:
            return None
        response.read()
        return response.json()

    def _keep_deadline(self, response: Any) -> None:
        """Check the deadline as bytes arrive. The SDK's timeout is for each read, and it yields no event for a ping."""
        read = response.iter_bytes
        response.iter_bytes = lambda *args, **options: self._in_time(read(*args, **options))

    def _in_time(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if time.monotonic() > self.deadline:
                raise TimeoutError
            yield chunk


def events_of(stream: Any) -> Iterator[Data]:
    """The SDK's typed events as JSON."""
    return (event.to_dict(warnings=False) for event in stream)


NOT_A_MESSAGE = "the server answered 200 with JSON that is not a message; check provider.base_url"
CLOSED_EARLY = "the stream closed early, before the reply was whole"


class Api(Protocol):
    # What the service adds to the input, for having any tools or a schema.
    TOOL_TOKENS: int
    SCHEMA_TOKENS: int

    def connect(self, endpoint: Endpoint) -> Any:
        """A client that never retries. Raises ProjectError."""

    def why_unusable(self, model: Model) -> str | None:
        """A setting of this model that the service would refuse."""

    def enforceable(self, endpoint: Endpoint, schema: Data) -> Data | None:
        """The schema for structured output, or None if it must go into the prompt."""

    def takes_cache_marks(self, endpoint: Endpoint, model: Model) -> bool: ...

    def send(self, endpoint: Endpoint, params: Data, timeout: Any, reception: Reception) -> Data:
        """Send a request, and return the whole message. Raises Broken, or whatever the SDK raises."""

    def calling(self, seconds: float, to_connect: float) -> AbstractContextManager[Any]:
        """Give the timeout in the SDK's own form, and raise Refused or Disconnected for the SDK's errors."""
