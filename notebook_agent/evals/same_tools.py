"""Compares the calls that an agent made with those of a golden trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

from notebook_agent.base.values import MISSING, Data, brief, dumps, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.errors import UsageError

Ignored = Mapping[str, Sequence[str]]  # The arguments that do not count, by tool.


def checked(given: Any, agent: Agent) -> Ignored:
    """Return what a user gave as `ignore`, in order. Raises UsageError if the agent lacks a tool or an argument."""
    is_mapping = isinstance(given, Mapping)
    if not is_mapping or not all(isinstance(names, str | list | tuple | set) for names in given.values()):
        raise UsageError('ignore takes the names of arguments for each tool, such as {"search": ["query"]}.')
    ignored = {}
    for tool, listed in given.items():
        if tool not in agent.tools:
            raise UsageError(f'ignore: "{agent.name}" has no tool "{tool}".', next_step=suggest(str(tool), agent.tools))
        names, known = [listed] if isinstance(listed, str) else list(map(str, listed)), _parameters(agent, tool)
        for name in names:
            if name not in known:
                raise UsageError(f'ignore: {tool} has no argument "{name}".', next_step=suggest(name, known))
        ignored[tool] = sorted(set(names))
    return dict(sorted(ignored.items()))


def _parameters(agent: Agent, tool: str) -> Data:
    return dict(agent.tools[tool].hinted.schema.json.get("properties", {}))


def with_defaults(call: Data, agent: Agent) -> Data:
    """Return the call with the default of each argument that it leaves out."""
    parameters = _parameters(agent, call["name"]) if call["name"] in agent.tools else {}
    defaults = {name: it["default"] for name, it in parameters.items() if isinstance(it, dict) and "default" in it}
    return call | {"arguments": defaults | call["arguments"]}


def is_same_call(recorded: Data, made: Data, ignored: Ignored) -> bool:
    return recorded["name"] == made["name"] and not _differing(recorded, made, ignored)


def are_same_turns(recorded: list[list[Data]], made: list[list[Data]], ignored: Ignored) -> bool:
    """Whether each turn has the same calls, in any order."""
    if list(map(len, recorded)) != list(map(len, made)):
        return False
    for old_calls, new_calls in zip(recorded, made, strict=True):
        left = list(old_calls)
        for new in new_calls:
            place = next((at for at, old in enumerate(left) if is_same_call(old, new, ignored)), None)
            if place is None:
                return False
            del left[place]
    return True


def rewording(recorded: list[list[Data]], made: list[list[Data]], ignored: Ignored) -> str:
    """Describe the first call that differs from a recorded one only in text, with the `ignore` that allows it."""
    for old_calls, new_calls in zip(recorded, made, strict=False):
        unmatched = [new for new in new_calls if not any(is_same_call(old, new, ignored) for old in old_calls)]
        for old, new in product(old_calls, unmatched):
            names = _differing(old, new, ignored) if old["name"] == new["name"] else []
            if names and all(isinstance(call["arguments"].get(name), str) for call in (old, new) for name in names):
                tool, was, now = new["name"], old["arguments"][names[0]], new["arguments"][names[0]]
                wider = {**ignored, tool: [*ignored.get(tool, ()), *names]}
                return (
                    f"The {names[0]} of {tool} is {brief(now, 60)}, and was {brief(was, 60)}. "
                    f"If its wording does not matter, evaluate with ignore={dumps(wider)}."
                )
    return ""


def _differing(recorded: Data, made: Data, ignored: Ignored) -> list[str]:
    """Return the arguments that count, and in which two calls of one tool differ."""
    old, new = recorded["arguments"], made["arguments"]
    counted = [name for name in old | new if name not in ignored.get(made["name"], ())]
    return [name for name in counted if not same(old.get(name, MISSING), new.get(name, MISSING))]
