"""Notes each file of the project that an evaluation reads or imports.

A module may have read a file long ago, and kept it. So an evaluation imports its own copy of the project's modules, as
CI would, and puts the kernel's back afterwards.
"""

from __future__ import annotations

import json
import os
import re
import sys
import threading
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from notebook_agent.base import files
from notebook_agent.base.values import digest
from notebook_agent.definitions.code import callables
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.code.modules import Modules, file_of_module, set_from_outside
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.evals import project_files, scorers
from notebook_agent.evals.results import Results
from notebook_agent.evals.table_runs import RunOptions
from notebook_agent.evals.task import Contender, Scorer, Subject, Task
from notebook_agent.store.location import FOLDER, hide_from_git

_EVENTS = frozenset(
    {"exec", "open", "sqlite3.connect", "os.listdir", "os.scandir", "os.mkdir", "glob.glob", "pathlib.Path.glob"}
)
_COMMANDS = frozenset({"subprocess.Popen", "os.system"})
# Python has no audit event for these.
_QUESTIONS = ((Path, "exists"), (Path, "is_file"), (os.path, "exists"), (os.path, "isfile"))
# These read definitions, which a scorecard holds part by part, or files that no model is sent.
_NOT_THE_RUN = (
    "notebook_agent.base.snapshot",
    "notebook_agent.definitions.project.code_reach",
    "notebook_agent.definitions.project.layout",
    "notebook_agent.store.identity",
    "importlib.metadata",
    "linecache",
    project_files.__name__,
)
_CACHED = type(cache(len))
_WATCHES: list[FileWatch] = []


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if _WATCHES and event in _COMMANDS:
        _, arguments, folder, _ = args if event == "subprocess.Popen" else (None, args, None, None)
        for argument in map(os.fsdecode, arguments if isinstance(arguments, list | tuple) else [arguments]):
            for word in {argument, *re.findall(r"""[^\s=<>|;&'"]+""", argument)}:
                _hand_over(os.path.join(os.fsdecode(folder or ""), word))
    if not _WATCHES or event not in _EVENTS:
        return
    if event == "os.mkdir":
        if not os.path.lexists(args[0]):
            for watch in tuple(_WATCHES):
                watch.note(os.fsdecode(args[0]), is_output=True)
        return
    if event == "exec":  # Unlike opening its file, this also happens for a module that comes from bytecode.
        if getattr(args[0], "co_name", "") == "<module>" and os.path.isfile(args[0].co_filename):
            for watch in tuple(_WATCHES):
                watch.note(args[0].co_filename)
        return
    if not isinstance(args[0], str | bytes | os.PathLike) or args[0] == ":memory:":
        return
    callers = [frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(sys._getframe(1))]  # noqa: SLF001
    if callers[0].startswith(("importlib._", "_frozen_importlib")) or any(name in _NOT_THE_RUN for name in callers):
        return
    is_output = event == "open" and bool(args[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL))
    path = os.fsdecode(args[0])
    if event == "pathlib.Path.glob":
        path = os.path.join(path, args[1])
    elif event != "glob.glob":
        path = path.removeprefix("file:").partition("?")[0]
    for watch in tuple(_WATCHES):
        watch.note_opened(path, is_output)


def _noting(question: Callable[..., bool]) -> Callable[..., bool]:
    """Return a function such as `exists` that also notes each file about which the project's own code asks."""

    @wraps(question)
    def ask(path: Any, **options: Any) -> bool:
        caller = sys._getframe(1).f_globals  # noqa: SLF001
        is_ours = (caller.get("__name__") or "").startswith("notebook_agent.")
        if not is_ours and isinstance(path, str | os.PathLike):
            for watch in tuple(_WATCHES):
                if watch.is_own_code(caller) and not os.path.isdir(path):
                    watch.note(os.fsdecode(path))
        return question(path, **options)

    return ask


