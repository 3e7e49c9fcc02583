"""Reads the changed cells of a filled-in frame. Each is used as an edit or refused, and none is dropped."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from notebook_agent.base import jsondoc
from notebook_agent.base.faults import Unfit
from notebook_agent.base.readings import number_in
from notebook_agent.base.values import MISSING, Data, as_text, clean, same, untyped
from notebook_agent.base.wording import nearest, storable, suggest
from notebook_agent.engine.events import Asked
from notebook_agent.errors import DecisionError, ProjectError
from notebook_agent.tables import result_frame
from notebook_agent.tables.answer_types import AnswerType
from notebook_agent.tables.cells import listed
from notebook_agent.tables.columns import SPENT
from notebook_agent.tables.files import csv_text
from notebook_agent.tables.result_frame import MODEL_OUTPUT, OUTPUT
from notebook_agent.tables.rows import Row
from notebook_agent.tables.spreadsheet_trip import RespeltDate, could_become, from_printed, respelt_date
from notebook_agent.views.requests import shown_writes

# Our columns that only inform. They may differ from one `map` of the same rows to the next.
INFORMING = ("status", "error", "edited", "step", "warning", "request", "decision", "note", *SPENT)


class ReturnedDate(NamedTuple):
    column: str
    date: RespeltDate
    takes_edits: bool


@dataclass
class Corrections:
    edit: Any  # None if there is none.
    respelt: list[str]  # Columns whose text a spreadsheet seems to have rewritten.
    unread: list[str]  # Columns that the person has added for themselves.
    dates: list[ReturnedDate]  # Taken for unchanged, which `refuse_swapped_dates` has to confirm.


def read(row: Row, asked: Asked, inputs: Data, ours: Data) -> Corrections:
    """Return the corrections that a person made in a row's cells.

    `inputs` are the row's cells in the table's own columns, and `ours` the rest, by our names for them.
    """
    assert row.session is not None
    output, model_output = result_frame.outputs(row.session.state)
    outputs = result_frame.flat(output, OUTPUT)
    if asked.drafted and asked.drafted.schema and isinstance(output, dict):
        outputs = {f"{OUTPUT}.{name}": None for name in asked.drafted.schema.get("properties", ())} | outputs
    fixed = {"draft": asked.draft, "writes": shown_writes(asked)} | result_frame.flat(model_output, MODEL_OUTPUT)
    was_in_a_file = not isinstance(ours.get("writes"), list)
    given = row.by_column()
    for name, cell in inputs.items():
        if not could_become(given[name], _value(cell, name)):
            cause = f'its "{name}" was changed, and a decision cannot change the input.'
            raise DecisionError(cause, next_step="Put it back, or skip the row and map a corrected table.")
    changed, found = {}, Corrections(None, [], [], _dates(given, inputs, takes_edits=False))
    found.dates += _dates(outputs, ours, takes_edits=True) if was_in_a_file else []
    for name, cell in ours.items():
        if name in INFORMING:
            continue
        value = _value(cell, name)
        if name in outputs:
            if (new := _new_value(value, outputs[name], was_in_a_file)) is not MISSING:
                changed[name.removeprefix(f"{OUTPUT}.")] = new
            elif _is_respelt(outputs[name], value):
                found.respelt.append(name)
        elif name in fixed:
            if value is not None and not could_become(fixed[name], value):
                cause = f'its "{name}" was changed, and would be ignored.'
                raise DecisionError(cause, next_step=f"Make the edit in the {OUTPUT} columns.")
        elif value not in (None, ""):
            refuse_near_miss(name, outputs)
            found.unread.append(name)
    if changed and not (asked.drafted and same(output, asked.drafted.output)):
        raise DecisionError(f"this gate does not show {OUTPUT}, so it cannot take an edit of it.")
    if changed:
        found.edit = changed if isinstance(output, dict) else "" if changed[OUTPUT] is None else changed[OUTPUT]
    return found


def of_labels(old: Data, cells: Data, whole: AnswerType, was_in_a_file: bool) -> Corrections:
    """Return the corrections in a row's output columns, whose values were `old`. The edit has the changed fields."""
    found = Corrections({}, [], [], _dates(old, cells, takes_edits=True) if was_in_a_file else [])
    for name, cell in cells.items():
        field = name.removeprefix(f"{OUTPUT}.")
        kind, before = whole if name == OUTPUT else whole.field(field), old.get(name)
        if was_in_a_file and isinstance(cell, str) and isinstance(before, str) and csv_text.guarded(before) != before:
            cell = csv_text.unguarded(cell)
        new = in_type(cell, kind)
        if same(kind.canonical(before), kind.canonical(new)):
            continue
        if not (was_in_a_file and could_become(before, cell)):
            found.edit[field] = kind.as_reply(new)
        elif _is_respelt(before, cell):
            found.respelt.append(name)
    return found


