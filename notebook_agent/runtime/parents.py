"""Takes a parent run on, once the last of its children has ended."""

from __future__ import annotations

from contextlib import suppress

from notebook_agent.errors import Busy, Overtaken
from notebook_agent.runtime.run_session import RunSession


def go_on_after(child: RunSession) -> None:
    """Call it with the child no longer held. Of several parents, only the one that it was reached through goes on."""
    if child.state.ending is None or (parent := child.parent()) is None:
        return
    if (status := parent.look()) not in ("ready", "failed") or parent.state.spawned is None:
        return
    if status == "failed" and parent.child_statuses() - {"completed", "skipped"}:
        return
    with suppress(Busy, Overtaken):  # Whoever is driving it takes it on.
        parent.after_children()
    go_on_after(parent)
