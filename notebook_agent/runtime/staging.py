"""Keeps a person's unsent decisions, edits and notes: in the store if a run is live, or else beside the run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from weakref import WeakKeyDictionary

from notebook_agent.base.values import Data
from notebook_agent.runtime.run_session import RunSession


@dataclass(frozen=True, slots=True)
class Staged:
    """It counts only for `request`, which is what was on the screen."""

    request: str
    action: str | None = None  # None while there is only an edit or a note.
    text: str = ""
    fields: Data | None = None  # As typed, so they may not fit yet.


_offline: WeakKeyDictionary[RunSession, Staged | None] = WeakKeyDictionary()


def read(sessions: Sequence[RunSession], who: str | None) -> dict[str, Staged]:
    """Return what `who` has staged for these runs, by the run's id.

    With no `who`, anybody's. The runs are of one project, and all live or all offline.
    """
    if not (sessions and sessions[0].live):
        return {session.id: entry for session in sessions if (entry := _offline.get(session))}
    from notebook_agent.store import staged

    found = staged.read(sessions[0].context.database, [session.id for session in sessions], who)
    return {run: Staged(**body) for run, body in found.items()}


def keep(entries: Mapping[RunSession, Staged | None], who: str) -> None:
    """Keep what `who` has staged for each run. None forgets a run's entry."""
    if (first := next(iter(entries), None)) is None or not first.live:
        _offline.update(entries)
        return
    from notebook_agent.store import staged

    bodies = {run.id: asdict(entry) if entry else None for run, entry in entries.items()}
    staged.write(first.context.database, bodies, who)
