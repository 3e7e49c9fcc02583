"""Where a project's store is, and what is said when it cannot be read."""

from __future__ import annotations

from pathlib import Path

from notebook_agent.base import files
from notebook_agent.errors import StoreError

FOLDER = ".notebook-agent"
FILE = f"{FOLDER}/state.db"
# `moving` closes a store by adding one of these to its format. Every release refuses a format that it does not know.
RETIRED, ARRIVING = 1_000_000_000, 1_500_000_000


class Retired(StoreError):
    """The store has been moved, and is never used again."""


def refuse_if_moving(version: int) -> None:
    if version >= ARRIVING:
        raise StoreError(
            "the store that the config names is a copy whose move has not finished.",
            next_step="Run `notebook-agent store move` again, as and where it was started.",
        )
    if version >= RETIRED:
        raise Retired(
            "this store has been moved, and is retired.",
            next_step="Get the config that names the new one under `store:`, and restart the kernel or the inbox.",
        )


def hide_from_git(root: Path) -> None:
    """Have git ignore the project's own FOLDER. Where the store is elsewhere, nothing else has seen to that."""
    if not (root / FILE).exists():
        files.write_atomically(root / FOLDER / ".gitignore", "*\n", FOLDER)


def damaged(reason: str, name: str = FILE) -> StoreError:
    next_step = "Restore it from a backup. Moving it away starts an empty store, which forgets every key and write."
    return StoreError(f"the state store {name} cannot be used: {reason}.", file=name, next_step=next_step)
