"""The SQLite file, and transactions on it that are safe from any thread."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from notebook_agent.errors import StoreError
from notebook_agent.store import liveness, migrations
from notebook_agent.store.database import Database
from notebook_agent.store.location import FILE, FOLDER, damaged, refuse_if_moving
from notebook_agent.store.transaction import Locks, Transaction

T = TypeVar("T")
_EMPTIED = "it is empty, but there was a store here"


class _Work:
    def __init__(self, work: Callable[[Transaction], Any]) -> None:
        self.work = work
        self.finished = False
        self.result: Any = None
        self.error: BaseException | None = None


def _trouble(error: BaseException, name: str) -> StoreError:
    reason = getattr(error, "strerror", None) or str(error) or "interrupted"
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return damaged(reason, name)
    next_step = "Check the disk, the permissions and whether another program has it locked; then resume."
    return StoreError(f"the state store {name} cannot be used: {reason}.", file=name, next_step=next_step)


class SqliteTransaction(Transaction):
    def __init__(self, database: Database, connection: sqlite3.Connection) -> None:
        super().__init__(database)
        self._connection = connection

    def lock_budget(self) -> None:
        """The one writer has every lock."""

    def now(self) -> float:
        return time.time()

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._open().execute(query, parameters).fetchall()

    def scan(self, query: str) -> Iterator[Any]:
        return self._open().execute(query)

    def execute(self, statement: str, parameters: Sequence[Any] = ()) -> None:
        self._open().execute(statement, parameters)

    def execute_many(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        self._open().executemany(statement, rows)

    def count_changed(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        return self._open().execute(statement, parameters).rowcount

    def _open(self) -> sqlite3.Connection:
        self._refuse_if_ended()
        return self._connection


class SqliteDatabase(Database):
    def __init__(self, root: Path, folder: Path | None = None, say: Callable[[str], None] = print) -> None:
        """Set up the store of a project, without opening its file.

        `root` is the project's, and `folder` is where its config puts the store.
        """
        super().__init__(root, say)
        if folder:
            self.path = folder / self.path.name
            if not self.exists() and any(folder.glob("*")):  # A store hides its whole folder from git.
                cause = f"the folder {folder}, which the config names under store, holds other files and no store."
                raise StoreError(cause, next_step=f"Name another checkout's {FOLDER}, or an empty folder.")
        self._name = str(self.path) if folder else FILE
        # Written once the tables exist, so it also tells a store that has been emptied from one that is being made.
        self._gitignore = self.path.with_name(".gitignore")
        self._lock = threading.RLock()
        self._turn, self._is_committing = threading.Condition(), False
        self._queue: list[_Work] = []
        self._connection: sqlite3.Connection | None = None
        self._identity: tuple[int, int] | None = None

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def now(self) -> float:
        return time.time()

    def _current_identity(self) -> tuple[int, int] | None:
        try:
            return os.getpid(), os.stat(self.path).st_ino
        except OSError:
            return None

    def _open_connection(self) -> sqlite3.Connection | None:
        """Return the connection that is open, if it is still good.

        None at first, after a fork, and after the file was replaced or removed.
        """
        return self._connection if self._identity == self._current_identity() else None

    def _connect(self) -> sqlite3.Connection:
        if still_open := self._open_connection():
            return still_open
        self.path.parent.mkdir(mode=0o700, exist_ok=True)
        if not self.exists():
            self._gitignore.unlink(missing_ok=True)
        connection = sqlite3.connect(self.path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            version = _format(connection)
            # Not WAL, which needs shared memory and so corrupts on a network folder.
            connection.execute("PRAGMA journal_mode = PERSIST")
            connection.execute("PRAGMA journal_size_limit = 4194304")
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
            if version != migrations.FORMAT:
                connection.execute("BEGIN IMMEDIATE")
                self._upgrade(connection)
                connection.execute("COMMIT")
            if not self._gitignore.exists():
                self._gitignore.write_text("*\n")
        except BaseException:
            connection.close()
            raise
        self._connection, self._identity = connection, self._current_identity()
        return connection

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        """Bring the store to today's format, unless it has that already.

        The caller holds the transaction. Another process may have upgraded the store while it waited for that.
        """
        version = _format(connection)
        if version == 0 and self._gitignore.exists():
            raise damaged(_EMPTIED, self._name)
        if version == migrations.FORMAT:
            return
        with SqliteTransaction(self, connection) as transaction:
            if version and (run := liveness.driven_run(transaction)):  # It could not record the end of its effect.
                cause = f"the state store {FILE} must be upgraded, but an earlier notebook_agent is driving run {run}."
                raise StoreError(cause, file=FILE, next_step="Wait for that run to pause, and try again.")
            migrations.upgrade(transaction, version)

    def read(self, query: str, parameters: Sequence[Any] | Mapping[str, Any] = ()) -> list[Any]:
        with self._lock:
            try:
                connection = self._open_connection() or (self._connect() if self.exists() else None)
                if connection and connection.in_transaction:  # Under the lock, it can only be this thread's.
                    raise RuntimeError("the work of a transaction read the store from outside that transaction")
                return connection.execute(query, parameters).fetchall() if connection else []
            except (sqlite3.Error, OSError) as error:
                if self.exists() and self.path.stat().st_size == 0 and self._gitignore.exists():
                    raise damaged(_EMPTIED, self._name) from None
                raise _trouble(error, self._name) from None

    def write(self, work: Callable[[Transaction], T], only: Locks | None = None) -> T:
        """Do `work` atomically and durably, while nobody else writes, since SQLite has one writer at a time.

        Threads that arrive together share one commit, and so one disk flush. So `work` may run on another thread, and
        is rolled back and run again if the work of another is refused.
        """
        item, leads = _Work(work), False
        try:
            with self._turn:
                self._queue.append(item)
                self._turn.wait_for(lambda: item.finished or not self._is_committing)
                if not item.finished:
                    self._is_committing = leads = True
                    items, self._queue = self._queue, []
            if leads:
                with self._lock:
                    self._commit(items)
        finally:
            with self._turn:
                item.finished = True  # If this thread was interrupted while it waited, nobody does its work later.
                if leads:
                    self._is_committing = False
                    self._turn.notify_all()
        if item.error:
            raise item.error
        return item.result  # type: ignore[no-any-return]

    def shred(self) -> None:
        """Rewrite the file, and empty its journal. Until then both still hold the bytes of what was deleted."""
        with self._lock:
            try:
                connection = self._connect()
                connection.executescript("PRAGMA journal_mode = TRUNCATE; VACUUM; PRAGMA journal_mode = PERSIST")
            except (sqlite3.Error, OSError) as error:
                raise _trouble(error, self._name) from None

    @contextmanager
    def own_connection(self) -> Iterator[sqlite3.Connection]:
        """Lend a new connection, in autocommit mode, whatever the store's format."""
        try:
            with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as connection:
                connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise _trouble(error, self._name) from None

    def _try(self, connection: sqlite3.Connection, items: list[_Work]) -> bool:
        """Do the work of these items in one transaction, and commit it.

        False if one item was refused. The others are then tried again without it.
        """
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone() != (migrations.FORMAT,):
            self._upgrade(connection)  # The file has been written over since it was opened.
        with SqliteTransaction(self, connection) as transaction:
            for item in items:
                try:
                    item.result = item.work(transaction)
                except StoreError as error:
                    item.error = error
                    return False
        connection.execute("COMMIT")
        return True

    def _commit(self, items: list[_Work]) -> None:
        items = [item for item in items if not item.finished]
        connection = None
        try:
            connection = self._connect()
            while not self._try(connection, [item for item in items if item.error is None]):
                connection.execute("ROLLBACK")
        except BaseException as error:
            for item in items:
                item.error = error if isinstance(error, StoreError) else _trouble(error, self._name)
            if connection and connection.in_transaction:
                connection.rollback()
            if not isinstance(error, sqlite3.Error | OSError | StoreError):
                raise
        finally:
            for item in items:
                item.finished = True


def _format(connection: sqlite3.Connection) -> int:
    """Return the store's format, or 0 for a file with no tables. Raises for one that this release must not touch."""
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    version, application, tables = connection.execute(query).fetchone()
    refuse_if_moving(version)
    if version > migrations.FORMAT:
        raise StoreError(
            f"the state store {FILE} has format {version}, from a newer notebook_agent; this one reads "
            f"format {migrations.FORMAT}.",
            file=FILE,
            next_step="Upgrade notebook_agent. The store was not changed.",
        )
    if tables and application != migrations.APPLICATION:
        raise StoreError(
            f"{FILE} is another program's database.", file=FILE, next_step="Move it away. It was not changed."
        )
    return int(version) if tables else 0
