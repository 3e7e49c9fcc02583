"""Reads Python source: the cells that have run, and the names that a statement binds and uses."""

from __future__ import annotations

import ast
import dis
import inspect
import linecache
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

Def = ast.FunctionDef | ast.AsyncFunctionDef
_MUTATORS = {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "sort", "update"}


@dataclass(frozen=True)
class Statement:
    """A statement outside any function or class, and the cell that it is in."""

    node: ast.stmt
    file: str
    lines: tuple[str, ...]

    @property
    def text(self) -> str:
        """The statement's source.

        It is as it was typed, with its comments, unless it shares a line or cannot be unindented.
        """
        typed = "".join(self.lines[first_line(self.node) - 1 : self.node.end_lineno]).rstrip() + "\n"
        for text in (typed, textwrap.dedent(typed)):
            with suppress(SyntaxError):
                if list(map(ast.dump, ast.parse(text).body)) == [ast.dump(self.node)]:
                    return text
        return ast.unparse(self.node) + "\n"

    def holds(self, code: CodeType) -> bool:
        last = self.node.end_lineno or 0
        return code.co_filename == self.file and first_line(self.node) <= code.co_firstlineno <= last


def first_line(node: ast.stmt) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def statements_run(namespace: Mapping[str, Any]) -> list[Statement]:
    """The statements of every cell, the last run first. A script counts as one cell."""
    # IPython's history knows the order, but nbval turns it off. The line cache has each cell either way.
    turn = {str(source).strip(): n for n, source in enumerate(namespace.get("_ih", ()))}
    names = [name for name in list(linecache.cache) if "ipykernel_" in name or name.startswith("<ipython-input")]
    if isinstance(script := namespace.get("__file__"), str):
        names.insert(0, script)
    found: list[Statement] = []
    for name in sorted(names, key=lambda name: turn.get("".join(linecache.getlines(name)).strip(), -1)):
        found += _statements_of(name, tuple(linecache.getlines(name)))
    return found[::-1]


@lru_cache(maxsize=4096)
def _statements_of(cell: str, lines: tuple[str, ...]) -> list[Statement]:
    try:
        return [Statement(node, cell, lines) for node in flattened(ast.parse("".join(lines)))]
    except (SyntaxError, ValueError):
        return []


def flattened(parent: ast.AST) -> Iterator[ast.stmt]:
    """The statements of a module, with those under `if`, `try`, `with` and loops in the place of their block."""
    for node in ast.iter_child_nodes(parent):
        if isinstance(node, Def | ast.ClassDef):
            yield node
        elif hasattr(node, "body") or isinstance(node, ast.Match):
            yield from flattened(node)
        elif isinstance(node, ast.stmt):
            yield node


def bound_by(node: ast.stmt) -> set[str]:
    if isinstance(node, Def | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in node.names}
    targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", ast.Pass())]
    names = (each for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def single_imports(node: ast.stmt) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, and a line that imports it alone."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        start = "" if isinstance(node, ast.Import) else f"from {'.' * node.level}{node.module or ''} "
        for alias in node.names:
            yield alias.asname or alias.name.partition(".")[0], f"{start}import {ast.unparse(alias)}\n"


def gated_by(node: ast.stmt) -> str | None:
    """The tool of `@tool.gate` or of `tool.gate(check)`."""
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    for each in [node.value.func] if is_call else getattr(node, "decorator_list", ()):  # type: ignore[attr-defined]
        match each:
            case ast.Attribute(value=ast.Name(id=tool), attr="gate"):
                return tool
    return None


def names_used(text: str) -> dict[str, bool]:
    """The global names that the code reads, and whether each is needed as soon as the module is imported."""
    used: dict[str, bool] = {}

    def read(code: CodeType, is_at_import: bool) -> None:
        stored = {"__name__", "__annotations__"}
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME":
                stored.add(step.argval)
            elif step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS") and step.argval not in stored:
                used[step.argval] = used.get(step.argval, False) or is_at_import
        for inner in filter(inspect.iscode, code.co_consts):
            read(inner, is_at_import and not inner.co_flags & inspect.CO_OPTIMIZED)

    read(compile(text, "<cell>", "exec", dont_inherit=True), True)
    return used


def quoted_types(text: str) -> Iterator[str]:
    """The names inside annotations such as `list["Order"]`."""

    def inside(node: ast.AST, is_quoted: bool) -> Iterator[str]:
        match node:
            case ast.Name(id=name) if is_quoted:
                yield name
            case ast.Constant(value=str(quoted)):
                with suppress(SyntaxError, ValueError):
                    yield from inside(ast.parse(quoted, mode="eval"), True)
            case ast.Subscript(value=outer) if ast.unparse(outer).endswith("Literal"):
                yield from inside(outer, is_quoted)
            case ast.Call() if not is_quoted:
                pass
            case _:
                for child in ast.iter_child_nodes(node):
                    yield from inside(child, is_quoted)

    for node in ast.walk(ast.parse(text)):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from inside(annotation, False)


def changes(statement: ast.stmt, name: str) -> bool:
    """Whether the code alters what a global holds, as `sent.append(x)`, `seen[k] = v` and `global count` do."""
    for node in ast.walk(statement):
        match node:
            case ast.Global(names=names) if name in names:
                return True
            case ast.AugAssign(target=target) if node is statement:
                pass
            case (
                ast.Subscript(value=target, ctx=ast.Store() | ast.Del()) | ast.Attribute(value=target, ctx=ast.Store())
            ):
                pass
            case ast.Call(func=ast.Attribute(value=target, attr=method)) if method in _MUTATORS:
                pass
            case _:
                continue
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name) and target.id == name:
            return True
    return False
