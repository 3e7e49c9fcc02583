"""What "the code changed" means: a function, with the helpers and constants of the project that it reaches.

The digest is the same in a cell and in a module, and on any machine. Files and packages are no part of it.
"""

from __future__ import annotations

import ast
import copy
import dis
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from notebook_agent.base import files, limits
from notebook_agent.base.values import digest
from notebook_agent.definitions.code import callables, cell_code
from notebook_agent.definitions.code.code_digest import code_digest, constant, syntax_digest
from notebook_agent.definitions.code.dependency_walk import walk
from notebook_agent.definitions.code.modules import file_of_module
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import ActionStep, AgentStep, AiStep, EachStep, Pipeline, Step

_Import = ast.Import | ast.ImportFrom
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class Sources:
    """The project's code at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self.root, self._folder = workspace.layout.root, workspace.layout.config.parent
        self._namespace = workspace.namespace
        self._modules: dict[Path, tuple[ast.stmt, ...]] = {}
        self._globals: dict[Path, Mapping[str, Any]] = {}

    def code(self, call: Callable[..., Any]) -> str:
        return digest(sorted(_Reach(self, call).digests))

    def digest(self, call: Callable[..., Any]) -> str:
        """Return a digest of the function for a scorecard.

        It covers the code, and also the lists and counters that it holds now, which decide its scores.
        """
        reach = _Reach(self, call)
        return digest(sorted(reach.digests | reach.variables))

    def with_reach(self, pipeline: Pipeline) -> Pipeline:
        """The pipeline, with the `reach` of each step and function filled in."""
        return replace(pipeline, steps=tuple(map(self._step_with_reach, pipeline.steps)))

    def agent_with_reach(self, agent: Agent) -> Agent:
        return replace(agent, tools={name: tool.reaching(self.code(tool.call)) for name, tool in agent.tools.items()})

    def _step_with_reach(self, step: Step) -> Step:
        calls: list[Any] = []
        reached = []
        if isinstance(step, AiStep):
            calls += [check.call for check in step.checks.values()]
            calls += filter(callable, step.reply_type.rules) if step.reply_type else ()
        elif isinstance(step, ActionStep) and step.function:
            step = replace(step, function=(function := step.function.reaching(self.code(step.function.call))))
            reached = [function.reach]
        elif isinstance(step, AgentStep) and step.agent:
            step = replace(step, agent=(agent := self.agent_with_reach(step.agent)))
            reached = [tool.reach for tool in agent.tools.values()]
            calls += [gate for tool in agent.tools.values() for gate in tool.gates]
        elif isinstance(step, EachStep) and step.child:
            step = replace(step, child=(child := self.with_reach(step.child)))
            reached = [each.reach for each in child.steps if each.reach]
        reached += map(self.code, calls)
        return replace(step, reach=digest(reached)) if reached else step

    @cached_property
    def cells(self) -> list[cell_code.Statement]:
        return cell_code.statements_run({"_ih": self._namespace.get("_ih", ())})

    def statements(self, module: Path) -> tuple[ast.stmt, ...]:
        if module not in self._modules:
            self._modules[module] = _parsed(files.read_bytes(module, module.name, limits.JSON_BYTES), module)
        return self._modules[module]

    def globals(self, home: Path | None) -> Mapping[str, Any]:
        """Return the globals of the module in this file as they are in this process, or the notebook's for None."""
        if home is None:
            return self._namespace
        if home not in self._globals:
            loaded, file = (
                (getattr(module, "__dict__", {}) for module in reversed(list(sys.modules.values()))),
                str(home),
            )
            self._globals[home] = next((names for names in loaded if names.get("__file__") == file), {})
        return self._globals[home]

    def is_own(self, file: Path) -> bool:
        return file.is_relative_to(self.root) and "site-packages" not in file.parts and file.is_file()

    def module(self, name: str, level: int, importer: Path | None) -> Path | None:
        """The file of a module of the project. None for any other."""
        folder = importer.parents[level - 1] if importer and level else self._folder
        return file_of_module(folder, name) if name else file_of_module(folder.parent, folder.name)


