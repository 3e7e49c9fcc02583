"""One attempt at a call, and trying again. An attempt may run on a worker, so it returns and never raises."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import shorten
from notebook_agent.errors import ProjectError
from notebook_agent.models import refusals
from notebook_agent.models.apis import api_of
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.protocol import Broken, Disconnected, Reception, Refused
from notebook_agent.models.refusals import CallAttempt, lost

_TRIES, _CONNECT_SECONDS, _NOTICE_SECONDS = 3, 5.0, 30.0
_SURELY_BEGUN_SECONDS = 2.0  # By then a stream would have opened, and a fault in it is not tried again.
_NEVER_SENT = ("ConnectError", "ConnectTimeout", "UnsupportedProtocol", "ProxyError")
_CREDENTIAL_LIBRARIES = ("botocore", "google.auth", "azure.")


def call_model(
    endpoint: Endpoint, params: Data, timeout: float, streams: bool, on_text: Callable[[str], None] | None = None
) -> CallAttempt:
    """Send one request for a reply."""
    started = time.monotonic()
    reception = Reception(started + timeout, streams, on_text)
    outcome = attempt(
        endpoint, timeout, lambda limit: api_of(endpoint).send(endpoint, params, limit, reception), reception
    )
    if not streams and time.monotonic() - started > _SURELY_BEGUN_SECONDS:
        return _after_long_silence(outcome)
    return outcome


def _after_long_silence(outcome: CallAttempt) -> CallAttempt:
    """Count a late fault as a stream that broke off: the reply may be paid for, so it is not asked for again."""
    fault = outcome.fault
    if fault is None or fault.cause != "provider" or outcome.is_rate_limit or outcome.is_overload:
        return outcome
    return lost(fault.message, fault.next_step, outcome.status)


def attempt(
    endpoint: Endpoint, timeout: float, call: Callable[[Any], Data], reception: Reception | None = None
) -> CallAttempt:
    """Run `call` once, and return its message or the fault that its error stands for.

    `call` is given the timeout in the SDK's own form.
    """
    api = api_of(endpoint)
    try:
        api.connect(endpoint)
    except ProjectError as error:
        return CallAttempt(fault=Fault(str(error), "setup"))
    try:
        with api.calling(timeout, min(timeout, _CONNECT_SECONDS)) as limit:
            return CallAttempt(call(limit), tuple(reception.deltas) if reception else ())
    except Disconnected as error:
        return _unreached(error, endpoint) or _late(timeout)
    except Refused as refused:
        return refusals.outcome_of(refused.error, endpoint, has_begun=bool(reception and reception.deltas))
    except Broken as error:
        return lost(f"{endpoint.scrub(str(error))}. Nothing of it was used")
    except Exception as error:  # The SDK lets through its HTTP library's errors, and whatever odd events cause.
        return _late(timeout) if "Timeout" in type(error).__name__ else _unreadable(error, endpoint)


def _late(timeout: float) -> CallAttempt:
    return lost(f"the call timed out after {timeout:g}s", "If calls need longer, raise timeouts.ai_call")


def _unreached(error: Disconnected, endpoint: Endpoint) -> CallAttempt | None:
    """Return the outcome of a connection error, or None for a timeout after the request was sent."""
    kind = next((name for cause in error.chain if (name := type(cause).__name__) in _NEVER_SENT), None)
    if kind is None and error.is_timeout:
        return None
    message = f"the model's server cannot be reached ({endpoint.scrub(str(error))})"
    fault = Fault(message, "provider", next_step="Check the network and provider.base_url", can_retry=True)
    if kind is None:
        return CallAttempt(fault=fault, wait=0, billed=True)
    return CallAttempt(fault=replace(fault, cause="setup"), wait=None if kind == "ConnectTimeout" else 0)


def _unreadable(error: Exception, endpoint: Endpoint) -> CallAttempt:
    reason = shorten(endpoint.scrub(f"{type(error).__name__}: {error}"))
    kinds = [cls.__name__ for cls in type(error).__mro__]
    is_library_missing = isinstance(error, ImportError)
    is_login = type(error).__module__.startswith(_CREDENTIAL_LIBRARIES) or "CredentialsError" in kinds
    if is_login or is_library_missing or (isinstance(error, RuntimeError) and "credentials" in reason):
        advice = "Install that package" if is_library_missing else endpoint.credentials_advice
        return CallAttempt(
            fault=Fault(f"the client cannot sign in ({reason})", "setup", next_step=advice, can_retry=True)
        )
    return lost(f"the reply broke off or could not be read ({reason})")


class Throttle:
    """Shared by a project's calls to one server, so that a rate limit or an overload holds them all back."""

    def __init__(self, say: Callable[[str], None] = lambda text: None) -> None:
        self._say, self._lock = say, threading.Lock()
        self._until = self._quiet_until = 0.0
        self.last_success = 0.0

    def tell(self, text: str) -> None:
        """Show a notice, unless one was shown a short while ago.

        Many rows meet the same limit, and meet it often, so most of their notices are dropped.
        """
        with self._lock:
            if (now := time.monotonic()) < self._quiet_until:
                return
            self._quiet_until = now + _NOTICE_SECONDS
        self._say(text)

    def hold_back(self, seconds: float) -> None:
        self._until = max(self._until, time.monotonic() + seconds)

    def wait(self) -> None:
        while (left := self._until - time.monotonic()) > 0:
            time.sleep(left + random.uniform(0, min(0.25, left)))


def persist(
    attempt: Callable[[], CallAttempt], throttle: Throttle, patience: float, in_batch: bool = False
) -> CallAttempt:
    """Try until the call works or waiting is no use.

    A rate limit is waited out for as long as other calls get through. So is an overload, by a batch: nobody is watching
    its rows, and each would fail in turn.
    """
    started, tries = time.monotonic(), 0
    while True:
        throttle.wait()
        outcome, tries = attempt(), tries + 1
        pause = outcome.wait or min(0.5 * 2 ** min(tries - 1, 4), 8)
        if outcome.wait is None:
            if outcome.fault is None:
                throttle.last_success = time.monotonic()
            elif outcome.is_overload:
                throttle.hold_back(pause)
            return outcome
        is_patient = outcome.is_rate_limit or (outcome.is_overload and in_batch)
        waited = time.monotonic() - max(started, throttle.last_success if is_patient else 0)
        if waited + pause > patience or (tries >= _TRIES and not is_patient):
            return _given_up(outcome, patience, stops_batch=is_patient)
        if outcome.is_rate_limit or outcome.is_overload:
            throttle.hold_back(pause)
            why = f"reports a rate limit ({outcome.status})" if outcome.is_rate_limit else "is overloaded"
            throttle.tell(
                f"The model's service {why}. Waiting {round(pause, 1):g}s, then trying again; there is nothing to do."
            )
        else:
            time.sleep(pause)


def _given_up(outcome: CallAttempt, patience: float, stops_batch: bool) -> CallAttempt:
    if not outcome.status or outcome.fault is None:
        return outcome
    message, wait = outcome.fault.message, outcome.wait or 0
    message += f". It asks for a wait of {wait:,.0f}s, past timeouts.rate_limit_wait" if wait > patience else ""
    fault = Fault(message, "setup" if stops_batch else "provider", next_step="Wait a while", can_retry=True)
    return replace(outcome, fault=fault)
