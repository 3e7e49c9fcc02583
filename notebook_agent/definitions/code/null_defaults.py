"""Reads a null as "not given" where a hint such as `town: str = None` has None as its default but not in its type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from notebook_agent.base.values import Data


def without_default_nulls(args: Data, schema: Data) -> Data:
    """The arguments without those nulls, at any depth. The schema is one that pydantic made."""
    models = schema.get("$defs", {})

    def choices(rule: Any, within: tuple[str, ...] = ()) -> Iterator[Data]:
        """The plain schemas that a rule stands for, once its references and unions are opened."""
        if not isinstance(rule, dict):
            return
        if "$ref" in rule:
            if (name := rule["$ref"].removeprefix("#/$defs/")) not in within:
                yield from choices(models.get(name), (*within, name))
        elif branches := rule.get("anyOf") or rule.get("oneOf"):
            for branch in branches:
                yield from choices(branch, within)
        else:
            yield rule

    def means_not_given(rule: Any) -> bool:
        has_null_default = isinstance(rule, dict) and rule.get("default", ...) is None
        return has_null_default and not any(map(_allows_null, choices(rule)))

    def pruned(value: Any, rules: list[Any]) -> Any:
        nodes = [node for rule in rules for node in choices(rule)]
        if nodes and isinstance(value, list):
            return [pruned(item, [_item_rule(node, index) for node in nodes]) for index, item in enumerate(value)]
        if not nodes or not isinstance(value, dict):
            return value
        kept = {}
        for key, item in value.items():
            found = (node.get("properties", {}).get(key, node.get("additionalProperties")) for node in nodes)
            inner = [rule for rule in found if isinstance(rule, dict)]
            if item is not None or not inner or not all(map(means_not_given, inner)):
                kept[key] = pruned(item, inner)
        return kept

    return dict(pruned(args, [schema]))


def _allows_null(node: Data) -> bool:
    if "enum" in node or "const" in node:
        return None in node.get("enum", [node.get("const")])
    kinds = node.get("type", "null")
    return "null" in (kinds if isinstance(kinds, list) else [kinds])


def _item_rule(node: Data, index: int) -> Any:
    listed = node.get("prefixItems", [])
    return listed[index] if index < len(listed) else node.get("items")
