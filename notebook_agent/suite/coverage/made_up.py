"""Made-up values: one that fits a schema, and others near a given one."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from types import CodeType
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.definitions.code import callables

Path = tuple[Any, ...]
_DEEPEST = 8
_TEXTS = {
    "date": "2030-01-31",
    "date-time": "2030-01-31T12:00:00Z",
    "time": "12:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def fitting(rule: Any, whole: Data | None = None, depth: int = 0) -> Any:
    """A small value for a JSON Schema. It may not fit a pattern or a rare keyword, so the caller checks it."""
    if not isinstance(rule, dict) or depth > _DEEPEST:
        return None
    root = whole or rule

    def inner(part: Any) -> Any:
        return fitting(part, root, depth + 1)

    if "const" in rule:
        return rule["const"]
    if listed := rule.get("enum") or rule.get("examples"):
        return listed[0]
    if "$ref" in rule:
        return inner(root.get("$defs", {}).get(rule["$ref"].rpartition("/")[2]))
    if options := rule.get("anyOf") or rule.get("oneOf") or rule.get("allOf"):
        return inner(options[0])
    kind = rule.get("type", "object" if "properties" in rule else "string")
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            return {name: inner(rule.get("properties", {}).get(name, {})) for name in rule.get("required", [])}
        case "array":
            return [inner(rule.get("items", {}))] * min(rule.get("minItems", 1), 100)
        case "integer" | "number":
            least = rule.get("minimum", rule.get("exclusiveMinimum", -math.inf) + 1)
            return min(max(1, least), rule.get("maximum", rule.get("exclusiveMaximum", math.inf) - 1))
        case "string":
            text = _TEXTS.get(rule.get("format", ""), "example")
            return text.ljust(min(rule.get("minLength", 0), 1000), "x")[: rule.get("maxLength")]
    return True if kind == "boolean" else None


def choices(node: Any) -> Iterator[Any]:
    """The values of every enum in a schema."""
    for key, inner in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield from inner if key == "enum" and isinstance(inner, list) else choices(inner)


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each plain value within, and its path. Of a list, only the first item is taken."""
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value[:1]):
            yield from leaves(inner, (*path, key))
    else:
        yield path, value


def others(value: Any) -> tuple[Any, ...]:
    if isinstance(value, bool):
        return (not value,)
    if isinstance(value, int | float):
        return value + 1, value - 1, value / 2
    return ("changed" if value != "changed" else "altered",) if isinstance(value, str) else ()


def changed(value: Any, path: Path, new: Any) -> Any:
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = changed(value[path[0]], path[1:], new)
    return copy


def around(value: Any, hints: Iterable[Any]) -> list[Any]:
    """Values of the same kind to try in its place. `hints` are what it may be compared with."""
    found: list[Any] = []
    if isinstance(value, str):
        found = [hint for hint in hints if isinstance(hint, str)]
    elif type(value) in (int, float):
        numbers = [hint for hint in hints if type(hint) in (int, float) and abs(hint) < math.inf]
        found = [number + step for number in numbers for step in (0, 1, -1)] + [0, -1, 10**6]
    return [each for each in dict.fromkeys([*found, *others(value)]) if each != value]


def constants(functions: Iterable[Callable[..., Any]]) -> list[Any]:
    """The numbers and short texts that these functions spell out, or name as globals."""
    found: list[Any] = []
    for function in map(callables.underlying, functions):
        if isinstance(code := getattr(function, "__code__", None), CodeType):
            for value in (*code.co_consts, *map(getattr(function, "__globals__", {}).get, code.co_names)):
                # A global text may be a secret, and what is found here is printed.
                is_literal = any(value is constant for constant in code.co_consts)
                within = sorted(value, key=repr) if isinstance(value, tuple | frozenset) and is_literal else [value]
                kinds = (int, float, str) if is_literal else (int, float)
                found += [each for each in within if type(each) in kinds and len(str(each)) <= 30]
    return found
