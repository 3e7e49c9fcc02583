"""The names of the run data that a pipeline's fixtures record."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from notebook_agent.definitions.parts import Pipeline
from notebook_agent.errors import ProjectError
from notebook_agent.offline import entries
from notebook_agent.offline.folders import CONTRACT, Folder


@dataclass
class RecordedNames:
    inputs: set[str] = field(default_factory=set)  # Holds "*" if no input could be read.
    results: dict[str, set[str]] = field(default_factory=dict)  # For each action that has a fixture.
    final: set[str] = field(default_factory=set)  # What is expected in the final data, from whichever step.


def read(pipeline: Pipeline, folder: Folder) -> RecordedNames:
    """It reads each file by itself, so that one which does not fit the pipeline takes nothing from the others."""
    found, unreadable = RecordedNames(), set[str]()
    for case in folder.cases.values():
        if given := case.files.get("_input"):
            found.inputs |= _keys(given.value)
        unreadable.update(case.broken)
        if (expected := case.files.get("_expect")) and isinstance(expected.value, dict):
            found.final |= {path.partition(".")[0] for path in _keys(expected.value.get("data"))}
        for step in pipeline.steps:
            if step.type == "deterministic" and (raw := case.files.get(step.name)):
                with suppress(ProjectError):
                    for entry in entries.for_step(step, raw.value, raw.label):
                        if "data" in entry:
                            found.results.setdefault(step.name, set()).update(_keys(entry["data"]))
                    continue
                unreadable.add(step.name)
    has_lost_rows = any(broken.name != CONTRACT for broken in folder.broken)
    if not found.inputs and ("_input" in unreadable or has_lost_rows):
        found.inputs.add("*")
    for name in unreadable:
        found.results.setdefault(name, set()).add("*")
    return found


def _keys(value: Any) -> set[str]:
    return set(value) if isinstance(value, dict) else set()
