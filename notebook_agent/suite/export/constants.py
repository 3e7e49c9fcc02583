"""Decides whether an assignment in a cell gives the same value in a module, with no file, network or person."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import os
from collections.abc import Mapping
from enum import Enum
from functools import partial
from typing import Any

_HARMLESS = {
    "builtins": "bool dict float frozenset int len list max min range round set sorted str sum tuple zip",
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "functools": "partial",
    "logging": "getLogger",
    "notebook_agent": "action tool",
    "os": "getenv",
    "pathlib": "Path PurePath PurePosixPath",
    "pydantic": "ConfigDict Field StringConstraints",
    "re": "compile",
    "textwrap": "dedent",
    "typing": "NewType TypeVar",
    "zoneinfo": "ZoneInfo",
}


def expression_for(name: str, node: ast.stmt) -> ast.expr | None:
    """What the statement assigns to the name, in `a, b = 1, 2` too."""
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return None
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        pairs = [(target, node.value)]
        if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            pairs = list(zip(target.elts, node.value.elts, strict=False))
        for each, value in pairs:
            if isinstance(each, ast.Name) and each.id == name:
                return value
    return None


def evaluate(node: ast.expr, namespace: Mapping[str, Any]) -> Any:
    return eval(compile(ast.Expression(node), "<cell>", "eval", dont_inherit=True), dict(namespace))


def unrepeatable_part(node: ast.AST, namespace: Mapping[str, Any]) -> str | None:
    """The first part of the expression that an import must not repeat, such as `pd.read_csv(…)`."""
    if isinstance(node, ast.Lambda):
        return None
    if isinstance(node, ast.Subscript) and ast.unparse(node.value).endswith("environ"):
        return "os.environ[…]"
    if isinstance(node, ast.Await):
        return "await"
    for child in ast.iter_child_nodes(node):
        if part := unrepeatable_part(child, namespace):
            return part
    if isinstance(node, ast.Call) and not _is_harmless(node.func, namespace):
        called = ast.unparse(node.func)
        return f"{called if called.replace('.', '').isidentifier() else getattr(node.func, 'attr', 'a call')}(…)"
    return None


def _is_harmless(function: ast.expr, namespace: Mapping[str, Any]) -> bool:
    try:
        called = evaluate(function, namespace)
    except Exception:
        return False
    called = called.func if isinstance(called, partial) else called
    name, owner = getattr(called, "__name__", ""), getattr(called, "__self__", None)
    if isinstance(owner, str) or (
        name in ("get", "items", "keys", "values") and type(owner) in (dict, type(os.environ))
    ):
        return True
    if isinstance(called, type) and called.__module__ == "__main__":
        is_record = dataclasses.is_dataclass(called) or hasattr(called, "model_fields")
        return (is_record and not hasattr(called, "__post_init__")) or issubclass(called, Enum | tuple)
    package = str(getattr(called, "__module__", "")).partition(".")[0]
    return name in _HARMLESS.get(package, "").split() or (package, name) == ("notebook_agent", "_marked")


def is_alike(one: Any, other: Any) -> bool:
    """Equal, where two functions or types that the same code made count as equal."""
    if type(one).__name__ != type(other).__name__:
        return False
    if isinstance(one, partial):
        return is_alike([one.func, one.args, one.keywords], [other.func, other.args, other.keywords])
    if isinstance(one, dict):
        return is_alike(list(one.items()), list(other.items()))
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(is_alike, one, other))
    if inspect.isfunction(one) or isinstance(one, type):
        return bool(one.__name__ == other.__name__)
    return repr(one) == repr(other) or (one == other) is True
