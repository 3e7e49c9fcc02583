"""Finds a customer's data in a project's own files: fixtures, examples, saved evaluations and scorecards."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from notebook_agent.base import files
from notebook_agent.definitions.project.layout import Layout
from notebook_agent.evals import folder as evals
from notebook_agent.runtime.offline import fixture_files
from notebook_agent.store.erasing.searching import Search, Unread, is_whole
from notebook_agent.store.location import FOLDER

_FILE_REFERENCE = re.compile(r'"sha256": ?"([0-9a-f]{64})"')


@dataclass(frozen=True, slots=True)
class Copies:
    committed: list[Path]  # They are the user's to edit.
    holding: set[Path]  # These have the text itself. The others go with one that has.
    unaccepted: list[Path]  # Results of `eval --live`, which are ours to delete.
    near: dict[Path, str]  # The words of a near match, for each file that has no whole one.
    unread: list[Path]  # These could not be searched.


def find(layout: Layout, search: Search, record_keys: Collection[str], examples: Collection[Path]) -> Copies:
    """Return the files that hold the text, and those that hold what was made of it.

    A reply need not repeat the text. So a case's fixtures count with its input, and an evaluation's results with its
    rows. A scorecard also counts if it has a row with one of the `record_keys`.
    """
    saved, waiting = _files_in(layout.root / evals.FOLDER), _files_in(layout.root / FOLDER / "scorecards")
    matches = {path: search.in_path(path) for path in (*_files_in(layout.fixtures), *saved, *waiting, *examples)}
    holding = {path for path, match in matches.items() if is_whole(match)}
    found = set(holding)
    for path in holding:
        if path.name == "_input.json":
            found |= {step for step in path.parent.glob("*.json") if step.name != "_contract.json"}
        elif path.name == evals.ROWS:
            found |= {result for result in path.parent.glob("*.json") if result.name != evals.DEFINITION}
            found |= {result for result in waiting if result.stem == path.parent.name}
    scorecards = [*waiting, *(path for path in saved if path.name == evals.SCORECARD)]
    found |= {path for path in scorecards if _has_row(path, record_keys)}
    attached = {name for path in found if path in matches for name in _attached(path, search)}
    found |= {path for path in matches if path.parent.name == fixture_files.FOLDER and path.stem in attached}
    others = {path: match for path, match in matches.items() if match and path not in found}
    return Copies(
        committed=[path for path in matches if path in found and path not in waiting],
        holding=holding,
        unaccepted=[path for path in waiting if path in found],
        near={path: match.words for path, match in others.items() if not isinstance(match, Unread)},
        unread=[path for path, match in others.items() if isinstance(match, Unread) and not files.is_litter(path.name)],
    )


def _files_in(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.rglob("*")) if path.is_file()]


def _has_row(scorecard: Path, record_keys: Collection[str]) -> bool:
    try:
        return any(row["id"] in record_keys for row in json.loads(scorecard.read_bytes())["rows"])
    except (ValueError, LookupError, TypeError):  # It is broken, so it may hold anybody's row.
        return bool(record_keys)


def _attached(path: Path, search: Search) -> list[str]:
    """Return the hashes of the files that a fixture refers to. Of a file of rows, only the matching rows count."""
    lines = files.decode_loosely(path.read_bytes()).split("\n")
    own = [line for line in lines if path.suffix != ".jsonl" or is_whole(search.in_text(line))]
    return _FILE_REFERENCE.findall("\n".join(own))
