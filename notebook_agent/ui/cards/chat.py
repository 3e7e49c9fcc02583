"""The chat window: the conversation, the next message, and saving it as a golden trace."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Protocol, cast

from notebook_agent import wherever
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable, shorten
from notebook_agent.engine import commands, stream
from notebook_agent.engine.events import Heard, Retried
from notebook_agent.errors import Error, UsageError
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.suite.replay.suite import Suite, SuiteOptions
from notebook_agent.ui.cards import turn
from notebook_agent.ui.cards.chat_screen import ChatScreen
from notebook_agent.ui.cards.messages import SaveChat, Say
from notebook_agent.ui.cards.presenter import Bundle, error_text
from notebook_agent.ui.cards.states import ChatWindowState

_REDRAW_SECONDS = 0.08


class Owner(Protocol):
    """What only the object that the user holds can do. It lives in a layer above this one."""

    def static(self, session: ChatSession) -> Bundle: ...
    def save(self, session: ChatSession, name: str, overwrite: bool) -> list[str]: ...
    def make_current(self, session: ChatSession) -> None: ...


class ChatWindow(ChatScreen):
    """Each message but a decision names the `chat` and the number of `turns` that were on the screen."""

    kind = "chat"

    def __init__(self, session: ChatSession, owner: Owner) -> None:
        self._owner = owner
        self.updates: list[stream.Update] = []  # What the latest turn was drawn from as it came.
        self._running: turn.TurnView | None = None
        self._turns_before: list[turn.TurnView] = []  # Those above the running one.
        self._heard = ""  # The `token` of the last message that became a turn. Any other goes back in the box.
        self._saved: tuple[str, str] | None = None  # A tone, and the words.
        self._earlier, self._drawn_at = "", 0.0
        super().__init__(session)

    def state(self) -> ChatWindowState:
        return {
            **super().state(),
            "turns": [*self._turns_before, self._running] if self._running else self._turns,
            "recorded": self._recorded,
            "trouble": self._trouble,
            "can_retry": self._can_retry and not self._running,
            "heard": self._heard,
            "saved": self._saved,
            "earlier": self._earlier,
        }

    def fallback(self) -> Bundle:
        return self._owner.static(self._session)

    def _act(self, message: Data) -> None:
        kind, self._saved = message.get("type"), None
        if kind not in ("send", "retry", "new", "save"):
            super()._act(message)
            return
        self._place = "save" if kind == "save" else "message"
        if message.get("chat") != self._session.id:
            raise UsageError("this window has begun a new chat, so nothing was done.")
        if kind == "new":
            self._begin_again()
        elif kind == "save":
            self._save(cast("SaveChat", message))
        else:
            self._send(cast("Say", message))

    def _read(self) -> None:
        super()._read()
        self._can_retry, self._trouble = self._failed_turn() is not None, ""
        try:
            self._recorded = [(printable(shorten(text, 100)), text) for text in self._session.recorded_messages()]
        except Error as error:  # The agent or a trace is being edited. That must not fail the cell that moved the chat.
            self._recorded, self._trouble = [], error_text(error)

    def _failed_turn(self) -> stream.TurnRecord | None:
        """The last turn, if it failed and can go on."""
        if not (self._session.live and self._turns and self._turns[-1].error):
            return None
        return commands.turn_to_retry(self._session.state)

    def _send(self, message: Say) -> None:
        with self._session.held() as state:
            if message.get("turns") != state.turns:
                raise UsageError("the chat has moved on, so this was not sent.", next_step="Read it, and send again.")
            text, files = self._to_retry() if message["type"] == "retry" else (message.get("text", ""), [])
            is_retry, before = self._session.would_retry(text, files), len(state.events)
            if not is_retry and set(self._proposals.pending()) - set(message.get("expiring", ())):
                raise UsageError("a proposal waits, and this message would expire it.", next_step="Decide it first.")
            try:
                self._play(text, files, is_retry)
            finally:
                self._running = None
                if any(isinstance(event, Heard | Retried) for event in state.events[before:]):
                    self._heard = str(message.get("token", ""))

    def _to_retry(self) -> tuple[str, list[File]]:
        if (failed := self._failed_turn()) is None:
            raise UsageError("this turn cannot be sent again.", next_step="Write to the agent what it should do next.")
        return failed.heard.message, turn.files_of(failed)

    def _play(self, text: str, files: Sequence[File], is_retry: bool) -> None:
        def show(update: stream.Update) -> None:
            self.updates.append(update)
            is_words = isinstance(update, stream.MessageDelta)
            doing = f"Running {update.tool}…" if isinstance(update, stream.ToolCall) else "Thinking…"
            if not is_words or time.monotonic() - self._drawn_at > _REDRAW_SECONDS:
                self.busy, self._drawn_at = "Writing…" if is_words else printable(doing), time.monotonic()
                self._running = turn.view(text, files, self.updates, is_running=True)
                self.changed()

        self.updates, self._turns_before = [], self._turns
        if is_retry:
            so_far = stream.replayed(stream.turns(self._session.state.events)[-1].events)
            self.updates = [update for update in so_far if not isinstance(update, stream.TurnEnd)]
            self._turns_before = self._turns[:-1]
        self._running = turn.view(str(text), files, self.updates, is_running=True)
        with self.working("Thinking…"):
            self._session.send(text, show, files)

    def _begin_again(self) -> None:
        old = self._session
        new = ChatSession.create(old.context, old.name, old.live, variant=old.state.start.variant)
        new.refuse_unready(new.agent())
        self._owner.make_current(new)
        self._earlier = wherever.command(f"use {old.id}") if old.state.turns else self._earlier
        self._unfollow()
        self._follow(new)

    def _save(self, message: SaveChat) -> None:
        name = str(message.get("name", "")).strip()
        overwrite = message.get("overwrite") is True
        with self.working("Saving and testing…"):
            path = self._owner.save(self._session, name, overwrite)[0]
            self._saved = "warn", printable(f"Saved {path}, but it could not be tested.")
            verdicts = Suite.of(self._session.context).test_one(self._session.name, SuiteOptions(name))
        if errors := [error for verdict in verdicts for error in verdict.errors]:
            self._saved = "warn", printable("\n".join([f"Saved {path}, but its test fails:", *errors]))
        else:
            self._saved = "good", printable(f"Saved {path}. Its test passes.")