def in_type(cell: Any, kind: AnswerType) -> Any:
    """Return a cell as the value that it spells for this type. A file holds a list as text, and text as a number."""
    kinds = kind.kinds - {"null"}
    if not isinstance(cell, str):
        is_text = type(cell) in (int, float, bool) and (kinds == {"string"} or not kind.rule)
        return as_text(untyped(cell)) if is_text else cell
    if not cell.strip():
        return None
    if "string" in kinds or not kind.rule:
        return cell
    if "boolean" in kinds and cell.strip().lower() in ("true", "false"):
        return cell.strip().lower() == "true"
    return parsed(cell)


def parsed(cell: Any) -> Any:
    """Return the list or the mapping that a cell's text spells, as JSON or as pandas prints it, or else the cell."""
    if not (isinstance(cell, str) and cell.startswith(("[", "{"))):
        return cell
    with suppress(ProjectError):
        return jsondoc.load(cell, "the cell")
    with suppress(Unfit):
        return clean(from_printed(cell), "the cell")
    return cell


def _dates(old: Data, cells: Data, takes_edits: bool) -> list[ReturnedDate]:
    dates = {name: respelt_date(old.get(name), cell) for name, cell in cells.items()}
    return [ReturnedDate(name, date, takes_edits) for name, date in dates.items() if date]


def refuse_swapped_dates(dates: list[tuple[Any, ReturnedDate]], outcome: str = "no decision was made") -> None:
    """Raise if a date, given with its row's label, may have had its day and month swapped by a person.

    4/3/2026 is 2026-03-04 untouched only in a file that puts the day first. The dates that nobody would edit, and those
    that can be read in only one way, show the file's order.
    """
    telling = [it.date for _, it in dates if not (it.takes_edits and it.date.could_be_swapped)]
    orders = {date.is_day_first for date in telling} - {None}
    for label, (column, date, _) in dates:
        if date.could_be_swapped and orders != {date.is_day_first}:
            raise DecisionError(
                f'{outcome}, because of the row {label!r}: its "{column}" is {date.cell}, '
                f"which may be {date.old} with the day and the month swapped.",
                next_step="Write such dates with the year first, or keep the table as .xlsx.",
            )


def _is_respelt(old: Any, cell: Any) -> bool:
    if isinstance(old, str) and isinstance(cell, str):
        return cell != storable(old)
    number = number_in(old)
    return number is not None and number == number.to_integral_value() and number != number_in(cell)


def _value(cell: Any, column: str) -> Any:
    return clean(listed(cell), column)


def refuse_near_miss(name: str, outputs: Data) -> None:
    columns = {column.removeprefix(f"{OUTPUT}."): column for column in outputs} | {
        c: c for c in (*outputs, "note", "decision")
    }
    meant = nearest(name, columns, 0.8)
    if meant or name.lower().startswith(OUTPUT):
        next_step = f'Did you mean "{columns[meant]}"?' if meant else suggest(name, outputs)
        raise DecisionError(f'nothing reads the column "{name}", so what it holds would be lost.', next_step=next_step)


def _new_value(cell: Any, old: Any, was_in_a_file: bool) -> Any:
    """The cell in the type of the old value, or MISSING if it is no correction."""
    if isinstance(old, str) and isinstance(cell, str) and not was_in_a_file:
        return MISSING if cell == storable(old) else cell
    is_number = {type(old), type(cell)} <= {int, float}
    if old == cell if is_number and not was_in_a_file else could_become(old, cell):
        return MISSING
    if isinstance(old, str) and isinstance(cell, str) and csv_text.guarded(old) != old:
        return csv_text.unguarded(cell)
    if isinstance(old, str):
        return cell if isinstance(cell, str | None) else as_text(untyped(cell))
    if isinstance(cell, str):
        with suppress(ProjectError):
            cell = jsondoc.load(cell.lower() if isinstance(old, bool) else cell, "the cell")
    if isinstance(cell, str) and isinstance(old, list | dict):
        cell = clean(from_printed(cell), "the cell")
    if same(cell, old):
        return MISSING
    return int(cell) if type(old) is not float and type(cell) is float and cell.is_integer() else cell
