"""The waiting rows of a batch as a frame, and that frame, filled in, as decisions."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, clean
from notebook_agent.base.wording import count, suggest
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.events import Asked, Stopped, of_type
from notebook_agent.errors import DecisionError, UsageError
from notebook_agent.runtime import environment, many_decisions, obstacles
from notebook_agent.runtime.family import glance_at
from notebook_agent.tables import corrections, result_frame, step_values
from notebook_agent.tables.cells import listed
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.result_frame import column_name
from notebook_agent.tables.rows import Row
from notebook_agent.tables.spreadsheet_trip import could_become
from notebook_agent.views import provenance, requests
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
_WORDS: dict[str, Action] = {
    "approve": "approve",
    "skip": "skip",
    "reject": "skip",
    "adjust": "adjust",
    "true": "approve",
    "false": "skip",
}


class Decision(NamedTuple):
    row: Row
    prepared: many_decisions.Prepared


def waiting(mapper: Mapper) -> list[int]:
    unfinished = [
        (at, row.session) for at, row in enumerate(mapper.rows) if row.session and not row.session.state.ending
    ]
    with glance_at(session for _, session in unfinished):
        return [at for at, session in unfinished if session.look() == "waiting" and session.state.pending]


def pending(mapper: Mapper) -> pd.DataFrame:
    cells: dict[int, Data] = {}
    for at in waiting(mapper):
        if (session := mapper.rows[at].session) and (asked := session.request_to_show()):
            cells[at] = {"step": asked.step, "draft": asked.draft, "writes": requests.shown_writes(asked)}
            traced = provenance.of(session, asked)
            warnings = [*requests.warnings(asked), *traced.spent, *traced.alerts]
            said = " ".join([*warnings, requests.panel_line(session.state, asked)]).strip()
            cells[at] |= {"request": asked.id, "warning": said or None}
    return Table(result_frame.build(mapper, list(cells), list(cells.values()), _COLUMNS))


def decide(mapper: Mapper, frame: pd.DataFrame) -> BaseException | None:
    """Record every decision, and then go on with those rows. Returns the fault that stopped that, if any."""
    decisions = _Reader(mapper).read(frame)
    ends_all = all(isinstance(decision.prepared.events[-1], Stopped) for decision in decisions)
    setup = None if ends_all else mapper.setup()  # A skip needs no code.
    if setup and mapper.live:
        obstacles.refuse_blocked_rows(setup, [(prepared.session, prepared.choice) for _, prepared in decisions])
    # All are recorded before any row goes on, so that none is lost if the batch then stops.
    refusals = many_decisions.record([decision.prepared for decision in decisions])
    for session, refusal in refusals.items():
        environment.say(f"The run {session.id} was not decided: {refusal}")
    decided = [row for row, prepared in decisions if prepared.session not in refusals]
    for row in decided:
        row.error = None
    fault = mapper.work(decided, setup, lambda row: mapper.resume(row, setup) if setup else None)
    adjusted = (prepared.session for _, prepared in decisions if prepared.choice.action == "adjust")
    if failed := [failure for session in adjusted if (failure := session.state.failed_rewrite)]:
        drafts = count(len(failed), "draft")
        environment.say(f"{drafts} could not be rewritten, and will wait as before: {failed[0].fault.message}")
    return fault


class _Reader:
    """Checks every row of the frame first, so that a mistake in one leaves all of them undecided."""

    def __init__(self, mapper: Mapper) -> None:
        self._table = mapper.table
        self._inputs = {str(name) for name in mapper.table.columns}
        self._rows = {
            asked.id: (row, row.session, asked)
            for row in mapper.rows
            if row.session
            for asked in of_type(Asked, row.session.state.events)
        }
        self._returned = ReturnedCells(mapper)
        self._remarks: Counter[str] = Counter()
        self._dates: list[tuple[Any, corrections.ReturnedDate]] = []

    def read(self, frame: pd.DataFrame) -> list[Decision]:
        request, decision = (column_name(self._table, name) for name in ("request", "decision"))
        shown = result_frame.name_in_pending(self._table, "decision")
        if not isinstance(frame, pd.DataFrame) or not {request, decision} <= set(frame.columns):
            raise UsageError(f'decide takes batch.pending, with its "{request}" kept and its "{shown}" filled in.')
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise UsageError(f'two columns are called "{twice}", and only one could count.', next_step="Drop one.")
        found: dict[str, Decision] = {}
        for label, cells in zip(frame.index, frame.to_dict("records"), strict=True):
            try:
                if (made := self._decision(label, cells)) and found.setdefault(made.prepared.request, made) is not made:
                    raise DecisionError("its request is there twice.", next_step="Take batch.pending again.")
            except (DecisionError, Unfit) as error:
                raise DecisionError(f"no decision was made, because of the row {label!r}: {error}") from None
        corrections.refuse_swapped_dates(self._dates)
        if not found and len(frame):
            raise UsageError(f'the column "{shown}" is empty.', next_step="Fill it in with approve, skip or adjust.")
        for remark, rows in self._remarks.items():
            environment.say(f"In {count(rows, 'row')}, {remark}.")
        return list(found.values())

    def _decision(self, label: Any, cells: dict[Any, Any]) -> Decision | None:
        inputs, ours = self._split(cells)
        word, note = (str(it).strip() if (it := clean(ours.get(n))) is not None else "" for n in ("decision", "note"))
        if (action := _WORDS.get(word.lower())) is None and word:
            raise DecisionError(f'unknown decision "{word}".', next_step=suggest(word, ("approve", "skip", "adjust")))
        if (known := self._rows.get(str(ours["request"]))) is None:
            if action is None:
                return None
            raise DecisionError("its request is not one of this batch.", next_step="Take batch.pending again.")
        row, session, asked = known
        if action is None and session.state.pending is not asked:  # Left empty, and since decided elsewhere.
            return None
        session.look()
        try:
            asked = commands.find_request(session.state, asked.id) if action else asked
        except DecisionError as error:
            raise DecisionError(error.cause, next_step="Empty its decision, or take batch.pending again.") from None
        changed = corrections.read(row, asked, *self._returned.to_read(row, inputs, ours))
        self._dates += [(label, date) for date in changed.dates]
        self._remarks.update(f'the column "{name}" is not read' for name in changed.unread)
        self._remarks.update(
            f'"{name}" differs only as a spreadsheet would spell it, and is no edit' for name in changed.respelt
        )
        if changed.edit is not None and action != "approve":
            cause = f"its {result_frame.OUTPUT} was edited, and only an approval can use an edit."
            raise DecisionError(cause, next_step="Approve the row, or put the value back.")
        if action is None:
            self._remarks.update(["a note has no decision beside it, and is not kept"] if note else [])
            return None
        choice = session.choice(action, "code", note, changed.edit)
        return Decision(row, many_decisions.prepare(session, asked.id, choice))

    def _split(self, cells: dict[Any, Any]) -> tuple[Data, Data]:
        """The cells of the input's columns, and the others by our own names. A saved index is neither."""
        inputs, ours = {}, {}
        for column, cell in cells.items():
            if (name := str(column)) in self._inputs:
                inputs[name] = cell
            elif not (name.startswith("Unnamed: ") or name == "index" or name in self._table.index.names):
                while name.startswith("run.") and name.removeprefix("run.") in self._inputs:
                    name = name.removeprefix("run.")
                ours[name] = cell
        return inputs, ours


