"""The store's files: one copy of each, in a folder beside the database, and named by its hash."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File, reading
from notebook_agent.errors import ProjectError, StoreError
from notebook_agent.store.location import FOLDER
from notebook_agent.store.transaction import Reader

_NAME = "files"


def folder_beside(database: Reader) -> Path:
    return database.path.with_name(_NAME)


def keep(database: Reader, found: Iterable[File]) -> None:
    """Copy these files into the store's folder.

    A copy is durable before any record refers to it. A file that has changed on disk gets no copy. Its record is
    written all the same, since it may be the end of an effect, and the next step that needs the file fails.
    """
    for file in found:
        try:
            database.path.parent.mkdir(mode=0o700, exist_ok=True)
            with suppress(Unfit), reading(file) as content:
                content.keep_in(folder_beside(database), f"{FOLDER}/{_NAME}")
        except (ProjectError, OSError) as error:
            raise StoreError(f'the file "{file.name}" could not be stored: {error}') from None
