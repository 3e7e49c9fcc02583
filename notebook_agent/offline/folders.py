"""Reads a pipeline's or an agent's folder of fixtures, and again whenever it changes."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import jsondoc, limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.definitions.fields import Fields
from notebook_agent.definitions.layout import Layout
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.errors import Place, ProjectError
from notebook_agent.offline import golden

DEFAULT = "default"
CONTRACT = "_contract"


class Raw(NamedTuple):
    label: str
    value: Any


class RawCase(NamedTuple):
    label: str
    files: dict[str, Raw]  # By name, without ".json".
    others: list[str]  # Files that are not JSON.
    group: str  # What --scenario calls it.
    is_row: bool = False


def folder_of(layout: Layout, subject: Pipeline | Agent) -> Path:
    return (layout.fixtures / "golden" if isinstance(subject, Agent) else layout.fixtures) / subject.name


class Folder:
    def __init__(self, layout: Layout, subject: Pipeline | Agent) -> None:
        self.snapshot, self.layout = Snapshot(layout.root), layout
        self.path = folder_of(layout, subject)
        self.label = layout.label(self.path)
        self.cases: dict[str, RawCase] = {}
        self.traces: list[golden.Trace] = []
        self.derived: dict[str, Any] = {}  # For whoever works something out from this reading.
        base = self._case(self.path, DEFAULT)
        self.contract = base.files.pop(CONTRACT, None)
        if isinstance(subject, Agent):
            self._read_traces(base)
            return
        self.cases[DEFAULT] = base
        for path in self.snapshot.entries(self.path):
            if path.is_dir():
                self._read_scenario(path)
            elif path.suffix.lower() == ".jsonl":
                self._read_rows(path)

    def _case(self, folder: Path, group: str) -> RawCase:
        case = RawCase(self.layout.label(folder), {}, [], group)
        for path in self.snapshot.entries(folder):
            label = f"{case.label}/{path.name}"
            if path.is_dir():
                continue
            if path.suffix.strip().lower() != ".json":
                case.others.append(path.name)
            elif path.stem in case.files:
                raise ProjectError(
                    f"{label} and {case.files[path.stem].label} are the same fixture.",
                    file=label,
                    next_step="Remove one.",
                )
            else:
                case.files[path.stem] = Raw(label, jsondoc.load(self.snapshot.text(path, limits.JSON_BYTES), label))
        return case

    def _refuse_nested(self, folder: Path) -> None:
        for path in self.snapshot.entries(folder):
            nested = path.is_dir() and any(inner.suffix.lower() == ".json" for inner in self.snapshot.entries(path))
            if nested or path.suffix.lower() == ".jsonl":
                raise ProjectError(
                    f"{self.layout.label(path)} would never be run there.",
                    file=self.layout.label(path),
                    next_step=f"Move it up into {self.label}.",
                )

    def _read_traces(self, base: RawCase) -> None:
        self._refuse_nested(self.path)
        self.traces = [
            golden.Trace(name, label, golden.parse(raw, label), raw) for name, (label, raw) in base.files.items()
        ]

    def _read_scenario(self, path: Path) -> None:
        self._refuse_nested(path)
        case = self._case(path, path.name)
        if path.name == DEFAULT:
            raise ProjectError(
                f'"{DEFAULT}" is the name of the folder\'s own case.',
                place=Place(case.label),
                next_step="Rename this scenario.",
            )
        if case.files or case.others:
            self.cases[path.name] = case

    def _read_rows(self, path: Path) -> None:
        label, before = self.layout.label(path), len(self.cases)
        for n, line in enumerate(self.snapshot.text(path, limits.CASES_BYTES).split("\n"), 1):
            if not line.strip():
                continue
            fields, at = Fields(jsondoc.load(line, label, n), "", Place(label, n)), f"{label}:{n}"
            fields.only(("key", "input", "fixtures", "expect", "match"))
            files = {step: Raw(f"{at} ({step})", value) for step, value in fields.section("fixtures").given.items()}
            files |= {
                f"_{key}": Raw(at, fields.given[key]) for key in ("input", "expect", "match") if key in fields.given
            }
            self.cases[f"{path.stem}:{n}"] = RawCase(at, files, [], path.stem, is_row=True)
        if len(self.cases) == before:
            raise ProjectError(
                f"{label} has no cases.", file=label, next_step="Save the batch again, or remove the file."
            )


class Shelf:
    """The folders of one project."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._read: dict[tuple[type, str], Folder] = {}

    def folder(self, subject: Pipeline | Agent) -> Folder:
        key = type(subject), subject.name
        folder = self._read.get(key)
        if folder is None or not folder.snapshot.unchanged():
            folder = self._read[key] = Folder(self.layout, subject)
        return folder
