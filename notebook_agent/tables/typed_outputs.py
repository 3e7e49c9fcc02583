"""Decimals and dates are text in run data. For a frame, they get their own types back, and can be sorted and summed."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from decimal import Decimal, InvalidOperation
from typing import Any

import pandas as pd

from notebook_agent.base.values import Data, lookup
from notebook_agent.definitions.steps import AiStep, Pipeline, Step


def schema_of(pipeline: Pipeline, step: str) -> Data | None:
    """The schema that tells the decimals and dates of a step's reply, if the step has a pydantic model."""
    return pydantic_schema(pipeline.step(step)) if step in pipeline.index else None


def pydantic_schema(step: Step) -> Data | None:
    return step.reply_type.schema_with_decimals if isinstance(step, AiStep) and step.reply_type else None


def branches(rule: Any, root: Data) -> list[Data]:
    """The alternatives that a part of the schema `root` allows, seen through `$ref`, `anyOf` and the like."""
    found: list[Data] = []
    seen, pending = set(), [rule]
    while pending:
        if not isinstance(part := pending.pop(), dict) or id(part) in seen:
            continue
        seen.add(id(part))
        if "$ref" in part:
            pending.append(lookup(root, str(part["$ref"]).removeprefix("#/").replace("/", ".")))
        elif alternatives := [*part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())]:
            pending += alternatives
            found += [part] if "type" in part or "properties" in part else []
        else:
            found.append(part)
    return found


def field_rule(rules: list[Data], name: str) -> Data:
    """What these alternatives say of one field of a mapping."""
    return {"anyOf": [rule.get("properties", {}).get(name, rule.get("additionalProperties")) for rule in rules]}


def typed(value: Any, schema: Data) -> Any:
    """Return a copy of the value with a `Decimal` or a `date` wherever the schema has that format."""
    return typed_part(value, schema, schema)


def typed_column(cells: pd.Series[Any], schema: Data) -> pd.Series[Any]:
    return pd.Series([typed(cell, schema) for cell in cells], index=cells.index, dtype=object)


def typed_part(value: Any, rule: Any, root: Data) -> Any:
    rules = branches(rule, root)
    if isinstance(value, dict):
        return {name: typed_part(item, field_rule(rules, name), root) for name, item in value.items()}
    if isinstance(value, list):
        return [typed_part(item, item_rule(rules, at), root) for at, item in enumerate(value)]
    # Where plain text or a plain number is allowed too, the value may be just that.
    kinds = ("string",) if isinstance(value, str) else ("string", "number", "integer")
    formats = {each.get("format") for each in rules if each.get("type") in kinds}
    with suppress(ValueError, InvalidOperation):  # A refused reply may hold anything.
        if formats == {"date"} and isinstance(value, str) and (day := date.fromisoformat(value)).isoformat() == value:
            return day
        if formats == {"decimal"} and type(value) in (str, int, float):
            number = Decimal(str(value))
            return number if number.is_finite() and str(number) == str(value) else value
    return value


def item_rule(rules: list[Data], at: int) -> Data:
    return {"anyOf": [(rule.get("prefixItems", [])[at:] or [rule.get("items")])[0] for rule in rules]}
