"""Replays golden traces through the HTTP routes, in process and with no socket."""

from __future__ import annotations

import asyncio
from typing import Any

from notebook_agent.base import jsondoc
from notebook_agent.base.values import Data, dumps
from notebook_agent.definitions.code.user_code import invoke
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine import stream
from notebook_agent.engine.state import State
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline.golden import Trace, Turn
from notebook_agent.runtime.offline.golden_rules import Played
from notebook_agent.ui.http.app import create_app
from notebook_agent.ui.http.chats import Chats

_TOKEN = "replay"


class HttpChat(Chats):
    def __init__(self, context: Context, agent: Agent, trace: Trace) -> None:
        super().__init__(context, [agent.name], live=False)
        self._under_test, self._app = (agent, trace), create_app(self, _TOKEN)
        self._session: ChatSession | None = None

    def create(self, name: str, messages: list[Data]) -> ChatSession:
        self._session = session = super().create(name, messages)
        session.under_test = self._under_test
        return session

    @property
    def state(self) -> State:
        assert self._session is not None
        return self._session.state

    def send(self, turn: Turn) -> Played:
        which = {"chat_id": self._session.id} if self._session else {"history": turn.history}
        status, text = invoke(self._post, {"path": "/agent/chat", "body": {"message": turn.message} | which})
        if status != 200 or not self._session or not self._session.playback:
            raise ProjectError(f"{self._under_test[1].label}: POST /agent/chat answered {status}: {text}")
        events = [jsondoc.load(line.removeprefix("data: "), "an event") for line in text.split("\n\n") if line]
        return Played(
            list(map(stream.from_data, events)), self._session.playback.sent, stream.turns(self.state.events)[-1].events
        )

    def decide(self, action_id: str, action: str, reason: str) -> None:
        verb, body = ("confirm", {}) if action == "approve" else ("reject", {"reason": reason})
        invoke(self._post, {"path": f"/agent/actions/{action_id}/{verb}", "body": body})

    async def _post(self, path: str, body: Data) -> tuple[int, str]:
        received: asyncio.Queue[Any] = asyncio.Queue()
        received.put_nowait({"type": "http.request", "body": dumps(body).encode("utf-8", "backslashreplace")})
        sent: list[Any] = []

        async def send(message: Any) -> None:
            sent.append(message)

        headers = [(b"authorization", f"Bearer {_TOKEN}".encode())]
        await self._app(
            {"type": "http", "method": "POST", "path": path, "headers": headers, "query_string": b""},
            received.get,
            send,
        )
        return sent[0]["status"], b"".join(message.get("body", b"") for message in sent[1:]).decode()
