"""The further sheets of a result workbook: a line for each item of a list, after the key of its row."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from notebook_agent.base.values import Data, brief
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.steps import ModelStep, Pipeline
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables import typed_outputs
from notebook_agent.tables.cells import listed
from notebook_agent.tables.files.table_files import FIRST_SHEET
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.result_frame import OUTPUT, column_name

_NAME = re.compile(r"(?!'|\s*\Z)[^][:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]{1,31}(?<!')")
_RESERVED = (FIRST_SHEET.casefold(), "history")  # Excel keeps the second for itself.


def refuse_bad_names(sheets: object) -> None:
    """Raise unless `sheets` maps names that a workbook can hold to texts."""
    if not (isinstance(sheets, Mapping) and all(isinstance(it, str) for pair in sheets.items() for it in pair)):
        raise UsageError(f'sheets takes a name for each list, as in {{"Lines": "ai_output.lines"}}, not {sheets!r}.')
    taken = set(_RESERVED)
    for name in sheets:
        if not _NAME.fullmatch(name):
            next_step = "Use 1 to 31 characters, with none of [ ] : * ? / \\ and no apostrophe at either end."
            raise UsageError(f'a sheet cannot be named "{name}".', next_step=next_step)
        if name.casefold() in taken:
            raise UsageError(f'the name "{name}" is taken in the workbook.', next_step="Give that sheet another.")
        taken.add(name.casefold())


def refuse_bad_paths(sheets: Mapping[str, str], pipeline: Pipeline, table: pd.DataFrame) -> None:
    """Raise if the schemas of the replies say that a path is no list. This can be told before any row runs."""
    schemas = [step.schema.json if step.schema else {"type": "string"} for step in pipeline.steps_of(ModelStep)]
    for name, path in sheets.items():
        first, *fields = path.split(".")
        if first == OUTPUT and schemas and _column_of(path, table) is None:
            if not any(_may_be_list(schema, fields) for schema in schemas):
                known = [[field] for schema in schemas for field in schema.get("properties", {})]
                lists = [f"{OUTPUT}.{it[0]}" for it in known if any(_may_be_list(each, it) for each in schemas)]
                raise UsageError(f'the sheet "{name}": the reply has no list "{path}".', next_step=suggest(path, lists))


def _may_be_list(schema: Data, fields: list[str]) -> bool:
    rules = typed_outputs.branches(schema, schema)
    for field in fields:
        if any("properties" not in rule and _allows(rule, "object") for rule in rules):
            return True
        rules = typed_outputs.branches(typed_outputs.field_rule(rules, field), schema)
    return any(_allows(rule, "array") for rule in rules)


def _allows(rule: Data, kind: str) -> bool:
    named = rule.get("type", kind)
    return kind in named if isinstance(named, list) else bool(named == kind)


def _column_of(path: str, frame: pd.DataFrame) -> str | None:
    """The column that the path names, or that holds the mapping into which it leads."""
    names = (name for name in frame.columns if isinstance(name, str) and f"{path}.".startswith(f"{name}."))
    return max(names, key=len, default=None)


def build(sheets: Mapping[str, str], frame: pd.DataFrame, mapper: Mapper) -> dict[str, pd.DataFrame]:
    """Return the table of each sheet. Only completed rows count, since nothing in a line says that it was skipped."""
    if not sheets:
        return {}
    completed = frame[(frame[column_name(mapper.table, "status")] == "completed").to_numpy(dtype=bool)]
    key_columns = list(mapper.key_columns) or [column_name(mapper.table, "run_id")]
    keys = completed.reset_index()[key_columns] if set(key_columns) - set(frame.columns) else completed[key_columns]
    tables = {name: _sheet(name, path, completed, keys) for name, path in sheets.items()}
    if left_out := len(frame) - len(completed):
        where = " or ".join(f'"{name}"' for name in sheets)
        environment.say(f"No line of {where} is from the {count(left_out, 'row')} that did not complete.")
    return tables


def _sheet(name: str, path: str, completed: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    lines = [
        (key, item if isinstance(item, dict) else {path.rpartition(".")[2]: item})
        for key, items in zip(keys.itertuples(index=False, name=None), _lists(name, path, completed), strict=True)
        for item in items
    ]
    fields = list(dict.fromkeys(field for _, item in lines for field in item))
    header = [*keys.columns, *(f"{path}.{field}" if field in keys.columns else field for field in fields)]
    return pd.DataFrame([[*key, *map(item.get, fields)] for key, item in lines], columns=header, dtype=object)


def _lists(name: str, path: str, completed: pd.DataFrame) -> list[list[Any]]:
    """Each row's list at the path. An empty cell is an empty list."""
    if completed.empty:  # A step's value has no column until a row has reached it.
        return []
    if (column := _column_of(path, completed)) is None:
        next_step = suggest(path, [str(each) for each in completed.columns])
        raise UsageError(f'the sheet "{name}": the results have no column "{path}".', next_step=next_step)
    fields, found, is_anywhere = path.removeprefix(column).split(".")[1:], [], False
    for label, cell in completed[column].items():
        for field in fields:
            cell = cell.get(field) if isinstance(cell, dict) else cell
        cell = cell.to_dict("records") if isinstance(cell, pd.DataFrame) else listed(cell)
        if not isinstance(cell, list) and pd.isna(cell) is not True:
            cause = f'the sheet "{name}": "{path}" is no list in the row {label}, but {brief(str(cell), 60)}.'
            raise UsageError(cause, next_step="Name a column of lists.")
        is_anywhere |= isinstance(cell, list)
        found.append(cell if isinstance(cell, list) else [])
    if fields and not is_anywhere:
        raise UsageError(f'the sheet "{name}": no row has a list "{path}".', next_step="Check its name.")
    return found
