"""What a service's error means: whether waiting helps, and whether every other call would fail too."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import shorten
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import ServiceError

_ACCOUNT_CODES = {"billing_error", "insufficient_quota", "enforced_spend_limit_reached", "contract_spend_limit_reached"}
_STATUS_OF = {"overloaded_error": 529, "rate_limit_error": 429, "429": 429, "503": 503, "529": 529}
# For these causes of a 400 the services have no code, only words.
_ABOUT_ACCOUNT = re.compile(r"credit balance|(usage|spend(ing)?) limit|organization has been disabled", re.IGNORECASE)
_ABOUT_LENGTH = re.compile(r"too long|context[ _](length|size|window)|too many tokens", re.IGNORECASE)
_ABOUT_SCHEMA = re.compile(r"schema|grammar|(output|response)[ _](config\.)?format|structured output", re.IGNORECASE)
_ABOUT_MODEL = re.compile(r"model identifier|inference profile|not a valid model", re.IGNORECASE)
_MOST_WORDS = 600


@dataclass(frozen=True, slots=True)
class CallAttempt:
    """One attempt at a call."""

    message: Data | None = None
    deltas: tuple[str, ...] = ()
    fault: Fault | None = None
    status: int = 0
    wait: float | None = None  # Set if trying again may help: what the server asks for, or else 0.
    billed: bool = False  # The call may have been paid for, although no usage came back.
    blames_schema: bool = False
    is_too_long: bool = False

    @property
    def is_rate_limit(self) -> bool:
        return self.status == 429

    @property
    def is_overload(self) -> bool:
        return self.status in (503, 529)


def lost(message: str, next_step: str = "", status: int = 0) -> CallAttempt:
    return CallAttempt(
        fault=Fault(message, "provider", next_step=next_step, can_retry=True), status=status, billed=True
    )


def outcome_of(error: ServiceError, endpoint: Endpoint, has_begun: bool = False) -> CallAttempt:
    """Turn a service's error into the outcome of the attempt: its fault, and whether to wait and try again.

    `has_begun` says that some of the reply had arrived, and so has been shown and paid for.
    """
    said = shorten(endpoint.scrub(error.words), _MOST_WORDS).rstrip(".")
    said += f" (request {error.request_id})" if error.request_id else ""
    status, text = error.status, f"the model's server answered {error.status}: {said}"
    if status == 200:
        status = _STATUS_OF.get(error.kind) or _STATUS_OF.get(error.code, 0)
        text = f"the server sent an error in mid-stream: {said}"
    if advice := _advice_if_all_would_fail(error, endpoint):
        return CallAttempt(fault=Fault(text, "setup", next_step=advice, can_retry=True), status=status)
    if error.status == 200 and (has_begun or not status):
        return lost(text, status=status)
    is_passing = status in (408, 409, 429) or status >= 500
    if {"true": True, "false": False}.get(error.headers.get("x-should-retry"), is_passing):
        return CallAttempt(fault=Fault(text, "provider"), status=status, wait=_asked_wait(error.headers))
    if is_passing:
        return CallAttempt(fault=Fault(text, "setup" if status == 429 else "provider", can_retry=True), status=status)
    is_too_long = status == 413 or bool(_ABOUT_LENGTH.search(f"{error.words} {error.code}"))
    fault = Fault(text, "request", next_step="Send less" if is_too_long else "Change the request")
    blames_schema = not is_too_long and bool(_ABOUT_SCHEMA.search(error.words))
    return CallAttempt(fault=fault, status=status, blames_schema=blames_schema, is_too_long=is_too_long)


def _advice_if_all_would_fail(error: ServiceError, endpoint: Endpoint) -> str:
    is_bad_request = error.status == 400
    is_unpaid = error.status == 402 or (is_bad_request and _ABOUT_ACCOUNT.search(error.words))
    if is_unpaid or {error.kind, error.code} & _ACCOUNT_CODES:
        return "Add credit to the account, or raise its spend limit"
    if error.status in (401, 403):
        return endpoint.credentials_advice
    is_unknown_model = error.status == 404 or (is_bad_request and _ABOUT_MODEL.search(error.words))
    return endpoint.service.model_advice if is_unknown_model else ""


def _asked_wait(headers: Any) -> float:
    given = headers.get("retry-after", "0")
    try:
        return max(0.0, float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(given))
    except ValueError:
        try:
            return max(0.0, float(parsedate_to_datetime(given).timestamp() - time.time()))
        except ValueError:
            return 0.0
