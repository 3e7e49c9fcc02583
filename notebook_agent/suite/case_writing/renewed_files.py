"""The files of a case and the lines of its items, rewritten from a replay."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from notebook_agent.base.values import Data, alike
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import stream
from notebook_agent.runtime.offline import as_fixtures, cases, item_lines
from notebook_agent.runtime.offline.cases import Case, Fixture
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.suite.case_writing import expecting
from notebook_agent.suite.replay import children, dry_run
from notebook_agent.suite.replay.verdict import Verdict


def without_steps(files: Data, removed: list[str]) -> Data:
    """Return a case's files without the fixtures of the removed steps. A removed step of a child is STEP/NAME."""
    kept = {name: value for name, value in files.items() if name not in removed}
    for name, fixture in kept.items():
        if inner := [path.partition(INSIDE)[2] for path in removed if path.startswith(name + INSIDE)]:
            lines = fixture["items"]
            left = (without_steps(item_lines.files_of(line), inner) for line in lines)
            kept[name] = fixture | {"items": list(map(item_lines.with_files, lines, left))}
    return kept


def of_case(given: Data, case: Case, played: Verdict) -> Data:
    """Return the case's own files, brought up to date with its replay.

    `given` holds them as they are now. The case was played without its expectations and pure results.
    """
    state, pipeline = played.state, played.subject
    assert state is not None and isinstance(pipeline, Pipeline)
    computed = cases.computed_steps(pipeline, case)
    new, recorded = dict(given), as_fixtures.fixtures(state, computed)
    turns = {turn.heard.step: turn.events for turn in stream.turns(state.current)}
    for step, fixture in case.fixtures.items():
        if step in played.children:
            lines, old = list(_lines(fixture, played.children[step])), fixture.entries[0]["items"]
            if fixture.own or not all(alike(line, old[at]) for at, line in lines):
                new[step] = fixture.entries[0] | {"items": [line for _, line in lines]}
        elif step in computed and step in recorded:
            if not alike(
                [entry["data"] or {} for entry in _listed(recorded[step])], [e["data"] or {} for e in fixture.entries]
            ):
                new[step] = recorded[step]
        elif step in turns and (fixture.own or any(miss.kind == "result" for miss in played.misses)):
            own_events = [event for event in turns[step] if event.step == step]
            new[step] = as_fixtures.with_results(given.get(step) or recorded[step], [own_events])
        elif fixture.own and 0 < played.used.get(step, 0) < len(fixture.entries):
            kept = given[step][: played.used[step]]
            new[step] = kept if len(kept) > 1 else kept[0]
        elif step in dry_run.unreached(case, played) and "error" not in fixture.entries[-1]:
            del new[step]
    if "_expect" in given or state.failure:
        new["_expect"] = expecting.renewed(given.get("_expect", {}), state)
    return new


def _lines(fixture: Fixture, played: list[Verdict]) -> Iterator[tuple[int, Data]]:
    """The lines that an item took, each with its former place."""

    def renewed(files: Data, verdict: Verdict) -> Data:
        assert verdict.line is not None
        return of_case(files, fixture.items[verdict.line].case, verdict)

    latest = {verdict.line: verdict for verdict in played}
    lines = children.rewritten_lines(fixture.entries[0]["items"], latest.values(), renewed)
    for at, verdict in latest.items():
        assert at is not None and verdict.item is not None
        yield at, item_lines.for_item(lines[at], verdict.item)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
