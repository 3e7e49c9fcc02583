"""Reading text as people save it, and writing it atomically."""

from __future__ import annotations

import json
import os
import re
import stat
from pathlib import Path

from notebook_agent.base.limits import MIB
from notebook_agent.errors import Place, ProjectError

_LITTER = {"__pycache__", "__macosx", "thumbs.db", "desktop.ini", "@eadir", "icon\r"}
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|\ud800-\udfff]')
_CONFLICT = re.compile(r"^(<{7}|>{7})( |$)", re.MULTILINE)


def is_litter(name: str) -> bool:
    """Whether Jupyter, an editor or the operating system left this entry in a folder."""
    return name.startswith((".", "~$")) or name.endswith("~") or name[:1] == name[-1:] == "#" or name.lower() in _LITTER


def name_fault(name: str) -> str | None:
    """Why this name cannot be used. Names become file names, so none may lead to another folder."""
    if not name or name != name.strip():
        return "is empty, or has a space at one end"
    if name.startswith("_"):
        return 'is reserved, as is every name that starts with "_"'
    if _UNSAFE.search(name) or is_litter(name) or name.endswith(".") or len(name.encode()) > 200:
        return "cannot be a file name; use letters, digits, - and _"
    return None


def label(path: str | Path, root: Path) -> str:
    """The path as messages show it: relative to the project, so that output is the same on every machine."""
    try:
        return os.path.relpath(path, root).replace(os.sep, "/")
    except ValueError:
        return str(path)


def read_bytes(path: str | Path, shown: str, most: int) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise ProjectError(
                f"{shown} is not a regular file.", file=shown, next_step="Put a file there, or remove it."
            )
        if status.st_size > most:
            raise ProjectError(
                f"{shown} is larger than the limit of {most // MIB} MiB.",
                file=shown,
                next_step="Split it or make it smaller.",
            )
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ProjectError(
            f"{shown} cannot be read: {error.strerror}.", file=shown, next_step="Check the path and its permissions."
        ) from None


def decode(raw: bytes, shown: str) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file."""
    encoding = json.detect_encoding(raw)
    try:
        return tidy(raw.decode(encoding), shown)
    except UnicodeDecodeError as error:
        place, kind = Place(shown, raw.count(b"\n", 0, error.start) + 1), encoding.removesuffix("-sig").upper()
        raise ProjectError(f"this is not {kind} text.", place=place, next_step="Save the file as UTF-8.") from None


def decode_loosely(raw: bytes) -> str:
    """Decode bytes to text with plain line ends, and replace what cannot be decoded.

    It is for a look at a file that may be broken, or may not be ours.
    """
    return raw.decode(json.detect_encoding(raw), "replace").replace("\r\n", "\n").replace("\r", "\n")


def tidy(text: str, shown: str) -> str:
    """The text with plain line ends. A file in the middle of a merge is refused."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "<<<<<<<" in text and (conflict := _CONFLICT.search(text)):
        line = text.count("\n", 0, conflict.start()) + 1
        raise ProjectError(
            "this is a merge conflict marker.", place=Place(shown, line), next_step="Finish the merge first."
        )
    return text.lstrip("\ufeff")


def write_atomically(path: Path, content: str | bytes, shown: str) -> None:
    # Half a surrogate pair becomes its \u escape, which JSON reads back as it was.
    raw = content if isinstance(content, bytes) else content.encode("utf-8", "backslashreplace")
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb") as file:
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            if path.exists():
                draft.chmod(stat.S_IMODE(path.stat().st_mode))
            os.replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ProjectError(
            f"{shown} cannot be written: {error.strerror}.", file=shown, next_step="Check the folder and the disk."
        ) from None
