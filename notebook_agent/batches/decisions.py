"""The waiting rows of a batch as a frame, and that frame, filled in, as decisions."""

from __future__ import annotations

import io
from contextlib import suppress
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base import jsondoc
from notebook_agent.base.values import MISSING, Data, Unfit, as_text, clean, preview, same, untyped
from notebook_agent.base.wording import suggest
from notebook_agent.batches import result_frame
from notebook_agent.batches.mapper import Mapper
from notebook_agent.batches.result_frame import OUTPUT, column_name
from notebook_agent.batches.rows import Row
from notebook_agent.errors import DecisionError, ProjectError, UsageError
from notebook_agent.views.frames import Table

_COLUMNS = {
    "step": "string",
    "draft": "object",
    "writes": "object",
    "warning": "string",
    "request": "string",
    "decision": "object",
    "note": "string",
}
_WORDS = {
    "approve": "approve",
    "skip": "skip",
    "reject": "skip",
    "adjust": "adjust",
    "true": "approve",
    "false": "skip",
}


class Decision(NamedTuple):
    row: Row
    request: str
    action: str
    text: str
    edit: Any


def waiting(mapper: Mapper) -> list[int]:
    unfinished = [
        (at, row.runner) for at, row in enumerate(mapper.rows) if row.runner and row.runner.state.ending is None
    ]
    return [at for at, runner in unfinished if runner.look() == "waiting"]


def pending(mapper: Mapper) -> pd.DataFrame:
    positions, cells = waiting(mapper), []
    for at in positions:
        runner = mapper.rows[at].runner
        assert runner is not None and runner.state.pending is not None
        _, step, body = runner.state.pending
        writes = [{"action": write["action"], "args": write["args"]} for write in body["guards"]]
        cells.append({"step": step, "draft": body["draft"], "writes": writes, "request": body["id"]})
        cells[-1]["warning"] = " ".join(body.get("warnings", ())) or None
    return Table(result_frame.build(mapper, positions, cells, _COLUMNS))


def read(mapper: Mapper, frame: pd.DataFrame) -> list[Decision]:
    """Every decision in the frame, each checked, so that a mistake in one leaves all of them unmade."""
    names = {name: column_name(mapper.table, name) for name in ("request", "decision", "note")}
    if not isinstance(frame, pd.DataFrame) or not {names["request"], names["decision"]} <= set(frame.columns):
        raise UsageError(
            f'decide takes batch.pending, with its "{names["request"]}" kept and its "{names["decision"]}" filled in.'
        )
    by_request = {
        e.body["id"]: row for row in mapper.rows if row.runner for e in row.runner.state.events if e.kind == "asked"
    }
    found: dict[str, Decision] = {}
    for label, cells in zip(frame.index, frame.to_dict("records"), strict=True):
        try:
            word, request = clean(cells[names["decision"]]), str(cells[names["request"]])
            if word is None or not str(word).strip():
                continue
            if (action := _WORDS.get(str(word).strip().lower())) is None:
                raise DecisionError(
                    f'unknown decision "{word}".', next_step=suggest(word, ("approve", "skip", "adjust"))
                )
            if (row := by_request.get(request)) is None or row.runner is None or request in found:
                raise DecisionError(
                    "its request is not one of this batch, or is there twice.", next_step="Take batch.pending again."
                )
            row.runner.look()
            edit = _edit(mapper, row, row.runner.asked(request).body, cells) if action == "approve" else None
            text = clean(cells.get(names["note"]))
            found[request] = decision = Decision(row, request, action, "" if text is None else str(text), edit)
            row.runner.decision(*decision[1:], "code")
        except (DecisionError, Unfit) as error:
            raise DecisionError(f"no decision was made, because of the row {label!r}: {error}") from None
    if not found and len(frame):
        raise UsageError(
            f'the column "{names["decision"]}" is empty.', next_step="Fill it in with approve, skip or adjust."
        )
    return list(found.values())


def _edit(mapper: Mapper, row: Row, asked: Data, cells: dict[Any, Any]) -> Any:
    """The `ai_output` cells that differ from what the run holds."""
    output = result_frame.outcome(row).output
    draft = clean(cells.get(column_name(mapper.table, "draft")))
    if draft is not None and _new_value(draft, asked["draft"]) is not MISSING:
        raise DecisionError(
            'its "draft" was changed, and would be ignored.', next_step=f"Make the edit in the {OUTPUT} columns."
        )
    changed = {}
    for name, old in result_frame.flat(output, OUTPUT).items():
        column = column_name(mapper.table, name)
        if column in cells and (new := _new_value(clean(cells[column], column), old)) is not MISSING:
            changed[name.removeprefix(f"{OUTPUT}.")] = new
    if changed and not same(output, asked.get("output")):
        raise DecisionError(f"this gate does not show {OUTPUT}, so it cannot take an edit of it.")
    return (changed or None) if isinstance(output, dict) else changed.get(OUTPUT)


def _new_value(cell: Any, old: Any) -> Any:
    """The cell in the type of the old value, or MISSING if it is that value, perhaps after a trip through a CSV."""
    if same(cell, old) or cell in (str(old), preview(old)) or (old is None and cell == ""):
        return MISSING
    if isinstance(old, str):
        if isinstance(cell, str):
            return cell
        read_back = pd.read_csv(io.StringIO(pd.DataFrame({"row": [0], "cell": [old]}).to_csv()))["cell"].tolist()[0]
        return MISSING if same(cell, clean(read_back)) else None if cell is None else as_text(untyped(cell))
    if isinstance(cell, str):
        with suppress(ProjectError):
            cell = jsondoc.load(cell.lower() if isinstance(old, bool) else cell, "the cell")
    if same(cell, old):
        return MISSING
    return int(cell) if type(old) is int and type(cell) is float and cell.is_integer() else cell
