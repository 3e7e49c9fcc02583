"""The files that fixtures refer to. Each is kept once, as `_files/<hash>.<ext>` among the fixtures."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from notebook_agent.base import files
from notebook_agent.base.file_value import reading
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.values import files_in
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import ProjectError

FOLDER = "_files"
_HASH = re.compile("[0-9a-f]{64}")


def folder_of(layout: Layout) -> Path:
    return layout.fixtures / FOLDER


def unused(layout: Layout, new_texts: Mapping[Path, str]) -> list[Path]:
    """Return the kept files whose hash is in no fixture and no saved evaluation, once those have the `new_texts`.

    Raises OSError if it cannot tell.
    """

    def fail(error: OSError) -> None:
        raise error

    kept = [path for path in sorted(folder_of(layout).glob("*.*")) if _HASH.fullmatch(path.stem)]
    tops = {layout.fixtures, layout.root / "evals", layout.fixtures.parent / "evals"} if kept else set()
    used = {found for text in new_texts.values() for found in _HASH.findall(text)} if kept else set()
    for top in filter(Path.is_dir, tops):
        for folder, _, names in os.walk(top, onerror=fail, followlinks=True):
            for name in names if Path(folder) != folder_of(layout) else ():
                if not files.is_litter(name) and Path(folder, name) not in new_texts:
                    used.update(_HASH.findall(files.decode_loosely(Path(folder, name).read_bytes())))
    return [path for path in kept if path.stem not in used]


class FixtureFiles:
    """For one reading of a folder of cases."""

    def __init__(self, layout: Layout, snapshot: Snapshot) -> None:
        self._layout, self._snapshot = layout, snapshot
        self._is_whole: dict[Path, bool] = {}

    def joined(self, value: Any, label: str) -> Any:
        """The value, whose files can now be read. Raises even if no step would read a file that is lost."""
        folder = folder_of(self._layout)
        for file in files_in(value):
            with reading(file) as content:
                content.look_in(folder)
            if (path := folder / content.facts.stored_name) not in self._is_whole:
                self._snapshot.watch(path)
                self._is_whole[path] = content.is_in(folder)
            if not self._is_whole[path]:
                how = "has been altered" if path.exists() else "is missing"
                raise ProjectError(
                    f'{label} needs the file "{file.name}", but {self._layout.label(path)} {how}.',
                    file=label,
                    next_step=f"Restore it, or copy the original to that name. Commit {FOLDER} with the fixtures.",
                )
        return value
