"""Every case of a folder that can be played, and every fault in its files."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from notebook_agent.base.wording import nearest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import ProjectError
from notebook_agent.runtime.offline import item_lines
from notebook_agent.runtime.offline.cases import Case, bind
from notebook_agent.runtime.offline.folders import DEFAULT, SPECIAL_FILES, Folder, RawCase
from notebook_agent.runtime.offline.golden import Trace


class Stray(NamedTuple):
    """A fixture that belongs to no step. Its case is played without it, and fails."""

    step: str  # STEP/NAME for one in the items of an `each` step.
    error: ProjectError


class Entry(NamedTuple):
    name: str
    group: str  # What --scenario calls it.
    case: Case | Trace | None  # None if it has errors.
    errors: tuple[ProjectError, ...] = ()
    strays: tuple[Stray, ...] = ()
    is_row: bool = False


def survey(subject: Pipeline | Agent, folder: Folder) -> list[Entry]:
    known = folder.derived.get("survey")
    if known is None or known[0] is not subject:
        playable = _cases(subject, folder) if isinstance(subject, Pipeline) else _traces(folder)
        broken = [Entry(each.name, each.group, None, (each.error,), (), ":" in each.name) for each in folder.broken]
        known = folder.derived["survey"] = subject, [*playable, *broken]
    return known[1]


def all_cases(subject: Pipeline | Agent, folder: Folder) -> list[Case | Trace]:
    """Every case that `test` runs, for a caller that cannot go on past a fault."""
    entries = survey(subject, folder)
    for entry in entries:
        for error in (*(stray.error for stray in entry.strays), *entry.errors):
            raise error.with_traceback(None)
    return [entry.case for entry in entries if entry.case]


def _traces(folder: Folder) -> Iterator[Entry]:
    return (Entry(trace.name, trace.name, trace) for trace in folder.traces)


def _cases(pipeline: Pipeline, folder: Folder) -> Iterator[Entry]:
    own = folder.cases[DEFAULT]
    faults = _faults(pipeline, own)
    base = bind(pipeline, DEFAULT, own._replace(files={k: v for k, v in own.files.items() if k not in faults}), None)
    for name, raw in folder.cases.items():
        if name == DEFAULT:
            if own.files or faults or (len(folder.cases) == 1 and not folder.broken):
                yield _entry(pipeline, name, raw, None, {})
        else:
            inherits = () if raw.is_row else faults.keys() - raw.files.keys() - {"_expect", "_match"}
            yield _entry(pipeline, name, raw, base, {key: faults[key] for key in faults if key in inherits})


def _entry(pipeline: Pipeline, name: str, raw: RawCase, base: Case | None, inherited: dict[str, ProjectError]) -> Entry:
    strays = tuple(strays_in(pipeline, raw))
    try:
        case = bind(pipeline, name, raw, base)
        if not inherited and not raw.broken and not _misnamed(pipeline, raw):
            return Entry(name, raw.group, case, (), strays, raw.is_row)
        errors = inherited | _faults(pipeline, raw)
    except ProjectError as error:
        errors = inherited | (_faults(pipeline, raw) or {"": error})
    return Entry(name, raw.group, None, tuple(errors.values()), strays, raw.is_row)


def _faults(pipeline: Pipeline, raw: RawCase) -> dict[str, ProjectError]:
    """Each file of the case that cannot be used, by name."""
    faults = dict(raw.broken) | _misnamed(pipeline, raw)
    for name, file in raw.files.items():
        try:
            bind(pipeline, name, raw._replace(files={name: file}), None)
        except ProjectError as error:
            faults[name] = error
    return faults


def _misnamed(pipeline: Pipeline, raw: RawCase) -> dict[str, ProjectError]:
    """Return an error for each file that is named like a fixture but does not end in .json.

    Otherwise review.json.txt would be passed over, and its gate approved by default.
    """
    return {
        meant: ProjectError(
            f"{raw.label}/{other} is not read, since a fixture ends in .json.",
            file=raw.label,
            next_step=f"Name it {meant}.json.",
        )
        for other in raw.others
        if (meant := other.partition(".")[0].strip()) in (*pipeline.index, *SPECIAL_FILES) and meant not in raw.files
        if not other.lower().endswith(".jsonl") or raw.group != DEFAULT
    }


def strays_in(pipeline: Pipeline, raw: RawCase) -> Iterator[Stray]:
    for name, file in raw.files.items():
        if name not in pipeline.index and name not in SPECIAL_FILES:
            meant = nearest(name, (*pipeline.index, *SPECIAL_FILES))
            suffix = "" if raw.is_row else ".json"
            fix = f"Did you mean {meant}{suffix}?" if meant else "Rename it after a step, or remove it."
            cause = f'{file.label} matches no step of "{pipeline.name}".'
            yield Stray(name, ProjectError(cause, file=file.label, next_step=fix))
        elif name in pipeline.index and (child := pipeline.step(name).child):
            found: dict[str, ProjectError] = {}  # The items mostly have the same ones.
            with suppress(ProjectError):  # A fixture of the wrong shape is reported when it is bound.
                for stray in (stray for row in item_lines.rows(file) for stray in strays_in(child, row)):
                    found.setdefault(f"{name}{item_lines.INSIDE}{stray.step}", stray.error)
            yield from map(Stray._make, found.items())
