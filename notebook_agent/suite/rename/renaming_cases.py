"""Works out how a pipeline's fixtures, saved rows and contract change when a step is renamed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.source_text import JsonString, SourceText, json_strings, line_end, spliced
from notebook_agent.base.values import Data, dumps
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline.folders import CONTRACT
from notebook_agent.suite.replay import contract

# Where a saved row names a step, as a path and whether the name is a key there. `_expect.json` is a row's "expect".
_NAMED_AT = {
    (("fixtures",), True),
    (("expect", "calls"), True),
    (("expect", "route"), False),
    (("expect", "stopped_at"), False),
    (("contract", "steps", "name"), False),
}
# How the engine's errors name a step. A bare name may as well be that of an action or a field.
_IN_ERRORS = r'(?<=step "){0}(?="|$)|(?<=wrote what "){0}(?=")|(?<="){0}(?=" (?:was adjusted|shows))|^{0}(?=": )'
_ITEMS_FAILED = re.compile(r'step "(?P<step>[^"]*)": [\d,]+ of [\d,]+ items? failed')
Steps = tuple[str, ...]
_OWN: Sequence[Steps] = ((),)


class FileEdit(NamedTuple):
    path: Path
    before: bytes
    after: bytes


class Move(NamedTuple):
    path: Path
    to: Path


def former_names(was: Sequence[str], old: str, new: str) -> list[str]:
    """Return `was` as it is after a rename from `old` to `new`.

    A step that gets a former name back swaps it for the one that it gives up.
    """
    return list(dict.fromkeys([*(old if name == new else name for name in was), old]))


class CaseChanges:
    """The edits and moves for one folder. `was` is the step's, as it will be. Nothing is written here.

    Each of `ways` holds the `each` steps that lead to the step's pipeline. Its own folder needs none.
    """

    def __init__(
        self, layout: Layout, folder: Path, old: str, new: str, was: Sequence[str], ways: Sequence[Steps] = _OWN
    ) -> None:
        self._layout, self._old, self._new, self._was, self._ways = layout, old, new, was, ways
        self.edits: list[FileEdit] = []
        self.moves: list[Move] = []
        self.named: set[str] = set()  # Every step that the files name.
        entries = Snapshot(layout.root).entries
        self._base = _with_suffix(entries(folder), ".json")
        scenarios = {path.resolve(): path for path in entries(folder) if path.is_dir()}
        cases = [self._base, *(_with_suffix(entries(path), ".json") for path in scenarios.values())]
        for paths in cases:
            self._case(paths)
        for path in _with_suffix(entries(folder), ".jsonl"):
            self._rows(path)
        for path in self._base:
            if path.stem == CONTRACT:
                self._contract(path)
        self._refuse_broken_links(path for paths in cases for path in paths)

    def _read(self, path: Path) -> tuple[SourceText, str]:
        label = self._layout.label(path)
        return SourceText.read(path, label, limits.CASES_BYTES), label

    def _note(self, path: Path, source: SourceText, text: str) -> None:
        if text != source.text:
            self.edits.append(FileEdit(path, source.raw, source.encode(text)))

    def _case(self, paths: list[Path]) -> None:
        self.named |= {path.stem for path in paths if not path.stem.startswith("_")}
        for path in paths:
            if path.stem == self._old:
                for other in paths:
                    # Many disks ignore letter case.
                    if other != path and other.stem.casefold() == self._new.casefold():
                        raise self._clash(self._layout.label(path.parent), f"{path.name} and {other.name}")
                self.moves.append(Move(path, path.with_name(self._new + path.suffix)))
            elif path.stem == "_expect":
                source, label = self._read(path)
                jsondoc.load(source.text, label)
                self._note(path, source, self._renamed(source.text, label, ("expect",), [*paths, *self._base]))

    def _rows(self, path: Path) -> None:
        source, label = self._read(path)
        parts = re.split(r"(\r\n?|\n)", source.text)
        for n, line in enumerate(parts[::2]):
            if line.strip():
                jsondoc.load(line, label, n + 1)
                parts[2 * n] = self._renamed(line, f"{label}:{n + 1}", ())
        self._note(path, source, "".join(parts))

    def _contract(self, path: Path) -> None:
        source, label = self._read(path)
        if why := contract.unreadable(jsondoc.load(source.text, label)):
            raise ProjectError(f"{label} {why}.", file=label)
        text = self._renamed(source.text, label, ("contract",))
        pinned = json.loads(text)
        step = next((each for each in pinned.get("steps") or () if each["name"] == self._new), None)
        if step and pinned["format"] > 1 and self._old in self._was:
            # Only this rename is accepted. Any other change to `was` is still a drift.
            was = sorted(former_names(step.get("was") or (), self._old, self._new))
            if was != step.get("was"):
                is_sorted = list(step) == sorted(step)
                step["was"] = was
                text = (dumps(pinned, 2, is_sorted) + "\n").replace("\n", line_end(text))
        self._note(path, source, text)

    def _renamed(self, text: str, label: str, within: Steps, fixtures: Sequence[Path] = ()) -> str:
        strings = [each._replace(path=within + each.path) for each in json_strings(text)]
        places = {(_line_at(way) + path, is_key) for way in self._ways for path, is_key in _NAMED_AT}
        names = [each for each in strings if (each.path, each.is_key) in places]
        self.named |= {each.value.strip() for each in names}
        ours = [each for each in names if each.value.strip() == self._old]
        if {each.path for each in ours} & {each.path for each in names if each.value == self._new}:
            raise self._clash(label, f'"{self._old}" and "{self._new}"')
        splices = [each.becomes(self._new) for each in ours]
        errors = [each for each in strings if each.path[-2:] == ("expect", "error_contains")]
        if self._ways == _OWN:  # The fixtures are read only if need be, since a broken one stops the rename.
            errors = [each for each in errors if self._in_own_error(each.value) != each.value]
        staged = self._staged_errors(strings, fixtures) if errors else []
        for each in errors:
            if (error := self._in_error(each, staged)) != each.value:
                splices.append(each.becomes(error))
        return spliced(text, splices)

    def _in_error(self, error: JsonString, staged: list[str]) -> str:
        """Return an expected error with the step renamed in it.

        It is the error of an item, or that of a parent, which quotes its items' after a first line of its own.
        """
        line, text = error.path[:-2], error.value
        if any(text in each for each in staged):
            return text
        if line in map(_line_at, self._ways):
            return self._in_own_error(text)
        failed = [way[n] for way in self._ways for n in range(len(way)) if _line_at(way[:n]) == line]
        if not (head := _ITEMS_FAILED.match(text)) or head["step"] not in failed:
            return text
        # What a fixture stages is replayed word for word, and the first line of a nested `each` names that step.
        fixed = "|".join([*map(re.escape, filter(None, staged)), r'step "[^"]*": [\d,]+ of [\d,]+ items? failed'])
        parts = re.split(f"({fixed})", text)
        return "".join(part if n % 2 else self._in_own_error(part) for n, part in enumerate(parts))

    def _in_own_error(self, error: str) -> str:
        """Return the error with the step renamed in it.

        That of an `each` step is changed only in its first line, since the rest names the steps of its child.
        """
        end = head.end() if (head := _ITEMS_FAILED.match(error)) else len(error)
        return re.sub(_IN_ERRORS.format(re.escape(self._old)), lambda _: self._new, error[:end]) + error[end:]

    def _staged_errors(self, row: list[JsonString], fixtures: Sequence[Path]) -> list[str]:
        """Return the errors that these fixtures stage. Each is replayed word for word, whatever the step is called."""
        staged = [each for each in row if each.path[:1] == ("fixtures",)]
        for path in fixtures:
            if not path.stem.startswith("_"):
                source, label = self._read(path)
                jsondoc.load(source.text, label)
                staged += json_strings(source.text)
        return [each.value for each in staged if each.path[-1:] == ("error",)]

    def _clash(self, label: str, both: str) -> ProjectError:
        return ProjectError(
            f"{label} has both {both}, so nothing was renamed.",
            file=label,
            next_step="If they are one step, remove the one that is out of date. Otherwise choose another name.",
        )

    def _refuse_broken_links(self, paths: Iterable[Path]) -> None:
        moved = {move.path.parent.resolve() / move.path.name for move in self.moves}
        for path in paths:
            if path.is_symlink() and (to := path.parent / path.readlink()).parent.resolve() / to.name in moved:
                label = self._layout.label(path)
                raise ProjectError(
                    f"{label} is a link to {files.label(to, self._layout.root)}, so nothing was renamed.",
                    file=label,
                    next_step="Replace the link with a copy.",
                )


class ItemChanges(CaseChanges):
    """The edits for the folder of a parent, whose lines and contract hold the steps of its children."""

    def _case(self, paths: list[Path]) -> None:
        for path in paths:
            if path.stem == "_expect" or any(path.stem == way[0] for way in self._ways):
                source, label = self._read(path)
                jsondoc.load(source.text, label)
                within = ("expect",) if path.stem == "_expect" else ("fixtures", path.stem)
                self._note(path, source, self._renamed(source.text, label, within, [*paths, *self._base]))

    def _contract(self, path: Path) -> None:
        source, label = self._read(path)
        if why := contract.unreadable(jsondoc.load(source.text, label)):
            raise ProjectError(f"{label} {why}.", file=label)
        pinned = json.loads(source.text)
        for step in (step for way in self._ways for step in _steps_at(pinned, way)):
            self.named.add(str(step.get("name")))
            if step.get("name") in (self._old, self._new):
                step["name"] = self._new
                if self._old in self._was:  # Only this rename is accepted. Any other change to `was` is a drift.
                    step["was"] = sorted(former_names(step.get("was") or (), self._old, self._new))
        if pinned != json.loads(source.text):
            self._note(path, source, (dumps(pinned, 2, True) + "\n").replace("\n", line_end(source.text)))


def _line_at(way: Steps) -> Steps:
    """Where in a saved row the lines of these steps' items are."""
    return tuple(part for step in way for part in ("fixtures", step, "items"))


def _steps_at(pinned: Data, way: Steps) -> Iterator[Data]:
    steps = pinned.get("steps")
    for step in (step for step in steps if isinstance(step, dict)) if isinstance(steps, list) else ():
        if not way:
            yield step
        elif step.get("name") == way[0]:
            yield from _steps_at(step, way[1:])


def _with_suffix(paths: Iterable[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.suffix.strip().lower() == suffix and not path.is_dir()]
