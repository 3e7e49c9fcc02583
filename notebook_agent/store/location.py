"""Where a project's store is, and what is said when it cannot be read."""

from __future__ import annotations

from notebook_agent.errors import StoreError

FOLDER = ".notebook-agent"
FILE = f"{FOLDER}/state.db"


def damaged(reason: str) -> StoreError:
    next_step = "Restore it from a backup. Moving it away starts an empty store, which forgets every key and write."
    return StoreError(f"the state store {FILE} cannot be used: {reason}.", file=FILE, next_step=next_step)
