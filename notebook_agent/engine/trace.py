"""A run's events as rows: one for each step attempt or tool call."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from notebook_agent.base.values import Data, thaw
from notebook_agent.engine.events import Event

COLUMNS = {
    "step": "string", "type": "string", "attempt": "Int64", "status": "string", "source": "string",
    "input": "object", "output": "object", "error": "string", "model": "string", "input_tokens": "Int64",
    "output_tokens": "Int64", "cost": "Float64", "seconds": "Float64",
}  # fmt: skip
_METERED = ("source", "model", "input_tokens", "output_tokens", "cost", "seconds")
DECIDED = {"approve": "approved", "skip": "skipped", "adjust": "adjusted", "expire": "expired"}


def rows(events: list[Event], types: dict[str, str], name: str = "", driven: bool = False) -> list[Data]:
    """`types` gives each step's type, and `name` stands for the step in a chat. Rows also have `changes`."""
    found: list[Data] = []
    attempts: dict[tuple[str, str], int] = {}
    decided = {event.body["id"] for event in events if event.kind == "decided"}
    message = None
    row: Data
    for at, event in enumerate(events):
        kind, step, body = event
        later = next((e.kind for e in events[at + 1 : at + 5] if e.kind not in ("paced", "defined")), None)
        message = body["message"] if kind == "heard" else message
        if kind == "began" and later in (None, "began", "resolved", "rewound", "heard"):
            lost = "in_doubt" if body["effect"] == "write" else "interrupted"
            row = {"status": "running" if driven and not later else lost, "input": body.get("input"), "source": "live"}
        elif kind == "asked" and body["id"] not in decided:
            row = {"type": "approval", "status": "dropped" if later else "waiting", "input": body["draft"]}
        elif (described := _describe(event)) is None:
            continue
        else:
            row = described
        if kind == "spoke":
            row["input"], message = message, None
        row = {"step": step or name, "type": types.get(step, "agent")} | row
        meter = body.get("meter") or {}
        row = {key: meter[key] for key in _METERED if key in meter} | row
        if row["status"] == "completed":
            row["status"] = next((flag for flag in ("deduplicated", "reused") if meter.get(flag)), "completed")
        key = row["step"], row["type"]
        row["attempt"] = attempts[key] = attempts.get(key, 0) + 1
        found.append(row | {"changes": None if kind == "asked" else body.get("revised") or body.get("changes")})
    return found


def _describe(event: Event) -> Data | None:
    kind, _, body = event
    if kind == "acted":
        return {"status": "completed", "input": body["input"], "output": body["output"]}
    if kind == "replied" and "error" in body:
        return {"status": "failed", "input": body["input"], "output": body["text"], "error": body["error"]}
    if kind == "replied":
        return {"status": "completed", "input": body["input"], "output": body["changes"]["ai_output"]}
    if kind == "bypassed":
        return {"status": "bypassed", "source": "code", "input": body["when"]}
    if kind == "decided":
        output = body["edit"] if "edit" in body else body["text"] or None
        return {"type": "approval", "status": DECIDED[body["action"]], "input": body.get("draft"), "output": output}
    if kind == "spoke":
        return {"status": "completed", "output": body["text"]}
    if kind in ("called", "applied"):
        status = "proposed" if body.get("proposal") else "completed" if body["ok"] else "failed"
        status = "refused" if body.get("cause") == "refusal" else status
        error = _located(body) if body["error"] else None
        output = body.get("preview", body["data"])
        return {
            "step": body["tool"],
            "type": "tool",
            "status": status,
            "input": body["args"],
            "output": output,
            "error": error,
        }
    if kind in ("failed", "closed") and body.get("cause") not in (None, "invalid"):
        return {"status": "failed", "input": body.get("input"), "error": _located(body)}
    return None


def _located(body: Data) -> str:
    return f"{body['error']} ({body['where']})" if body.get("where") else str(body["error"])


def error_text(event: Event) -> str:
    return _located(event.body)


def frame(found: Iterable[Data], columns: dict[str, str] = COLUMNS) -> Any:
    import pandas as pd

    listed = list(found)

    def column(name: str, dtype: Any) -> Any:
        cells = pd.Series([pd.NA] * len(listed), dtype=object).to_numpy(copy=True)
        for at, row in enumerate(listed):  # One by one, or pandas would unpack lists and frames.
            if (value := row.get(name)) is not None:
                cells[at] = storable(thaw(value))
        return pd.Series(cells, dtype=object).astype(dtype)

    return pd.DataFrame({name: column(name, dtype) for name, dtype in columns.items()})


def storable(value: Any) -> Any:
    """Arrow's strings refuse half a surrogate pair, which a model can write."""
    return (
        value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) and not value.isascii() else value
    )
