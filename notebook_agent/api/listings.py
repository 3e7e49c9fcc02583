"""The DataFrames of `Project.runs` and `Project.approvals`."""

from __future__ import annotations

import pandas as pd

from notebook_agent.base.values import Data
from notebook_agent.base.wording import suggest
from notebook_agent.errors import UsageError
from notebook_agent.runtime import lookup
from notebook_agent.runtime.context import Context
from notebook_agent.views import frames, inputs

_STATUSES = ("ready", "running", "waiting", "queued", "completed", "skipped", "failed", "in_doubt")
_RUNS = {
    "run_id": "string", "name": "string", "kind": "string", "live": "boolean", "key": "string", "status": "string",
    "step": "string", "created": "Float64", "updated": "Float64", "input_tokens": "Int64", "output_tokens": "Int64",
    "cost": "Float64", "input": "string",
}  # fmt: skip
_APPROVALS = {
    "run_id": "string", "name": "string", "step": "string", "decision": "string", "who": "string", "via": "string",
    "when": "Float64", "text": "string", "draft": "object", "writes": "object", "edit": "object", "request": "string",
    "hash": "string",
}  # fmt: skip


def _table(rows: list[Data], columns: dict[str, str], times: tuple[str, ...]) -> pd.DataFrame:
    table = frames.Table(frames.from_records(rows, columns))
    for name in times:
        table[name] = pd.to_datetime(table[name].astype("float64"), unit="s", utc=True).astype("datetime64[ms, UTC]")
    return table


def runs(context: Context, status: str | None, name: str | None) -> pd.DataFrame:
    rows: list[Data] = [run._asdict() | {"live": True} for run in lookup.live_runs(context)]
    rows += [run._asdict() | {"live": False} for run in lookup.offline_runs(context)]
    if status is not None and status not in _STATUSES:
        raise UsageError(f'there is no status "{status}".', next_step=suggest(status, _STATUSES))
    pipeline = context.workspace.all("pipeline").get(name or "")
    names = pipeline.names if pipeline else (name,)
    rows = [row for row in rows if status in (None, row["status"]) and (name is None or row["name"] in names)]
    given = lookup.inputs(context)
    lines = inputs.lines((row["name"], given.get(row["run_id"], {})) for row in rows)
    rows = [row | {"input": line or None} for row, line in zip(rows, lines, strict=True)]
    return _table(rows, _RUNS, ("created", "updated"))


def approvals(context: Context) -> pd.DataFrame:
    rows = [
        {
            "run_id": run_id,
            "name": name,
            "step": decided.step or None,
            "decision": decided.action,
            "who": decided.meter.who,
            "via": decided.meter.via or decided.meter.source,
            "when": at,
            "text": decided.text or None,
            "draft": decided.request.draft,
            "writes": [{"action": write.action, "args": write.all_args} for write in decided.writes],
            "edit": decided.edit.value if decided.edit else None,
            "request": decided.request.id,
            "hash": decided.request.hash,
        }
        for run_id, name, decided, at in lookup.decisions(context)
    ]
    return _table(rows, _APPROVALS, ("when",))
