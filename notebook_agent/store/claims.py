"""`once` and `key=`: a write takes its claims across all runs before it starts."""

from __future__ import annotations

import json
import sqlite3

from notebook_agent.base.values import Data, digest, untyped
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Failure, FunctionCall, Result
from notebook_agent.engine.state import State
from notebook_agent.store import leases
from notebook_agent.store.database import Database, pack, unpack
from notebook_agent.store.ledger import Wait


def wanted(request: FunctionCall, state: State) -> Data:
    """What a write's journal entry says of its claims. A `once` claim comes first."""
    assert request.function is not None
    pipeline, key, is_step = state.start["name"], state.start.get("key"), request.part == "action"
    arguments = digest(untyped(request.args if is_step else request.function.defaults | request.args))
    names: list[list[object]] = []
    if request.once:
        names.append([pipeline, request.step, request.once] if is_step else ["_tool", request.name, request.once])
    if key and is_step:
        # A key that is run again under changed definitions makes a new run, but not a second write,
        # even if the step or its action has been renamed.
        same_action = [step["name"] for step in state.definitions if step.get("action") == request.name]
        names += [
            ["_key", pipeline, key, request.step],
            ["_key", pipeline, key, request.name, same_action.index(request.step)],
        ]
    elif key:
        names.append(["_key", pipeline, key, request.step, request.name, arguments])
    return {"claims": [digest(name) for name in names], "arguments": arguments}


def claim(database: Database, connection: sqlite3.Connection, run: str, entry: Data) -> Result | Failure | None:
    """None if the write may start."""
    free, result = [], None
    for n, name in enumerate(entry["claims"]):
        once = None if n else entry["once"]
        row = connection.execute("SELECT args, run, state, result FROM claims WHERE claim = ?", (name,)).fetchone()
        if row is None or _may_take_over(connection, run, entry, row, once):
            free.append(name)
        elif row[2] == "done" and row[0] == entry["arguments"]:
            result = row[3]
        else:
            return _blocked(connection, run, entry, row, once)
    rows = [(name, entry["arguments"], run, "started" if result is None else "done", result) for name in free]
    connection.executemany("INSERT OR REPLACE INTO claims VALUES (?, ?, ?, ?, ?)", rows)
    return None if result is None else Result(unpack(database, result, {}), {"source": "live", "deduplicated": True})


def _may_take_over(connection: sqlite3.Connection, run: str, entry: Data, row: list[str], once: str | None) -> bool:
    args, owner, state, _ = row
    if state != "done" or once:
        return state == "raised" and bool(entry["again"])
    if entry["again"] and entry["part"] == "action":
        return True
    return args != entry["arguments"] and _differ(connection, run, owner)


def _differ(connection: sqlite3.Connection, *runs: str) -> bool:
    """Whether two runs' inputs disagree on a name that both have. An added column makes no new job."""
    query = "SELECT json_extract(body, '$.data') FROM events WHERE run = ? AND seq = 0"
    a, b = (untyped(json.loads(connection.execute(query, (run,)).fetchone()[0])) for run in runs)
    return any(a[name] != b[name] for name in a.keys() & b.keys())


def _blocked(connection: sqlite3.Connection, run: str, entry: Data, row: list[str], once: str | None) -> Failure:
    _, owner, state, _ = row
    what = f"{entry['action']} for " + (f'once key "{once}"' if once else "this key")
    if state == "done":
        fix = "Use another key if this is a different job"
        fix += "" if once else f", or repeat the write with `resume {run} --again`"
        return Failure(f"{what} already ran with different arguments, in run {owner}. {fix}", "blocked")
    if state == "raised":
        fix = f"Find out, then say `resolve {owner} --done` or `--retry`; or resume this run with --again"
        return Failure(f"{what} raised in run {owner}, and may have had its effect. {fix}", "blocked")
    if owner != run and leases.is_driven(connection, owner):
        return Wait(f"{what} is still under way in run {owner}. Resume this run when that one has ended", "blocked")
    fix = f"Find out whether it happened, say `resolve {owner} --done` or `--retry`, and resume this run"
    return Failure(f"{what} is in doubt in run {owner}. {fix}", "blocked")


def settle(connection: sqlite3.Connection, run: str, entry: Data, ending: Event) -> None:
    """Record how the claimed write ended, or what a person said of it."""
    body, values = ending.body, []
    if "output" in body or body.get("ok") or body.get("done"):
        query = "UPDATE claims SET state = 'done', result = ? WHERE claim = ? AND run = ?"
        values.append(pack(connection, body.get("output", body.get("data", body.get("value")))))
    elif body.get("ran"):
        query = "UPDATE claims SET state = 'raised' WHERE claim = ? AND run = ?"
    else:
        query = "DELETE FROM claims WHERE claim = ? AND run = ? AND state != 'done'"
    connection.executemany(query, [(*values, name, run) for name in entry["claims"]])
