"""Reads the right answers for the rows of a table."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import clean
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.engine.safety.keys import content_key
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import columns, labelled_rows, rows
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


def label_field(pipeline: Pipeline) -> str | None:
    """The field that a review queue offers as the label: the first with choices, or else the first boolean."""
    schemas = [step.schema for step in pipeline.steps_of(AiStep)]
    if not (schemas and (schema := schemas[-1])):
        return None
    parts = {name: schema.part(name) for name in schema.json.get("properties", {})}
    flags = (name for name, part in parts.items() if part.json.get("type") == "boolean")
    return next((name for name, part in parts.items() if part.choices), None) or next(flags, None)


def labels(table: pd.DataFrame, truth: Any, field: str | None) -> list[Any]:
    """Return a label, or None, for each row of the table.

    `truth` names a column, or is a Series, an array, or a batch that was reviewed.
    """
    if isinstance(truth, Mapper):
        outputs = _from_review(table, truth)  # Of each, only one field is the label.
        field = (field or label_field(truth.pipeline) or "").removeprefix("ai_output.")
        return [output.get(field) if field and isinstance(output, dict) else output for output in outputs]
    found = [None if isinstance(label, str) and not label.strip() else label for label in _given(table, truth)]
    if len(found) != len(table) or all(label is None for label in found):
        known = sum(label is not None for label in found)
        raise UsageError(
            f"truth has {count(known, 'label')} for {count(len(table), 'row')}.",
            next_step="Fill some in." if len(found) == len(table) else "Give one for each row. Some may be empty.",
        )
    name = column_of(table, truth)
    return _where_reviewed(table, name, found) if isinstance(name, str) and columns.is_output(name) else found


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
        if isinstance(truth, pd.DataFrame):
            raise TypeError("this is several columns")
        return list(clean([listed(cell) for cell in listed(truth)], "truth"))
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


def _from_review(table: pd.DataFrame, batch: Mapper) -> list[Any]:
    """Return, for each row of the table, the output that a person confirmed in the batch, or None.

    Rows are matched by the columns that both tables have, since two tables can have one index by chance.
    """
    shared = {str(name) for name in table.columns} & {str(name) for name in batch.table.columns}

    def content(row: rows.Row) -> str:
        return content_key({name: value for name, value in row.by_column().items() if name in shared})

    confirmed: dict[str, deque[Any]] = defaultdict(deque)
    for row, output in zip(batch.rows, labelled_rows.confirmed_outputs(batch), strict=True):
        confirmed[content(row)].append(output)
    waiting = [confirmed[content(row)] for row in rows.read(table)] if shared else []
    found = [outputs.popleft() if outputs else None for outputs in waiting]
    if all(label is None for label in found):
        raise UsageError(
            "truth: nobody has confirmed or corrected any of these rows in that batch.",
            next_step="Label some in batch.review(), and press Send.",
        )
    return found
