"""Imports the project's own modules, and again whenever one of their files changes."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import os
import sys
import threading
from collections import Counter
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from notebook_agent.base import files, limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.definitions.code.functions import Function, mark_of
from notebook_agent.definitions.code.reply_types import is_model
from notebook_agent.definitions.code.user_code import describe, locate
from notebook_agent.errors import Place, ProjectError

_LOCK = threading.RLock()
_AS_IMPORTED: WeakKeyDictionary[ModuleType, dict[str, Any]] = WeakKeyDictionary()  # Each module's globals.


class _FromSource(SourceFileLoader):
    """Skips cached bytecode, which misses an edit that keeps the size within one second."""

    snapshot: Snapshot

    def get_code(self, fullname: str) -> CodeType:
        raw = self.snapshot.read(Path(self.path), limits.JSON_BYTES)
        # Python reads UTF-8 and coding comments itself, but not the UTF-16 that Notepad can save.
        source = files.decode(raw, os.path.basename(self.path)) if b"\0" in raw else raw
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _AS_IMPORTED[module] = dict(vars(module))


def set_from_outside(module: ModuleType) -> dict[str, Any]:
    """Return the globals that other code has given a module of the project, as in `actions.LIMIT = 5`."""
    if module not in _AS_IMPORTED:
        return {}
    before, tree = _AS_IMPORTED[module], ast.Module([], [])
    with suppress(OSError, SyntaxError, ValueError):
        tree = ast.parse(Path(module.__file__ or "").read_bytes())
    own = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    if not isinstance(module.__loader__, _FromSource):  # The user imported it, and may have set these before we saw it.
        before = before | _literals(tree)
    return {
        name: value
        for name, value in vars(module).items()
        if not (name in own or name.startswith("__") or isinstance(value, ModuleType))
        and (name not in before or not _is_unchanged(before[name], value))
    }


def _is_unchanged(before: object, now: object) -> bool:
    is_literal = type(before) is type(now) and isinstance(now, str | bytes | int | float)
    return before is now or (is_literal and before == now)


def _literals(tree: ast.Module) -> dict[str, Any]:
    """Return the globals that are assigned once, to a literal."""
    stores = Counter(it.id for it in ast.walk(tree) if isinstance(it, ast.Name) and isinstance(it.ctx, ast.Store))
    found = {}
    for node in tree.body:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=value)) if stores[name] == 1:
                found[name] = value
    return found


def file_of_module(folder: Path, name: str) -> Path | None:
    base = folder.joinpath(*name.split("."))
    return next((path for path in (base / "__init__.py", base.with_suffix(".py")) if path.is_file()), None)


class Modules:
    """The functions that the modules in one folder mark. The helpers that they import there are watched too."""

    def __init__(self, folder: Path, names: tuple[str, ...], root: Path, config: str) -> None:
        self.folder, self.names, self.config = folder, names, config
        self.snapshot = Snapshot(root)
        self.functions: dict[tuple[str, str], Function] = {}
        self.unmarked: set[str] = set()
        self.models: dict[str, list[type]] = {}  # Pydantic's. A name with several is a fault only once it is used.
        if not names:
            return
        if str(folder) not in sys.path:
            sys.path.append(str(folder))  # For imports inside functions, and of folders with no __init__.py.
        with _LOCK:
            self._forget_stale()
            sys.meta_path.insert(0, self)
            try:
                for name in names:
                    self._collect(self._import(name))
            finally:
                sys.meta_path.remove(self)
            self._watch_borrowed()

    def file(self, name: str) -> Path | None:
        return file_of_module(self.folder, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        top = name.partition(".")[0]
        if top in sys.stdlib_module_names or top == "notebook_agent":
            return None
        if (file := self.file(name)) is None:
            if any(wanted.startswith(f"{name}.") for wanted in self.names):
                package = importlib.machinery.ModuleSpec(name, None, is_package=True)
                package.submodule_search_locations = [str(self.folder.joinpath(*name.split(".")))]
                return package
            return None
        loader = _FromSource(name, str(file))
        loader.snapshot = self.snapshot
        return importlib.util.spec_from_file_location(name, file, loader=loader)

    def _forget_stale(self) -> None:
        """Drop what an earlier load left, of this project or another, unless it is this folder's and unchanged."""
        for name, module in list(sys.modules.items()):
            loader = getattr(module, "__dict__", {}).get("__loader__")
            if isinstance(loader, _FromSource):
                ours = str(self.file(name)) == loader.path
                if not (ours and loader.snapshot.unchanged()) and (ours or self.file(name)):
                    del sys.modules[name]

    def _watch_borrowed(self) -> None:
        """Watch the modules that an earlier load imported and this one shares."""
        for name, module in list(sys.modules.items()):
            loader = getattr(module, "__dict__", {}).get("__loader__")
            shared = isinstance(loader, _FromSource) and loader.snapshot is not self.snapshot
            if shared and (file := self.file(name)):
                self.snapshot.read(file, limits.JSON_BYTES)

    def _import(self, name: str) -> ModuleType:
        if (file := self.file(name)) is None:
            expected = files.label(self.folder.joinpath(*name.split(".")), self.snapshot.root)
            raise ProjectError(
                f'modules lists "{name}", but there is no {expected}.py.',
                place=Place(self.config),
                next_step="Create it.",
            )
        shown, known = files.label(file, self.snapshot.root), sys.modules.get(name)
        if known and not isinstance(known.__loader__, _FromSource) and _is_at(known, file):
            # The user imported it first. It is shared if its marks are younger than the file.
            marks = [
                mark for value in vars(known).values() for kind in ("action", "tool") if (mark := mark_of(value, kind))
            ]
            if marks and max(mark.born for mark in marks) > file.stat().st_ctime:
                self.snapshot.read(file, limits.JSON_BYTES)
                _AS_IMPORTED.setdefault(known, dict(vars(known)))
                return known
            del sys.modules[name]
        elif name.partition(".")[0] in sys.stdlib_module_names or (known and not _is_at(known, file)):
            raise ProjectError(
                f'another module is already called "{name}".', place=Place(shown), next_step="Rename this one."
            )
        try:
            return importlib.import_module(name)
        except SyntaxError as error:
            place = Place(files.label(error.filename or file, self.snapshot.root), error.lineno)
            raise ProjectError(f"SyntaxError: {error.msg}.", place=place, next_step="Correct that line.") from None
        except (Exception, SystemExit) as error:
            raise ProjectError(
                f"{shown} cannot be imported: {describe(error)} ({locate(error, str(file))})", file=shown
            ) from None

    def _collect(self, module: ModuleType) -> None:
        for name, value in list(vars(module).items()):
            marks = [mark for kind in ("action", "tool") if (mark := mark_of(value, kind))]
            if callable(value) and not marks:
                self.unmarked.add(name)
            if is_model(value) and value not in self.models.setdefault(name, []):
                self.models[name].append(value)
            for mark in marks:
                if self.functions.setdefault((mark.kind, name), mark).call != mark.call:
                    raise ProjectError(
                        f'two of its modules define the {mark.kind} "{name}".',
                        place=Place(self.config),
                        next_step="Rename one.",
                    )


def _is_at(module: ModuleType, file: Path) -> bool:
    return os.path.realpath(getattr(module, "__file__", None) or "") == os.path.realpath(file)
