"""Brings the rows of a store to format 4, in which a run belongs to a record and leaves a footprint there.

Every event is then in today's form, apart from those that are damaged.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from notebook_agent.base.values import Data
from notebook_agent.engine.events import Defined, Event, Named, Started, of_type
from notebook_agent.engine.history import History, targets
from notebook_agent.engine.safety import record, rows
from notebook_agent.engine.safety.record import FinalStatus, Footprint
from notebook_agent.engine.state import State
from notebook_agent.errors import StoreError
from notebook_agent.store import claims, codec, codec_format_1, event_log, payloads, records
from notebook_agent.store.transaction import Transaction

_EVALUATION = "evaluation\n"  # The key of an evaluation's run began with this, its name and its repeat.
_RUNS_AT_ONCE = 200


class Migration:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._writes_seen: dict[str, None] = {}  # The names of all writes so far. Earlier formats did not list them.

    def run(self) -> None:
        self._rewrite_format_1()
        self._rewrite_requests()
        parents = self._parents()
        query = (
            "SELECT id, name, record_key, created, NULL FROM runs "
            "UNION ALL SELECT run, NULL, job, began, events FROM erased ORDER BY created"
        )
        for run, name, key, began, erased_events in self._transaction.read(query):
            if erased_events:
                self._erased_run(run, key, began, erased_events)
                continue
            if key and key.startswith(_EVALUATION):
                key = key.split("\n", 3)[-1]
            if key:
                records.add_key(self._transaction, run, key)
            try:
                self._rewrite_start(run, key, parents.get(run))
                self._whole_run(run, key, began)
            except StoreError:  # It is damaged. So is its footprint, which stops whoever uses its key, and nobody else.
                query = "INSERT INTO footprints VALUES (?, ?, '[]', ?, 'damaged', NULL)"
                self._transaction.execute(query, (run, name, began))

    def _rewrite_format_1(self) -> None:
        runs = [run for (run,) in self._transaction.read("SELECT DISTINCT run FROM events WHERE format = 1")]
        statement = (
            "INSERT OR REPLACE INTO events (run, seq, at, step, format, kind, body) "
            "SELECT run, seq, at, step, ?, json_extract(value, '$[1]'), json_extract(value, '$[2]') "
            "FROM json_each(?) CROSS JOIN events ON events.rowid = json_extract(value, '$[0]')"
        )
        for at in range(0, len(runs), _RUNS_AT_ONCE):
            rewritten = [row for run in runs[at : at + _RUNS_AT_ONCE] for row in self._rewritten_rows(run)]
            self._transaction.execute(statement, (codec.FORMAT, json.dumps(rewritten)))

    def _rewritten_rows(self, run: str) -> Iterator[tuple[int, str, str]]:
        """Give the rowid, new kind and new body of each row of format 1. One that is damaged stays as it is."""
        decoder, unpacker = codec_format_1.Decoder(), payloads.Unpacker(self._transaction)
        query = "SELECT rowid, kind, step, body FROM events WHERE run = ? AND format = 1 ORDER BY seq"
        for rowid, kind, step, body in self._transaction.read(query, (run,)):
            with suppress(StoreError, *codec.MALFORMED):
                if event := decoder.read(kind, step, unpacker.unpack(body)):
                    row = codec.encode(event)
                    yield rowid, row.kind, payloads.pack(self._transaction, row.body, isinstance(event, Defined))

    def _rewrite_requests(self) -> None:
        query = "SELECT rowid, kind, body FROM events WHERE format = 2 AND instr(body, 'is_format_1')"
        for rowid, kind, old in self._transaction.read(query):
            with suppress(StoreError, *codec.MALFORMED):
                body = _with_renamed_request(kind, payloads.Unpacker(self._transaction).unpack(old))
                statement = "UPDATE events SET body = ? WHERE rowid = ?"
                self._transaction.execute(statement, (payloads.pack(self._transaction, body), rowid))

    def _parents(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for run, body in self._transaction.read("SELECT run, body FROM events WHERE kind = 'spawned' ORDER BY at DESC"):
            with suppress(StoreError):
                children = payloads.Unpacker(self._transaction).unpack(body)["children"]
                found |= {child["run"]: run for child in children}
        return found

    def _rewrite_start(self, run: str, key: str | None, parent: str | None) -> None:
        """Rewrite a start that release 2 stored. Those of release 1 are in today's form already."""
        query = (
            "SELECT body FROM events JOIN runs ON id = run "
            "WHERE run = ? AND seq = 0 AND format = 2 AND NOT predates_receipts"
        )
        for (body,) in self._transaction.read(query, (run,)):
            start = _in_format_4(payloads.Unpacker(self._transaction).unpack(body), key, parent)
            query = "UPDATE events SET body = ? WHERE run = ? AND seq = 0"
            self._transaction.execute(query, (payloads.pack(self._transaction, start), run))
            query = "UPDATE runs SET key = ?, record_key = ? WHERE id = ? AND kind = 'trial'"
            self._transaction.execute(query, (start.get("key"), key, run))

    def _whole_run(self, run: str, key: str | None, began: float) -> None:
        start, *events = event_log.EventLog(self._transaction, run).fetch()
        assert isinstance(start, Started)
        state = State([start, self._others_than(start.name), *events])
        self._writes_seen |= dict.fromkeys(it.names[0] for it in targets([start.name], state.definitions, ()))
        for write in state.history.writes:
            if write.claim and write.call.part == "action":
                claims.note_claimant(self._transaction, write.target)
        self._transaction.execute("UPDATE runs SET fingerprint = ? WHERE id = ?", (rows.fingerprint_of(state), run))
        left = record.footprint(state)
        if key and (left.writes or left.guards or any(step.writes for step in state.definitions)):
            records.keep_footprint(self._transaction, left, (), began)

    def _others_than(self, pipeline: str) -> Named:
        return Named(others=tuple(name for name in self._writes_seen if not name.startswith(f"{pipeline}/")))

    def _erased_run(self, run: str, hashed_key: str, began: float, stored: str) -> None:
        first, *rest = (codec.Row(*row) for row in json.loads(stored))
        history = History()
        start = codec.decode(first._replace(body=_in_format_4(first.body, None, None)))
        assert isinstance(start, Started)
        events: list[Event] = [self._others_than(records.UNKNOWN_PIPELINE)]
        events += (codec.decode(row._replace(body=_with_renamed_request(row.kind, row.body))) for row in rest)
        for event in events:
            history.apply(event)
        writes = tuple(replace(it, target=history.target(it.target.step, it.call)) for it in start.written)
        left = Footprint(run, records.UNKNOWN_PIPELINE, False, writes, history.guards, history.skips)
        ending: FinalStatus | None = "skipped" if history.skips else None
        # It may have failed between two writes, unless it made the last one.
        steps = [step for defined in of_type(Defined, events)[-1:] for step in defined.steps]
        last_write = next((step.name for step in reversed(steps) if step.writes), None)
        if any(write.target.step == last_write for write in writes):
            ending = "completed"
        left = replace(left, proposed_tools=history.proposed_tools, erased_input=start.data, erased_ending=ending)
        records.keep_footprint(self._transaction, left, (), began)
        self._transaction.execute("INSERT OR IGNORE INTO record_keys VALUES (?, ?, '')", (hashed_key, run))


def _with_renamed_request(kind: str, body: Data) -> Data:
    """Rename the field that marked a request of release 1, also where a decision repeats that request."""
    if kind == "endorsed":
        return body | {"approval": _with_renamed_request("decided", body["approval"])}
    if kind == "decided":
        return body | {"request": _with_renamed_request("asked", body["request"])}
    if kind == "asked" and body.pop("is_format_1", False):
        return body | {"covers_unlisted_tools": True}
    return body


def _in_format_4(start: Data, key: str | None, parent: str | None) -> Data:
    """Return the body of a run's first event, as format 4 has it."""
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
