"""Reads a pipeline's or an agent's folder of fixtures, and again whenever it changes."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from notebook_agent.base import jsondoc, limits
from notebook_agent.base.file_value import FILE_KEY
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import Place, ProjectError
from notebook_agent.runtime.offline import golden
from notebook_agent.runtime.offline.fixture_files import FixtureFiles

DEFAULT = "default"
CONTRACT = "_contract"
SPECIAL_FILES = {"_input": "input", "_expect": "expect", "_match": "match"}  # Each with its key in a saved row.


class Raw(NamedTuple):
    label: str
    value: Any


class RawCase(NamedTuple):
    label: str
    files: dict[str, Raw]  # By name, without ".json".
    others: Sequence[str]  # Files that are not JSON.
    group: str  # What --scenario calls it.
    is_row: bool = False
    broken: Mapping[str, ProjectError] = MappingProxyType({})  # The files that do not load, by name.


class BrokenFile(NamedTuple):
    """A file or a folder that gives no case at all."""

    name: str
    group: str
    error: ProjectError


def folder_of(layout: Layout, subject: Pipeline | Agent) -> Path:
    return (layout.fixtures / "golden" if isinstance(subject, Agent) else layout.fixtures) / subject.name


def is_note(name: str) -> bool:
    """Whether the file is plainly meant for people."""
    stem, _, suffix = name.lower().partition(".")
    return suffix in ("md", "rst") or (stem in ("readme", "notes", "license") and suffix in ("", "txt"))


class Folder:
    """Whatever does not load is set aside, so that it hides no other case."""

    def __init__(self, layout: Layout, subject: Pipeline | Agent) -> None:
        self.snapshot, self.layout = Snapshot(layout.root), layout
        self._files = FixtureFiles(layout, self.snapshot)
        self.path = folder_of(layout, subject)
        self.label = layout.label(self.path)
        self.cases: dict[str, RawCase] = {}
        self.traces: list[golden.Trace] = []
        self.broken: list[BrokenFile] = []
        self.warnings: list[str] = []  # About what is there, and is not read.
        self.derived: dict[str, Any] = {}  # For whoever works something out from this reading.
        base = self._case(self.path, DEFAULT)
        self.contract = base.files.pop(CONTRACT, None)
        if isinstance(subject, Agent):
            self._read_traces(base)
        else:
            self._read_cases(base)

    @cached_property
    def errors(self) -> list[ProjectError]:
        return [*(e for case in self.cases.values() for e in case.broken.values()), *(b.error for b in self.broken)]

    @contextmanager
    def _aside(self, name: str, group: str = "") -> Iterator[None]:
        try:
            yield
        except ProjectError as error:
            self.broken.append(BrokenFile(name, group or name, error))

    def _load(self, text: str, label: str, line: int | None = None) -> Any:
        value = jsondoc.load(text, label, line)
        return self._files.joined(value, str(Place(label, line))) if FILE_KEY in text else value

    def _case(self, folder: Path, group: str) -> RawCase:
        broken: dict[str, ProjectError] = {}
        others: list[str] = []
        case = RawCase(self.layout.label(folder), {}, others, group, broken=broken)
        for path in self.snapshot.entries(folder):
            label = f"{case.label}/{path.name}"
            if path.is_dir():
                continue
            if path.suffix.strip().lower() != ".json":
                others.append(path.name)
                continue
            try:
                if path.stem in case.files:
                    twin = case.files[path.stem].label
                    raise ProjectError(f"{label} and {twin} are the same fixture.", file=label, next_step="Remove one.")
                case.files[path.stem] = Raw(label, self._load(self.snapshot.text(path, limits.JSON_BYTES), label))
            except ProjectError as error:
                broken[path.stem] = error
        self.warnings += [_unread(f"{case.label}/{name}") for name in case.others if not _is_accounted_for(name)]
        return case

    def _check_nested(self, folder: Path) -> None:
        for path in self.snapshot.entries(folder):
            label = self.layout.label(path)
            with self._aside(os.path.relpath(path, self.path), folder.name):
                inner = self.snapshot.entries(path) if path.is_dir() else []
                if path.suffix.lower() == ".jsonl" or any(each.suffix.lower() == ".json" for each in inner):
                    move = f"Move it up into {self.label}."
                    raise ProjectError(f"{label} would never be run there.", file=label, next_step=move)
                if not all(is_note(each.name) for each in inner):
                    self.warnings.append(f"nothing in {label} is read. Move its cases up into {self.label}")

    def _read_traces(self, base: RawCase) -> None:
        self._check_nested(self.path)
        self.broken += [BrokenFile(name, name, error) for name, error in base.broken.items()]
        for name, (label, raw) in base.files.items():
            with self._aside(name):
                self.traces.append(golden.Trace(name, label, golden.parse(raw, label), raw))

    def _read_cases(self, base: RawCase) -> None:
        if CONTRACT in base.broken:
            self.broken.append(BrokenFile(CONTRACT, CONTRACT, base.broken[CONTRACT]))
        self.cases[DEFAULT] = base._replace(broken={k: error for k, error in base.broken.items() if k != CONTRACT})
        for path in self.snapshot.entries(self.path):
            if path.is_dir():
                with self._aside(path.name):
                    self._read_scenario(path)
            elif path.suffix.lower() == ".jsonl":
                with self._aside(path.stem):
                    self._read_rows(path)

    def _read_scenario(self, path: Path) -> None:
        self._check_nested(path)
        case = self._case(path, path.name)
        if path.name == DEFAULT:
            raise ProjectError(
                f'"{DEFAULT}" is the name of the folder\'s own case.',
                place=Place(case.label),
                next_step="Rename this scenario.",
            )
        if case.files or case.others or case.broken:
            self.cases[path.name] = case
        if not case.files and not case.broken:
            self.warnings.append(f"{case.label} has no fixture, so it tests nothing. Save it again, or remove it")

    def _read_rows(self, path: Path) -> None:
        label, group = self.layout.label(path), path.stem
        lines = self.snapshot.text(path, limits.CASES_BYTES).split("\n")
        if not any(map(str.strip, lines)):
            raise ProjectError(
                f"{label} has no cases.", file=label, next_step="Save the batch again, or remove the file."
            )
        for n, line in enumerate(lines, 1):
            if not line.strip():
                continue
            name = f"{group}:{n}"
            try:
                if name in self.cases:
                    twin = self.cases[name].label
                    raise ProjectError(f"{label}:{n} and {twin} have one name.", file=label, next_step="Rename one.")
                self.cases[name] = row_case(self._load(line, label, n), Place(label, n), group)
            except ProjectError as error:
                self.broken.append(BrokenFile(name, group, error))


def row_case(line: Any, place: Place, group: str) -> RawCase:
    fields, at = Fields(line, "", place), str(place)
    fields.only(("key", "input", "fixtures", "expect", "match"))
    files = {step: Raw(f"{at} ({step})", value) for step, value in fields.section("fixtures").given.items()}
    for file, key in SPECIAL_FILES.items():
        if key in fields.given:
            files[file] = Raw(at, fields.given[key])
    return RawCase(at, files, (), group, is_row=True)


def _is_accounted_for(name: str) -> bool:
    return is_note(name) or name.lower().endswith(".jsonl")


def _unread(label: str) -> str:
    return f"{label} is not read. A fixture ends in .json, saved rows in .jsonl, and a note in .md"


class Shelf:
    """The folders of one project."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._read: dict[tuple[type, str], Folder] = {}

    def reading(self, subject: Pipeline | Agent) -> Folder:
        """The folder, for a caller that reports its broken files itself."""
        key = type(subject), subject.name
        folder = self._read.get(key)
        if folder is None or not folder.snapshot.unchanged():
            folder = self._read[key] = Folder(self.layout, subject)
        return folder

    def folder(self, subject: Pipeline | Agent) -> Folder:
        if (folder := self.reading(subject)).errors:
            raise folder.errors[0].with_traceback(None)
        return folder
