"""A digest of a function together with the helpers and constants that it uses, as they are written.

It is the same in a cell and in a module, and on any machine. A file or a package that the code reads is no part of it.
"""

from __future__ import annotations

import ast
import copy
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from notebook_agent.base import files, limits
from notebook_agent.base.values import digest
from notebook_agent.definitions import callables
from notebook_agent.definitions.code_digest import code_digest, constant, syntax_digest
from notebook_agent.definitions.modules import file_of_module
from notebook_agent.definitions.workspace import Workspace
from notebook_agent.recording.export import cell_code

_Import = ast.Import | ast.ImportFrom
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Sources:
    """The project's code at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self.root, self._folder = workspace.layout.root, workspace.layout.config.parent
        self._namespace = workspace.namespace
        self._modules: dict[Path, list[ast.stmt]] = {}

    def digest(self, call: Callable[..., Any]) -> str:
        reach = _Reach(self)
        reach.add_function(call, is_entry=True)
        return digest(sorted(reach.digests))

    @cached_property
    def cells(self) -> list[cell_code.Statement]:
        return cell_code.statements_run({"_ih": self._namespace.get("_ih", ())})

    def statements(self, module: Path) -> list[ast.stmt]:
        if module not in self._modules:
            raw = files.read_bytes(module, module.name, limits.JSON_BYTES)
            self._modules[module] = []
            with suppress(SyntaxError):  # Importing it reports that.
                self._modules[module] = ast.parse(files.decode(raw, module.name) if b"\0" in raw else raw).body
        return self._modules[module]

    def globals(self, home: Path | None) -> Mapping[str, Any]:
        """As they are in this process."""
        if home is None:
            return self._namespace
        loaded = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
        return next((names for names in loaded if names.get("__file__") == str(home)), {})

    def is_own(self, file: Path) -> bool:
        return file.is_relative_to(self.root) and "site-packages" not in file.parts and file.is_file()

    def module(self, name: str, level: int, importer: Path | None) -> Path | None:
        """The file of a module of the project. None for any other."""
        folder = importer.parents[level - 1] if importer and level else self._folder
        return file_of_module(folder, name) if name else file_of_module(folder.parent, folder.name)


class _Reach:
    """All that one function reaches. A `home` is a module's file, or None for the notebook."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.digests: set[str] = set()
        self._seen: set[object] = set()

    def add_function(self, call: Callable[..., Any], is_entry: bool = False) -> None:
        if not self._is_new(function := callables.underlying(call)) or not isinstance(function, FunctionType):
            return
        if found := self._holder(function.__code__):
            self._add_statement(*found)
        # The holder may be a class or a factory, and have other functions too. A library's source differs by version.
        self.digests.add(code_digest(function) if is_entry and not found else digest(function.__name__))
        held = inspect.getclosurevars(function).nonlocals if found or is_entry else {}
        for name, value in (dict(held) | callables.bound_arguments(call)).items():
            if isinstance(value, FunctionType | partial):
                self.add_function(value)
            else:
                self.digests.add(digest([name, self._held_value(value)]))

    def _held_value(self, value: Any) -> Any:
        if isinstance(value, Path):
            return value.relative_to(self._sources.root).as_posix() if value.is_relative_to(self._sources.root) else ""
        if isinstance(value, set | frozenset):
            return sorted(digest(self._held_value(item)) for item in value)
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else value
            return [self._held_value(item) for item in items]
        return value.pattern if isinstance(value, re.Pattern) and isinstance(value.pattern, str) else constant(value)

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new

    def _holder(self, code: CodeType) -> tuple[ast.stmt, Path | None] | None:
        """The outermost statement around the function. For a lambda that is only passed to a call, it is the lambda."""
        if cell := next((each for each in self._sources.cells if each.holds(code)), None):
            node, home = cell.node, None
        elif self._sources.is_own(home := Path(code.co_filename)):
            around = (it for it in self._sources.statements(home) if _spans(it, code.co_firstlineno))
            if (found := next(around, None)) is None:
                return None
            node = found
        else:
            return None
        if code.co_name == "<lambda>" and not isinstance(node, _Definition):
            lambdas = [it for it in ast.walk(node) if isinstance(it, ast.Lambda) and it.lineno == code.co_firstlineno]
            return ast.Expr(ast.Tuple(list(lambdas), ast.Load())), home
        return node, home

    def _add_statement(self, node: ast.stmt, home: Path | None) -> None:
        if not self._is_new(node):
            return
        self.digests.add(syntax_digest([copy.deepcopy(node)]))
        with suppress(SyntaxError):  # A cell may await outside a function.
            for name in cell_code.names_used(ast.unparse(node)).keys() - {cell_code.gated_by(node)}:
                self._add_name(name, home)
        for inner in ast.walk(node):
            if isinstance(inner, _Import):
                for alias in inner.names:
                    self._add_import(inner, alias, home)

    def _add_name(self, name: str, home: Path | None) -> None:
        if not self._is_new((name, home)):
            return
        bindings = list(self._module_bindings(name, home) if home else self._cell_bindings(name))
        self._add_if_reassigned(name, bindings, home)
        for node in bindings:
            if isinstance(node, _Import):
                for alias in node.names:
                    if name == (alias.asname or alias.name.partition(".")[0]) or alias.name == "*":
                        self._add_import(node, alias, home, name)
            else:
                self._add_statement(node, home)

    def _cell_bindings(self, name: str) -> Iterator[ast.stmt]:
        """In a notebook, only the last assignment counts, and what has changed the value since."""
        for node in (cell.node for cell in self._sources.cells):
            if _sets(node, name):
                yield node
                if name in cell_code.bound_by(node) and not cell_code.changes(node, name):
                    return

    def _module_bindings(self, name: str, home: Path) -> Iterator[ast.stmt]:
        """Each whole statement that sets it while the module is imported, also through a decorator or a call."""
        statements = self._sources.statements(home)
        changers = {it.name for it in statements if isinstance(it, _Definition) and cell_code.changes(it, name)}
        for node in statements:
            calls_changer = changers and any(map(cell_code.names_used(ast.unparse(node)).get, changers))
            if calls_changer or any(_sets(it, name) for it in cell_code.flattened(ast.Module([node], []))):
                yield node

    def _add_if_reassigned(self, name: str, bindings: list[ast.stmt], home: Path | None) -> None:
        """A constant that this process has set to another value. CI will have the one that is written."""
        now = self._sources.globals(home).get(name)
        is_counter = home and any(cell_code.changes(node, name) for node in self._sources.statements(home))
        match bindings:
            case [ast.Assign(value=ast.Constant(value=written))] if isinstance(now, str | int | float):
                self.digests |= {digest([name, constant(now)])} if now != written and not is_counter else set()

    def _add_import(self, node: _Import, alias: ast.alias, home: Path | None, wanted: str = "") -> None:
        module, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
        if whole := self._sources.module(".".join(filter(None, [module, alias.name])), level, home):
            self._add_module(whole)
        elif isinstance(node, ast.ImportFrom) and (origin := self._sources.module(module, level, home)):
            self._add_name(wanted if alias.name == "*" else alias.name, origin)
        elif alias.name != "*":
            self.digests.add(digest([module, alias.name, alias.asname]))

    def _add_module(self, module: Path) -> None:
        for node in self._sources.statements(module):
            if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
                self._add_statement(node, module)


def _sets(node: ast.stmt, name: str) -> bool:
    if isinstance(node, _Definition):  # As `@name.register` does.
        marks = (ast.unparse(each) for each in node.decorator_list)
        is_changed = any(mark.startswith(f"{name}.register") for mark in marks)
    else:
        is_changed = cell_code.changes(node, name)
    return is_changed or not cell_code.bound_by(node).isdisjoint((name, "*"))


def _spans(node: ast.stmt, line: int) -> bool:
    return cell_code.first_line(node) <= line <= (node.end_lineno or 0)
