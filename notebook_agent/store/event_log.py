"""Reads runs' events out of the store."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from notebook_agent.engine.events import Defined, Event
from notebook_agent.engine.jobs import OtherRun, spellings
from notebook_agent.engine.state import State
from notebook_agent.store import codec, erased, liveness
from notebook_agent.store.database import Database
from notebook_agent.store.payloads import Unpacker

# By their stored text. The rows of a batch have the same definitions, and keep one copy of them in memory.
_DEFINITIONS: WeakKeyDictionary[Database, dict[str, Event]] = WeakKeyDictionary()


class EventLog:
    """One run's events. `count` is how many of them this process has."""

    def __init__(self, database: Database, run: str) -> None:
        self._database, self._run = database, run
        self._decoder, self._unpacker = codec.Decoder(), Unpacker(database)
        self.count = 0

    def fetch(self) -> list[Event]:
        query = "SELECT format, kind, step, body FROM events WHERE run = ? AND seq >= ? ORDER BY seq"
        events = [self._event(*row) for row in self._database.read(query, (self._run, self.count))]
        self.count += len(events)
        return events

    def _event(self, version: int, kind: str, step: str, body: str) -> Event:
        is_shared = version == codec.FORMAT and codec.KINDS.get(kind) is Defined
        known = _DEFINITIONS.setdefault(self._database, {}) if is_shared else {}
        if body not in known:
            known[body] = self._decoder.decode(codec.Row(version, kind, step, self._unpacker.unpack(body)))
        return known[body]


class KeyHistory:
    """The runs of one pipeline under one key. Asked again, it reads only what is new."""

    def __init__(self, database: Database, name: str, key: str) -> None:
        self._database, self._name, self._keys = database, name, spellings(key)
        self._known: dict[str, tuple[EventLog, State]] = {}

    def runs(self, but: str = "") -> list[OtherRun]:
        query = (
            "SELECT id, created, (SELECT max(seq) FROM events WHERE run = id), holder, host, pid, until FROM runs "
            "WHERE name = ? AND job_key IN (?, ?) ORDER BY rowid"
        )
        rows = self._database.read(query, (self._name, self._keys[0], self._keys[-1]))
        gone = erased.of_job(self._database, self._name, self._keys)  # Second, so that no run slips between the two.
        found, is_newer = [], False
        for run, created, last, *lease in rows:
            while gone and gone[0][0] <= created:
                found.append(OtherRun(gone.pop(0)[1], False, is_newer))
            if run == but:
                is_newer = True
                continue
            log, state = self._known.get(run) or self._known.setdefault(run, (EventLog(self._database, run), State()))
            for event in log.fetch() if log.count <= last else ():
                state.apply(event)
            found.append(OtherRun(state, liveness.is_alive(*lease), is_newer))
        return found + [OtherRun(state, False, is_newer) for _, state in gone]
