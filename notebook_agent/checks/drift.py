"""How the definitions differ from a pinned contract, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from notebook_agent.base.values import MISSING, Data, alike, brief, differences
from notebook_agent.checks import contract
from notebook_agent.checks.verdict import PIN, Miss, Remedy, renaming
from notebook_agent.definitions import outline
from notebook_agent.definitions.parts import Agent, Pipeline, Settings, Step
from notebook_agent.offline.folders import Raw
from notebook_agent.offline.item_lines import INSIDE

_NOISE = {"schema", "input_schema", "properties"}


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
    """An older contract is judged on what it holds."""
    if why := contract.unreadable(pinned.value):
        return [Miss(f"{pinned.label} {why}")]
    now = contract.build(subject, settings, pinned.value["format"])
    old, new = outline.masked_alike(contract.by_meaning(pinned.value), contract.by_meaning(now))
    if alike(old, new):
        return []
    renamed = renamed_steps(pinned.value, subject)
    remedy = renamed[0].remedy if renamed else PIN
    found = [Miss(line, "contract") for line in sentences(old, new) or ["the steps differ"]]
    found += [Miss(line, "contract") for line in forgotten_names(pinned.value, subject)]
    is_guarded = not renamed and forgotten_names(pinned.value, subject)  # No advice leads to a second write.
    return [
        *found,
        Miss(f"this differs from what was pinned in {pinned.label}", "unpinned", remedy=None if is_guarded else remedy),
    ]


def _levels(pinned: Data, subject: Pipeline | Agent, within: str = "") -> Iterator[_Level]:
    if isinstance(subject, Agent) or (steps := _steps_in(pinned)) is None:
        return
    yield (level := _Level(steps, subject, within))
    for old, step in _survivors(level):
        if step.child:
            yield from _levels(old, step.child, f"{within}{step.name}{INSIDE}")


def _steps_in(part: Any) -> list[Data] | None:
    """None where there are none, or where a contract was edited into another shape."""
    steps = part.get("steps") if isinstance(part, dict) else None
    is_sound = isinstance(steps, list) and all(isinstance(s, dict) and isinstance(s.get("name"), str) for s in steps)
    return steps if is_sound else None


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
            if lost and step.once and old.get("once"):
                risk = f"step {level.within}{step.name} could repeat what it sent under another name"
                lines.append(f"{risk}. Keep `was: [{', '.join(lost)}]` on it")
    return lines


def removed_steps(pinned: Data, subject: Pipeline | Agent) -> list[str]:
    """One of a child is STEP/NAME."""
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
            is_alike = (old.get("type"), old.get("action")) == (new.type, new.action)
            has_same_keys = new.once and contract.by_meaning(old).get("once") == new.once.canonical()
            if old["name"] in new.was or has_same_keys or (is_alike and (new.action or index[new.name] == at)):
                yield old["name"], new.name
                added.remove(new)
                break


def sentences(old: Data, new: Data) -> list[str]:
    lines = step_sentences(old.get("steps", []), new.get("steps", []))
    lines += _members("tool", old.get("tools", {}), new.get("tools", {}))
    rest = [{key: value for key, value in side.items() if key not in ("steps", "tools")} for side in (old, new)]
    return lines + _changes(rest[0], rest[1])


def step_sentences(old: list[Data], new: list[Data]) -> list[str]:
    before, after = ({step["name"]: step for step in steps} for steps in (old, new))
    lines = _members("step", before, after)
    was, now = [name for name in before if name in after], [name for name in after if name in before]
    return lines + ([f"the order of the steps: {', '.join(was)} -> {', '.join(now)}"] if was != now else [])


def _members(noun: str, old: Data, new: Data) -> list[str]:
    lines = [f"{noun} {name} was removed" for name in old if name not in new]
    lines += [f"{noun} {name} was added" for name in new if name not in old]
    for name in (name for name in old if name in new):
        lines += [f"{noun} {name}: {line}" for line in _changes(*outline.masked_alike(old[name], new[name]))]
    return lines


def _changes(old: Any, new: Any) -> list[str]:
    lines: list[str] = []
    if (old_steps := _steps_in(old)) is not None and (new_steps := _steps_in(new)) is not None:
        lines += [f"for each item, {line}" for line in step_sentences(old_steps, new_steps)]
        old, new = (side | {"steps": None} for side in (old, new))
    if (before := _templates(old)) is not None and (after := _templates(new)) is not None:
        lines += _template_changes(before, after)
        old, new = ({"vars": {}} | side | {"templates": None} for side in (old, new))
    for path, was, now in differences(old, new):
        *owners, last = path.split(".")
        within = ".".join(part for part in owners if part not in _NOISE)
        what = f"{within}: {last}" if within else last
        if last in ("code", *contract.TEMPLATES) and not owners:
            lines.append(f"its {last} changed")
        elif was is MISSING or now is MISSING:
            lines.append(
                f"{what} was {'added' if was is MISSING else 'removed'} ({brief(now if was is MISSING else was, 120)})"
            )
        else:
            lines.append(f"{what} {brief(was, 120)} -> {brief(now, 120)}")
    return lines


def _templates(part: Any) -> dict[str, list[str]] | None:
    """None where a contract was edited into another shape."""
    found = part.get("templates", {}) if isinstance(part, dict) else None
    if not isinstance(found, dict) or not all(isinstance(uses, list) for uses in found.values()):
        return None
    return {key: list(map(str, uses)) for key, uses in found.items()}


def _template_changes(old: dict[str, list[str]], new: dict[str, list[str]]) -> Iterator[str]:
    for key in old | new:
        before, after = old.get(key, []), new.get(key, [])
        if lost := [use for use in before if use not in after]:
            yield f"its {key} no longer uses {', '.join(map(_spelt, lost))}"
        if gained := [use for use in after if use not in before]:
            yield f"its {key} now uses {', '.join(map(_spelt, gained))}"
        if not before and not after and (key in old) != (key in new):
            yield f"its {key} was {'added' if key in new else 'removed'}"


def _spelt(use: str) -> str:
    return " in ".join("{{" + name + "}}" for name in reversed(use.split(" > ")))
