"""One live run's journal in the SQLite store."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from notebook_agent.engine import commands, jobs, writes
from notebook_agent.engine.driver import Objection
from notebook_agent.engine.events import (
    Asked,
    Began,
    Decided,
    Defined,
    Endorsed,
    Event,
    ModelCallBegan,
    Paced,
    Proposed,
    ReadBegan,
    Replied,
    ReplyReceived,
    ReplyRejected,
    Resolved,
    Spawned,
    Spoke,
    WriteBegan,
)
from notebook_agent.engine.requests import Failure, Reply
from notebook_agent.engine.state import State
from notebook_agent.errors import Busy, Overtaken, StoreError
from notebook_agent.store import claims, codec, deferred_calls, families, ledger, payloads
from notebook_agent.store.database import Database
from notebook_agent.store.event_log import EventLog, KeyHistory
from notebook_agent.store.leases import Lease

T = TypeVar("T")
_LEASE_WAIT, _EFFECT_WAIT = 2.0, 600.0


class RunStore:
    """Events wait in memory for the next flush, which always comes before the next effect."""

    def __init__(self, database: Database, run: str, state: State, is_new: bool) -> None:
        self._database, self._run, self._state, self._is_new = database, run, state, is_new
        self._lease, self._log = Lease(database, run), EventLog(database, run)
        self._key_history: KeyHistory | None = None
        self._waiting: list[Event] = []
        self._under_way: Began | None = None  # The effect that this process has started.
        self._ended: list[tuple[Began, Event]] = []  # Those of its effects whose endings wait.

    def append(self, events: list[Event]) -> None:
        self._waiting += events
        for event in events:
            if self._under_way and not isinstance(event, Paced | Defined | Decided | Endorsed):
                self._ended.append((self._under_way, event))
                self._under_way = None

    def flush(self) -> None:
        if self._waiting:
            self._commit(lambda _: None)

    def begin(self, event: ModelCallBegan | ReadBegan) -> Reply | Failure | None:
        def instead(connection: sqlite3.Connection) -> Reply | Failure | None:
            if isinstance(event, ReadBegan):
                return None
            if stored := self._stored_reply(connection, event):
                return stored
            if event.deferred and event.reuse_key:
                ledger.settle(connection, self._run, ledger.UNKNOWN)  # Of an ordinary call that was killed.
                return deferred_calls.enqueue(connection, event.reuse_key, event.reservation)
            return ledger.reserve(connection, self._run, event.reservation)

        if event is self._state.open:  # It is queued already.
            self._under_way = event
            return None
        return self._begin(event, instead)

    def _stored_reply(self, connection: sqlite3.Connection, call: ModelCallBegan) -> Reply | None:
        if call.fresh or not call.reuse_key:
            return None
        row = connection.execute("SELECT body FROM replies WHERE key = ?", (call.reuse_key,)).fetchone()
        if row is None:
            return None
        reply = codec.decode_reply(payloads.Unpacker(self._database).unpack(row[0]))
        if call.wanted and not call.wanted.is_met_by(reply.meter):
            return None
        return replace(reply, meter=reply.meter.when_reused())

    def begin_write(
        self, event: WriteBegan | None, admit: Callable[[writes.Facts], Objection | None]
    ) -> Objection | None:
        assert event is not None
        claim = event.claim

        def objection(connection: sqlite3.Connection) -> Objection | None:
            held = claims.holder(connection, payloads.Unpacker(self._database), claim) if claim else None
            found = admit(writes.Facts(self.other_runs(), held))
            if claim and found is None:
                claims.take(connection, self._run, claim)
            elif claim and held is None and isinstance(found, writes.Duplicate):  # `once` is newer than the write.
                claims.take(connection, self._run, claim)
                claims.settle(connection, self._run, claim, "made", found.result)
            return found

        return self._begin(event, objection)

    def _begin(self, event: Began, instead: Callable[[sqlite3.Connection], T | None]) -> T | None:
        def work(connection: sqlite3.Connection) -> T | None:
            if (answer := instead(connection)) is None:
                self._insert(connection, self._log.count + len(self._waiting), [event])
                is_queued = isinstance(event, ModelCallBegan) and event.deferred
                status = "in_doubt" if isinstance(event, WriteBegan) else "queued" if is_queued else "ready"
                query = "UPDATE runs SET status = ?, step = ? WHERE id = ?"
                connection.execute(query, (status, event.step or None, self._run))
            return answer

        self._under_way, deadline = None, time.monotonic() + _EFFECT_WAIT
        while isinstance(answer := self._commit(work), Failure) and answer.may_pass and time.monotonic() < deadline:
            time.sleep(0.05)
        if answer is None:
            self._log.count += 1
            self._under_way = event
        return answer

    def other_runs(self) -> Sequence[jobs.OtherRun]:
        start = self._state.start
        if start.job_key is None:
            return ()
        history = self._key_history = self._key_history or KeyHistory(self._database, start.name, start.job_key)
        return history.runs(but=self._run)

    def _commit(self, then: Callable[[sqlite3.Connection], T]) -> T:
        def work(connection: sqlite3.Connection) -> T:
            if self._is_new:
                self._create(connection)
            elif not self._lease.take(connection):
                cause = f"another process took over run {self._run}, so this one stopped."
                raise Overtaken(cause, next_step="Look at its status.")
            if self._waiting:
                self._write_waiting(connection)
            return then(connection)

        result = self._database.write(work)
        self._log.count += len(self._waiting)
        self._waiting, self._ended, self._is_new = [], [], False
        return result

    def _create(self, connection: sqlite3.Connection) -> None:
        start, now = self._state.start, time.time()
        if (
            start.key
            and not start.fresh
            and jobs.to_reopen(self.other_runs(), start.key, start.data, self._state.definitions)
        ):
            cause = f'another process has just started "{start.name}" with the same key.'
            raise Overtaken(cause, next_step="Run this again.")
        kind = "evaluation" if start.is_evaluation else start.kind
        connection.execute(
            "INSERT INTO runs (id, kind, name, key, job_key, status, created, updated, holder, host, pid, until) "
            "VALUES (?, ?, ?, ?, ?, 'ready', ?, ?, ?, ?, ?, ?)",
            (self._run, kind, start.name, start.key, start.job_key, now, now, *self._lease.columns()),
        )

    def _insert(self, connection: sqlite3.Connection, first: int, events: list[Event]) -> None:
        query = "INSERT OR IGNORE INTO events (run, seq, at, format, kind, step, body) VALUES (?, ?, ?, ?, ?, ?, ?)"
        for seq, event in enumerate(events, first):
            row = codec.encode(event)
            body = payloads.pack(connection, row.body, is_shared=isinstance(event, Defined))
            if not connection.execute(
                query, (self._run, seq, time.time(), row.format, row.kind, row.step, body)
            ).rowcount:
                cause = f"another process changed run {self._run} first, so this one stopped."
                raise Overtaken(cause, next_step="Look at its status.")

    def _write_waiting(self, connection: sqlite3.Connection) -> None:
        for began, ending in self._ended:
            self._settle(connection, began, ending)
        self._insert(connection, self._log.count, self._waiting)
        for event in self._waiting:
            if isinstance(event, Asked | Proposed):
                connection.execute("INSERT OR IGNORE INTO requests VALUES (?, ?)", (event.id, self._run))
            elif isinstance(event, Resolved) and event.claim:
                claims.settle(connection, self._run, event.claim, *writes.claim_after(event))
            if (meter := event.meter).is_paid and not meter.of_children:
                ledger.add_to_run(connection, self._run, meter)
        state = self._state
        if state.charged:
            self._keep_children(connection)
        at, requests = state.pending or state.ending or state.queued or state.spawned, commands.open_requests(state)
        step, expires_at = (at.step or None) if at else None, requests[0].expires_at if requests else None
        connection.execute(
            "UPDATE runs SET status = ?, step = ?, expires_at = ?, updated = ? WHERE id = ?",
            (state.status, step, expires_at, time.time(), self._run),
        )

    def _keep_children(self, connection: sqlite3.Connection) -> None:
        spawned = None if self._state.status == "skipped" else self._state.spawned
        if spawned is None or any(isinstance(event, Spawned) for event in self._waiting):
            children = spawned.children if spawned else ()
            families.set_children(connection, self._run, [child.run for child in children if child.run])

    def _settle(self, connection: sqlite3.Connection, began: Began, ending: Event) -> None:
        if isinstance(began, ModelCallBegan):
            if not began.deferred:
                # After an interrupt, the next event is not the call's own, and what the call cost is not known.
                ledger.settle(connection, self._run, ending.meter if ending.meter.source == "live" else ledger.UNKNOWN)
            elif began.reuse_key and ending.meter.deferred:
                deferred_calls.settle(connection, began.reuse_key, ending.meter)
            if began.reuse_key and (reply := _reply_in(ending)):
                body = payloads.pack(connection, codec.encode_reply(reply))
                connection.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (began.reuse_key, body))
        elif isinstance(began, WriteBegan) and began.claim:
            claims.settle(connection, self._run, began.claim, *writes.claim_after(ending))

    def add_if_unchanged(self, connection: sqlite3.Connection, seen: list[Event], events: list[Event]) -> bool:
        """Write them as another process would, so that `fetch` gives them. False if the run has gone on, or is held."""
        (stored,) = connection.execute("SELECT count(*) FROM events WHERE run = ?", (self._run,)).fetchone()
        if not (stored == self._log.count == len(seen) and seen == self._state.events):
            return False
        writer = RunStore(self._database, self._run, State([*seen, *events]), is_new=False)
        return writer._write_alone(connection, stored, events)

    def _write_alone(self, connection: sqlite3.Connection, first: int, events: list[Event]) -> bool:
        if is_free := self._lease.take(connection):
            self._log.count, self._waiting = first, events
            self._write_waiting(connection)
            self._lease.release(connection)
        return is_free

    def fetch(self) -> list[Event]:
        events = [] if self._waiting or self._is_new else self._log.fetch()
        if events:
            self._under_way = None
        return events

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lease.kept_alive():
            deadline = time.monotonic() + _LEASE_WAIT
            while not self._is_new and not self._database.write(self._lease.take):
                if time.monotonic() > deadline:
                    cause = f"run {self._run} is being driven by another kernel or process."
                    raise Busy(cause, next_step="Wait for it to pause.")
                time.sleep(0.05)
            try:
                if not self._is_new:
                    self.flush()  # What an earlier failure of the store left unwritten.
                yield
                self._commit(self._lease.release)
            except Overtaken:
                with suppress(StoreError):
                    self._database.write(self._lease.release)
                raise
            except BaseException as error:
                if not isinstance(error, StoreError):
                    with suppress(StoreError):
                        self._commit(self._lease.release)
                raise
            finally:
                self._key_history = None  # A batch keeps its rows, and need not keep their earlier runs too.

    def is_held(self) -> bool:
        return self._lease.is_held_by_anybody()


def _reply_in(event: Event) -> Reply | None:
    if isinstance(event, Spoke):
        return Reply(event.text, event.meter, event.blocks, event.deltas, event.stop_reason)
    return Reply(event.text, event.meter) if isinstance(event, Replied | ReplyReceived | ReplyRejected) else None
