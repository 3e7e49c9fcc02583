"""Compares a finished run with its `_expect.json`."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from notebook_agent.base.values import MISSING, Data, as_text, brief, contrast, differences, lookup, same
from notebook_agent.checks.verdict import Miss
from notebook_agent.engine.events import Asked, Bypassed, Decided, Kept, notified, of_type
from notebook_agent.engine.state import State
from notebook_agent.offline import as_fixtures


def drafts(state: State) -> list[str]:
    return [as_text(asked.draft) for asked in of_type(Asked, state.current)]


def notifications(state: State) -> list[str]:
    return [as_text(shown) for shown in notified(state.current)]


def foresees_failure(expect: Data) -> bool:
    return expect.get("outcome") == "failed" or bool(expect.get("error_contains"))


def misses(expect: Data, state: State) -> list[Miss]:
    assert state.ending is not None
    found: list[str] = []
    for key, wanted in expect.items():
        if key == "data":
            for path, value in wanted.items():
                _compare(f"data.{path}", lookup(state.data, path), value, found)
        elif key == "outcome":
            _compare(key, state.status, wanted, found)
        elif key == "route":
            if wanted not in (route := state.route(), *_routes_with_returns(state)):
                found.append(f"route: {contrast(route, wanted)}")
        elif key == "calls":
            made = as_fixtures.calls(state)
            for step, args in wanted.items():
                _compare(f"calls.{step}", made.get(step, MISSING), args, found)
        elif key == "stopped_at":
            _compare(key, state.ending.step or None, wanted, found)
        elif key == "absent":
            for path in wanted:
                if (value := lookup(state.data, path)) is not MISSING:
                    found.append(f"absent.{path}: {contrast(value, MISSING)}")
        else:
            texts = _texts(key, state)
            for part in wanted:
                if not any(part in text for text in texts):
                    found.append(
                        f"{key}: {brief(part)} is not in {brief(texts) if texts else 'anything: there was none'}"
                    )
    return [Miss(line, "expectation") for line in found]


def near_misses(absent: list[str], data: Data) -> list[str]:
    """A misspelt path is always absent."""
    found = []
    for path in absent:
        owner, _, last = path.rpartition(".")
        within = lookup(data, owner) if owner else data
        for key in within if isinstance(within, dict) and last not in within else ():
            if sorted(key.lower()) == sorted(last.lower()):
                found.append(f'absent has "{path}", and the data has "{key}". Is that a misspelling?')
    return found


def _texts(key: str, state: State) -> list[str]:
    if key == "error_contains":
        return [state.failure.fault.text()] if state.failure else []
    return drafts(state) if key == "drafts_contain" else notifications(state)


def _compare(path: str, actual: Any, expected: Any, found: list[str]) -> None:
    if not same(actual, expected):
        found += [f"{at}: {contrast(a, b)}" for at, a, b in differences(actual, expected, path)[:10]]


def _routes_with_returns(state: State) -> list[list[str]]:
    """The route with a step named again each time that the run came back to it.

    In release 1 no gate asked again after an edit, so those returns may be left out.
    """
    ran = [event for event in state.current if event.step and not isinstance(event, Bypassed | Kept)]
    requests = (event.request if isinstance(event, Decided) else event for event in ran)
    first_times = [event for event in requests if not (isinstance(event, Asked) and event.follows_edit)]
    return [[step for step, _ in groupby(event.step for event in events)] for events in (ran, first_times)]
