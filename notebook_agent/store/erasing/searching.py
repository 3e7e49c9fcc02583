"""Looks for a text in values and in files, in any case."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from notebook_agent.base import files
from notebook_agent.base.file_value import File, text_layer
from notebook_agent.base.values import Frame
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import Error

# These fields of our own could hold a number by chance.
_OURS = (
    "id",
    "hash",
    "code",
    "reach",
    "limits",
    "follows",
    "supersedes",
    "parent",
    "reuse_key",
    "reservation",
    "expires_at",
    "seconds",
    "cost",
)


class Search:
    def __init__(self, text: str) -> None:
        # A reply is JSON inside text, and a fixture holds that inside JSON again.
        escaped = [json.dumps(each, ensure_ascii=only)[1:-1] for each in (text, text.lower()) for only in (True, False)]
        twice = [json.dumps(each)[1:-1] for each in escaped]
        self._spellings = {each.casefold() for each in (text, *escaped, *twice)}
        self._files: dict[File, bool] = {}

    def in_text(self, text: str) -> bool:
        folded = text.casefold()
        return any(spelling in folded for spelling in self._spellings)

    def in_value(self, value: Any) -> bool:
        if isinstance(value, File):
            return self.in_text(value.name) or self._in_file(value)
        if isinstance(value, Frame):
            return self.in_value(value.body)
        if isinstance(value, dict):
            return any(self.in_text(str(name)) or self.in_value(item) for name, item in value.items())
        if isinstance(value, list | tuple):
            return any(map(self.in_value, value))
        if dataclasses.is_dataclass(value):
            return any(
                self.in_value(getattr(value, it.name)) for it in dataclasses.fields(value) if it.name not in _OURS
            )
        return isinstance(value, str | int | float) and self.in_text(str(value))

    def _in_file(self, file: File) -> bool:
        if file not in self._files:
            self._files[file] = False
            with suppress(Error):
                self._files[file] = self.in_text(text_layer(file)) or self.in_bytes(file.bytes)
        return self._files[file]

    def in_bytes(self, raw: bytes) -> bool:
        return self.in_text(files.decode_loosely(raw))

    def in_path(self, path: Path) -> bool:
        return self._in_file(File(path)) if path.suffix.lower() == ".pdf" else self.in_bytes(path.read_bytes())

    def in_project(self, layout: Layout) -> Iterator[str]:
        """The fixtures and the saved evaluations that hold it."""
        for folder in (layout.fixtures, layout.root / "evals"):
            for path in sorted(folder.rglob("*")):
                if path.is_file() and self.in_path(path):
                    yield layout.label(path)
