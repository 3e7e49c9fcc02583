"""The labels of an `enum`, taken from a column or an array."""

from __future__ import annotations

from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean, dumps


def from_column(column: Any) -> list[Any]:
    """Each label once, in the order in which they first appear. A missing or blank cell is no label."""
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    source: Any = (
        categories if hasattr(categories, "tolist") else column
    )  # A category that no row has is still a label.
    cells = source.tolist() if hasattr(source, "tolist") else source.to_list()
    if not isinstance(cells, list) or any(isinstance(cell, list | tuple | dict) for cell in cells):
        raise Unfit("enum takes one column of labels. Choose one, or flatten it")
    # A column of whole numbers becomes floats as soon as it has a gap.
    plain = (int(cell) if type(cell) is float and cell.is_integer() else cell for cell in clean(cells, "enum"))
    labels = {dumps(cell): cell for cell in plain if cell is not None and str(cell).strip()}
    if not labels:
        raise Unfit("enum has no labels, because its column is empty or holds only missing values")
    return list(labels.values())


def listed(schema: Any, depth: int = 0) -> Any:
    """The schema, in either form, with a list for each `enum` that is a column or an array."""
    if depth > limits.NESTING:  # `clean` reports a schema that holds itself.
        return schema
    if isinstance(schema, list):
        return [listed(item, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: from_column(rule) if key == "enum" and _is_column(rule) else listed(rule, depth + 1)
        for key, rule in schema.items()
    }


def _is_column(value: Any) -> bool:
    return hasattr(value, "tolist") or hasattr(value, "to_list")
