"""Earlier runs: listing them and their decisions, and finding one again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from notebook_agent.api.chat import Chat
from notebook_agent.api.run import Run, adopt
from notebook_agent.base.values import Data
from notebook_agent.engine import trace
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.chat_session import Talk
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import Runner
from notebook_agent.runtime.session import Session
from notebook_agent.store import queries

if TYPE_CHECKING:
    import pandas as pd

_RUNS = {
    "run_id": "string", "name": "string", "kind": "string", "live": "boolean", "key": "string", "status": "string",
    "step": "string", "created": "Float64", "updated": "Float64", "input_tokens": "Int64", "output_tokens": "Int64",
    "cost": "Float64",
}  # fmt: skip
_APPROVALS = {
    "run_id": "string", "name": "string", "step": "string", "decision": "string", "who": "string", "via": "string",
    "when": "Float64", "text": "string", "draft": "object", "writes": "object", "edit": "object", "request": "string",
    "hash": "string",
}  # fmt: skip


def _table(rows: list[Data], columns: dict[str, str], times: tuple[str, ...]) -> pd.DataFrame:
    import pandas as pd

    from notebook_agent.views.frames import Table

    table = Table(trace.frame(rows, columns))
    for name in times:
        table[name] = pd.to_datetime(table[name].astype("float64"), unit="s", utc=True).astype("datetime64[ms, UTC]")
    return table


def runs(context: Context) -> pd.DataFrame:
    rows = [] if environment.is_forced_offline() else [row | {"live": True} for row in queries.runs(context.database)]
    for session in context.started:
        start, at = session.state.start, session.state.pending or session.state.ending
        known = {"run_id": session.id, "live": False, "status": session.look(), "step": (at and at.step) or None}
        rows.append(known | {key: start.get(key) for key in ("name", "kind", "key")})
    return _table(rows, _RUNS, ("created", "updated"))


def approvals(context: Context) -> pd.DataFrame:
    found = [] if environment.is_forced_offline() else queries.decisions(context.database)
    found += [(s.id, s.name, e.step, e.body) for s in context.started for e in s.state.events if e.kind == "decided"]
    rows = []
    for run_id, name, step, body in found:
        meter = body["meter"]
        row = {"run_id": run_id, "name": name, "step": step or None, "decision": body["action"], "when": body.get("at")}
        row |= {"who": meter.get("who"), "via": meter.get("via", meter["source"]), "text": body["text"] or None}
        row["writes"] = [{"action": write["action"], "args": write["args"]} for write in body.get("guards", ())]
        rows.append(row | {"request": body["id"]} | {key: body.get(key) for key in ("draft", "edit", "hash")})
    return _table(rows, _APPROVALS, ("when",))


def find(context: Context, reference: object) -> Session:
    """`reference` is the id of a run or of one of its requests, or the name of a pipeline or an agent."""
    text = str(reference).strip()
    if session := context.offline.get(text):
        return session
    current = context.current
    if current is not None and text in (current.id, current.name):
        return current._runner if isinstance(current, Run) else current._talk
    for session in reversed(context.started):
        if session.name == text or any(asked.body["id"] == text for asked in session.waiting()):
            return session
    if not environment.is_forced_offline() and text.isprintable():
        database = context.database
        if found := queries.find(database, text) or queries.latest(database, text):
            kind = Talk if queries.kind(database, found) == "chat" else Runner
            return kind(context, found, live=True, is_new=False)
    if environment.is_forced_offline():
        raise UsageError(f'there is no offline run "{text}", and {environment.OFFLINE} puts live runs out of reach.')
    raise UsageError(
        f'there is no run "{text}".', next_step="`runs` lists them. An offline run lasts only as long as its kernel."
    )


def open_run(context: Context, reference: object) -> Run | Chat:
    session = find(context, reference)
    if isinstance(session, Runner):
        return adopt(session)
    assert isinstance(session, Talk)
    context.current = chat = Chat(session)
    return chat
