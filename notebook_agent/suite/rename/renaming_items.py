"""Works out how a parent's fixtures and contract change when a step of its child is renamed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from notebook_agent.base import jsondoc
from notebook_agent.base.source_text import JsonString, json_strings, line_end, spliced
from notebook_agent.base.values import Data, dumps
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.errors import ProjectError
from notebook_agent.suite.rename.renaming_cases import ITEMS_FAILED, NAMED_AT, CaseChanges, former_names
from notebook_agent.suite.replay import contract

Steps = tuple[str, ...]


class ItemChanges(CaseChanges):
    """`ways` holds the `each` steps that lead from this folder's pipeline to the child, for each way that does."""

    def __init__(self, layout: Layout, folder: Path, old: str, new: str, was: Sequence[str], ways: list[Steps]) -> None:
        self._ways = ways
        super().__init__(layout, folder, old, new, was)

    def _case(self, paths: list[Path]) -> None:
        for path in paths:
            if path.stem == "_expect" or any(path.stem == way[0] for way in self._ways):
                source, label = self._read(path)
                jsondoc.load(source.text, label)
                within = ("expect",) if path.stem == "_expect" else ("fixtures", path.stem)
                self._note(path, source, self._renamed(source.text, label, within, [*paths, *self._base]))

    def _renamed(self, text: str, label: str, within: Steps, fixtures: Sequence[Path] = ()) -> str:
        strings = [each._replace(path=within + each.path) for each in json_strings(text)]
        places = {(_line_at(way) + path, is_key) for way in self._ways for path, is_key in NAMED_AT}
        names = [each for each in strings if (each.path, each.is_key) in places]
        self.named |= {each.value.strip() for each in names}
        ours = [each for each in names if each.value.strip() == self._old]
        if {each.path for each in ours} & {each.path for each in names if each.value == self._new}:
            raise self._clash(label, f'"{self._old}" and "{self._new}"')
        splices = [each.becomes(self._new) for each in ours]
        errors = [each for each in strings if each.path[-2:] == ("expect", "error_contains")]
        staged = self._staged_errors(strings, fixtures) if errors else []
        for each in errors:
            if (error := self._in_error(each, staged)) != each.value:
                splices.append(each.becomes(error))
        return spliced(text, splices)

    def _in_error(self, error: JsonString, staged: list[str]) -> str:
        """The error of an item, or that of a parent, which quotes its items' after a first line of its own."""
        line, text = error.path[:-2], error.value
        if any(text in each for each in staged):
            return text
        if line in map(_line_at, self._ways):
            return self._in_own_error(text)
        failed = [way[n] for way in self._ways for n in range(len(way)) if _line_at(way[:n]) == line]
        if not (head := ITEMS_FAILED.match(text)) or head["step"] not in failed:
            return text
        # What a fixture stages is replayed word for word, and the first line of a nested `each` names that step.
        fixed = "|".join([*map(re.escape, filter(None, staged)), r'step "[^"]*": [\d,]+ of [\d,]+ items? failed'])
        parts = re.split(f"({fixed})", text)
        return "".join(part if n % 2 else self._in_own_error(part) for n, part in enumerate(parts))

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
