"""Moves a store from a folder to another folder, or into PostgreSQL.

A move is three commits, so after a kill at most one of the two stores is usable, and the move can be run again:

1. The target gets the whole copy, checked, and is closed as ARRIVING.
2. The source, which has been locked since before the copy began, is closed as RETIRED.
3. The target is opened.

Both marks carry the move's own number. So only the copy for which the source was retired is ever opened.
The source is then emptied, since no erasure would reach what it held.
"""

from __future__ import annotations

import hashlib
import itertools
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from notebook_agent.base import files
from notebook_agent.errors import StoreError, UsageError
from notebook_agent.store import identity, kept_files, liveness, migrations, opening, postgres_schema
from notebook_agent.store.database import Database
from notebook_agent.store.location import ARRIVING, FILE, RETIRED
from notebook_agent.store.sqlite import SqliteDatabase, SqliteTransaction

_ROWS_AT_ONCE = 500
_FORMAT_DIGITS = 100  # A move's number ends in the store's format.
_IN_EVERY_STORE = ("identity", "salt")
Row = Sequence[Any]


class _End:
    """One end of a move: a store, on a connection of its own. This one is in SQLite."""

    def __init__(self, database: Database, connection: Any) -> None:
        self.database, self.connection = database, connection

    def lock(self) -> None:
        self.connection.execute("BEGIN IMMEDIATE")

    def version(self) -> int:
        return int(self.connection.execute("PRAGMA user_version").fetchone()[0])

    def commit_as(self, version: int) -> None:
        self.connection.execute(f"PRAGMA user_version = {version}")
        self.connection.execute("COMMIT")

    def rows(self, table: str, columns: str) -> Iterator[Row]:
        yield from self.connection.execute(f"SELECT {columns} FROM {table}")

    def insert(self, table: str, columns: str, rows: list[Row]) -> None:
        self.connection.executemany(f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(rows[0]))})", rows)

    def drop_files(self) -> None:
        for path in list(kept_files.folder_beside(self.database).glob("*")):
            path.unlink()

    def keep_file(self, name: str, raw: bytes) -> bytes:
        """Store a file, and return what is then read under its name."""
        path = kept_files.folder_beside(self.database) / name
        files.write_atomically(path, raw, str(path))
        return path.read_bytes()

    def continue_numbering(self) -> None:
        """Have new rows numbered after those that were copied, as SQLite does by itself."""


class _PostgresEnd(_End):
    def lock(self) -> None:
        self.connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.connection.execute("LOCK TABLE store_format")  # Each write reads it first.

    def version(self) -> int:
        if "store_format" not in postgres_schema.tables(self.connection):
            return 0
        return int(self.connection.execute("SELECT max(number) FROM store_format").fetchone()[0] or 0)

    def commit_as(self, version: int) -> None:
        self.connection.execute(f"UPDATE store_format SET number = {version}")
        self.connection.execute("COMMIT")

    def rows(self, table: str, columns: str) -> Iterator[Row]:
        self.connection.execute(f"DECLARE reading NO SCROLL CURSOR FOR SELECT {columns} FROM {table}")
        while some := self.connection.execute(f"FETCH {_ROWS_AT_ONCE} FROM reading", prepare=False).fetchall():
            yield from some
        self.connection.execute("CLOSE reading")

    def insert(self, table: str, columns: str, rows: list[Row]) -> None:
        with self.connection.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def drop_files(self) -> None:
        self.connection.execute("DELETE FROM files")

    def keep_file(self, name: str, raw: bytes) -> bytes:
        self.connection.execute("INSERT INTO files VALUES (%s, %s, %s)", (name, time.time(), raw))
        return bytes(self.connection.execute("SELECT body FROM files WHERE name = %s", (name,)).fetchone()[0])

    def continue_numbering(self) -> None:
        for statement in postgres_schema.CONTINUE_NUMBERING:
            self.connection.execute(statement)
        self.connection.execute(f"ANALYZE {', '.join(postgres_schema.tables(self.connection))}")


