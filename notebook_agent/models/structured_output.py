"""Which schemas a service can enforce. One that it would refuse, or would narrow, goes into the prompt instead."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from notebook_agent.base import jsondoc
from notebook_agent.base.values import Data, as_text
from notebook_agent.definitions.schemas.schema import rewrite

_MOST_UNIONS, _MOST_OPTIONAL, _MOST_NODES = 16, 24, 5000
_COMBINING = {"anyOf", "oneOf", "allOf"}
# Each of these can allow a field or an item that the enforced form would forbid.
_WIDENING = {"patternProperties", "prefixItems", "additionalItems", "if", "dependentSchemas", "$dynamicRef"}
_STRICT_KEYWORDS = set(
    "type properties required additionalProperties items anyOf enum const $ref $defs title description pattern "
    "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems".split()
)
_STRICT_FORMATS = ("date", "date-time", "time", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_ANNOTATIONS = ("$schema", "$comment", "default", "examples")
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class _Unenforceable(Exception):
    pass


def for_messages(schema: Data) -> Data | None:
    return _for_messages(as_text(schema))


@lru_cache(maxsize=256)
def _for_messages(schema_text: str) -> Data | None:
    from anthropic import transform_schema

    try:
        schema = _with_defs(jsondoc.DECODER.decode(schema_text))
        nodes = _reachable(schema)
        fields = [(name in node.get("required", ()), rule) for node in nodes for name, rule in _fields(node).items()]
        unions = sum(_is_union(rule, schema) for _, rule in fields)
        if unions > _MOST_UNIONS or sum(not required for required, _ in fields) > _MOST_OPTIONAL:
            return None
        return None if any(map(_would_be_narrowed, nodes)) else dict(transform_schema(schema))
    except (_Unenforceable, ValueError, TypeError, KeyError, AttributeError, AssertionError):
        return None


def for_chat_completions(schema: Data) -> Data | None:
    """Return the schema to send to Chat Completions, or None if it is not that of an object.

    It is closed if that lets it be strict. Otherwise it is sent as it is, and the server keeps to it as best it can.
    """
    if schema.get("type") != "object":
        return None
    closed = rewrite(schema, _closed)
    return dict(closed) if _is_strict(closed, _STRICT_KEYWORDS) else schema


def strict_form(schema: Data) -> Data | None:
    """Return the schema as OpenAI enforces it, or None if it cannot.

    It is applied as a request is sent, so it is no part of a reply's key in the cache.
    """
    return _strict_form(as_text(schema))


@lru_cache(maxsize=256)
def _strict_form(schema_text: str) -> Data | None:
    schema = dict(rewrite(_with_defs(jsondoc.DECODER.decode(schema_text)), _tightened))
    return schema if _is_strict(schema, _STRICT_KEYWORDS | {"format"}) else None


def _tightened(node: Data) -> Data:
    """Return a part of a schema closed, with the type of its constants, and without mere annotations."""
    node = {key: rule for key, rule in node.items() if key not in _ANNOTATIONS}
    constants = [node["const"]] if "const" in node else node.get("enum", ())
    if kinds := list(dict.fromkeys(_TYPES.get(type(value), "object") for value in constants)):
        node.setdefault("type", kinds[0] if len(kinds) == 1 else kinds)
    return _closed(node)


def _closed(node: Data) -> Data:
    return ({"additionalProperties": False} if _fields(node) else {}) | node


def _is_strict(schema: Data, keywords: set[str]) -> bool:
    def is_strict(node: Data) -> bool:
        is_closed = node.get("additionalProperties") is False and _fields(node).keys() == set(node.get("required", ()))
        has_type = bool(node.keys() & {"type", "anyOf", "$ref"})
        is_whole = ("items" in node or node.get("type") != "array") and ("$ref" not in node or len(node) == 1)
        is_known = node.keys() <= keywords and node.get("format", "date") in _STRICT_FORMATS
        return is_known and has_type and is_whole and (is_closed or not _is_object(node))

    try:
        return all(map(is_strict, _reachable(schema)))
    except _Unenforceable:
        return False


def _with_defs(schema: Data) -> Data:
    """Return the schema with its `definitions` renamed to `$defs`.

    The SDK knows `$defs` alone, and would leave a reference to draft 7's `definitions` dangling.
    """
    if "definitions" not in schema or "$defs" in schema:
        return schema

    def moved(node: Data) -> Data:
        return node | {"$ref": node["$ref"].replace("#/definitions/", "#/$defs/", 1)} if "$ref" in node else node

    return dict(rewrite({"$defs" if key == "definitions" else key: rule for key, rule in schema.items()}, moved))


def _reachable(root: Data) -> list[Data]:
    """Each schema within, as often as it is used."""

    def walk(node: object, within: tuple[str, ...]) -> Iterator[Data]:
        if not isinstance(node, dict):
            raise _Unenforceable
        yield node
        if reference := node.get("$ref"):
            if reference in within:
                raise _Unenforceable
            yield from walk(_target(node, root), (*within, reference))
        branches = [branch for key in _COMBINING for branch in node.get(key, ())]
        for child in (*_fields(node).values(), *branches, *([node["items"]] if "items" in node else ())):
            yield from walk(child, within)

    found = [node for node, _ in zip(walk(root, ()), range(_MOST_NODES), strict=False)]
    if len(found) == _MOST_NODES:
        raise _Unenforceable
    return found


def _target(node: Data, root: Data) -> object:
    return root.get("$defs", {}).get(node["$ref"].removeprefix("#/$defs/"))


def _fields(node: Data) -> Data:
    return dict(node.get("properties", {}))


def _is_object(node: Data) -> bool:
    return "object" in (node["type"] if isinstance(node.get("type"), list) else [node.get("type")])


def _is_union(rule: Data, root: Data) -> bool:
    if "$ref" in rule and isinstance(target := _target(rule, root), dict):
        return _is_union(target, root)
    return bool(rule.keys() & {"anyOf", "oneOf"}) or isinstance(rule.get("type"), list) or None in rule.get("enum", ())


def _would_be_narrowed(node: Data) -> bool:
    """Whether enforcing this part of a schema would change which values it allows.

    The enforced form closes every object, and keeps only one of a reference, a union and the fields beside them.
    """
    if node.keys() & _WIDENING or "allOf" in node or node.get("additionalProperties", False) is not False:
        return True
    if "$ref" in node or node.keys() & _COMBINING:
        return "properties" in node or len(node.keys() & (_COMBINING | {"$ref"})) > 1
    fields = _fields(node)
    return _is_object(node) and not (fields and fields.keys() >= set(node.get("required", ())))
