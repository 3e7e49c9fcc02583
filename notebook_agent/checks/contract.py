"""`_contract.json`: what a pipeline or an agent does, and how that differs from what was pinned."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import MISSING, Data, brief, differences, same
from notebook_agent.checks.verdict import Miss
from notebook_agent.definitions import outline
from notebook_agent.definitions.parts import Agent, Pipeline, Settings
from notebook_agent.offline.folders import Raw

FORMAT = 1
_NOISE = {"schema", "input_schema", "properties"}


def build(subject: Pipeline | Agent, settings: Settings) -> Data:
    if isinstance(subject, Agent):
        return {"format": FORMAT, "budgets": dict(settings.budgets)} | outline.agent_behaviour(subject)
    return {
        "format": FORMAT,
        "budgets": dict(settings.budgets),
        "steps": [outline.step_behaviour(s) for s in subject.steps],
    }


def unreadable(pinned: Any) -> str | None:
    """Why a stored contract cannot be compared."""
    version = pinned.get("format") if isinstance(pinned, dict) else None
    if type(version) is int and version > FORMAT:
        return f"has format {version}, from a newer notebook_agent; this one reads format {FORMAT}. Upgrade it"
    if type(version) is int and version == FORMAT:
        steps = pinned.get("steps")
        named = isinstance(steps, list) and all(isinstance(s, dict) and isinstance(s.get("name"), str) for s in steps)
        if named or (steps is None and isinstance(pinned.get("tools"), dict)):
            return None
    return "is not a contract that `pin` wrote. Restore it from version control, or remove it and pin again"


def misses(subject: Pipeline | Agent, settings: Settings, pinned: Raw) -> list[Miss]:
    if why := unreadable(pinned.value):
        return [Miss(f"{pinned.label} {why}")]
    old, now = outline.masked_alike(pinned.value, build(subject, settings))
    if same(old, now):
        return []
    found = [Miss(line, "contract") for line in sentences(old, now) or ["the steps differ"]]
    return [
        *found,
        Miss(f"{pinned.label} differs", "unpinned", f"If that is intended, accept it with `pin {subject.name}`"),
    ]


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
    lines = []
    for path, was, now in differences(old, new):
        *owners, last = path.split(".")
        within = ".".join(part for part in owners if part not in _NOISE)
        what = f"{within}: {last}" if within else last
        if last in ("code", "prompt", "system", "draft") and not owners:
            lines.append(f"its {last} changed")
        elif was is MISSING or now is MISSING:
            lines.append(
                f"{what} was {'added' if was is MISSING else 'removed'} ({brief(now if was is MISSING else was, 120)})"
            )
        else:
            lines.append(f"{what} {brief(was, 120)} -> {brief(now, 120)}")
    return lines
