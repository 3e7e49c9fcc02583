"""A digest of a function together with the helpers and constants that it uses, as they are written.

It is the same in a cell and in a module, and on any machine. A file or a package that the code reads is no part of it.
"""

from __future__ import annotations

import ast
import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from notebook_agent.base import files, limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean, digest
from notebook_agent.definitions import callables
from notebook_agent.definitions.code_digest import code_digest, constant, syntax_digest
from notebook_agent.definitions.modules import file_of_module
from notebook_agent.recording.export import cell_code

_Import = ast.Import | ast.ImportFrom
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Sources:
    """The project's code at one moment. `folder` is where its modules are, and `namespace` is the notebook's."""

    def __init__(self, folder: Path, namespace: Mapping[str, Any]) -> None:
        self._folder, self._namespace = folder, namespace
        self._modules: dict[Path, list[ast.stmt]] = {}
        self._globals: list[tuple[Mapping[str, Any], set[str]]] = []

    def digest(self, call: Callable[..., Any]) -> str:
        reach = _Reach(self)
        reach.add_function(call)
        self._globals.append((getattr(callables.underlying(call), "__globals__", {}), reach.names))
        return digest(sorted(reach.digests))

    def values(self) -> list[Any]:
        """What the globals behind the digests so far hold now. A loop in a cell can change one with no edit."""
        found = []
        for namespace, names in self._globals:
            for name in sorted(names & namespace.keys()):
                with suppress(Unfit):
                    found.append([name, clean(namespace[name])])
        return found

    @cached_property
    def cells(self) -> list[cell_code.Statement]:
        return cell_code.statements_run({"_ih": self._namespace.get("_ih", ())})

    def statements(self, module: Path) -> list[ast.stmt]:
        if module not in self._modules:
            raw = files.read_bytes(module, module.name, limits.JSON_BYTES)
            self._modules[module] = []
            with suppress(SyntaxError):  # Importing it reports that.
                tree = ast.parse(files.decode(raw, module.name) if b"\0" in raw else raw)
                self._modules[module] = list(cell_code.flattened(tree))
        return self._modules[module]

    def module(self, name: str, level: int, importer: Path | None) -> Path | None:
        """The file of a module of the project. None for any other."""
        folder = importer.parents[level - 1] if importer and level else self._folder
        return file_of_module(folder, name) if name else file_of_module(folder.parent, folder.name)


class _Reach:
    """All that one function reaches. A `home` is a module's file, or None for the notebook."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.digests: set[str] = set()
        self.names: set[str] = set()
        self._seen: set[object] = set()

    def add_function(self, call: Callable[..., Any]) -> None:
        if not self._is_new(function := callables.underlying(call)) or not isinstance(function, FunctionType):
            return
        if found := self._holder(function.__code__):
            self._add_statement(*found)
        # The holder may be a class or a factory, and have other functions too.
        self.digests.add(digest(function.__name__) if found else code_digest(function))
        self.digests |= {digest([name, constant(it)]) for name, it in callables.bound_arguments(call).items()}
        for name, value in inspect.getclosurevars(function).nonlocals.items():
            if isinstance(value, FunctionType):
                self.add_function(value)
            else:
                self.digests.add(digest([name, constant(value)]))

    def _is_new(self, thing: object) -> bool:
        is_new = thing not in self._seen
        self._seen.add(thing)
        return is_new

    def _holder(self, code: CodeType) -> tuple[ast.stmt, Path | None] | None:
        """The outermost statement around the function. For a lambda that is only passed to a call, it is the lambda."""
        if cell := next((each for each in self._sources.cells if each.holds(code)), None):
            node, home = cell.node, None
        elif (home := Path(code.co_filename)).is_file():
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
        self.names.add(name)
        for node in self._bindings(name, home):
            if isinstance(node, _Import):
                for alias in node.names:
                    if name == (alias.asname or alias.name.partition(".")[0]) or alias.name == "*":
                        self._add_import(node, alias, home, name)
            else:
                self._add_statement(node, home)

    def _bindings(self, name: str, home: Path | None) -> Iterator[ast.stmt]:
        """In a notebook, only the last assignment counts, and what has changed the value since."""
        for node in self._sources.statements(home) if home else (cell.node for cell in self._sources.cells):
            bound = cell_code.bound_by(node)
            if "*" in bound or (not isinstance(node, _Definition) and cell_code.changes(node, name)):
                yield node
            elif name in bound:
                yield node
                if home is None:
                    return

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


def _spans(node: ast.stmt, line: int) -> bool:
    return cell_code.first_line(node) <= line <= (node.end_lineno or 0)