def move(folder: Path, address: opening.Address, say: Callable[[str], None]) -> Database:
    """Move the store in `folder` to the address, or finish such a move, and return the new store."""
    if not (folder / Path(FILE).name).exists():
        raise UsageError(f"there is no store in {folder}.", next_step="Name the old store's folder with --from.")
    old, new = SqliteDatabase(address.root, folder, say), opening.named(address, say)
    if not address.url_env:
        if old.path.resolve() == new.path.resolve():
            next_step = "Name the new place under `store:` in the config, and the old one, if need be, with --from."
            raise UsageError("the config names the store that would be moved.", next_step=next_step)
        if not new.exists():
            new.write(lambda _: None)
    with old.own_connection() as from_old, new.own_connection() as to_new:
        source, target = _End(old, from_old), (_PostgresEnd if address.url_env else _End)(new, to_new)
        for end in (source, target):
            if end.version() < RETIRED:
                end.database.write(lambda _: None)  # It makes the tables, or brings them to today's format.
        source.lock()
        target.lock()
        if source.version() < RETIRED:
            _copy(source, target)
            number = secrets.randbelow((ARRIVING - RETIRED) // _FORMAT_DIGITS) * _FORMAT_DIGITS + migrations.FORMAT
            target.commit_as(ARRIVING + number)
            source.commit_as(RETIRED + number)
            target.lock()
        number = source.version() - RETIRED
        if target.version() == ARRIVING + number:
            target.commit_as(number % _FORMAT_DIGITS)
        elif target.version() >= RETIRED or _id(target) != _id(source):
            cause = f"the store in {folder} has been moved already, and not to the one that the config names."
            raise StoreError(cause, next_step="Name the store that it was moved to.")
    _empty(old)
    return new


def _empty(old: SqliteDatabase) -> None:
    """Take everything out of a store that has been moved, but for its mark and its id."""
    with old.own_connection() as connection:
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'identity'"
        deletions = "".join(f"DELETE FROM {table};" for (table,) in connection.execute(query))
        connection.executescript(f"BEGIN IMMEDIATE; {deletions} COMMIT; VACUUM")
        _End(old, connection).drop_files()


def _id(end: _End) -> str:
    return str(end.connection.execute("SELECT id FROM identity").fetchone()[0])


def _copy(source: _End, target: _End) -> None:
    """Copy every row and file, and check them. Both stores are locked, and nothing is committed."""
    with SqliteTransaction(source.database, source.connection) as transaction:
        if run := liveness.driven_run(transaction):  # It could not record the end of its effect.
            raise StoreError(f"run {run} is under way, so nothing was moved.", next_step="Wait for it to pause or end.")
        tables = _columns_by_table(transaction)
    _refuse_other_records(source, target, tables)
    identity.list_if_first(source.database, _id(source))  # So that no empty store, named by mistake, can write.
    for table, columns in tables.items():
        target.connection.execute(f"DELETE FROM {table}")
        rows = source.rows(table, columns)
        while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            target.insert(table, columns, some)
        if _checksum(target.rows(table, columns)) != _checksum(source.rows(table, columns)):
            raise _differs(f"the table {table}")
    target.drop_files()
    for name, _ in kept_files.every(source.database):
        raw = kept_files.read(source.database, name)
        if target.keep_file(name, raw) != raw:
            raise _differs(f"the file {name}")
    target.continue_numbering()


def _columns_by_table(transaction: SqliteTransaction) -> dict[str, str]:
    query = """SELECT tables.name, group_concat(columns.name, ', ')
        FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND tables.name NOT GLOB 'sqlite_*' GROUP BY tables.name"""
    found = dict(transaction.read(query))
    return found | {"runs": f"{found['runs']}, rowid"}  # It gives the order of a record's runs.


def _refuse_other_records(source: _End, target: _End, tables: Iterable[str]) -> None:
    if target.version() >= ARRIVING and _id(target) == _id(source):
        return  # The copy of a move that was cut short. The source may have gone on since, so it is made again.
    queries = (f"SELECT 1 FROM {table} LIMIT 1" for table in tables if table not in _IN_EVERY_STORE)
    if target.version() >= RETIRED or any(target.connection.execute(query).fetchone() for query in queries):
        raise StoreError(
            "the store that the config names has records of its own, so nothing was moved.",
            next_step="Two stores cannot be merged, so name an empty database or folder for these records. "
            + opening.how_to_leave(source.database.path.parent),
        )


def _checksum(rows: Iterable[Row]) -> int:
    """Return a number that depends on every value and its type, but not on the order of the rows."""
    return sum(int.from_bytes(hashlib.sha256(ascii(tuple(row)).encode()).digest()) for row in rows)


def _differs(what: str) -> StoreError:
    return StoreError(f"the copy of {what} differs, so nothing was moved.", next_step="Check the target's disk.")
