"""The routes: chat as server-sent events, and answering a proposal by its id."""

from __future__ import annotations

import asyncio
import hmac
import threading
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from notebook_agent.definitions.code.user_code import describe
from notebook_agent.engine import stream
from notebook_agent.errors import Error
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.ui.http.chats import Chats
from notebook_agent.ui.http.exchange import (
    as_ascii_json,
    bearer_token,
    json_response,
    read_body,
    refusal_response,
    unauthorized,
)


class _Bearer:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_allowed = hmac.compare_digest(bearer_token(scope) or b"", self._token)
        await (self._app if is_allowed else unauthorized())(scope, receive, send)


async def _chat(request: Request) -> Response:
    chats: Chats = request.app.state.chats
    fields = await read_body(request, ("message", "history", "agent", "chat_id"))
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
            yield f"data: {as_ascii_json(stream.as_data(item))}\n\n"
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
    await read_body(request, ())
    session, action_id = await _proposal(request)
    return json_response({"status": "applied", "result": await run_in_threadpool(session.confirm, action_id, "http")})


async def _reject(request: Request) -> Response:
    reason = (await read_body(request, ("reason",))).given.get("reason", "")
    if not isinstance(reason, str):
        raise HTTPException(400, '"reason" must be text.')
    session, action_id = await _proposal(request)
    await run_in_threadpool(session.reject, action_id, reason, "http")
    return json_response({"status": "rejected"})


def create_app(chats: Chats, token: str) -> Starlette:
    routes = [
        Route("/agent/chat", _chat, methods=["POST"]),
        Route("/agent/actions/{id}/confirm", _confirm, methods=["POST"]),
        Route("/agent/actions/{id}/reject", _reject, methods=["POST"]),
    ]
    handlers = {HTTPException: refusal_response, Error: refusal_response}
    app = Starlette(routes=routes, middleware=[Middleware(_Bearer, token)], exception_handlers=handlers)
    app.state.chats = chats
    return app
