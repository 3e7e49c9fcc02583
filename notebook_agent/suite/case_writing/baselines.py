"""Writes a set of files, all or none, and replaces no baseline unless a person asks."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File, facts, reading
from notebook_agent.base.values import alike, dumps, files_in
from notebook_agent.base.wording import count, printable, shorten
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.offline import fixture_files

_MOST_DIFF_LINES = 60
_MOST_ROW_DIFF_LINES = 14


class WantedFile(NamedTuple):
    """`agrees` says whether a file's present text means the same, so that its layout and comments can stay."""

    path: Path
    text: str
    agrees: Callable[[str], bool]
    is_addition: bool = False  # It keeps everything that the file has now.
    files: Sequence[File] = ()  # Those that it refers to.


def as_json(path: Path, value: Any, meaning: Callable[[Any], Any] = lambda value: value) -> WantedFile:
    def agrees(text: str) -> bool:
        return alike(meaning(jsondoc.load(text, path.name)), meaning(value))

    return WantedFile(path, dumps(value, 2) + "\n", agrees, files=files_in(value))


def file_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise UsageError(f"the name of a {what} must be text, not {name!r}.")
    if fault := files.name_fault(name):
        raise UsageError(f'the {what} name "{name}" {fault}.')
    return name


class FileChange(NamedTuple):
    path: Path
    label: str
    old: bytes | None
    new: str | File | None  # None removes the file.
    is_addition: bool = False

    @property
    def replaces(self) -> bool:
        return self.old is not None and not self.is_addition

    @property
    def is_unused_copy(self) -> bool:
        return self.new is None and self.path.parent.name == fixture_files.FOLDER

    def diff(self) -> str:
        if self.is_unused_copy:
            return f"Removed {self.label}, which no case uses."
        if self.old is None or isinstance(self.new, File):
            return f"{self.label} does not exist"
        if self.new is None:
            return f"{self.label} no longer applies, and is to be removed"
        old = files.decode_loosely(self.old)
        if self.path.suffix == ".jsonl":
            return _diff_of_rows(self.label, old, self.new)
        return _diff(self.label, old, self.new.removeprefix("\ufeff"), _MOST_DIFF_LINES)


def _diff(label: str, old: str, new: str, most: int) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), label, "new", lineterm="", n=2))
    more = [f"… and {len(lines) - most} more lines"] if len(lines) > most else []
    return printable("\n".join([shorten(line, 2000) for line in lines[:most]] + more))


def _diff_of_rows(label: str, old: str, new: str) -> str:
    """How many rows differ, and the first of them."""
    before, after = ([_respelt(line) for line in side.split("\n") if line.strip()] for side in (old, new))
    known_before, known_after = set(before), set(after)
    gone, come = [row for row in before if row not in known_after], [row for row in after if row not in known_before]
    if not gone and not come:
        return f"{label}: the same rows, in another order or number ({len(before):,} before, {len(after):,} now)"
    changed = min(len(gone), len(come))
    counts = {"changed": changed, "added": len(come) - changed, "removed": len(gone) - changed}
    summary = ", ".join(f"{count(n, 'row')} {how}" for how, n in counts.items() if n)
    # A whole case on one line would hide what differs in it.
    first_old, first_new = ("".join(rows[:1]).replace(', "', ',\n  "') for rows in (gone, come))
    return f"{label}: {summary}. The first:\n{_diff(label, first_old, first_new, _MOST_ROW_DIFF_LINES)}"


def _respelt(line: str) -> str:
    with suppress(ProjectError):
        return dumps(jsondoc.load(line, ""))
    return line


def _refuse_unreadable(wanted: WantedFile, label: str) -> None:
    """Raise if `test` could not read the file back, so that it is not written."""
    path, text = wanted.path, wanted.text
    if (most := {".json": limits.JSON_BYTES, ".jsonl": limits.CASES_BYTES}.get(path.suffix)) is None:
        return
    if len(text.encode("utf-8", "backslashreplace")) > most:
        cause = f"nothing was written, because {label} would be larger than the limit of {most // limits.MIB} MiB."
        raise ProjectError(cause, file=label, next_step="Save less data, or fewer rows to a file.")
    for other in path.parent.iterdir() if path.parent.is_dir() and not path.exists() else ():
        if other.stem == path.stem and other.suffix.strip().lower() == path.suffix:
            cause = f'nothing was written, because "{other.name}" would be read as {label} too.'
            raise ProjectError(cause, file=label, next_step=f"Rename it to {path.name}.")
    try:
        for document in filter(str.strip, text.split("\n") if path.suffix == ".jsonl" else [text]):
            jsondoc.load(document, label)
    except ProjectError as error:
        raise ProjectError(f"nothing was written, because it could not be read back: {error}", file=label) from None


