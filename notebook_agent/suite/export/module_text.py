"""Merges exported pieces into a module's text. All other code and comments stay as they are."""

from __future__ import annotations

import ast
import builtins
import re
import sys
from collections import defaultdict

from notebook_agent.definitions.code import cell_code
from notebook_agent.definitions.code.cell_code import Def
from notebook_agent.suite.export.dependencies import Piece


class ModuleText:
    def __init__(self, text: str, label: str) -> None:
        self.label = label
        self._lines = re.findall(r".*\n", text if text.endswith("\n") or not text else f"{text}\n")
        self._tree = ast.parse(text)
        self._all = list(cell_code.flattened(self._tree))
        self.names = {name for node in self._all for name in cell_code.bound_by(node)}
        self.clashes: list[str] = []
        self.replaces = False

    def merged(self, pieces: list[Piece]) -> str:
        lines = list(self._lines)
        before: defaultdict[int, list[str]] = defaultdict(list)
        waiting: list[str] = []
        unclaimed = list(self._tree.body)
        self._add_imports([piece for piece in pieces if piece.is_import], before)
        self._check_builtins(pieces)
        for piece in (piece for piece in pieces if not piece.is_import):
            if (old := self._counterpart(piece, unclaimed)) is None:
                waiting.append(piece.text)
                continue
            unclaimed.remove(old)
            if waiting:  # What is new may be needed by this piece, so it goes above it.
                before[self._top_of(old)].append(_spaced(waiting) + "\n\n")
                waiting = []
            if ast.dump(old) != ast.dump(ast.parse(piece.text).body[0]):
                self._replace(old, piece, lines)
        text = "".join("".join(before[n]) + line for n, line in enumerate([*lines, ""]))
        return _spaced([text.rstrip("\n") + "\n", *waiting]).lstrip("\n") if waiting else text

    def _replace(self, old: ast.stmt, piece: Piece, lines: list[str]) -> None:
        start, end = cell_code.first_line(old) - 1, old.end_lineno or 0
        neighbours = [n for n in self._tree.body if n is not old and n.lineno <= end and (n.end_lineno or 0) > start]
        if neighbours or len(cell_code.bound_by(old)) > 1:
            self._clash(piece.name, old, "Give it a line of its own there.")
        text, comment = piece.text, lines[end - 1].encode()[old.end_col_offset :].decode()
        if comment.strip().startswith("#") and "#" not in text.splitlines()[-1]:
            text = text.removesuffix("\n") + comment
        lines[start:end] = [text, *[""] * (end - start - 1)]
        self.replaces = True

    def _counterpart(self, piece: Piece, unclaimed: list[ast.stmt]) -> ast.stmt | None:
        if piece.gate_of:
            gates = [node for node in unclaimed if cell_code.gated_by(node) == piece.gate_of]
            named = [node for node in gates if getattr(node, "name", "") == piece.name]
            equal = [node for node in named if ast.dump(node) == ast.dump(ast.parse(piece.text).body[0])]
            if found := equal or named:
                return found[0]
        binders = [node for node in self._all if piece.name in cell_code.bound_by(node)]
        if not binders or (piece.gate_of and all(map(cell_code.gated_by, binders))):
            return None
        if piece.gate_of or binders[-1] not in unclaimed or isinstance(binders[-1], ast.Import | ast.ImportFrom):
            self._clash(piece.name, binders[-1])
            return None
        return binders[-1]

    def _clash(self, name: str, node: ast.stmt, next_step: str = "Rename one, or make the two agree.") -> None:
        self.clashes.append(f"{name} means something else in {self.label}, line {node.lineno}. {next_step}")

    def _check_builtins(self, pieces: list[Piece]) -> None:
        built_in = {name for piece in pieces for name in piece.uses if hasattr(builtins, name)}
        for node in self._all:
            for name in sorted(cell_code.bound_by(node) & (built_in - {piece.name for piece in pieces})):
                self._clash(name, node, "The notebook uses Python's own. Rename the one in the module.")

    def _add_imports(self, pieces: list[Piece], before: defaultdict[int, list[str]]) -> None:
        present = {line for node in self._all for _, line in cell_code.single_imports(node)}
        new = {piece.text: piece.name for piece in pieces if piece.text not in present}
        for line, name in new.items():
            for node in (node for node in self._all if name in cell_code.bound_by(node)):
                if not (isinstance(node, ast.Import) and line.startswith("import ") and " as " not in line):
                    self._clash(name, node)
        body = self._tree.body
        has_docstring = ast.get_docstring(self._tree) is not None
        start = end = (
            (body[0].end_lineno or 0) if has_docstring else self._top_of(body[0]) if body else len(self._lines)
        )
        for node in body[has_docstring:]:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                break
            end = node.end_lineno or 0
        groups: list[list[str]] = [[], [], []]
        for line in sorted(new, key=lambda line: (line.startswith("from"), line)):
            top = package_of(line)
            groups[0 if top == "__future__" else 1 if top in sys.stdlib_module_names else 2].append(line)
        if start == end and new:
            block = "\n".join("".join(group) for group in groups if group)
            before[start].append(f"\n{block}" if has_docstring else f"{block}\n")
        else:
            before[start] += groups[0]
            before[end] += groups[1] + groups[2]

    def _top_of(self, node: ast.stmt) -> int:
        """The index of the statement's first line, or of the comments just above it."""
        at = cell_code.first_line(node) - 1
        while at and re.match(r"#(?!!|.*coding[:=])", self._lines[at - 1]):
            at -= 1
        return at


def package_of(import_line: str) -> str:
    return import_line.split()[1].partition(".")[0]


def _spaced(texts: list[str]) -> str:
    """Two blank lines around a function or a class, and none between constants."""

    def is_block(text: str, at: int) -> bool:
        return any(isinstance(node, Def | ast.ClassDef) for node in ast.parse(text).body[at:][:1])

    joined = texts[0]
    for n, text in enumerate(texts[1:]):
        joined += ("\n\n" if is_block(texts[n], -1) or is_block(text, 0) else "\n" * (n == 0)) + text
    return joined
