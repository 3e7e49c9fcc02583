"""Writes a set of files, all or none, and replaces no baseline unless a person asks."""

from __future__ import annotations

import difflib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import dumps, same
from notebook_agent.base.wording import printable, shorten
from notebook_agent.definitions.layout import Layout
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.runtime import environment

_MOST_DIFF_LINES = 60


class Wanted(NamedTuple):
    """`agrees` says whether a file's present text means the same, so that its layout and comments can stay."""

    path: Path
    text: str
    agrees: Callable[[str], bool]
    is_addition: bool = False  # It keeps everything that the file has now.


def as_json(path: Path, value: Any, meaning: Callable[[Any], Any] = lambda value: value, sort: bool = False) -> Wanted:
    def agrees(text: str) -> bool:
        return same(meaning(jsondoc.load(text, path.name)), meaning(value))

    return Wanted(path, dumps(value, 2, sort) + "\n", agrees)


def file_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise UsageError(f"the name of a {what} must be text, not {name!r}.")
    if fault := files.name_fault(name):
        raise UsageError(f'the {what} name "{name}" {fault}.')
    return name


def _diff(label: str, old: bytes | None, new: str) -> str:
    if old is None:
        return f"{label} does not exist"
    sides = [files.decode_loosely(old), new]
    if label.endswith(".jsonl"):  # A whole case on one line would hide what differs in it.
        sides = [side.replace(', "', ',\n  "') for side in sides]
    lines = list(difflib.unified_diff(sides[0].splitlines(), sides[1].splitlines(), label, "new", lineterm="", n=2))
    more = [f"… and {len(lines) - _MOST_DIFF_LINES} more lines"] if len(lines) > _MOST_DIFF_LINES else []
    return printable("\n".join([shorten(line, 2000) for line in lines[:_MOST_DIFF_LINES]] + more))


def write_all(
    layout: Layout, wanted: list[Wanted], overwrite: bool, is_baseline: bool = True, quiet: bool = False
) -> list[str]:
    """Returns the paths as messages show them, whether or not they had to be written."""
    changes: list[tuple[Wanted, str, bytes | None]] = []
    for each in wanted:
        label = layout.label(each.path)
        old = files.read_bytes(each.path, label, limits.CASES_BYTES) if each.path.exists() else None
        with suppress(ProjectError):
            if old is not None and each.agrees(files.decode(old, label)):
                continue
        changes.append((each, label, old))
    if changes and is_baseline and environment.is_forced_offline():
        diffs = "\n".join(_diff(label, old, each.text) for each, label, old in changes)
        raise CheckFailed(f"{environment.OFFLINE} is set, so the files are only compared, and they differ:\n{diffs}")
    replaced = [
        _diff(label, old, each.text) for each, label, old in changes if old is not None and not each.is_addition
    ]
    if replaced and not overwrite:
        advice = "Nothing was written. If the change is intended, add --overwrite (overwrite=True)."
        raise ProjectError("\n".join(["this would replace what is recorded:", *replaced, advice]))
    _write(changes)
    if replaced and not quiet and not environment.is_headless_kernel():
        environment.say("\n".join(replaced))
    return [layout.label(each.path) for each in wanted]


def _write(changes: list[tuple[Wanted, str, bytes | None]]) -> None:
    written = []
    try:
        for each, label, old in changes:
            files.write_atomically(each.path, each.text, label)
            written.append((each.path, label, old))
    except BaseException:
        for path, label, old in written:
            with suppress(OSError, ProjectError):
                path.unlink() if old is None else files.write_atomically(path, old, label)
        raise
