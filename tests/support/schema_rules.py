"""The schemas that each service's structured output refuses, by its documentation."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from support.answers import Json

MOST_UNIONS, MOST_OPTIONAL = 16, 24
_UNSUPPORTED = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength"}


def anthropic_faults(schema: Json) -> Iterator[str]:
    unions = optional = 0
    # A definition counts each time that it is used, since the grammar is compiled with references expanded.
    waiting: list[tuple[Json, frozenset[str]]] = [(schema, frozenset("#"))]
    while waiting:
        node, inside = waiting.pop()
        if (reference := node.get("$ref")) in inside:
            yield f"{reference} is recursive"
        elif reference and (target := _resolve(schema, reference)) is not None:
            waiting.append((target, inside | {reference}))
        elif reference:
            yield f"{reference} points at nothing"
        if any("$ref" in part for part in node.get("allOf", [])):
            yield "allOf cannot hold a $ref"
        if _is_open(node):
            yield "an object must set additionalProperties to false"
        yield from (f"{keyword} is not supported" for keyword in sorted(_UNSUPPORTED & node.keys()))
        fields = node.get("properties", {})
        optional += len(fields.keys() - set(node.get("required", [])))
        unions += sum("anyOf" in field or len(_types(field)) > 1 for field in fields.values())
        waiting += [(child, inside) for child in _children(node)]
    if unions > MOST_UNIONS:
        yield f"{unions} fields are nullable or unions, and the limit is {MOST_UNIONS}"
    if optional > MOST_OPTIONAL:
        yield f"{optional} fields are optional, and the limit is {MOST_OPTIONAL}"


def strict_faults(schema: Json) -> Iterator[str]:
    """For a Chat Completions schema that is sent with `strict`."""
    if schema.get("type") != "object":
        yield "the root must be an object"
    waiting = [schema, *schema.get("$defs", {}).values(), *schema.get("definitions", {}).values()]
    while waiting:
        node = waiting.pop()
        if "$ref" in node and _resolve(schema, node["$ref"]) is None:
            yield f"{node['$ref']} points at nothing"
        if _is_open(node):
            yield "an object must set additionalProperties to false"
        if left_out := node.get("properties", {}).keys() - set(node.get("required", [])):
            yield f"required must name every field, and lacks {min(left_out)}"
        waiting += _children(node)


def _types(node: Json) -> list[Any]:
    return node["type"] if isinstance(node.get("type"), list) else [node.get("type")]


def _is_open(node: Json) -> bool:
    return "object" in _types(node) and node.get("additionalProperties") is not False


def _children(node: Json) -> list[Json]:
    branches = [branch for keyword in ("anyOf", "oneOf", "allOf") for branch in node.get(keyword, [])]
    found = [*node.get("properties", {}).values(), node.get("items"), *branches]
    return [child for child in found if isinstance(child, dict)]


def _resolve(schema: Json, reference: str) -> Json | None:
    start, *names = reference.split("/")
    node: Any = schema if start == "#" else None
    for name in names:
        node = node.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node if isinstance(node, dict) else None
