"""Checks the Host, the origin and the token of each request, and gives each answer the same strict headers."""

from __future__ import annotations

import ipaddress
import time
from collections import OrderedDict, deque
from collections.abc import Iterable
from urllib.parse import urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from notebook_agent.errors import Error
from notebook_agent.store import reviewers
from notebook_agent.store.database import Database
from notebook_agent.ui.http.exchange import bearer_token, json_response, unauthorized

MOST_FAILURES, FAILURE_SECONDS = 20, 60
_MOST_ADDRESSES = 10_000
_HEADERS = {
    # The pages of an attached file are drawn by us, and come as data URIs.
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    return address.is_loopback if (address := _address(name)) else name == "localhost"


def _host_in(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


class Hosts:
    """The names that the inbox answers to. Any other may be a stranger's, pointed at this machine."""

    def __init__(self, names: Iterable[str], listens_on: str) -> None:
        self.named = {name.strip().lower() for name in names if name.strip()}
        self._takes_addresses = not is_loopback(listens_on)

    def allows(self, header: str) -> bool:
        name = "" if "@" in header or "/" in header else _host_in(f"//{header}")
        return name in self.named or is_loopback(name) or (self._takes_addresses and _address(name) is not None)


class Failures:
    """Wrong tokens, by the address that they came from."""

    def __init__(self) -> None:
        self._times: OrderedDict[str, deque[float]] = OrderedDict()

    def is_one_too_many(self, address: str) -> bool:
        times, now = self._times.setdefault(address, deque(maxlen=MOST_FAILURES)), time.monotonic()
        if len(times) == MOST_FAILURES and now - times[0] < FAILURE_SECONDS:
            return True
        times.append(now)
        if len(self._times) > _MOST_ADDRESSES:
            self._times.popitem(last=False)
        return False


class TokenGuard:
    """Only the page's own code, which holds no data, is served without a token."""

    def __init__(self, app: ASGIApp, database: Database, hosts: Hosts, open_paths: Iterable[str]) -> None:
        self._app, self._database, self._hosts, self._open_paths = app, database, hosts, set(open_paths)
        self._failures = Failures()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            refusal = await self._refusal(scope)
        except Error:
            refusal = json_response({"error": "the inbox cannot read its store."}, 500)
        await (refusal or self._app)(scope, receive, with_headers)

    async def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if not self._hosts.allows(host := headers.get("host", "")):
            return json_response({"error": "the inbox does not answer to this host name. See --allow-host."}, 400)
        if scope["path"] in self._open_paths and scope["method"] in ("GET", "HEAD"):
            return None
        if not self._is_own(headers, host):
            return json_response({"error": "another site may not use the inbox."}, 403)
        if (token := bearer_token(scope)) is None:
            return unauthorized()
        if name := await run_in_threadpool(reviewers.owner, self._database, token):
            scope["reviewer"] = name  # Behind a proxy all have one address, so no stranger may lock a reviewer out.
            return None
        if self._failures.is_one_too_many((scope.get("client") or ("",))[0]):
            return json_response({"error": "too many wrong tokens. Wait."}, 429, {"Retry-After": str(FAILURE_SECONDS)})
        return unauthorized()

    def _is_own(self, headers: Headers, host: str) -> bool:
        """Whether the request's headers show no other site as its origin.

        A proxy may have replaced the Host with our loopback address.
        """
        if headers.get("sec-fetch-site", "same-origin") not in ("same-origin", "none"):
            return False
        if (origin := headers.get("origin")) is None or origin.partition("://")[2] == host:
            return True
        return _host_in(origin) in self._hosts.named and not is_loopback(_host_in(origin))
