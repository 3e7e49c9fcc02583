"""Dates and decimals are text in a reply. In a workbook they become cells that can be sorted and summed."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date
from typing import Any

import pandas as pd

from notebook_agent.base.values import Data
from notebook_agent.tables import result_frame
from notebook_agent.tables.mapper import Mapper

_DECIMAL, _DIGITS_HELD = re.compile(r"-?[0-9]+(\.[0-9]+)?"), 15


def with_typed_outputs(frame: pd.DataFrame, mapper: Mapper) -> pd.DataFrame:
    typed = frame.copy()
    for field, rule in result_frame.output_fields(mapper).items():
        branches = _branches(rule)
        is_date = any(branch.get("format") == "date" for branch in branches)
        is_decimal = all(any(branch.get("type") == kind for branch in branches) for kind in ("number", "string"))
        for prefix in (result_frame.OUTPUT, result_frame.MODEL_OUTPUT) if is_date or is_decimal else ():
            if (name := result_frame.column_name(mapper.table, f"{prefix}.{field}")) in typed:
                typed[name] = typed[name].astype(object).map(_as_date if is_date else _as_number)
    return typed


def _branches(rule: Any) -> list[Data]:
    """Return the alternatives of a schema's `anyOf`, or the schema alone. A schema may also be just `true`."""
    return [each for each in rule.get("anyOf", [rule]) if isinstance(each, dict)] if isinstance(rule, dict) else []


def _as_date(cell: Any) -> Any:
    with suppress(TypeError, ValueError):
        return date.fromisoformat(cell)
    return cell


def _as_number(cell: Any) -> Any:
    """Return decimal text as a float, and any other cell as it is.

    It stays text if a spreadsheet would lose a digit of it, or a leading zero.
    """
    is_decimal = isinstance(cell, str) and _DECIMAL.fullmatch(cell) and not re.match(r"-?0[0-9]", cell)
    return float(cell) if is_decimal and sum(map(str.isdigit, cell)) <= _DIGITS_HELD else cell
