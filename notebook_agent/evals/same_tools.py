"""Compares the calls that an agent made with those of a golden trace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from notebook_agent.base.values import MISSING, Data, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.errors import UsageError

Ignored = Mapping[str, Sequence[str]]  # The arguments that do not count, by tool.
_OF_A_FIXED_FORM = {"enum", "const", "format", "pattern"}


class Rewording(NamedTuple):
    """Free text that differs. Only a person can say whether that matters."""

    tool: str
    argument: str
    recorded: str
    made: str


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
    return dict(agent.tools[tool].hinted.schema.json.get("properties", {})) if tool in agent.tools else {}


class CallMatcher(NamedTuple):
    """Each method returns None if the calls differ, and otherwise the rewordings that leave it open."""

    agent: Agent
    ignored: Ignored

    def of_turns(self, recorded: list[list[Data]], made: list[list[Data]]) -> list[Rewording] | None:
        """Compare turn by turn. Within a turn, the calls may come in any order."""
        if list(map(len, recorded)) != list(map(len, made)):
            return None
        found: list[Rewording] = []
        for old_calls, new_calls in zip(recorded, made, strict=True):
            old_left, new_left = list(old_calls), list(new_calls)
            while new_left:
                pairs = [(self.of_call(old, new), old, new) for old in old_left for new in new_left]
                fitting = [(words, old, new) for words, old, new in pairs if words is not None]
                if not fitting:
                    return None
                rewordings, old, new = min(fitting, key=lambda pair: len(pair[0]))
                old_left = _without(old, old_left)
                new_left = _without(new, new_left)
                found += rewordings
        return found

    def of_call(self, recorded: Data, made: Data) -> list[Rewording] | None:
        if (tool := recorded["name"]) != made["name"]:
            return None
        found = []
        for name in recorded["arguments"] | made["arguments"]:
            old, new = recorded["arguments"].get(name, MISSING), made["arguments"].get(name, MISSING)
            if name in self.ignored.get(tool, ()) or same(old, new):
                continue
            if tool in self.ignored or not self._is_free_text(tool, name, old, new):
                return None
            found.append(Rewording(tool, name, old, new))
        return found

    def _is_free_text(self, tool: str, argument: str, *values: Any) -> bool:
        """Whether the values are text, one has several words, and the schema gives the argument no form."""
        rule = _parameters(self.agent, tool).get(argument)
        rules = [rule, *rule.get("anyOf", ())] if isinstance(rule, dict) else []
        return (
            all(isinstance(value, str) for value in values)
            and any(len(value.split()) > 1 for value in values)
            and not any(isinstance(each, dict) and each.keys() & _OF_A_FIXED_FORM for each in rules)
        )


def _without(call: Data, calls: list[Data]) -> list[Data]:
    return [other for other in calls if other is not call]
