"""One live run's journal in the SQLite store."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from notebook_agent.base.values import Data, Frame, digest
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Answer, Failure, Reply
from notebook_agent.engine.state import State
from notebook_agent.errors import Busy, Overtaken, StoreError
from notebook_agent.store import claims, leases, ledger
from notebook_agent.store.database import Database, pack, unpack

T = TypeVar("T")
_LEASE_WAIT, _EFFECT_WAIT = 2.0, 600.0


def fingerprint(data: Data, definitions: list[Data]) -> str:
    return digest([data, definitions])


class SqliteStore:
    """Events wait in memory for the next flush, which always comes before the next effect."""

    def __init__(self, database: Database, run: str, is_new: bool = False) -> None:
        self.database, self.run, self._is_new = database, run, is_new
        self._token = os.urandom(8).hex()
        self._stored = 0
        self._waiting: list[Event] = []
        self._state = State()
        self._ticket: Data | None = None  # The entry of the effect that this process has under way.
        self._frames: dict[str, Frame] = {}

    def append(self, events: list[Event], state: State) -> None:
        self._waiting += events
        self._state = state

    def flush(self) -> None:
        if self._waiting:
            self._commit(lambda _: None)

    def begin(self, event: Event) -> Answer | None:
        deadline = time.monotonic() + _EFFECT_WAIT
        while isinstance(answer := self._commit(lambda connection: self._admit(connection, event)), ledger.Wait):
            if time.monotonic() > deadline:
                return Failure(*answer)
            time.sleep(0.05)
        if answer is None:
            self._stored += 1
            self._ticket = event.body
        return answer

    def _admit(self, connection: sqlite3.Connection, began: Event) -> Answer | None:
        entry = began.body
        answer: Answer | None = None
        if entry.get("reuse") and not entry["fresh"]:
            if row := connection.execute("SELECT body FROM replies WHERE key = ?", (entry["reuse"],)).fetchone():
                reply = Reply(*unpack(self.database, row[0], self._frames))
                free = {"input_tokens": 0, "output_tokens": 0, "cost": 0.0, "seconds": 0.0, "reused": True}
                return reply._replace(meter=reply.meter | free)
        if "reserve" in entry:
            answer = ledger.reserve(connection, self.run, entry["reserve"])
        elif entry.get("claims"):
            answer = claims.claim(self.database, connection, self.run, entry)
        if answer is None:
            self._insert(connection, self._stored + len(self._waiting), [began])
            status = "in_doubt" if entry["effect"] == "write" else "ready"
            connection.execute(
                "UPDATE runs SET status = ?, step = ? WHERE id = ?", (status, began.step or None, self.run)
            )
        return answer

    def _commit(self, then: Callable[[sqlite3.Connection], T]) -> T:
        def work(connection: sqlite3.Connection) -> T:
            if self._is_new:
                self._create(connection)
            elif not self._take_lease(connection):
                raise Overtaken(
                    f"another process took over run {self.run}, so this one stopped.", next_step="Look at its status."
                )
            self._write_waiting(connection)
            return then(connection)

        result = self.database.write(work)
        if self._waiting:
            self._stored += len(self._waiting)
            self._waiting, self._ticket, self._is_new = [], None, False
        return result

    def _create(self, connection: sqlite3.Connection) -> None:
        start, now = self._state.start, time.time()
        identity = start["name"], start.get("key"), self._fingerprint()
        twin = "SELECT 1 FROM runs WHERE name = ? AND key = ? AND fingerprint = ?"
        if start.get("key") and not start.get("fresh") and connection.execute(twin, identity).fetchone():
            raise Overtaken(
                f'another process has just started "{start["name"]}" with the same key.', next_step="Run this again."
            )
        connection.execute(
            "INSERT INTO runs (id, kind, name, key, fingerprint, status, created, updated, holder, host, pid, until) "
            "VALUES (?, ?, ?, ?, ?, 'ready', ?, ?, ?, ?, ?, ?)",
            (self.run, start["kind"], *identity, now, now, *self._lease()),
        )

    def _lease(self) -> tuple[str, str, int, float]:
        return self._token, leases.host(), os.getpid(), time.time() + leases.SECONDS

    def _fingerprint(self) -> str | None:
        start = self._state.start
        return fingerprint(start["data"], self._state.definitions) if start.get("key") else None

    def _take_lease(self, connection: sqlite3.Connection) -> bool:
        renewal = time.time() + leases.SECONDS, self.run, self._token
        if connection.execute("UPDATE runs SET until = ? WHERE id = ? AND holder = ?", renewal).rowcount:
            return True
        row = connection.execute("SELECT holder, host, pid, until FROM runs WHERE id = ?", (self.run,)).fetchone()
        if row is None:
            raise StoreError(f"run {self.run} is no longer in the state store.", next_step="Start a new run.")
        if leases.is_alive(*row):
            return False
        query = "UPDATE runs SET holder = ?, host = ?, pid = ?, until = ? WHERE id = ?"
        connection.execute(query, (*self._lease(), self.run))
        return True

    def _insert(self, connection: sqlite3.Connection, first: int, events: list[Event]) -> None:
        """In few statements, since each one waits for the interpreter's lock behind a batch's other threads."""
        rows = [
            (self.run, seq, time.time(), *event[:2], pack(connection, event.body))
            for seq, event in enumerate(events, first)
        ]
        for at in range(0, len(rows), 100):
            some = rows[at : at + 100]
            query = "INSERT OR IGNORE INTO events VALUES " + ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(some))
            if connection.execute(query, [value for row in some for value in row]).rowcount < len(some):
                raise Overtaken(
                    f"another process changed run {self.run} first, so this one stopped.",
                    next_step="Look at its status.",
                )

    def _write_waiting(self, connection: sqlite3.Connection) -> None:
        if not self._waiting:
            return
        if self._ticket and self._state.open is None:
            self._close_ticket(connection, self._ticket, self._waiting[0])
        self._insert(connection, self._stored, self._waiting)
        for event in self._waiting:
            kind, _, body = event
            if kind in ("asked", "proposed"):
                request = body.get("action_id", body["id"])
                connection.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", (request, self.run))
            elif kind == "resolved" and body["claims"]:
                claims.settle(connection, self.run, body, event)
            elif kind == "defined" and not self._is_new:
                connection.execute("UPDATE runs SET fingerprint = ? WHERE id = ?", (self._fingerprint(), self.run))
            if "input_tokens" in (meter := body.get("meter") or {}) or meter.get("unmetered"):
                connection.execute(  # An unknown cost makes the sum unknown.
                    "UPDATE runs SET input_tokens = input_tokens + ?, output_tokens = output_tokens + ?, "
                    "cost = cost + ? WHERE id = ?",
                    (meter.get("input_tokens", 0), meter.get("output_tokens", 0), meter.get("cost"), self.run),
                )
        state = self._state
        if self._is_new and state.status == "ready":
            return
        at = state.pending or state.ending
        proposal = state.talk.first("pending") if state.talk else None
        waits = state.pending.body if state.pending else proposal.body if proposal else {}
        connection.execute(
            "UPDATE runs SET status = ?, step = ?, expires_at = ?, updated = ? WHERE id = ?",
            (state.status, (at.step or None) if at else None, waits.get("expires_at"), time.time(), self.run),
        )

    def _close_ticket(self, connection: sqlite3.Connection, ticket: Data, ending: Event) -> None:
        body = ending.body
        if "reserve" in ticket:
            ledger.settle(connection, self.run, body.get("meter") or {"unmetered": True})
        if ticket.get("reuse") and ending.kind in ("replied", "spoke"):
            reply = [body["text"], body["meter"], body.get("blocks"), body.get("deltas"), body.get("stop_reason")]
            connection.execute(
                "INSERT OR REPLACE INTO replies VALUES (?, ?)", (ticket["reuse"], pack(connection, reply))
            )
        if ticket.get("claims") and ending.kind != "resolved":
            claims.settle(connection, self.run, ticket, ending)

    def fetch(self) -> list[Event]:
        if self._waiting or self._is_new:
            return []
        query = "SELECT kind, step, body FROM events WHERE run = ? AND seq >= ? ORDER BY seq"
        rows = self.database.read(query, (self.run, self._stored))
        events = [Event(kind, step, unpack(self.database, body, self._frames)) for kind, step, body in rows]
        if events:
            self._stored, self._ticket = self._stored + len(events), None
        return events

    @contextmanager
    def hold(self) -> Iterator[None]:
        leases.keep(self._token, self.database, self.run)
        try:
            deadline = time.monotonic() + _LEASE_WAIT
            while not self._is_new and not self.database.write(self._take_lease):
                if time.monotonic() > deadline:
                    raise Busy(
                        f"run {self.run} is being driven by another kernel or process.",
                        next_step="Wait for it to pause.",
                    )
                time.sleep(0.05)
            try:
                if not self._is_new:
                    self.flush()  # What an earlier failure of the store left unwritten.
                yield
            except Overtaken:
                with suppress(StoreError):
                    self.database.write(self._release)
                raise
            except BaseException as error:
                if not isinstance(error, StoreError):
                    with suppress(StoreError):
                        self._commit(self._release)
                raise
            self._commit(self._release)
        finally:
            leases.drop(self._token)

    def _release(self, connection: sqlite3.Connection) -> None:
        connection.execute("UPDATE runs SET holder = NULL WHERE id = ? AND holder = ?", (self.run, self._token))

    def is_held(self) -> bool:
        rows = self.database.read("SELECT holder, host, pid, until FROM runs WHERE id = ?", (self.run,))
        return bool(rows) and leases.is_alive(*rows[0])
