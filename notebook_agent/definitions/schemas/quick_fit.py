"""Accepts the values that plainly fit a schema, in a fraction of the time that jsonschema takes.

It never refuses a value. False means "ask jsonschema", and any keyword that is not known here gives False.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.base.values import Data

Fits = Callable[[Any], bool]

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}
_NUMBERS = _TYPES["number"]
_WITHOUT_EFFECT = {"title", "description", "$comment", "examples", "default"}


def compiled(schema: Any) -> Fits:
    if not isinstance(schema, dict):
        return lambda value: schema is True
    checks = [_keyword(key, rule, schema) for key, rule in schema.items() if key not in _WITHOUT_EFFECT]

    def fits(value: Any) -> bool:
        for check in checks:
            if not check(value):
                return False
        return True

    return fits


def _keyword(key: str, rule: Any, schema: Data) -> Fits:
    match key, rule:
        case "type", str() | list():
            types = {each for name in ([rule] if isinstance(rule, str) else rule) for each in _TYPES.get(str(name), ())}
            return lambda value: type(value) in types
        case "enum", list():
            members = {(type(member), member) for member in rule if type(member) in (str, int)}
            return lambda value: type(value) in (str, int) and (type(value), value) in members
        case "minimum", int() | float():
            return lambda value: type(value) in _NUMBERS and value >= rule
        case "maximum", int() | float():
            return lambda value: type(value) in _NUMBERS and value <= rule
        case "minLength" | "minItems", int():
            return lambda value: type(value) in (str, list) and len(value) >= rule
        case "maxLength" | "maxItems", int():
            return lambda value: type(value) in (str, list) and len(value) <= rule
        case "required", list():
            required = set(rule)
            return lambda value: type(value) is dict and value.keys() >= required
        case "properties", dict():
            return _properties({name: compiled(inner) for name, inner in rule.items()})
        case "additionalProperties", _:
            declared = schema.get("properties", {}).keys()
            return lambda value: type(value) is dict and value.keys() <= declared
        case "items", dict():
            item_fits = compiled(rule)
            return lambda value: type(value) is list and all(map(item_fits, value))
        case "anyOf", list():
            choices = list(map(compiled, rule))
            return lambda value: any(fits(value) for fits in choices)
    return lambda value: False


def _properties(rules: dict[str, Fits]) -> Fits:
    return lambda value: type(value) is dict and all(fits(value[name]) for name, fits in rules.items() if name in value)
