"""Anthropic's Message Batches. Each function is one attempt, and returns what went wrong."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.models import attempts, messages_api, refusals
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import ServiceError
from notebook_agent.models.refusals import CallAttempt

T = TypeVar("T")
MOST_REQUESTS, MOST_BYTES = 100_000, 255_000_000
_SECONDS = 600.0
_STATUS_OF = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
}


@dataclass(frozen=True, slots=True)
class Listed:
    id: str
    size: int
    has_ended: bool


@dataclass(frozen=True, slots=True)
class Part:
    """As many requests as fit one batch."""

    requests: list[Data]
    bytes: int

    @property
    def keys(self) -> list[str]:
        return [request["custom_id"] for request in self.requests]


class Trouble(Exception):
    def __init__(self, outcome: CallAttempt) -> None:
        assert outcome.fault is not None
        super().__init__(outcome.fault.message)
        self.fault, self.status = outcome.fault, outcome.status
        self.may_have_arrived = outcome.billed or outcome.status in (408, 409) or 500 <= outcome.status != 529


def split(calls: Iterable[tuple[str, Data]]) -> Iterator[Part]:
    requests: list[Data] = []
    total = 0
    for key, params in calls:
        size = len(json.dumps(request := {"custom_id": key, "params": params})) + 2
        if requests and (len(requests) == MOST_REQUESTS or total + size + len('{"requests": []}') > MOST_BYTES):
            yield Part(requests, total)
            requests, total = [], 0
        requests.append(request)
        total += size
    if requests:
        yield Part(requests, total)


class Batches:
    """Every method raises Trouble."""

    def __init__(self, endpoint: Endpoint, throttle: attempts.Throttle, patience: float) -> None:
        self._endpoint, self._throttle, self._patience = endpoint, throttle, patience
        self.account = endpoint.account()

    def _ask(self, call: Callable[[Any, Any], T], may_repeat: bool = True) -> T:
        def send(timeout: Any) -> Data:
            return {"answer": call(messages_api.connect(self._endpoint).messages.batches, timeout)}

        def attempt() -> CallAttempt:
            outcome = attempts.attempt(self._endpoint, _SECONDS, send)
            if not may_repeat and outcome.fault and (trouble := Trouble(outcome)).may_have_arrived:
                raise trouble
            return outcome

        if (outcome := attempts.persist(attempt, self._throttle, self._patience)).message is None:
            raise Trouble(outcome)
        answer: T = outcome.message["answer"]
        return answer

    def create(self, part: Part) -> str:
        """Create a batch of these requests, and return its id.

        There is no idempotency key, so it is tried again only after a refusal that shows that nothing was made.
        """
        return self._ask(lambda api, timeout: str(api.create(requests=part.requests, timeout=timeout).id), False)

    def has_ended(self, batch: str) -> bool:
        return self._ask(lambda api, timeout: _listed(api.retrieve(batch, timeout=timeout)).has_ended)

    def created_since(self, moment: float) -> list[Listed]:
        def recent(api: Any, timeout: Any) -> Iterator[Listed]:
            for batch in api.list(limit=100, timeout=timeout):  # The newest come first.
                if batch.created_at.timestamp() < moment:
                    return
                yield _listed(batch)

        return self._ask(lambda api, timeout: list(recent(api, timeout)))

    def results(self, batch: str) -> dict[str, Data]:
        def read(api: Any, timeout: Any) -> dict[str, Data]:
            return {
                line.custom_id: line.result.to_dict(mode="json", warnings=False)
                for line in api.results(batch, timeout=timeout)
            }

        return self._ask(read)


def _listed(batch: Any) -> Listed:
    return Listed(batch.id, sum(batch.request_counts.to_dict().values()), batch.processing_status == "ended")


def tokens_of(result: Data) -> int:
    usage = (result.get("message") or {}).get("usage") or {}
    return sum(number for name, number in usage.items() if name.endswith("put_tokens") and type(number) is int)


def outcome_of(result: Data, endpoint: Endpoint) -> CallAttempt:
    """Turn one result of a batch into the outcome of its call. Only a request that succeeded is paid for."""
    if result["type"] == "succeeded":
        message = result["message"]
        return CallAttempt(message, tuple(block["text"] for block in message["content"] if block["type"] == "text"))
    if result["type"] == "errored":
        envelope = result.get("error") or {}
        error = envelope.get("error") or envelope
        kind, words = error.get("type") or "", str(error.get("message"))
        said = ServiceError(_STATUS_OF.get(kind, 500), words, kind, request_id=envelope.get("request_id"))
        outcome = refusals.outcome_of(said, endpoint)
        assert outcome.fault is not None
        # It says how things stood when the batch ran, so it stops no other row from being collected.
        fault = Fault(f"the deferred call failed: {outcome.fault.message}", "provider", can_retry=True)
        return CallAttempt(fault=fault, blames_schema=outcome.blames_schema)
    how = {"expired": "expired before it ran", "canceled": "was cancelled"}.get(result["type"], "has no result")
    return CallAttempt(fault=Fault(f"the deferred call {how}", "provider", can_retry=True))
