"""Builds the validator that enforces every keyword of a schema, whichever draft the schema declares."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.schemas import formats, jsonschema_import, patterns

jsonschema = jsonschema_import.jsonschema()
Errors = Iterator[Any]
_LATEST = jsonschema.Draft202012Validator.VALIDATORS
_DRAFT_7 = jsonschema.Draft7Validator.VALIDATORS


def draft_of(schema: Data) -> Any:
    latest = jsonschema.Draft202012Validator
    return jsonschema.validators.validator_for(schema, latest) if isinstance(schema.get("$schema"), str) else latest


@cache
def strict(draft: Any, checks_formats: bool) -> Any:
    """The draft's validator class, with the keywords of the other drafts, and with the siblings of a $ref."""
    keywords = _LATEST | {"dependencies": _DRAFT_7["dependencies"]} | draft.VALIDATORS
    if "exclusiveMinimum" not in draft.VALIDATORS:  # Up to draft 4 they are flags, which minimum and maximum read.
        del keywords["exclusiveMinimum"], keywords["exclusiveMaximum"]
    keywords |= {
        "additionalItems": _additional_items,
        "additionalProperties": _additional_properties,
        "contains": _LATEST["contains"],
        "items": _items,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
    }
    if checks_formats:
        keywords["format"] = _format
    return jsonschema.validators.create(
        meta_schema=draft.META_SCHEMA, validators=keywords, type_checker=draft.TYPE_CHECKER, id_of=draft.ID_OF
    )


def _items(validator: Any, rule: Any, value: Any, schema: Data) -> Errors:
    yield from (_DRAFT_7 if isinstance(rule, list) else _LATEST)["items"](validator, rule, value, schema)


def _additional_items(validator: Any, rule: Any, value: Any, schema: Data) -> Errors:
    listed = schema.get("items", schema.get("prefixItems"))
    if isinstance(listed, list):
        yield from _LATEST["items"](validator, rule, value, {"prefixItems": listed})


def _multiple_of(validator: Any, step: Any, value: Any, schema: Data) -> Errors:
    """Yield the errors of `multipleOf`.

    Numbers count as the decimals that were written: in binary, 19.99 is no multiple of 0.01.
    """
    is_finite = type(value) is int or (type(value) is float and math.isfinite(value))
    if not is_finite or Fraction(str(value)) % Fraction(str(step)):
        yield from _LATEST["multipleOf"](validator, step, value, schema)


def _format(validator: Any, name: str, value: Any, schema: Data) -> Errors:
    if isinstance(value, str) and not formats.fits(value, name):
        yield jsonschema.ValidationError(f"{value!r} is not a valid {name}")


def _pattern(validator: Any, pattern: str, value: Any, schema: Data) -> Errors:
    if isinstance(value, str) and not patterns.matcher(pattern)(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, rules: Data, value: Any, schema: Data) -> Errors:
    for pattern, rule in rules.items():
        for key in filter(patterns.matcher(pattern), value if isinstance(value, dict) else ()):
            yield from validator.descend(value[key], rule, path=key, schema_path=pattern)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Data) -> Errors:
    keyed = schema.get("patternProperties", {})
    if isinstance(value, dict) and not all(map(patterns.is_python, keyed)):
        matched = {key: True for key in value if any(patterns.matcher(pattern)(key) for pattern in keyed)}
        schema = {"properties": schema.get("properties", {}) | matched}
    yield from _LATEST["additionalProperties"](validator, rule, value, schema)
