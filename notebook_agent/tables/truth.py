"""Reads the right answers for the rows of a table."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

import pandas as pd

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import MISSING, clean, dumps, lookup
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.engine.safety.keys import content_key
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import columns, label_frames, labelled_rows, rows
from notebook_agent.tables.cells import listed
from notebook_agent.tables.mapper import Mapper


def column_of(table: pd.DataFrame, truth: Any) -> Any:
    """The name of the table's column that holds these labels, or None."""
    if isinstance(truth, pd.Series):
        is_copy = truth.name in table.columns and truth.equals(table[truth.name])
        return truth.name if is_copy else None
    if isinstance(truth, str):
        return column_for(truth, [name for name in table.columns if isinstance(name, str)]) or truth
    return truth if pd.api.types.is_scalar(truth) else None


def label_field(subject: Pipeline | Agent) -> str | None:
    """The field that a review queue offers as the label: the first with choices, or else the first boolean."""
    schemas = [] if isinstance(subject, Agent) else [step.schema for step in subject.steps_of(AiStep)]
    if not (schemas and (schema := schemas[-1])):
        return None
    parts = {name: schema.part(name) for name in schema.json.get("properties", {})}
    flags = (name for name, part in parts.items() if part.json.get("type") == "boolean")
    return next((name for name, part in parts.items() if part.choices or "enum_from" in part.json), None) or next(
        flags, None
    )


def reviewed_field(truth: Any, subject: Pipeline | Agent) -> str | None:
    """Return the field that counts where `truth` has whole outputs, as a batch and a frame of labels have, or None."""
    if isinstance(truth, Mapper):
        return label_field(truth.pipeline)
    if not isinstance(truth, pd.DataFrame):
        return None
    fields, offered = list(label_frames.label_columns(truth, subject)), label_field(subject)
    return (fields[0] or None) if len(fields) == 1 else offered if offered in fields else None


def labels(
    table: pd.DataFrame, truth: Any, field: str | None, subjects: Sequence[Pipeline | Agent], key: Any = None
) -> list[Any]:
    """Return a label, or None, for each row of the table, which the subjects are given under this key.

    `truth` names a column, or is a Series, an array, a frame of labels, or a batch that was reviewed.
    """
    if isinstance(truth, Mapper | pd.DataFrame):
        outputs = _from_review(table, truth) if isinstance(truth, Mapper) else _from_frame(table, truth, subjects, key)
        field = (field or reviewed_field(truth, subjects[0]) or "").removeprefix("ai_output.")
        return [_part(output, field) for output in outputs]
    found = [None if isinstance(label, str) and not label.strip() else label for label in _given(table, truth)]
    if len(found) != len(table) or all(label is None for label in found):
        known = sum(label is not None for label in found)
        raise UsageError(
            f"truth has {count(known, 'label')} for {count(len(table), 'row')}.",
            next_step="Fill some in." if len(found) == len(table) else "Give one for each row. Some may be empty.",
        )
    name = column_of(table, truth)
    return _where_reviewed(table, name, found) if isinstance(name, str) and columns.is_output(name) else found


def _part(output: Any, field: str) -> Any:
    found = lookup(output, field) if field and isinstance(output, dict) else output
    return None if found is MISSING else found


def _without_sets(cell: Any, depth: int = 0) -> Any:
    """Return the label with a list for each set. `clean` reports one that holds itself."""
    if isinstance(cell, set | frozenset):
        return sorted(clean(list(cell), "truth"), key=dumps)
    if isinstance(cell, dict) and depth < limits.NESTING:
        return {name: _without_sets(item, depth + 1) for name, item in cell.items()}
    if isinstance(cell, list) and depth < limits.NESTING:
        return [_without_sets(item, depth + 1) for item in cell]
    return cell


def _given(table: pd.DataFrame, truth: Any) -> list[Any]:
    if pd.api.types.is_scalar(truth):
        truth = column_of(table, truth)
        if truth not in table.columns:
            hint = suggest(truth, map(str, table.columns))
            raise UsageError(f'truth: the input has no column "{truth}".', next_step=hint)
        truth = table[truth]
    if isinstance(truth, pd.Series) and not truth.index.equals(table.index):
        if not (truth.index.is_unique and table.index.isin(truth.index).all()):
            raise UsageError(
                "truth must have a label for each label of the input's index.", next_step="Align it with the input."
            )
        truth = truth.reindex(table.index)
    try:
        return list(clean([_without_sets(listed(cell)) for cell in listed(truth)], "truth"))
    except (Unfit, TypeError) as error:
        raise UsageError(f"truth takes the name of a column, or one label for each row: {error}.") from None


def _where_reviewed(table: pd.DataFrame, name: str, found: list[Any]) -> list[Any]:
    """Keep only the labels of reviewed rows, or warn if the table does not say which those are.

    In a batch's frame, a row that nobody looked at holds only what a model said.
    """
    if "reviewed" not in table.columns:
        environment.say(
            f'"{name}" holds a model\'s answers. To count only those that a person confirmed, give truth=batch.'
        )
        return found
    return [label if is_reviewed else None for label, is_reviewed in zip(found, table["reviewed"].notna(), strict=True)]


def _from_frame(table: pd.DataFrame, frame: pd.DataFrame, subjects: Sequence[Pipeline | Agent], key: Any) -> list[Any]:
    first = subjects[0]
    known = label_frames.read(frame, first, rows.key_columns(key))
    found = label_frames.joined(rows.read(table, key, None if isinstance(first, Agent) else first), known, subjects)
    if all(label is None for label in found):
        raise UsageError(
            f"truth has {count(len(known), 'label')}, and none is for a row of this table as it is now.",
            next_step="A label needs its row's key, and the values that the prompt reads. Check both, and key=.",
        )
    return found


def _of_rows(batch: Mapper) -> list[Any]:
    """Return the label of each row of the batch, or None. Live, it may have been made in any run of the record."""
    own = labelled_rows.confirmed_outputs(batch)
    if not batch.live:
        return own
    of_records = label_frames.stored_for(batch.context, batch.pipeline, batch.rows)
    return [of_run if label is None else label for label, of_run in zip(of_records, own, strict=True)]


def _from_review(table: pd.DataFrame, batch: Mapper) -> list[Any]:
    """Return, for each row of the table, the output that a person confirmed in the batch, or None.

    Rows are matched by the columns that both tables have, since two tables can have one index by chance.
    """
    shared = {str(name) for name in table.columns} & {str(name) for name in batch.table.columns}

    def content(row: rows.Row) -> str:
        return content_key({name: value for name, value in row.by_column().items() if name in shared})

    confirmed: dict[str, deque[Any]] = defaultdict(deque)
    for row, output in zip(batch.rows, _of_rows(batch), strict=True):
        confirmed[content(row)].append(output)
    waiting = [confirmed[content(row)] for row in rows.read(table)] if shared else []
    found = [outputs.popleft() if outputs else None for outputs in waiting]
    if all(label is None for label in found):
        raise UsageError(
            "truth: nobody has confirmed or corrected any of these rows in that batch.",
            next_step="Label some with batch.label(), or in batch.review().",
        )
    return found