@dataclass(slots=True, unsafe_hash=True)
class _Function:
    """A function counts once, with the arguments that are bound where it is first met."""

    function: Callable[..., Any]
    call: Callable[..., Any] = field(compare=False)


class _Statement(NamedTuple):
    node: ast.stmt
    home: Path | None


class _Name(NamedTuple):
    name: str
    home: Path | None


_Dependency = _Function | _Statement | _Name


class _Reach:
    """All that one function reaches. A `home` is a module's file, or None for the notebook."""

    def __init__(self, sources: Sources, call: Callable[..., Any]) -> None:
        self._sources = sources
        self.digests: set[str] = set()
        self.variables: set[str] = set()  # Digests of held values that can change while the code stays the same.
        self._entry = _Function(callables.underlying(call), call)
        roots: list[_Dependency] = [self._entry]
        walk(roots, self._visit)

    def _visit(self, dependency: _Dependency) -> Iterator[_Dependency]:
        """Note what it adds to the digest, and yield what it needs."""
        if isinstance(dependency, _Name):
            return self._visit_name(dependency.name, dependency.home)
        if isinstance(dependency, _Statement):
            return self._visit_statement(dependency.node, dependency.home)
        return self._visit_function(dependency.function, dependency.call, dependency is self._entry)

    def _visit_function(self, function: object, call: Callable[..., Any], is_entry: bool) -> Iterator[_Dependency]:
        if not isinstance(function, FunctionType):
            return
        if found := self._holder(function.__code__):
            yield found
        # The holder may be a class or a factory, and have other functions too. A library's source differs by version.
        self.digests.add(code_digest(function) if is_entry and not found else digest(function.__name__))
        held = inspect.getclosurevars(function).nonlocals if found or is_entry else {}
        for name, value in (dict(held) | callables.bound_arguments(call)).items():
            if isinstance(value, FunctionType | partial):
                yield _Function(callables.underlying(value), value)
            else:
                is_variable = isinstance(value, list | dict | set) or name in _assigned_nonlocals(function.__code__)
                (self.variables if is_variable else self.digests).add(digest([name, self._held_value(value)]))

    def _held_value(self, value: Any) -> Any:
        if isinstance(value, Path):
            return value.relative_to(self._sources.root).as_posix() if value.is_relative_to(self._sources.root) else ""
        if isinstance(value, set | frozenset):
            return sorted(digest(self._held_value(item)) for item in value)
        if isinstance(value, list | tuple | dict):
            items = value.items() if isinstance(value, dict) else value
            return [self._held_value(item) for item in items]
        return value.pattern if isinstance(value, re.Pattern) and isinstance(value.pattern, str) else constant(value)

    def _holder(self, code: CodeType) -> _Statement | None:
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
            return _Statement(ast.Expr(ast.Tuple(list(lambdas), ast.Load())), home)
        return _Statement(node, home)

    def _visit_statement(self, node: ast.stmt, home: Path | None) -> Iterator[_Dependency]:
        read = _read(node)
        self.digests.add(read.digest)
        for name in read.names:
            yield _Name(name, home)
        for imported in read.imports:
            for alias in imported.names:
                yield from self._visit_import(imported, alias, home)

    def _visit_name(self, name: str, home: Path | None) -> Iterator[_Dependency]:
        bindings = list(_module_bindings(name, self._sources.statements(home)) if home else self._cell_bindings(name))
        self._add_if_reassigned(name, bindings, home)
        for node in bindings:
            if isinstance(node, _Import):
                for alias in node.names:
                    if name == (alias.asname or alias.name.partition(".")[0]) or alias.name == "*":
                        yield from self._visit_import(node, alias, home, name)
            else:
                yield _Statement(node, home)

    def _cell_bindings(self, name: str) -> Iterator[ast.stmt]:
        """Yield the statements of the cells that give the name its value, the last run first.

        In a notebook, only the last assignment counts, and what has changed the value since.
        """
        for node in (cell.node for cell in self._sources.cells):
            if _sets(node, name):
                yield node
                if name in cell_code.bound_by(node) and not cell_code.changes(node, name):
                    return

    def _add_if_reassigned(self, name: str, bindings: list[ast.stmt], home: Path | None) -> None:
        """Add a constant's value to the digest, if this process has set it to another than the one that is written.

        CI will have the one that is written.
        """
        now = self._sources.globals(home).get(name)
        match bindings:
            case [ast.Assign(value=ast.Constant(value=written))] if (
                isinstance(now, str | int | float) and now != written
            ):
                nodes = self._sources.statements(home) if home else [cell.node for cell in self._sources.cells]
                if not any(cell_code.changes(node, name) for node in nodes):  # Otherwise it is a counter.
                    self.digests.add(digest([name, constant(now)]))

    def _visit_import(
        self, node: _Import, alias: ast.alias, home: Path | None, wanted: str = ""
    ) -> Iterator[_Dependency]:
        module, level = (node.module or "", node.level) if isinstance(node, ast.ImportFrom) else ("", 0)
        if whole := self._sources.module(".".join(filter(None, [module, alias.name])), level, home):
            for statement in self._sources.statements(whole):
                is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
                if not is_docstring:
                    yield _Statement(statement, whole)
        elif isinstance(node, ast.ImportFrom) and (origin := self._sources.module(module, level, home)):
            yield _Name(wanted if alias.name == "*" else alias.name, origin)
        elif alias.name != "*":
            self.digests.add(digest([module, alias.name, alias.asname]))


