"""Which files of a project a score can depend on, their hashes, and which of them have changed."""

from __future__ import annotations

import ast
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from notebook_agent.base import files
from notebook_agent.base.values import digest
from notebook_agent.definitions.code.code_digest import syntax_digest
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.store import location

ABSENT = "absent"
_PACKAGE = Path(__file__).parents[1]
_NO_PART = {location.FOLDER, ".git", "__pycache__", "site-packages", ".ipynb_checkpoints"}


def name_in(layout: Layout, path: str) -> str | None:
    """Return the path from the config's folder, or None if a scorecard does not cover it."""
    spellings = (Path(os.path.abspath(path)), Path(os.path.realpath(path)))
    file = next((each for each in spellings if layout.root in each.parents), None)
    if file is None:
        return None
    name = file.relative_to(layout.root)
    is_secret = file.name.startswith(".env.") or file.name.endswith(".env")
    if is_secret or file.suffix == ".pyc" or _NO_PART.intersection(name.parts):
        return None
    if any(file.is_relative_to(folder) for folder in (layout.fixtures, layout.root / "evals", _PACKAGE)):
        return None
    is_installed = any(_is_environment(layout.root / folder) for folder in name.parents[:-1])
    return None if is_installed else Path(os.path.relpath(file, layout.config.parent)).as_posix()


def _is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def hash_of(path: Path) -> str:
    """Return a hash of a file, of a module's code, or of the names in a folder or that fit a pattern.

    It is the same in any checkout.
    """
    try:
        if "*" in path.name:
            fitting = (it.name for it in path.parent.glob(path.name) if it.is_file() and not files.is_litter(it.name))
            return digest(sorted(fitting))[:16]
        if path.is_dir():
            return digest(sorted(it for it in os.listdir(path) if not (files.is_litter(it) or it in _NO_PART)))[:16]
        if not path.is_file():
            return ABSENT
        if path.suffix == ".py":
            with suppress(SyntaxError, ValueError):
                return _hash_of_code(ast.parse(path.read_bytes()))
        found = hashlib.sha256()
        with path.open("rb") as lines:
            for line in lines:
                found.update(line.replace(b"\r\n", b"\n"))
        return found.hexdigest()[:16]
    except (OSError, ValueError):
        return ABSENT


def _hash_of_code(module: ast.Module) -> str:
    """Leave out comments and layout. Docstrings count, since code can put one into a prompt."""
    documented = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    docstrings = [ast.get_docstring(node) for node in ast.walk(module) if isinstance(node, documented)]
    return digest([docstrings, syntax_digest(module.body)])[:16]


def changed(layout: Layout, hashes: Mapping[str, str]) -> Iterator[str]:
    """Yield a line for each of the files that no longer has its hash."""
    for from_config, before in hashes.items():
        path = Path(os.path.normpath(layout.config.parent / from_config))
        name, now = layout.label(path), hash_of(path)
        if now == ABSENT and before != ABSENT:
            yield (
                f"{name}, which the run read, is missing. Commit it. If it is a secret, keep it in .env or outside "
                "the project, and measure again"
            )
        elif now != before:
            yield f"{name}, which the run {'imported' if name.endswith('.py') else 'read'}, has changed"
