"""Reading text as people save it, and writing it atomically."""

from __future__ import annotations

import codecs
import os
import re
import stat
from pathlib import Path

from notebook_agent.base.limits import MIB
from notebook_agent.errors import ProjectError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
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
            raise ProjectError(f"{shown} is not a regular file. Put a file there, or remove it.")
        if status.st_size > most:
            raise ProjectError(f"{shown} is larger than the limit of {most // MIB} MiB. Split it or make it smaller.")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ProjectError(f"{shown} cannot be read: {error.strerror}. Check the path and its permissions.") from None


def encoding_of(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    head = raw[:64]
    if len(head) > 1 and head.count(0) * 4 >= len(head):
        return "utf-16-le" if head[1::2].count(0) >= head[::2].count(0) else "utf-16-be"
    return "utf-8"


def decode(raw: bytes, shown: str) -> str:
    encoding = encoding_of(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        kind = encoding.removesuffix("-sig").upper()
        raise ProjectError(f"{shown}:{line}: this is not {kind} text. Save the file as UTF-8.") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if "<<<<<<<" in text and (conflict := _CONFLICT.search(text)):
        line = text.count("\n", 0, conflict.start()) + 1
        raise ProjectError(f"{shown}:{line}: this is a merge conflict marker. Finish the merge first.")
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
        raise ProjectError(f"{shown} cannot be written: {error.strerror}. Check the folder and the disk.") from None
