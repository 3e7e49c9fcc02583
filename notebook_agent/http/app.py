"""The routes: chat as server-sent events, and answering a proposal by its id."""

from __future__ import annotations

import asyncio
import hmac
import json
import threading
from collections.abc import AsyncIterator
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import dumps
from notebook_agent.definitions.fields import Fields
from notebook_agent.definitions.user_code import describe
from notebook_agent.engine import stream
from notebook_agent.errors import Busy, CheckFailed, DecisionError, Error, Place, ProjectError, RunFailed, UsageError
from notebook_agent.http.chats import Chats
from notebook_agent.runtime.chat_session import ChatSession

_STATUSES = ((DecisionError, 410), (Busy, 409), (CheckFailed, 422), (UsageError, 400), (RunFailed, 502))


def _encode(value: Any) -> str:
    return json.dumps(json.loads(dumps(value)))  # All ASCII, so that no character of a text can end an event's line.


def _json(value: Any, status: int = 200, headers: Any = None) -> Response:
    return Response(_encode(value), status, headers, "application/json")


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code, error.headers)
    return _json({"error": str(error)}, next((status for kind, status in _STATUSES if isinstance(error, kind)), 500))


class _Bearer:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, token = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and hmac.compare_digest(token.strip(), self._token):
            await self._app(scope, receive, send)
        else:
            refusal = _json(
                {"error": "send the header Authorization: Bearer TOKEN"}, 401, {"WWW-Authenticate": "Bearer"}
            )
            await refusal(scope, receive, send)


async def _body(request: Request, keys: tuple[str, ...]) -> Fields:
    raw = bytearray()
    try:
        async for chunk in request.stream():
            raw += chunk
            if len(raw) > limits.HTTP_BODY_BYTES:
                raise HTTPException(
                    413, f"the body is larger than the limit of {limits.HTTP_BODY_BYTES:,} bytes. Send less."
                )
        given = jsondoc.load(files.decode(bytes(raw), "the body"), "the body") if raw.strip() else {}
        fields = Fields(given, "", Place("the body"))
        if given and not keys:
            raise fields.fault(None, "a proposal is confirmed by its id alone.", next_step="Send no arguments.")
        fields.only(keys)
    except (ProjectError, ClientDisconnect) as error:
        raise HTTPException(400, str(error)) from None
    return fields


async def _chat(request: Request) -> Response:
    chats: Chats = request.app.state.chats
    fields = await _body(request, ("message", "history", "agent", "chat_id"))
    session, message = await run_in_threadpool(chats.for_request, fields)
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[stream.Update | Exception] = asyncio.Queue()

    def emit(item: stream.Update | Exception) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(queue.put_nowait, item)

    # A turn goes on to its end even if the client leaves, so that no write is cut off halfway.
    threading.Thread(target=chats.converse, args=(session, message, emit), name="notebook-agent-turn").start()
    if isinstance(first := await queue.get(), Exception):
        raise first

    async def events(item: stream.Update | Exception) -> AsyncIterator[str]:
        while True:
            if isinstance(item, Exception):
                item = stream.TurnError(str(item) if isinstance(item, Error) else describe(item))
            yield f"data: {_encode(stream.as_data(item))}\n\n"
            if isinstance(item, stream.TurnEnd):
                return
            item = await queue.get()

    return StreamingResponse(
        events(first), media_type="text/event-stream", headers={"X-Chat-Id": session.id, "Cache-Control": "no-store"}
    )


async def _proposal(request: Request) -> tuple[ChatSession, str]:
    action_id = request.path_params["id"]
    session = await run_in_threadpool(request.app.state.chats.find, action_id)
    if action_id == session.id:
        raise HTTPException(404, "this is the id of a chat, not of a proposal.")
    return session, action_id


async def _confirm(request: Request) -> Response:
    await _body(request, ())
    session, action_id = await _proposal(request)
    return _json({"status": "applied", "result": await run_in_threadpool(session.confirm, action_id, "http")})


async def _reject(request: Request) -> Response:
    reason = (await _body(request, ("reason",))).given.get("reason", "")
    if not isinstance(reason, str):
        raise HTTPException(400, '"reason" must be text.')
    session, action_id = await _proposal(request)
    await run_in_threadpool(session.reject, action_id, reason, "http")
    return _json({"status": "rejected"})


def create_app(chats: Chats, token: str) -> Starlette:
    routes = [
        Route("/agent/chat", _chat, methods=["POST"]),
        Route("/agent/actions/{id}/confirm", _confirm, methods=["POST"]),
        Route("/agent/actions/{id}/reject", _reject, methods=["POST"]),
    ]
    handlers = {HTTPException: _refusal, Error: _refusal}
    app = Starlette(routes=routes, middleware=[Middleware(_Bearer, token)], exception_handlers=handlers)
    app.state.chats = chats
    return app
