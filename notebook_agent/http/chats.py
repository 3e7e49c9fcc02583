"""Finds the conversation that a request belongs to."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

from starlette.exceptions import HTTPException

from notebook_agent.api import history
from notebook_agent.base.values import Data
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.fields import Fields
from notebook_agent.engine import stream
from notebook_agent.errors import Error, ProjectError, UsageError
from notebook_agent.offline import golden
from notebook_agent.runtime.chat_session import Talk
from notebook_agent.runtime.context import Context

_MOST_CHATS = 1000


def _spoken(messages: list[Data]) -> list[list[str]]:
    texts = [
        (m["role"], m["content"] if isinstance(m["content"], str) else "".join(b.get("text", "") for b in m["content"]))
        for m in messages
    ]
    return [[role, "".join(text.split())] for role, text in texts if text.strip()]


class Chats:
    """The conversations under way. A client names its own by `chat_id`, or is known by the history that it sends."""

    def __init__(self, context: Context, names: Sequence[str], live: bool) -> None:
        self.context, self.names, self.live = context, list(names), live
        self._known: OrderedDict[str, tuple[Talk, list[list[list[str]]]]] = OrderedDict()
        self._lock = threading.Lock()

    def create(self, name: str, messages: list[Data]) -> Talk:
        return Talk.create(self.context, name, self.live, messages)

    def find(self, reference: str) -> Talk:
        with self._lock:
            for talk, _ in self._known.values():
                if reference == talk.id or reference in talk.conversation.proposals:
                    return talk
        try:
            found = history.find(self.context, reference) if self.live and reference not in self.names else None
        except UsageError:
            found = None
        if not isinstance(found, Talk) or not found.live or found.name not in self.names:
            raise HTTPException(404, "there is no chat or proposal with this id.")
        return found

    def continued(self, name: str, messages: list[Data]) -> Talk:
        wanted = _spoken(messages)
        with self._lock:
            for talk, histories in reversed(self._known.values()):
                if talk.name == name and wanted in histories:
                    self._known[talk.id] = talk, []  # A second request with this history branches off.
                    return talk
        return self.create(name, messages)

    def remember(self, talk: Talk) -> None:
        """A client may have kept each turn's whole streamed text, or only its final answer."""
        whole, final = _spoken(talk.state.start["history"]), _spoken(talk.state.start["history"])
        for events in stream.turns(talk.state.events):
            texts = [event.body["text"] for event in events if event.kind == "spoke"]
            for kept, answer in ((whole, "".join(texts)), (final, "".join(texts[-1:]))):
                kept += _spoken(
                    [{"role": "user", "content": events[0].body["message"]}, {"role": "assistant", "content": answer}]
                )
        with self._lock:
            self._known[talk.id] = talk, [whole, final] if whole else []
            self._known.move_to_end(talk.id)
            if len(self._known) > _MOST_CHATS:
                self._known.popitem(last=False)

    def for_request(self, fields: Fields) -> tuple[Talk, str]:
        try:
            message, messages = fields.needed("message"), golden.history(fields)
            chat_id, name = fields.word("chat_id"), fields.word("agent")
        except ProjectError as error:
            raise HTTPException(400, str(error)) from None
        if name is not None and name not in self.names:
            raise HTTPException(404, f'there is no agent "{name}".{suggest(name, self.names)}')
        if chat_id:
            return self.find(chat_id), message
        if name is None and len(self.names) > 1:
            raise HTTPException(400, f'name the "agent": one of {", ".join(self.names)}.')
        return self.continued(name or self.names[0], messages), message

    def converse(self, talk: Talk, message: str, emit: Callable[[Data | Exception], None]) -> None:
        """The last event waits until the turn is stored and judged, so that there is exactly one and it is true."""
        last: Data | Exception = Error("the turn did not end")

        def on_event(event: Data) -> None:
            nonlocal last
            if event["type"] == "action_proposed":
                self.remember(talk)
            if event["type"] in ("done", "error"):
                last = event
            else:
                emit(event)

        try:
            talk.send(message, on_event)
            self.remember(talk)
        except Exception as error:
            last = error
        emit(last)
