"""What a service's error means: it is this row's, or everybody's, or passing."""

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

# The status that an error inside a 200 would have had, if its code is not that status.
_STATUS_OF = {"overloaded_error": 529, "rate_limit_error": 429, "api_error": 500, "server_error": 500}
_STATUS_OF |= {"timeout_error": 504, "rate_limit_exceeded": 429}
_UNPAID_CODE = re.compile(r"billing|insufficient_quota|spend_limit")
_ACCOUNT_CODE = re.compile(r"\b(cmek|claude_code|inference_geo|user_profile|workspace|(parent_)?organization)_")
# For these causes the services have no code, only words.
_ABOUT_CREDIT = re.compile(r"credit balance|(usage|spend(ing)?) limit|organization has been disabled", re.IGNORECASE)
_ABOUT_KEY = re.compile(r"API key (not valid|expired)|(incorrect|invalid) API key", re.IGNORECASE)
_ABOUT_CONTENT = re.compile(r"flagged|moderation|content[ _](filter|policy)|request blocked", re.IGNORECASE)
_NEVER_FITS = re.compile(r"request too large", re.IGNORECASE)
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
        return self.status in (402, 429) and self.wait is not None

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
        status = int(error.code) if re.fullmatch(r"[45]\d\d", error.code) else status
        text = f"the server sent an error in mid-stream: {said}"
    if status in (403, 429) and (_ABOUT_CONTENT if status == 403 else _NEVER_FITS).search(error.words):
        return _this_rows(error, text, status)  # These two statuses are otherwise about the account.
    is_passing = status in (408, 409, 429) or status >= 500 or (status == 402 and "retry-after" in error.headers)
    if advice := _advice_if_everybodys(error, status, is_passing, endpoint):
        return CallAttempt(fault=Fault(text, "setup", next_step=advice, can_retry=True), status=status)
    if error.status == 200 and (has_begun or not status):
        return lost(text, status=status)
    if {"true": True, "false": False}.get(error.headers.get("x-should-retry"), is_passing):
        return CallAttempt(fault=Fault(text, "provider"), status=status, wait=_asked_wait(error.headers))
    if is_passing:
        return CallAttempt(fault=Fault(text, "setup" if status == 429 else "provider", can_retry=True), status=status)
    return _this_rows(error, text, status)


def _this_rows(error: ServiceError, text: str, status: int) -> CallAttempt:
    is_too_long = status in (413, 429) or bool(_ABOUT_LENGTH.search(f"{error.words} {error.code}"))
    fault = Fault(text, "request", next_step="Send less" if is_too_long else "Change the request")
    blames_schema = not is_too_long and bool(_ABOUT_SCHEMA.search(error.words))
    return CallAttempt(fault=fault, status=status, blames_schema=blames_schema, is_too_long=is_too_long)


def _advice_if_everybodys(error: ServiceError, status: int, is_passing: bool, endpoint: Endpoint) -> str:
    """Return what to do about an error that every other call would get too, or else ""."""
    codes, words = f"{error.kind} {error.code}", error.words if status == 400 else ""
    if _UNPAID_CODE.search(codes) or _ABOUT_CREDIT.search(words) or (status == 402 and not is_passing):
        return "Add credit to the account, or raise its spend limit"
    if is_passing:
        return ""
    if status in (401, 403) or _ABOUT_KEY.search(words):
        return endpoint.credentials_advice
    if _ACCOUNT_CODE.search(codes):
        return "Check the account's settings in the provider's console"
    return endpoint.service.model_advice if status == 404 or _ABOUT_MODEL.search(words) else ""


def _asked_wait(headers: Any) -> float:
    given = headers.get("retry-after", "0")
    try:
        return max(0.0, float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(given))
    except ValueError:
        try:
            return max(0.0, float(parsedate_to_datetime(given).timestamp() - time.time()))
        except ValueError:
            return 0.0