# Each run asks for its digests, so what follows from a text alone is worked out once.
@lru_cache(maxsize=64)
def _parsed(raw: bytes, module: Path) -> tuple[ast.stmt, ...]:
    try:
        return tuple(ast.parse(files.decode(raw, module.name) if b"\0" in raw else raw).body)
    except SyntaxError:  # Importing it reports that.
        return ()


class _Read(NamedTuple):
    digest: str
    names: set[str]  # The globals that it uses.
    imports: list[_Import]


@lru_cache(maxsize=4096)
def _read(node: ast.stmt) -> _Read:
    names: set[str] = set()
    with suppress(SyntaxError):  # A cell may await outside a function.
        names = cell_code.names_used(ast.unparse(node)).keys() - {cell_code.gated_by(node)}
    imports = [inner for inner in ast.walk(node) if isinstance(inner, _Import)]
    return _Read(syntax_digest([copy.deepcopy(node)]), names, imports)


@lru_cache(maxsize=4096)
def _module_bindings(name: str, statements: tuple[ast.stmt, ...]) -> list[ast.stmt]:
    """Each whole statement that sets it while the module is imported, also through a decorator or a call."""
    changers = {it.name for it in statements if isinstance(it, _Definition) and cell_code.changes(it, name)}

    def binds(node: ast.stmt) -> bool:
        calls_changer = bool(changers) and any(map(cell_code.names_used(ast.unparse(node)).get, changers))
        return calls_changer or any(_sets(it, name) for it in cell_code.flattened(ast.Module([node], [])))

    return list(filter(binds, statements))


def _assigned_nonlocals(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}


@lru_cache(maxsize=65536)
def _sets(node: ast.stmt, name: str) -> bool:
    if isinstance(node, _Definition):  # As `@name.register` does.
        marks = (ast.unparse(each) for each in node.decorator_list)
        is_changed = any(mark.startswith(f"{name}.register") for mark in marks)
    else:
        is_changed = cell_code.changes(node, name)
    return is_changed or not cell_code.bound_by(node).isdisjoint((name, "*"))


def _spans(node: ast.stmt, line: int) -> bool:
    return cell_code.first_line(node) <= line <= (node.end_lineno or 0)
