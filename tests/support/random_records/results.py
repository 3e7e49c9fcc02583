"""Reads what a `map` or a `run` came to, as plain values that another process can send."""

from __future__ import annotations

from typing import NamedTuple

import pandas as pd

import notebook_agent as na


class Row(NamedTuple):
    ticket: int
    run: str | None
    status: str
    error: str = ""


def batch_of(outcome: object) -> na.Batch | None:
    batch = outcome.run if isinstance(outcome, na.RunFailed) else outcome
    return batch if isinstance(batch, na.Batch) else None


def rows_of(batch: na.Batch | None) -> list[Row]:
    if batch is None or (frame := batch.frame).empty:
        return []
    cells = zip(*(frame[name].tolist() for name in ("ticket", "run_id", "status", "error")), strict=True)
    return [Row(int(float(ticket)), _text(run) or None, status, _text(error)) for ticket, run, status, error in cells]


def _text(cell: object) -> str:
    return cell if isinstance(cell, str) else ""


def interrupted_run(project: na.Project, pipeline: str) -> str:
    """An interrupted call returns no run, so find the one that has moved last."""
    return last_to_move(project.runs(name=pipeline))


def last_to_move(runs: pd.DataFrame) -> str:
    return str(runs["run_id"].iloc[runs["updated"].argmax()])