class ReturnedCells:
    """Tells which cells of a reviewed table still have to be read."""

    def __init__(self, mapper: Mapper) -> None:
        self._table = mapper.table
        self._row_places = {row: at for at, row in enumerate(mapper.rows)}
        self._column_places = {str(name): at for at, name in enumerate(mapper.table.columns)}
        self._value_names = {column: name for name, column in result_frame.value_columns(mapper).items()}

    def to_read(self, row: Row, inputs: Data, ours: Data) -> tuple[Data, Data]:
        """The input's cells and ours, without those that are settled here. A changed step value is refused."""
        values, given = step_values.of_row(row), row.by_column()
        for column, name in self._value_names.items():
            if column in ours and not could_become(values.get(name), clean(listed(ours[column]), column)):
                raise DecisionError(
                    f'its "{column}" was changed, and a decision cannot change what a step gave.',
                    next_step=f"Put it back. Only the {result_frame.OUTPUT} columns take an edit.",
                )
        return (
            {name: cell for name, cell in inputs.items() if name in given and not self.is_printed(row, name, cell)},
            {name: cell for name, cell in ours.items() if name not in self._value_names},
        )

    def is_printed(self, row: Row, name: str, cell: Any) -> bool:
        """Whether the cell is the printed form of the table's value.

        A CSV holds an array as it prints, which is not as its list would.
        """
        if not isinstance(cell, str) or isinstance(row.by_column()[name], str):
            return False
        return cell.replace("\r\n", "\n") == str(self._table.iat[self._row_places[row], self._column_places[name]])
