"""Remembers what was read from disk, and tells cheaply whether any of it has changed."""

from __future__ import annotations

import os
import time
from pathlib import Path

from notebook_agent.base import files
from notebook_agent.errors import ProjectError

# Two writes within one tick of a file system's clock leave the same timestamps, and FAT ticks every 2 s.
# Until a file is older than that, its content is compared too.
_SETTLED_NS = 2_100_000_000

_Stamp = tuple[int, int, int, int] | None


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def _content(path: str, like: bytes | list[str]) -> bytes | list[str] | None:
    try:
        if isinstance(like, list):
            return sorted(os.listdir(path))
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


class Snapshot:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._stamps: dict[str, _Stamp] = {}
        self._absent: list[str] = []
        self._young: dict[str, tuple[int, bytes | list[str]]] = {}

    def exists(self, path: Path) -> bool:
        if os.path.lexists(path):
            return True
        self._absent.append(str(path))
        return False

    def read(self, path: Path, most: int) -> bytes:
        began, stamp = time.time_ns(), _stamp(str(path))
        raw = files.read_bytes(path, files.label(path, self.root), most)
        self._note(str(path), began, stamp, raw)
        return raw

    def watch(self, path: Path) -> None:
        """Watch for changes to a file that the caller reads itself."""
        self._stamps[str(path)] = _stamp(str(path))

    def text(self, path: Path, most: int) -> str:
        return files.decode(self.read(path, most), files.label(path, self.root))

    def entries(self, folder: Path) -> list[Path]:
        """What the folder holds, sorted and without litter. A missing folder holds nothing."""
        if not self.exists(folder):
            return []
        began, stamp = time.time_ns(), _stamp(str(folder))
        try:
            names = sorted(os.listdir(folder))
        except OSError as error:
            shown = files.label(folder, self.root)
            raise ProjectError(f"{shown} cannot be read as a folder: {error.strerror}.", file=shown) from None
        self._note(str(folder), began, stamp, names)
        return [folder / name for name in names if not files.is_litter(name)]

    def _note(self, path: str, began: int, stamp: _Stamp, content: bytes | list[str]) -> None:
        self._stamps[path] = stamp
        if stamp and began < (settles := max(stamp[0], stamp[1]) + _SETTLED_NS):
            self._young[path] = settles, content

    def unchanged(self) -> bool:
        for path, stamp in self._stamps.items():
            if _stamp(path) != stamp:
                return False
        for path in self._absent:
            if os.access(path, os.F_OK):
                return False
        if self._young:
            now = time.time_ns()
            for path, (settles, content) in list(self._young.items()):
                if _content(path, content) != content:
                    return False
                if now > settles:
                    self._young.pop(path, None)
        return True
