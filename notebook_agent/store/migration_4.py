"""Brings the rows of a store to format 4, in which a run belongs to a record and leaves a footprint there."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Defined, Event, Named, Started, of_type
from notebook_agent.engine.history import History, targets
from notebook_agent.engine.safety import record, rows
from notebook_agent.engine.safety.record import Ending, Footprint
from notebook_agent.engine.state import State
from notebook_agent.errors import StoreError
from notebook_agent.store import claims, codec, event_log, payloads, records

_EVALUATION = "evaluation\n"  # The key of an evaluation's run began with this, its name and its repeat.


class _Transaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.path = Path(connection.execute("PRAGMA database_list").fetchone()[2])
        self._connection = connection

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._connection.execute(query, parameters).fetchall()


class Migration:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._reader = connection, _Transaction(connection)
        self._writes_seen: dict[str, None] = {}  # The names of all writes so far. Earlier formats did not list them.

    def run(self) -> None:
        parents = self._parents()
        query = (
            "SELECT id, name, record_key, created, NULL FROM runs "
            "UNION ALL SELECT run, NULL, job, began, events FROM erased ORDER BY created"
        )
        for run, name, key, began, erased_events in self._reader.read(query):
            if erased_events:
                self._erased_run(run, key, began, erased_events)
                continue
            if key and key.startswith(_EVALUATION):
                key = key.split("\n", 3)[-1]
            if key:
                records.add_key(self._connection, run, key)
            try:
                self._rewrite_start(run, key, parents.get(run))
                self._whole_run(run, key, began)
            except StoreError:  # It is damaged. So is its footprint, which stops whoever uses its key, and nobody else.
                query = "INSERT INTO footprints VALUES (?, ?, '[]', ?, 'damaged', NULL)"
                self._connection.execute(query, (run, name, began))

    def _parents(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for run, body in self._reader.read("SELECT run, body FROM events WHERE kind = 'spawned' ORDER BY at DESC"):
            with suppress(StoreError):
                children = payloads.Unpacker(self._reader).unpack(body)["children"]
                found |= {child["run"]: run for child in children}
        return found

    def _rewrite_start(self, run: str, key: str | None, parent: str | None) -> None:
        query = "SELECT body FROM events WHERE run = ? AND seq = 0 AND format = 2"
        for (body,) in self._reader.read(query, (run,)):
            start = _in_format_4(payloads.Unpacker(self._reader).unpack(body), key, parent)
            query = "UPDATE events SET body = ? WHERE run = ? AND seq = 0"
            self._connection.execute(query, (payloads.pack(self._connection, start), run))
            query = "UPDATE runs SET key = ?, record_key = ? WHERE id = ? AND kind = 'trial'"
            self._connection.execute(query, (start.get("key"), key, run))

    def _whole_run(self, run: str, key: str | None, began: float) -> None:
        start, *events = event_log.EventLog(self._reader, run).fetch()
        assert isinstance(start, Started)
        state = State([start, self._others_than(start.name), *events])
        self._writes_seen |= dict.fromkeys(it.names[0] for it in targets([start.name], state.definitions, ()))
        for write in state.history.writes:
            if write.claim and write.call.part == "action":
                claims.note_claimant(self._connection, write.target)
        self._connection.execute("UPDATE runs SET fingerprint = ? WHERE id = ?", (rows.fingerprint_of(state), run))
        left = record.footprint(state)
        if key and (left.writes or left.guards or any(step.writes for step in state.definitions)):
            records.keep_footprint(self._connection, left, (), began)

    def _others_than(self, pipeline: str) -> Named:
        return Named(others=tuple(name for name in self._writes_seen if not name.startswith(f"{pipeline}/")))

    def _erased_run(self, run: str, hashed_key: str, began: float, stored: str) -> None:
        first, *rest = (codec.Row(*row) for row in json.loads(stored))
        decoder, history = codec.Decoder(), History()
        start = decoder.decode(first._replace(body=_in_format_4(first.body, None, None)))
        assert isinstance(start, Started)
        events: list[Event] = [self._others_than(records.UNKNOWN_PIPELINE), *map(decoder.decode, rest)]
        for event in events:
            history.apply(event)
        writes = tuple(replace(it, target=history.target(it.target.step, it.call)) for it in start.written)
        left = Footprint(run, records.UNKNOWN_PIPELINE, False, writes, history.guards, history.skips)
        ending: Ending | None = "skipped" if history.skips else None
        # It may have failed between two writes, unless it made the last one.
        steps = [step for defined in of_type(Defined, events)[-1:] for step in defined.steps]
        last_write = next((step.name for step in reversed(steps) if step.writes), None)
        if any(write.target.step == last_write for write in writes):
            ending = "completed"
        left = replace(left, proposed_tools=history.proposed_tools, erased_input=start.data, erased_ending=ending)
        records.keep_footprint(self._connection, left, (), began)
        self._connection.execute("INSERT OR IGNORE INTO record_keys VALUES (?, ?, '')", (hashed_key, run))


def _in_format_4(start: Data, key: str | None, parent: str | None) -> Data:
    """The body of a run's first event."""
    if start.pop("job_key", "").startswith(_EVALUATION):
        start["key"] = f"row {key}"
    if key:
        start["record_key"] = key
    if parent:
        start["parent"] = parent
    for change in start.get("variant", ()):
        if "rehearsal" in change:
            change["trial"] = change.pop("rehearsal")
    for write in start.get("written", ()):
        write["target"] = _target_in_format_4(write["target"], start["name"])
    return start


def _target_in_format_4(old: Data, pipeline: str) -> Data:
    tool = f"/{old['action']}" if old.get("is_tool") else ""
    names = [f"{pipeline}/{old['step']}{tool}"]
    beside = [f"{pipeline}/{name}" for step in old.get("among", ()) for name in (step["name"], *step.get("was", ()))]
    return {"step": old["step"], "action": old["action"], "names": names, "beside": [*names, *beside]}
