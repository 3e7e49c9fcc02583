"""A shortcut that proves a value fits a plain schema without importing jsonschema.

Importing jsonschema takes as long as a whole cold test. The shortcut only ever says "fits": each
value that it doubts, and each schema that it does not fully understand, goes to jsonschema.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Check = Callable[[Any], bool]
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,),
    "null": (type(None),), "array": (list,), "object": (dict,),
}  # fmt: skip


def compile_check(schema: Any) -> Check | None:
    if not isinstance(schema, dict):
        return None
    checks = []
    for keyword, rule in schema.items():
        if keyword == "default" or (keyword in ("title", "description") and isinstance(rule, str)):
            continue
        if (check := _keyword(keyword, rule, schema)) is None:
            return None
        checks.append(check)
    if len(checks) == 1:
        return checks[0]

    def fits(value: Any) -> bool:
        for check in checks:
            if not check(value):
                return False
        return True

    return fits


def _keyword(keyword: str, rule: Any, schema: dict[str, Any]) -> Check | None:
    is_number, is_size = type(rule) in (int, float), type(rule) is int and rule >= 0
    match keyword:
        case "type" if isinstance(rule, str) and rule in _TYPES:
            kinds = _TYPES[rule]
            return lambda value: type(value) in kinds
        case "minimum" if is_number:
            return lambda value: type(value) in (int, float) and value >= rule
        case "maximum" if is_number:
            return lambda value: type(value) in (int, float) and value <= rule
        case "minLength" | "minItems" if is_size:
            return lambda value: type(value) in (str, list) and len(value) >= rule
        case "maxLength" | "maxItems" if is_size:
            return lambda value: type(value) in (str, list) and len(value) <= rule
        case "enum" if isinstance(rule, list) and all(type(item) in (str, int) for item in rule):
            choices = frozenset(rule)
            return lambda value: type(value) in (str, int) and value in choices
        case "required" if isinstance(rule, list) and all(type(item) is str for item in rule):
            needed = frozenset(rule)
            return (lambda value: type(value) is dict and value.keys() >= needed) if len(needed) == len(rule) else None
        case "additionalProperties" if type(rule) is bool and isinstance(schema.get("properties"), dict):
            known = frozenset(schema["properties"])
            return lambda value: type(value) is dict and (rule or value.keys() <= known)
        case "items" if each := compile_check(rule):
            return lambda value: type(value) is list and all(map(each, value))
        case "properties" if isinstance(rule, dict):
            return _properties(rule)
    return None


def _properties(rule: dict[str, Any]) -> Check | None:
    fields = [(name, check) for name, inner in rule.items() if (check := compile_check(inner))]

    def fits(value: Any) -> bool:
        if type(value) is not dict:
            return False
        for name, check in fields:
            if name in value and not check(value[name]):
                return False
        return True

    return fits if len(fields) == len(rule) else None
