"""How the definitions differ from a pinned contract, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from notebook_agent.base.values import Data, alike
from notebook_agent.definitions import changes, outline
from notebook_agent.definitions.parts import Agent, Settings
from notebook_agent.definitions.steps import ActionStep, Pipeline, Step
from notebook_agent.runtime.offline.folders import Raw
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.misses import PIN, Miss, Remedy, renaming
from notebook_agent.suite.replay import contract


class Renamed(NamedTuple):
    old: str
    new: str
    child: str  # The pipeline that has the step, if an `each` step runs it.

    @property
    def remedy(self) -> Remedy:
        return renaming(*self)


class _Level(NamedTuple):
    """The pinned steps of a pipeline or of one of its children, and what stands there now."""

    pinned: list[Data]
    pipeline: Pipeline
    within: str  # "" for the pipeline itself, and otherwise the `each` steps that lead here, as "STEP/".


def misses(subject: Pipeline | Agent, settings: Settings, pinned: Raw) -> list[Miss]:
    """Return how the subject differs from its pinned contract. An older contract is judged on what it holds."""
    if why := contract.unreadable(pinned.value):
        return [Miss(f"{pinned.label} {why}")]
    now = contract.build(subject, settings, pinned.value["format"])
    old, new = outline.masked_alike(contract.by_meaning(pinned.value), contract.by_meaning(now))
    if alike(old, new):
        return []
    renamed = renamed_steps(pinned.value, subject)
    remedy = renamed[0].remedy if renamed else PIN
    found = [Miss(line, "contract") for line in changes.sentences(old, new) or ["the steps differ"]]
    found += [Miss(line, "contract") for line in forgotten_names(pinned.value, subject)]
    is_guarded = not renamed and forgotten_names(pinned.value, subject)  # No advice leads to a second write.
    return [
        *found,
        Miss(f"this differs from what was pinned in {pinned.label}", "unpinned", remedy=None if is_guarded else remedy),
    ]


def _levels(pinned: Data, subject: Pipeline | Agent, within: str = "") -> Iterator[_Level]:
    if isinstance(subject, Agent) or (steps := changes.steps_in(pinned)) is None:
        return
    yield (level := _Level(steps, subject, within))
    for old, step in _survivors(level):
        if step.child:
            yield from _levels(old, step.child, f"{within}{step.name}{INSIDE}")


def _survivors(level: _Level) -> Iterator[tuple[Data, Step]]:
    """Each pinned step that is still there, perhaps under another name."""
    successors = dict(_successors(level))
    for old in level.pinned:
        name: str = old["name"]
        if (at := level.pipeline.index.get(successors.get(name, name))) is not None:
            yield old, level.pipeline.steps[at]


def forgotten_names(pinned: Data, subject: Pipeline | Agent) -> list[str]:
    """A sentence for each write that no longer answers to a name under which it may have spent `once` keys."""
    lines = []
    for level in _levels(pinned, subject):
        for old, step in _survivors(level):
            names = [*(old["was"] if isinstance(old.get("was"), list) else []), old["name"]]
            lost = [str(name) for name in names if name not in (step.name, *step.was)]
            if lost and "once" in step.templates and old.get("once"):
                risk = f"step {level.within}{step.name} could repeat what it sent under another name"
                lines.append(f"{risk}. Keep `was: [{', '.join(lost)}]` on it")
    return lines


def removed_steps(pinned: Data, subject: Pipeline | Agent) -> list[str]:
    """Return the names of the pinned steps that are gone. A step of a child is STEP/NAME."""
    levels = _levels(pinned, subject)
    return [within + old["name"] for steps, now, within in levels for old in steps if old["name"] not in now.index]


def renamed_steps(pinned: Data, subject: Pipeline | Agent) -> list[Renamed]:
    found = (
        Renamed(old, new, level.pipeline.name if level.within else "")
        for level in _levels(pinned, subject)
        for old, new in _successors(level)
    )
    return list(dict.fromkeys(found))


def _successors(level: _Level) -> Iterator[tuple[str, str]]:
    """Each removed step, with the new one that has its action, its `once`, or its place and type."""
    before, index = [step["name"] for step in level.pinned], level.pipeline.index
    added = [step for step in level.pipeline.steps if step.name not in before]
    for at, old in enumerate(level.pinned):
        for new in added if old["name"] not in index else ():
            action, once = (new.action, new.once) if isinstance(new, ActionStep) else (None, None)
            is_alike = (old.get("type"), old.get("action")) == (new.type, action)
            has_same_keys = once and contract.by_meaning(old).get("once") == once.canonical()
            if old["name"] in new.was or has_same_keys or (is_alike and (action or index[new.name] == at)):
                yield old["name"], new.name
                added.remove(new)
                break
