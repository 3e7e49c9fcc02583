"""How two outlines of a pipeline or an agent differ, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from notebook_agent.base.values import MISSING, Data, brief, differences
from notebook_agent.definitions import outline

TEMPLATES = ("prompt", "system", "draft")
_NOISE = {"schema", "input_schema", "properties"}


def steps_in(part: Any) -> list[Data] | None:
    """Return the steps of a pipeline's outline.

    None where there are none, or where a contract was edited into another shape.
    """
    steps = part.get("steps") if isinstance(part, dict) else None
    is_sound = isinstance(steps, list) and all(isinstance(s, dict) and isinstance(s.get("name"), str) for s in steps)
    return steps if is_sound else None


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
    if (old_steps := steps_in(old)) is not None and (new_steps := steps_in(new)) is not None:
        lines += [f"for each item, {line}" for line in step_sentences(old_steps, new_steps)]
        old, new = (side | {"steps": None} for side in (old, new))
    if (before := _templates(old)) is not None and (after := _templates(new)) is not None:
        lines += _template_changes(before, after)
        old, new = ({"vars": {}} | side | {"templates": None} for side in (old, new))
    for path, was, now in differences(old, new):
        *owners, last = path.split(".")
        within = ".".join(part for part in owners if part not in _NOISE)
        what = f"{within}: {last}" if within else last
        if last in ("code", *TEMPLATES) and not owners:
            lines.append(f"its {last} changed")
        elif was is MISSING or now is MISSING:
            lines.append(
                f"{what} was {'added' if was is MISSING else 'removed'} ({brief(now if was is MISSING else was, 120)})"
            )
        else:
            lines.append(f"{what} {brief(was, 120)} -> {brief(now, 120)}")
    return lines


def _templates(part: Any) -> dict[str, list[str]] | None:
    """Return what each template of an outline uses, by its key. None where a contract was edited into another shape."""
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