def _noting_paths(expanduser: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return an `expanduser` that notes files. pyarrow and polars call it on each path that their C code will open."""

    @wraps(expanduser)
    def expand(path: Any) -> Any:
        expanded = expanduser(path)
        if not (sys._getframe(1).f_globals.get("__name__") or "").startswith("notebook_agent."):  # noqa: SLF001
            _hand_over(os.fsdecode(expanded))
        return expanded

    return expand


def _hand_over(path: str) -> None:
    if os.path.isfile(path):
        for watch in tuple(_WATCHES):
            watch.note_handed_over(path)


@contextmanager
def _noting_questions() -> Iterator[None]:
    wrappers = dict.fromkeys(_QUESTIONS, _noting) | {(os.path, "expanduser"): _noting_paths}
    plain = {} if _WATCHES else {(owner, name): getattr(owner, name) for owner, name in wrappers}
    for (owner, name), question in plain.items():
        setattr(owner, name, wrappers[owner, name](question))
    try:
        yield
    finally:
        for (owner, name), question in plain.items():
            setattr(owner, name, question)


@cache
def _install() -> None:
    sys.addaudithook(_hook)


@dataclass
class _Journal:
    """What the stored runs of one pipeline have read. A run that is found again calls no function, and reads nothing.

    The runs are stored under `id`. Once a file has changed there is a new journal, so they are made again.
    """

    path: Path
    id: str
    hashes: dict[str, str]

    @classmethod
    def of(cls, layout: Layout, subject: str) -> _Journal:
        path = layout.root / FOLDER / "files-read" / f"{digest(subject)}.json"
        if path.exists():
            kept = cls(path, **json.loads(path.read_bytes()))
            if not any(project_files.changed(layout, kept.hashes)):
                return kept
        return cls(path, uuid.uuid4().hex, {})

    def write(self) -> None:
        hide_from_git(self.path.parents[2])
        files.write_atomically(self.path, json.dumps({"id": self.id, "hashes": self.hashes}), self.path.name)


class FileWatch:
    """Make and run an `Evaluator` inside `watching`, and give it the `task` and the `how` of this watch."""

    def __init__(self, workspace: Workspace, task: Task, candidates: Mapping[str, Contender], how: RunOptions) -> None:
        self._workspace, self._layout = workspace, workspace.layout
        self._store = (self._layout.config.parent / os.path.expanduser(workspace.settings.store or FOLDER)).resolve()
        self._hashes: dict[str, str] = {}
        self._outputs: set[str] = set()
        self._opened: set[str] = set()  # Python itself has opened these.
        self._handed_over: dict[str, int | None] = {}  # When each had last been written.
        self._modules: dict[str, ModuleType] = {}
        self._put_aside: dict[str, ModuleType] = {}
        self._own_code: Modules | None = None
        self._lock = threading.RLock()
        self._journals: dict[str, _Journal] = {}
        judges = [scorer for scorer in task.scorers.values() if isinstance(scorer, Subject)]
        subjects = [*(candidate.subject for candidate in candidates.values()), *judges]
        with_code = {subject.name for subject in subjects if _has_code(subject.linked(workspace))}
        scores_with_code = len(judges) < len(task.scorers) or any(judge.name in with_code for judge in judges)
        self._variants = {name for name, it in candidates.items() if scores_with_code or it.subject.name in with_code}
        self._is_blind = bool(with_code) and not isinstance(how.executor, ThreadPoolExecutor | None)
        if not (self._is_blind or task.traces):
            self._journals = {name: _Journal.of(self._layout, name) for name in with_code}
        self.how = how._replace(journals={name: journal.id for name, journal in self._journals.items()})
        with self.watching():
            for name in with_code:
                workspace.subject(name)
            self.task = replace(task, scorers={name: self._afresh(name, it) for name, it in task.scorers.items()})
            carried = [self._carry_over(module, sys.modules.get(name)) for name, module in self._put_aside.items()]
        if any(carried):  # No file says what these runs depend on, so they are not found again, and cannot be saved.
            self._is_blind, self._journals = True, {}
            self.how = how._replace(journals=dict.fromkeys(with_code, uuid.uuid4().hex))

    @staticmethod
    def _carry_over(kernels: ModuleType, own: ModuleType | None) -> bool:
        """Give our copy of a module what the notebook has set on the kernel's, and return whether there was any.

        A cell's function still calls the kernel's, so its caches are emptied.
        """
        carried = {}
        if own is not None:
            imported = set_from_outside(own)
            carried = {name: it for name, it in set_from_outside(kernels).items() if name not in imported}
            vars(own).update(carried)
        for value in list(vars(kernels).values()):
            if isinstance(value, _CACHED) and value.__module__ == kernels.__name__:
                value.cache_clear()
        return bool(carried)

    def _afresh(self, name: str, scorer: Scorer) -> Scorer:
        if not isinstance(scorer, Function):
            return scorer
        module = getattr(callables.underlying(scorer.call), "__module__", None) or "__main__"
        if module != "__main__" and file_of_module(self._layout.config.parent, module):
            own = vars(self._put_aside[module]) if module in self._put_aside else {}
            known = scorers.in_module(module, self._workspace)
            call = next((known[it] for it, value in own.items() if value is scorer.call and it in known), scorer.call)
            return scorers.checked({name: call}, self._workspace)[name]
        return scorer

    @contextmanager
    def watching(self) -> Iterator[None]:
        if not self._variants:
            yield
            return
        _install()
        self._put_aside = self._take_modules()
        sys.modules.update(self._modules)
        kernels_code = self._workspace.swap_modules(self._own_code)
        with _noting_questions():
            _WATCHES.append(self)
            try:
                yield
            finally:
                _WATCHES.remove(self)
                self._own_code = self._workspace.swap_modules(kernels_code)
                self._modules = self._take_modules()
                sys.modules.update(self._put_aside)

    def is_own_code(self, names: Mapping[str, Any]) -> bool:
        """Whether these are the globals of a cell, or of a module of the project."""
        file = names.get("__file__")
        return names.get("__name__") == "__main__" or bool(file and project_files.name_in(self._layout, file))

    def _take_modules(self) -> dict[str, ModuleType]:
        """Take the project's modules out of `sys.modules`, and return them."""
        found = {}
        for name, module in list(sys.modules.items()):
            path = _path_of(module)
            is_near = "site-packages" not in path and os.path.exists(path)
            if is_near and name not in ("__main__", "__mp_main__") and project_files.name_in(self._layout, path):
                found[name] = sys.modules.pop(name)
        return found

    def note(self, path: str, is_output: bool = False) -> None:
        """Note a file as it is when it is first read. What the run writes itself is its output, and does not count."""
        name = project_files.name_in(self._layout, path)
        if name is None or Path(path).resolve().is_relative_to(self._store):
            return
        with self._lock:
            if name in self._outputs or (name in self._hashes and not is_output):
                return
            if is_output:
                self._outputs.add(name)
                self._hashes.pop(name, None)
            else:
                self._hashes[name] = project_files.hash_of(self._layout.config.parent / name)
            for journal in self._journals.values():
                journal.hashes = self._without_outputs(self._hashes | journal.hashes)
                journal.write()

    def note_opened(self, path: str, is_output: bool) -> None:
        self._opened.add(os.path.abspath(path))
        self.note(path, is_output)

    def note_handed_over(self, path: str) -> None:
        """Note a file whose path goes to a program or to C code. It counts as read, unless it is then written."""
        self._handed_over.setdefault(os.path.abspath(path), _written_at(path))
        self.note(path)

    def _without_outputs(self, hashes: dict[str, str]) -> dict[str, str]:
        return {name: hashes[name] for name in sorted(hashes.keys() - self._outputs)}

    def with_files(self, results: Results) -> Results:
        """Return the results, with the files that were read in the fingerprint of each variant that runs code."""
        for path, written_at in self._handed_over.items():
            if path not in self._opened and _written_at(path) != written_at:
                self.note(path, is_output=True)
        hashes = dict(self._hashes)
        for journal in self._journals.values():
            journal.write()
            hashes |= journal.hashes
        read = None if self._is_blind else self._without_outputs(hashes)
        variants = {
            name: replace(it, fingerprint=it.fingerprint._replace(files=read)) if name in self._variants else it
            for name, it in results.variants.items()
        }
        return replace(results, variants=variants)


def _written_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None


def _path_of(module: ModuleType) -> str:
    """Return a module's file, or the folder of a package with no `__init__.py`, or else nothing."""
    names = getattr(module, "__dict__", {})
    folders = getattr(names.get("__path__"), "_path", names.get("__path__"))
    return str(names.get("__file__") or (folders[0] if isinstance(folders, list) and folders else ""))


def _has_code(subject: Pipeline | Agent) -> bool:
    if isinstance(subject, Agent):
        return bool(subject.tools)
    return any(
        any(function.effect != "write" for function in step.functions.values())
        or (step.agent and step.agent.tools)
        or (isinstance(step, AiStep) and (step.reply_type or step.checks))
        for pipeline in subject.family()
        for step in pipeline.steps
    )
