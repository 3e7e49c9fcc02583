"""The SQLite file: its format, and transactions that are safe from any thread."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from notebook_agent.base.values import FRAME_KEY, Data, Frame
from notebook_agent.errors import StoreError

T = TypeVar("T")
FORMAT = 1
FILE = ".notebook-agent/state.db"
_APPLICATION = 0x6E626167
_TABLES = """
CREATE TABLE runs (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, key TEXT, fingerprint TEXT,
    status TEXT NOT NULL, step TEXT, expires_at REAL, created REAL NOT NULL, updated REAL NOT NULL,
    input_tokens INTEGER NOT NULL DEFAULT 0, output_tokens INTEGER NOT NULL DEFAULT 0, cost REAL DEFAULT 0,
    holder TEXT, host TEXT, pid INTEGER, until REAL);
CREATE INDEX runs_by_key ON runs (name, key, fingerprint);
CREATE INDEX runs_by_age ON runs (name, created);
CREATE TABLE events (
    run TEXT NOT NULL, seq INTEGER NOT NULL, at REAL NOT NULL, kind TEXT NOT NULL, step TEXT NOT NULL,
    body TEXT NOT NULL, PRIMARY KEY (run, seq));
CREATE INDEX decisions ON events (at) WHERE kind = 'decided';
CREATE TABLE frames (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE requests (id TEXT PRIMARY KEY, run TEXT NOT NULL);
CREATE TABLE claims (
    claim TEXT PRIMARY KEY, args TEXT NOT NULL, run TEXT NOT NULL, state TEXT NOT NULL, result TEXT);
CREATE INDEX claims_by_run ON claims (run);
CREATE TABLE replies (key TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE reservations (run TEXT PRIMARY KEY, day TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL NOT NULL);
CREATE TABLE days (day TEXT PRIMARY KEY, tokens INTEGER NOT NULL, cost REAL NOT NULL)
"""


class _Job:
    def __init__(self, work: Callable[[sqlite3.Connection], Any]) -> None:
        self.work = work
        self.finished = False
        self.result: Any = None
        self.error: BaseException | None = None


def _trouble(error: Exception) -> StoreError:
    if "not a database" in str(error) or "malformed" in str(error):
        fix = "Restore it from a backup. Moving it away starts an empty store, which forgets every once key"
    else:
        fix = "Check the disk, the permissions and whether another program has it locked; then resume"
    return StoreError(
        f"the state store {FILE} cannot be used: {getattr(error, 'strerror', None) or error}.", next_step=f"{fix}."
    )


class Database:
    def __init__(self, root: Path) -> None:
        self.path = root / FILE
        self._lock = threading.RLock()
        self._turn, self._is_committing = threading.Condition(), False
        self._queue: list[_Job] = []
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def _current_identity(self) -> tuple[int, int] | None:
        try:
            return os.getpid(), os.stat(self.path).st_ino
        except OSError:
            return None

    def _connect(self) -> sqlite3.Connection:
        """The connection, made again after a fork or after the file was replaced."""
        if self._connection and self._identity == self._current_identity():
            return self._connection
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            if self._is_new(connection):
                (self.path.parent / ".gitignore").write_text("*\n")
                connection.execute("BEGIN IMMEDIATE")
                if self._is_new(connection):
                    for statement in _TABLES.split(";"):
                        connection.execute(statement)
                    connection.execute(f"PRAGMA application_id = {_APPLICATION}")
                    connection.execute(f"PRAGMA user_version = {FORMAT}")
                connection.execute("COMMIT")
            # Not WAL, which needs shared memory and so corrupts on a network folder.
            connection.execute("PRAGMA journal_mode = PERSIST")
            connection.execute("PRAGMA journal_size_limit = 4194304")
            connection.execute("PRAGMA synchronous = FULL")
        except BaseException:
            connection.close()
            raise
        self._connection, self._identity = connection, self._current_identity()
        return connection

    @staticmethod
    def _is_new(connection: sqlite3.Connection) -> bool:
        query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
        version, application, tables = connection.execute(query).fetchone()
        if version > FORMAT:
            raise StoreError(
                f"the state store {FILE} has format {version}, from a newer notebook_agent; this "
                f"one reads format {FORMAT}.",
                next_step="Upgrade notebook_agent. The store was not changed.",
            )
        if tables and application != _APPLICATION:
            raise StoreError(f"{FILE} is another program's database.", next_step="Move it away. It was not changed.")
        return not tables

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if not self.exists():
            return []
        with self._lock:
            try:
                return self._connect().execute(query, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                raise _trouble(error) from None

    def write(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do `work` atomically and durably. Threads that arrive together share one commit, and so one disk flush."""
        job, leads = _Job(work), False
        try:
            with self._turn:
                self._queue.append(job)
                self._turn.wait_for(lambda: job.finished or not self._is_committing)
                if not job.finished:
                    self._is_committing = leads = True
                    jobs, self._queue = self._queue, []
            if leads:
                with self._lock:
                    self._commit(jobs)
        finally:
            with self._turn:
                job.finished = True  # If this thread was interrupted while it waited, nobody does its work later.
                if leads:
                    self._is_committing = False
                    self._turn.notify_all()
        if job.error:
            raise job.error
        return job.result  # type: ignore[no-any-return]

    def _try(self, connection: sqlite3.Connection, jobs: list[_Job]) -> bool:
        """False if one job was refused. The others are then tried again without it."""
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone() != (FORMAT,):
            self._is_new(connection)  # Another process has upgraded the store meanwhile.
        for job in jobs:
            try:
                job.result = job.work(connection)
            except StoreError as error:
                job.error = error
                return False
        connection.execute("COMMIT")
        return True

    def _commit(self, jobs: list[_Job]) -> None:
        jobs = [job for job in jobs if not job.finished]
        connection = None
        try:
            connection = self._connect()
            while not self._try(connection, [job for job in jobs if job.error is None]):
                connection.execute("ROLLBACK")
        except BaseException as error:
            for job in jobs:
                job.error = error if isinstance(error, StoreError) else _trouble(Exception(str(error) or "interrupted"))
            if connection and connection.in_transaction:
                connection.rollback()
            if not isinstance(error, sqlite3.Error | OSError | StoreError):
                raise
        finally:
            for job in jobs:
                job.finished = True


def pack(connection: sqlite3.Connection, value: Any) -> str:
    """JSON in which each frame is a reference to its one stored copy."""

    def reference(frame: Frame) -> Data:
        if not connection.execute("SELECT 1 FROM frames WHERE digest = ?", (frame.digest,)).fetchone():
            connection.execute("INSERT INTO frames VALUES (?, ?)", (frame.digest, json.dumps(frame.body)))
        return {FRAME_KEY: frame.digest}

    return json.dumps(value, default=reference, separators=(",", ":"))


def unpack(database: Database, text: str, frames: dict[str, Frame]) -> Any:
    def resolve(value: Data) -> Any:
        if (digest := value.get(FRAME_KEY)) is None:
            return value
        if digest not in frames:
            frames[digest] = Frame(
                json.loads(database.read("SELECT body FROM frames WHERE digest = ?", (digest,))[0][0])
            )
        return frames[digest]

    try:
        return json.loads(text, object_hook=resolve if FRAME_KEY in text else None)
    except (ValueError, IndexError) as error:
        raise _trouble(Exception(f"a record is malformed ({error})")) from None
