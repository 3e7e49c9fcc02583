"""Finds the conversation that a request belongs to."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from notebook_agent.base.values import Data, digest
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.engine import stream
from notebook_agent.engine.events import Spoke, of_type
from notebook_agent.errors import Error, ProjectError, UsageError
from notebook_agent.runtime import lookup
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline import golden

_MOST_CHATS = 1000


def _extended(history: str, role: str, content: str | list[Data]) -> str:
    """Return the digest of a history with one more message.

    A history is known by a digest of its words, which spacing and empty messages do not change.
    """
    text = content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
    return digest([history, role, "".join(text.split())]) if text.strip() else history


def _prefixes(messages: list[Data]) -> list[str]:
    found = [""]
    for message in messages:
        found.append(_extended(found[-1], message["role"], message["content"]))
    return found


@dataclass
class _Known:
    session: ChatSession
    has_had: set[str]  # Every history that its client could ever have held.
    has_now: set[str]  # Those with which it can be continued.


class Chats:
    """The conversations under way. A client names its own by `chat_id`, or is known by the history that it sends."""

    def __init__(self, context: Context, names: Sequence[str], live: bool) -> None:
        self.context, self.names, self.live = context, list(names), live
        self._known: OrderedDict[str, _Known] = OrderedDict()
        self._lock = threading.Lock()

    def create(self, name: str, messages: list[Data]) -> ChatSession:
        return ChatSession.create(self.context, name, self.live, messages)

    def find(self, reference: str) -> ChatSession:
        with self._lock:
            for known in self._known.values():
                if reference == known.session.id or reference in known.session.conversation.proposals:
                    return known.session
        try:
            found = lookup.find(self.context, reference) if self.live and reference not in self.names else None
        except UsageError:
            found = None
        if not isinstance(found, ChatSession) or not found.live or found.name not in self.names:
            raise HTTPException(404, "there is no chat or proposal with this id.")
        return found

    def continued(self, name: str, messages: list[Data]) -> ChatSession:
        """Return the chat that these messages continue, or else a new one.

        If several chats have had this history, the client could be any of theirs, and so it joins none.
        """
        wanted = _prefixes(messages)[-1]
        with self._lock:
            matching = [
                known for known in self._known.values() if known.session.name == name and wanted in known.has_had
            ]
            if wanted and len(matching) == 1 and wanted in matching[0].has_now:
                matching[0].has_now = set()  # A second request with this history branches off.
                return matching[0].session
        return self.create(name, messages)

    def remember(self, session: ChatSession, has_ended: bool) -> None:
        """Note the histories by which a later request can find this chat.

        A client may have kept each turn's whole streamed text, or only its final answer.
        """
        given = _prefixes(session.state.start.history or [])
        has_had, whole, final = set(given), given[-1], given[-1]
        for turn in stream.turns(session.state.events):
            texts = [spoke.text for spoke in of_type(Spoke, turn.events)]
            whole = _extended(_extended(whole, "user", turn.heard.message), "assistant", "".join(texts))
            final = _extended(_extended(final, "user", turn.heard.message), "assistant", "".join(texts[-1:]))
            has_had |= {whole, final}
        with self._lock:
            self._known[session.id] = _Known(session, has_had, {whole, final} if has_ended else set())
            self._known.move_to_end(session.id)
            if len(self._known) > _MOST_CHATS:
                self._known.popitem(last=False)

    def for_request(self, fields: Fields) -> tuple[ChatSession, str]:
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

    def converse(self, session: ChatSession, message: str, emit: Callable[[stream.Update | Exception], None]) -> None:
        """Send the message, and emit each update of the turn.

        The last update waits until the turn is stored and judged, so that there is exactly one and it is true.
        """
        last: stream.Update | Exception = Error("the turn did not end")

        def on_update(update: stream.Update) -> None:
            nonlocal last
            if isinstance(update, stream.ActionProposed):
                self.remember(session, has_ended=False)
            if isinstance(update, stream.TurnEnd):
                last = update
            else:
                emit(update)

        try:
            session.send(message, on_update)
            self.remember(session, has_ended=True)
        except Exception as error:
            last = error
        emit(last)
