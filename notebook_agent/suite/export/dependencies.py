"""Gathers the source of a notebook's functions and of all that they use, or what stands in the way."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from types import CodeType, ModuleType
from typing import Any

from notebook_agent.definitions.code import cell_code
from notebook_agent.definitions.code.cell_code import Def, Statement
from notebook_agent.definitions.code.dependency_walk import walk
from notebook_agent.definitions.code.functions import Function, mark_of
from notebook_agent.suite.export import constants, secret_literals

_BUILT_IN = vars(builtins).keys() - {"display", "get_ipython", "globals"}


@dataclass
class Piece:
    """One statement for the module."""

    name: str
    text: str
    is_import: bool = False
    gate_of: str | None = None
    uses: dict[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class Use:
    """A name of the notebook that the module needs. `chain` says through what it was first needed."""

    name: str
    value: Any = field(compare=False)
    chain: list[str] = field(compare=False)


class Obstacle(Exception):
    """Completes a sentence that begins with a name, and gives the next step."""

    def __init__(self, text: str, module_may_supply: bool = True) -> None:
        self.text, self.module_may_supply = text, module_may_supply


class Gatherer:
    """Collects the pieces for one module. `present` are the names that the module binds already."""

    def __init__(self, namespace: Mapping[str, Any], module: str, label: str, present: set[str]) -> None:
        self.namespace, self.module, self.label, self.present = namespace, module, label, present
        self.statements = cell_code.statements_run(namespace)
        self.obstacles: list[str] = []
        self.left_to_module: list[str] = []
        self._pieces: list[Piece] = []

    def gather(self, models: Mapping[str, type], functions: Mapping[tuple[str, str], Function]) -> list[Piece]:
        """The pieces for these and for all that they use. Functions are given by kind and name."""
        roots = [Use(name, model, [f"the model {name}"]) for name, model in models.items()]
        roots += [Use(name, it.call, [f"the {it.kind} {name}"]) for (_, name), it in functions.items()]
        walk(roots, self._visit)
        return self._in_order()

    def _in_order(self) -> list[Piece]:
        """Return the pieces with each after what it needs at import, even where functions call each other."""
        ordered: list[Piece] = []

        def place(at: int) -> Iterator[int]:
            piece = self._pieces[at]
            yield from (n for n, other in enumerate(self._pieces) if piece.uses.get(other.name) and not other.gate_of)
            ordered.append(piece)

        walk(range(len(self._pieces)), place)
        lazy_hints = "from __future__ import annotations\n"
        if any(line == lazy_hints for each in self.statements for _, line in cell_code.single_imports(each.node)):
            ordered.insert(0, Piece("annotations", lazy_hints, is_import=True))
        return ordered

    def _visit(self, use: Use) -> Iterator[Use]:
        """Take the name's definition and its gates, and yield what they use."""
        name, value, chain = use.name, use.value, use.chain
        yield from self._take(name, partial(self._definition, name, value), chain)
        if mark := mark_of(value, "tool"):
            for gate in mark.gates:
                if getattr(gate, "__module__", None) == "__main__" or self._imports(name, value) is None:
                    yield from self._take(None, partial(self._gate, name, gate), [*chain, f"the gate {_name_of(gate)}"])

    def _take(self, name: str | None, find: Callable[[], list[Piece]], chain: list[str]) -> Iterator[Use]:
        try:
            found = find()
            for piece in found:
                self._inspect(piece)
        except Obstacle as obstacle:
            if name in self.present and len(chain) > 1 and obstacle.module_may_supply:
                self.left_to_module.append(chain[-1])
            else:
                self.obstacles.append(_sentence(chain, obstacle.text))
            return
        for piece in found:
            for used in piece.uses:
                if used in self.namespace and not _is_ipythons_open(used, self.namespace[used]):
                    yield Use(used, self.namespace[used], [*chain, used])
                elif used == "display":
                    self._pieces.append(Piece(used, "from IPython.display import display\n", is_import=True))
                elif used not in _BUILT_IN and used not in self.present:
                    self.obstacles.append(_sentence([*chain, used], "is not defined. Run the cell that defines it."))
            self._pieces.append(piece)

    def _inspect(self, piece: Piece) -> None:
        if piece.is_import:
            return
        piece.uses = cell_code.names_used(piece.text)
        piece.uses |= {n: piece.uses.get(n, False) for n in cell_code.quoted_types(piece.text) if n in self.namespace}
        if "get_ipython" in piece.uses:
            raise Obstacle("has a magic or a ! command, which only IPython runs. Write that line in Python.", False)
        if "globals" in piece.uses:
            raise Obstacle("calls globals(), which hides what it needs. Use the names themselves.", False)
        if where := secret_literals.find(piece.text):
            raise Obstacle(
                f"seems to hold a secret ({where}). Put it in an environment variable, and read it with os.getenv. "
                "If it is no secret, give it another name.",
                module_may_supply=isinstance(ast.parse(piece.text).body[0], ast.Assign | ast.AnnAssign),
            )

    def _definition(self, name: str, value: Any) -> list[Piece]:
        if (lines := self._imports(name, value)) is not None:
            return [Piece(name, line, is_import=True) for line in lines]
        binders = [each for each in self.statements if name in cell_code.bound_by(each.node)]
        codes = list(_codes(value))
        for each in binders:
            if isinstance(each.node, Def) and any(map(each.holds, codes)):
                return [self._defined(name, value, each)]
            if isinstance(each.node, ast.ClassDef) and isinstance(value, type) and _made(each, value):
                return [self._defined(name, value, each)]
        if inspect.isfunction(value) and "<locals>" in value.__code__.co_qualname:
            maker = value.__code__.co_qualname.partition(".<locals>")[0]
            raise Obstacle(f"is a closure, made inside {maker}. Define it with def at the top of a cell.", False)
        if binders and (expression := constants.expression_for(name, binders[0].node)):
            return [self._constant(name, value, binders[0], expression)]
        if inspect.isroutine(value) or isinstance(value, type | partial):
            raise Obstacle("has no source under that name. Define it at the top of a cell that has no %% magic.")
        raise Obstacle(f"is {_kind_of(value)} that no plain assignment has set. {self._make_it_there()}")

    def _make_it_there(self) -> str:
        return f"Make it inside the function, or define it in {self.label} yourself."

    def _defined(self, name: str, value: Any, definition: Statement) -> Piece:
        """A function or a class, unless a later statement has added what its source lacks."""
        is_marked = mark_of(value, "action") or mark_of(value, "tool")
        if is_marked and not getattr(definition.node, "decorator_list", ()):
            raise Obstacle(f"is marked by a call. Put the mark above `def {name}`, as a decorator.", False)
        for later in self.statements[: self.statements.index(definition)]:
            if not isinstance(later.node, Def | ast.ClassDef) and cell_code.changes(later.node, name):
                raise Obstacle("is changed after its definition. Put the change into the definition.", False)
        return Piece(name, definition.text)

    def _imports(self, name: str, value: Any) -> list[str] | None:
        """The lines that import the value, if another module holds it."""
        if isinstance(value, ModuleType):
            if value.__name__ == self.module:
                raise Obstacle(f"is {self.label} itself. Import the names that you need from it.", False)
            if value.__name__ != name:
                parent, _, last = value.__name__.rpartition(".")
                is_part = parent and last == name
                return [f"from {parent} import {name}\n" if is_part else f"import {value.__name__} as {name}\n"]
            typed = {line for each in self.statements for of, line in cell_code.single_imports(each.node) if of == name}
            parts = [line for line in sorted(typed) if line.startswith(f"import {name}.")]
            return [line for line in parts if line.split()[1] in sys.modules] or [f"import {name}\n"]
        for node in (each.node for each in self.statements):
            if isinstance(node, ast.ImportFrom) and (source := sys.modules.get(node.module or "")):
                for alias in (alias for alias in node.names if (alias.asname or alias.name) in (name, "*")):
                    own = name if alias.name == "*" else alias.name
                    # The project's modules are imported again after an edit, so the notebook's copy may be older.
                    if getattr(source, own, builtins) is value or getattr(value, "__module__", "") == node.module:
                        if hasattr(source, own):
                            return self._import_from(node.module or "", own, name)
            elif name in cell_code.bound_by(node) and not callable(value):
                return None
        home, own = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
        if home != "__main__" and getattr(sys.modules.get(home or ""), own, builtins) is value:
            return self._import_from(str(home), own, name)
        return None

    def _import_from(self, home: str, own: str, name: str) -> list[str]:
        if home == self.module and own != name:
            raise Obstacle(f"is another name for {own} of {self.label}. Import it under its own name.", False)
        return [] if home == self.module else [f"from {home} import {own}{f' as {name}' * (own != name)}\n"]

    def _constant(self, name: str, value: Any, statement: Statement, expression: ast.expr) -> Piece:
        if part := constants.unrepeatable_part(expression, self.namespace):
            raise Obstacle(f"is {_kind_of(value)} that comes from {part}. {self._make_it_there()}")
        is_current = False
        with suppress(Exception):
            is_current = constants.is_alike(constants.evaluate(expression, self.namespace), value)
        if not is_current and not self._is_state(name):
            raise Obstacle(
                "is no longer what its assignment gives. Set its whole value in one assignment, and run that cell.",
                False,
            )
        is_alone = cell_code.bound_by(statement.node) == {name}
        return Piece(name, statement.text if is_alone else f"{name} = {ast.unparse(expression)}\n")

    def _is_state(self, name: str) -> bool:
        """Whether only actions and tools change it, as with `sent = []`. The module then starts it afresh."""
        changers = [each.node for each in self.statements if cell_code.changes(each.node, name)]
        functions = [self.namespace.get(node.name) if isinstance(node, Def) else None for node in changers]
        return bool(functions) and all(mark_of(each, "action") or mark_of(each, "tool") for each in functions)

    def _gate(self, tool: str, gate: Any) -> list[Piece]:
        name, codes = _name_of(gate), list(_codes(gate))
        for each in self.statements:
            if cell_code.gated_by(each.node) == tool and any(map(each.holds, codes)):
                return [Piece(getattr(each.node, "name", ""), each.text, gate_of=tool)]
        if self.namespace.get(name) is gate:
            return [Piece("", f"{tool}.gate({name})\n", gate_of=tool)]
        raise Obstacle(f"has no source of its own. Define it at the top of a cell, under @{tool}.gate.")


