"""Changed cases as the files that hold them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import Data, alike, dumps, files_in
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.runtime.offline.folders import Folder
from notebook_agent.runtime.offline.item_lines import with_files
from notebook_agent.suite.case_writing.baselines import WantedFile, as_json


def rewritten(layout: Layout, folder: Folder, cases: dict[str, Data]) -> tuple[list[WantedFile], list[Path]]:
    """Return the files to write, and those to remove, to give these cases their new values.

    `cases` has the values of all the files that each case is to have, by its name and theirs.
    """
    wanted: list[WantedFile] = []
    unwanted: list[Path] = []
    rows: dict[str, dict[int, Callable[[Data], Data]]] = {}
    for name, values in cases.items():
        raw = folder.cases[name]
        if raw.is_row:
            label, _, line = raw.label.rpartition(":")
            rows.setdefault(label, {})[int(line)] = partial(with_files, files=values)
            continue
        for file in {**raw.files, **values}:
            path = layout.root / (raw.files[file].label if file in raw.files else f"{raw.label}/{file}.json")
            if file in values:
                wanted.append(as_json(path, values[file]))
            else:
                unwanted.append(path)
    return wanted + [rewritten_rows(layout, label, changes) for label, changes in rows.items()], unwanted


def rewritten_rows(layout: Layout, label: str, changes: dict[int, Callable[[Data], Data]]) -> WantedFile:
    """Return a file of saved rows with these changes made.

    `changes` is by line number, from 1. A line that means what it meant before keeps its spelling.
    """
    path = layout.root / label
    before = files.decode(files.read_bytes(path, label, limits.CASES_BYTES), label)
    lines = before.split("\n")
    referred = []
    for number, change in changes.items():
        old = jsondoc.load(lines[number - 1], label, number)
        if not alike(new := change(jsondoc.load(lines[number - 1], label, number)), old):
            lines[number - 1] = dumps(new)
            referred += files_in(new)
    after = "\n".join(lines)
    return WantedFile(path, after, lambda text: text == after, files=referred)