def _copies(layout: Layout, wanted: list[WantedFile]) -> Iterator[FileChange]:
    """The files that the fixtures lack. A copy that has been altered is no baseline, and is written again."""
    folder, found = fixture_files.folder_of(layout), dict.fromkeys(file for each in wanted for file in each.files)
    for file in found:
        try:
            with reading(file) as content:
                if content.is_in(folder):
                    continue
                content.check()
        except Unfit as error:
            raise ProjectError(f"nothing was written, because {error}.") from None
        yield FileChange(path := folder / facts(file).stored_name, layout.label(path), None, file)
    if found and not folder.exists():  # Or git would change the line ends of a text file, and with them its hash.
        yield FileChange(path := folder / ".gitattributes", layout.label(path), None, "* -text\n")


def plan(
    layout: Layout, wanted: list[WantedFile], overwrite: bool, is_baseline: bool = True, unwanted: Sequence[Path] = ()
) -> list[FileChange]:
    """What has to be written or removed. Raises if that is not allowed."""
    changes = list(_copies(layout, wanted))
    for each in wanted:
        label = layout.label(each.path)
        old = files.read_bytes(each.path, label, limits.CASES_BYTES) if each.path.exists() else None
        with suppress(ProjectError):
            if old is not None and each.agrees(files.decode(old, label)):
                continue
        _refuse_unreadable(each, label)
        changes.append(FileChange(each.path, label, old, each.text, each.is_addition))
    for path in filter(Path.exists, unwanted):
        label = layout.label(path)
        changes.append(FileChange(path, label, files.read_bytes(path, label, limits.CASES_BYTES), None))
    if changes and is_baseline and environment.is_forced_offline():
        diffs = "\n".join(change.diff() for change in changes)
        raise CheckFailed(f"{environment.OFFLINE} is set, so the files are only compared, and they differ:\n{diffs}")
    if not overwrite and (replaced := [change.diff() for change in changes if change.replaces]):
        advice = "Nothing was written. If the change is intended, add --overwrite (overwrite=True)."
        raise ProjectError("\n".join(["this would replace what is recorded:", *replaced, advice]))
    return changes + _unused_copies(layout, changes)


def _unused_copies(layout: Layout, changes: list[FileChange]) -> list[FileChange]:
    """The removal of each copy that no case uses after these changes, since it may be a customer's."""
    texts = {change.path: change.new or "" for change in changes if not isinstance(change.new, File)}
    with suppress(OSError):  # While a case cannot be read, any copy may be in use.
        unused = [] if environment.is_forced_offline() else fixture_files.unused(layout, texts)
        return [FileChange(path, layout.label(path), path.read_bytes(), None) for path in unused]
    return []


def carry_out(changes: list[FileChange], quiet: bool = False) -> None:
    _write(changes)
    said = [change.diff() for change in changes if change.is_unused_copy or (change.replaces and not quiet)]
    if said and not environment.is_headless_kernel():
        environment.say("\n".join(said))


def write_all(
    layout: Layout, wanted: list[WantedFile], overwrite: bool, is_baseline: bool = True, quiet: bool = False
) -> list[str]:
    """Write the wanted files, and return their paths as messages show them, whether or not they had to be written."""
    carry_out(plan(layout, wanted, overwrite, is_baseline), quiet)
    return labels(layout, wanted)


def labels(layout: Layout, wanted: list[WantedFile]) -> list[str]:
    folder = fixture_files.folder_of(layout)
    copies = dict.fromkeys(folder / facts(file).stored_name for each in wanted for file in each.files)
    return [layout.label(path) for path in (*(each.path for each in wanted), *copies)]


def _write(changes: list[FileChange]) -> None:
    written = []
    try:
        for path, label, old, new, _ in changes:
            content = new.bytes if isinstance(new, File) else new
            path.unlink() if content is None else files.write_atomically(path, content, label)
            written.append((path, label, old))
    except BaseException:
        for path, label, old in written:
            with suppress(OSError, ProjectError):
                path.unlink() if old is None else files.write_atomically(path, old, label)
        raise
