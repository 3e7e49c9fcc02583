"""Keeps a checkout from writing unless its store is one that the project has listed.

A second clone has an empty store, in which every record looks new.
"""

from __future__ import annotations

from pathlib import Path

from notebook_agent.base import files, limits
from notebook_agent.errors import ProjectError, StoreError
from notebook_agent.store.database import Database
from notebook_agent.store.location import FOLDER

LIST = "notebook-agent-stores.txt"
_HEADER = "# The stores that may make this project's writes. Commit this file.\n"


def _list_of(database: Database) -> Path:
    return database.root / LIST


def _text(database: Database) -> str:
    path = _list_of(database)
    return files.decode(files.read_bytes(path, LIST, limits.YAML_BYTES), LIST) if path.exists() else ""


def _listed(database: Database) -> list[str]:
    return [word for line in _text(database).splitlines() for word in line.partition("#")[0].split()]


def _own_id(database: Database) -> str | None:
    return next((str(found) for (found,) in database.read("SELECT id FROM identity")), None)


def refuse_unlisted(database: Database) -> None:
    if (listed := _listed(database)) and _own_id(database) not in listed:
        raise StoreError(
            "this project has made writes from another store, so the one here does not know what has been sent.",
            file=LIST,
            next_step=f"Work where that store is, or name its {FOLDER} folder under `store:` in the config. If this "
            "checkout has records of its own, run `notebook-agent store new`.",
        )


def note_first_write(database: Database) -> None:
    """Call it before each write, once the store exists. Raises StoreError if the store may not write."""
    if _listed(database):
        refuse_unlisted(database)
        return
    try:
        add(database)
    except ProjectError as error:
        raise StoreError(f"nothing was written, because {error.cause}", next_step=error.next_step) from None
    database.say(f"This is the project's first write. Commit {LIST}, so that no other checkout repeats its writes.")


def add(database: Database) -> bool:
    """False if the store was listed already."""
    if (own := _own_id(database)) is None:  # Only a write makes the store.
        own = database.write(lambda connection: connection.execute("SELECT id FROM identity").fetchone()[0])
    if own in _listed(database):
        return False
    files.write_atomically(_list_of(database), f"{(_text(database) or _HEADER).rstrip()}\n{own}\n", LIST)
    return True
