"""One journal, safe to use from any thread or process, and the decisions that people make on it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from notebook_agent.base.values import Data, Unfit, clean
from notebook_agent.engine import doubt, gates, trace
from notebook_agent.engine.driver import Journal, Store
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError, Overtaken, UsageError
from notebook_agent.offline.memory import MemoryStore
from notebook_agent.runtime.context import Context

_PAST = trace.DECIDED | {"expire": "closed, because it expired"}


class Session:
    def __init__(self, context: Context, run_id: str, live: bool, is_new: bool) -> None:
        self.context, self.id, self.live = context, run_id, live
        self.journal = Journal(self._store(is_new))
        self.watchers: tuple[Callable[[], None], ...] = ()
        self._lock = threading.RLock()
        self._is_held = False
        if not live:
            context.offline[run_id] = self
        self.journal.catch_up()

    def _store(self, is_new: bool) -> Store:
        if not self.live:
            return MemoryStore()
        from notebook_agent.store.run_store import SqliteStore

        return SqliteStore(self.context.database, self.id, is_new)

    @property
    def state(self) -> State:
        return self.journal.state

    @property
    def name(self) -> str:
        return str(self.state.start["name"])

    @contextmanager
    def held(self) -> Iterator[State]:
        """Whoever adds events does so in here, where the state is current and nobody else can change it."""
        with self._lock:
            if self._is_held:
                yield self.state
                return
            if self.live:
                _ = self.context.database  # Refuses if the environment has been switched offline since.
            self._is_held = True
            try:
                with self.journal.store.hold():
                    self.journal.catch_up()
                    self._expire()
                    yield self.state
            except Overtaken:
                self.journal = Journal(self._store(False))
                self.journal.catch_up()
                raise
            finally:
                self._is_held = False
                for watcher in self.watchers:
                    watcher()

    @contextmanager
    def listening(self, listener: Callable[[Event], None] | None) -> Iterator[None]:
        with self._lock:
            journal, before = self.journal, self.journal.listener
            journal.listener = listener
            try:
                yield
            finally:
                journal.listener = before

    def look(self) -> str:
        """Catch up without waiting for anybody, and give the status."""
        if not self._lock.acquire(blocking=False):
            return "running"
        try:
            if self._is_held:
                return "running"
            is_driven = self.journal.store.is_held()
            self.journal.catch_up()
            if is_driven:
                return "running"
            if self._overdue():
                with self.held():
                    pass
            return self.state.status
        finally:
            self._lock.release()

    def waiting(self) -> list[Event]:
        """The requests that a person could answer now."""
        return [self.state.pending] if self.state.pending else []

    def _overdue(self) -> list[Event]:
        return [asked for asked in self.waiting() if (asked.body["expires_at"] or float("inf")) < time.time()]

    def _expire(self) -> None:
        for asked in self._overdue():
            events = gates.decide(asked, Choice("expire", {"source": "code"}, "nobody decided in time"))
            if asked.step and events[-1].kind != "stopped":
                events.append(Event("stopped", asked.step, {"reason": f'the proposal of "{asked.step}" expired'}))
            self.journal.record(events)

    def person(self, via: str) -> Data:
        meter = {"source": "person", "via": via}
        if self.live:  # Offline output must be the same for everybody.
            import getpass

            try:
                meter["who"] = getpass.getuser()
            except (KeyError, OSError):
                meter["who"] = "unknown"
        return meter

    def asked(self, request: str) -> Event:
        if found := next((asked for asked in self.waiting() if asked.body["id"] == request), None):
            return found
        talk = self.state.talk
        if talk and request in talk.proposals:
            proposal = talk.proposals[request]
            why = f" ({proposal.reason})" if proposal.reason else ""
            raise DecisionError(f"this proposal is already {proposal.status}{why}, so nothing was done.")
        for kind, _, body in self.state.events:
            if kind == "decided" and body["id"] == request:
                by = f" by {body['meter']['who']}" if "who" in body["meter"] else ""
                raise DecisionError(f"this request was already {_PAST[body['action']]}{by}, so nothing was done.")
        raise DecisionError("this request is no longer open, so nothing was done.", next_step="Look at the run again.")

    def decision(self, request: str, action: str, text: str, edit: Any, via: str) -> list[Event]:
        """The events that a decision would add. Raises DecisionError if it cannot be made."""
        if not isinstance(text, str) or (action == "adjust" and not text.strip()):
            raise DecisionError("say in words what should change." if action == "adjust" else "a reason must be text.")
        try:
            return gates.decide(self.asked(request), Choice(action, self.person(via), text.strip(), edit))
        except Unfit as error:
            raise DecisionError(f"{error}{'' if str(error).endswith(('.', '?')) else '.'}") from None

    def record_decision(self, request: str, action: str, text: str, edit: Any, via: str) -> None:
        """A compare-and-set on the request's id."""
        with self.held():
            self.journal.record(self.decision(request, action, text, edit, via))
            self.journal.store.flush()

    def record_resolution(self, done: bool, result: Any, via: str) -> None:
        if not isinstance(done, bool):
            raise UsageError(f"done takes True if the write happened, or False if it did not, not {done!r}.")
        with self.held() as state:
            if (began := doubt.doubtful(state)) is None:
                raise DecisionError(f'no write of "{self.name}" is in doubt, so there is nothing to resolve.')
            try:
                self.journal.record(doubt.resolve(state, began, done, clean(result, "result"), self.person(via)))
            except Unfit as error:
                raise DecisionError(f"{error}.") from None
            self.journal.store.flush()

    def doubt_advice(self) -> str:
        assert self.state.open is not None
        return (
            f"{self.state.open.body['action']} started and never ended, so it may have had its effect. Find out, then "
            f"say `resolve {self.id} --done` if it did, or `resolve {self.id} --retry` if it did not. "
            "If a later step needs what it returns, give that to --done with --result JSON."
        )
