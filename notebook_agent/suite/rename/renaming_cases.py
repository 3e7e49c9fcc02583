"""Works out how a pipeline's fixtures, saved rows and contract change when a step is renamed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.snapshot import Snapshot
from notebook_agent.base.source_text import JsonString, SourceText, json_strings, line_end, spliced
from notebook_agent.base.values import dumps
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline.folders import CONTRACT
from notebook_agent.suite.replay import contract

# Where a saved row names a step, as a path and whether the name is a key there. `_expect.json` is a row's "expect".
NAMED_AT = {
    (("fixtures",), True),
    (("expect", "calls"), True),
    (("expect", "route"), False),
    (("expect", "stopped_at"), False),
    (("contract", "steps", "name"), False),
}
# How the engine's errors name a step. A bare name may as well be that of an action or a field.
_IN_ERRORS = r'(?<=step "){0}(?="|$)|(?<=wrote what "){0}(?=")|(?<="){0}(?=" (?:was adjusted|shows))|^{0}(?=": )'
ITEMS_FAILED = re.compile(r'step "(?P<step>[^"]*)": [\d,]+ of [\d,]+ items? failed')


class Edit(NamedTuple):
    path: Path
    before: bytes
    after: bytes


class Move(NamedTuple):
    path: Path
    to: Path


def former_names(was: Sequence[str], old: str, new: str) -> list[str]:
    """A step that gets a former name back swaps it for the one that it gives up."""
    return list(dict.fromkeys([*(old if name == new else name for name in was), old]))


class CaseChanges:
    """The edits and moves for one folder. `was` is the step's, as it will be. Nothing is written here."""

    def __init__(self, layout: Layout, folder: Path, old: str, new: str, was: Sequence[str]) -> None:
        self._layout, self._old, self._new, self._was = layout, old, new, was
        self.edits: list[Edit] = []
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
            self.edits.append(Edit(path, source.raw, source.encode(text)))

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

    def _renamed(self, text: str, label: str, within: tuple[str, ...], fixtures: Sequence[Path] = ()) -> str:
        strings = [each._replace(path=within + each.path) for each in json_strings(text)]
        names = [each for each in strings if (each.path, each.is_key) in NAMED_AT]
        self.named |= (named := {each.value.strip() for each in names})
        ours = [each for each in names if each.value.strip() == self._old]
        if self._new in named and {each.path for each in ours} & {e.path for e in names if e.value == self._new}:
            raise self._clash(label, f'"{self._old}" and "{self._new}"')
        splices = [each.becomes(self._new) for each in ours]
        for each in strings:
            if each.path == ("expect", "error_contains"):
                error = self._in_own_error(each.value)
                if error != each.value and not any(each.value in it for it in self._staged_errors(strings, fixtures)):
                    splices.append(each.becomes(error))
        return spliced(text, splices)

    def _in_own_error(self, error: str) -> str:
        """After its first line, the error of an `each` step names the steps of its child."""
        end = head.end() if (head := ITEMS_FAILED.match(error)) else len(error)
        return re.sub(_IN_ERRORS.format(re.escape(self._old)), lambda _: self._new, error[:end]) + error[end:]

    def _staged_errors(self, row: list[JsonString], fixtures: Sequence[Path]) -> list[str]:
        """An error that a fixture stages is replayed word for word, whatever the step is called."""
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


def _with_suffix(paths: Iterable[Path], suffix: str) -> list[Path]:
    return [path for path in paths if path.suffix.strip().lower() == suffix and not path.is_dir()]
