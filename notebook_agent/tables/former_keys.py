"""Keeps a row with its record, where release 2 read the row's key differently from the same file."""

from __future__ import annotations

from collections.abc import Mapping

from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine.safety import keys
from notebook_agent.engine.safety.recognition import value_under
from notebook_agent.runtime.context import Context
from notebook_agent.store import records
from notebook_agent.tables.files.table_files import Read


def restored(table: Read, key: Mapping[str, str], context: Context, pipeline: Pipeline) -> Read:
    """Return the table with each key as it was once read, if the pipeline knows a record by that one.

    Under the new reading, that row would be a new record, and would write again. `key` has the column that supplies
    each of the key's names.
    """
    if not (table.former and key):
        return table
    under_other_keys = {
        keys.joined([value_under(run.values, name) for name in key])
        for run in records.unplaced(context.database, pipeline.names, list(key), ())
    }

    def is_known(former_key: str) -> bool:
        left = records.footprints(context.database, records.RecordId(pipeline.names, former_key))
        return former_key in under_other_keys or any(it.writes and it.pipeline in pipeline.names for it in left)

    rows = list(zip(*(table.typed[column] for column in key.values()), strict=True))
    for at, cells in enumerate(rows):
        former = tuple(table.former.get(cell, cell) for cell in cells)
        if keys.loose(keys.joined(former)) != keys.loose(keys.joined(cells)) and is_known(keys.joined(former)):
            rows[at] = former
    return table.with_columns({column: [cells[n] for cells in rows] for n, column in enumerate(key.values())})
