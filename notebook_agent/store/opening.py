"""Opens the store that the config names, and says where it is and what it holds."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base.wording import count
from notebook_agent.errors import StoreError
from notebook_agent.store import kept_files, postgres_url
from notebook_agent.store.database import Database
from notebook_agent.store.location import FILE, FOLDER, Retired
from notebook_agent.store.sqlite import SqliteDatabase


class Address(NamedTuple):
    """Where a project's config puts its store. With neither a folder nor a variable, it is beside the config."""

    root: Path
    folder: Path | None = None
    url_env: str | None = None

    @property
    def is_local(self) -> bool:
        return not self.url_env and (self.folder is None or self.folder.resolve() == (self.root / FOLDER).resolve())


def named(address: Address, say: Callable[[str], None]) -> Database:
    """Return the store at this address, which has not been connected to yet."""
    if not address.url_env:
        return SqliteDatabase(address.root, address.folder, say)
    url = postgres_url.from_environment(address.url_env)
    from notebook_agent.store.postgres import PostgresDatabase

    return PostgresDatabase(address.root, url, say)


def for_runs(address: Address, say: Callable[[str], None]) -> Database:
    """Like `named`, but raises StoreError if that would leave the checkout's own records behind."""
    database = named(address, say)
    if not address.is_local and _has_records(SqliteDatabase(address.root, None, say)):
        raise StoreError(
            f"the config names another store, but {FILE} still has records, which that one would not know.",
            next_step=f"Take them along with `notebook-agent store move`. {how_to_leave(address.root / FOLDER)}",
        )
    return database


def how_to_leave(folder: Path) -> str:
    """Say how to give up a store and keep its labels."""
    return (
        "Or, if nothing was sent from here, leave them: take `store:` out of the config for a moment, keep your labels "
        f"with `notebook-agent labels NAME --out FILE`, and then delete {folder}."
    )


def _has_records(database: Database) -> bool:
    tables = ("runs", "footprints", "claims", "labels", "reviewers")
    try:
        return any(database.read(f"SELECT 1 FROM {table} LIMIT 1") for table in tables)
    except Retired:
        return False


def where(address: Address) -> str:
    if address.url_env:
        return f"{postgres_url.described(postgres_url.from_environment(address.url_env))}, from {address.url_env}"
    return f"the folder {(address.folder or address.root / FOLDER).resolve()}"


def holdings(database: Database) -> str:
    """Say how much the store holds, as in "3 runs (2 completed, 1 waiting), 1 label, 0 files and 2 reviewers"."""
    statuses = database.read("SELECT status, count(*) FROM runs GROUP BY status ORDER BY status")
    runs = count(sum(number for _, number in statuses), "run")
    if statuses:
        runs += f" ({', '.join(f'{number:,} {status}' for status, number in statuses)})"
    query = "SELECT (SELECT count(*) FROM labels), (SELECT count(*) FROM reviewers)"
    labels, reviewers = next(iter(database.read(query)), (0, 0))
    files = len(kept_files.every(database))
    return f"{runs}, {count(labels, 'label')}, {count(files, 'file')} and {count(reviewers, 'reviewer')}"