def _sentence(chain: list[str], text: str) -> str:
    return chain[0] + "".join(f" uses {name}, which" for name in chain[1:]) + f" {text}"


def _name_of(gate: Any) -> str:
    return str(getattr(gate, "__name__", type(gate).__name__))


def _kind_of(value: Any) -> str:
    kind = type(value).__name__
    return f"{'an' if kind[0].lower() in 'aeiou' else 'a'} {kind}"


def _codes(value: Any, depth: int = 6) -> Iterator[CodeType]:
    """The code of a function, and of those that its decorators wrap."""
    if not depth or not callable(value) or isinstance(value, type):
        return
    inner = [getattr(value, "__dict__", {}).get("__wrapped__")]
    if inspect.isfunction(value):
        yield value.__code__
        for cell in value.__closure__ or ():
            with suppress(ValueError):
                inner.append(cell.cell_contents)
    for each in inner:
        yield from _codes(each, depth - 1)


def _made(statement: Statement, made: type) -> bool:
    """Whether this statement is the one that made the class.

    A class does not know its cell. Its methods do, and its fields rule out a version that failed to run.
    """
    body = getattr(statement.node, "body", [])
    fields = [each.target.id for each in body if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name)]
    methods = [list(_codes(vars(made).get(each.name))) for each in body if isinstance(each, Def)]
    has_fields = set(fields) <= set(inspect.get_annotations(made))
    return has_fields and all(any(map(statement.holds, codes)) for codes in methods if codes)


def _is_ipythons_open(name: str, value: Any) -> bool:
    """Whether this is the built-in `open`, or the wrapper of it that IPython puts among the notebook's names."""
    return name == "open" and getattr(value, "__wrapped__", value) is open
