"""The files that fixtures refer to. Each is kept once, as `_files/<hash>.<ext>` among the fixtures."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from notebook_agent.base.file_value import reading
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.values import files_in
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import ProjectError

FOLDER = "_files"


def folder_of(layout: Layout) -> Path:
    return layout.fixtures / FOLDER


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
