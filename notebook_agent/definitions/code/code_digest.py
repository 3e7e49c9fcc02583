"""A hash of what a function does, which comments and layout do not change."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any

from notebook_agent.base import secrets
from notebook_agent.base.values import digest
from notebook_agent.definitions.code import callables


def code_digest(call: Callable[..., Any]) -> str:
    code = _source_digest(callables.underlying(call))
    if not isinstance(inspect.unwrap(call), partial):
        return code
    bound = {name: constant(value) for name, value in callables.bound_arguments(call).items()}
    return digest([code, sorted(bound.items())])


def constant(value: Any) -> Any:
    """A bound value as far as it cannot change. A client or a list counts by its type, and a secret not at all."""
    if isinstance(value, tuple):
        return [constant(item) for item in value]
    if value is None or isinstance(value, str | int | float | Enum | PurePath):
        return ascii(secrets.mask(value, secrets.in_environment()))
    return f"<{type(value).__name__}>"


@lru_cache(maxsize=256)
def _source_digest(call: Callable[..., Any]) -> str:
    import ast

    try:
        source = inspect.getsource(call)
        tree = ast.parse(f"if 1:\n{source}" if source[0] in " \t" else source)
    except (OSError, TypeError, SyntaxError):
        return digest(_bytecode(call.__code__))
    return syntax_digest(tree.body[0].body if isinstance(tree.body[0], ast.If) else tree.body)


def syntax_digest(statements: list[Any]) -> str:
    """Return a digest of the statements' syntax trees. It takes the docstrings out of their functions, in place."""
    import ast

    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return digest(_syntax(statements))


def _syntax(node: Any) -> Any:
    """The tree without its empty fields. Python's own dump and unparse differ from one version to the next."""
    if isinstance(node, list):
        return [_syntax(item) for item in node]
    if not hasattr(node, "_fields"):
        return ascii(node)
    parts = {name: getattr(node, name, None) for name in node._fields}
    return [type(node).__name__, {name: _syntax(part) for name, part in parts.items() if part not in (None, [])}]


def _bytecode(code: Any) -> Any:
    if inspect.iscode(code):
        return [code.co_code.hex(), code.co_names, code.co_varnames, [_bytecode(each) for each in code.co_consts]]
    return sorted(map(repr, code)) if isinstance(code, frozenset) else repr(code)
