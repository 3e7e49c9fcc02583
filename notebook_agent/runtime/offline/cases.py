"""A folder's files become cases: an input, an answer for each step, and what is expected."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, same, untyped
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.project.fields import Fields
from notebook_agent.definitions.steps import EachStep, Pipeline, Step
from notebook_agent.engine.requests import Item
from notebook_agent.errors import Place, ProjectError
from notebook_agent.runtime.offline import entries, item_lines, matching
from notebook_agent.runtime.offline.folders import DEFAULT, Folder, Raw, RawCase

_Mark = tuple[str | None, ...]  # The key and the input's fingerprint of an item or a line, where it has them.


class Fixture(NamedTuple):
    label: str
    entries: list[Any]
    own: bool = True
    items: tuple[ItemCase, ...] = ()  # Of an `each` step.


class ItemCase(NamedTuple):
    key: str | None
    has_input: bool
    case: Case


class Case(NamedTuple):
    name: str
    group: str
    label: str
    input: Data
    fixtures: dict[str, Fixture]
    expect: Data
    is_row: bool = False
    match: matching.Match = matching.WHOLE
    expects_nothing: bool = False  # It has an `_expect.json`, which is empty.

    def file(self, step: str) -> str:
        return f"{self.label} ({step})" if self.is_row else f"{self.label}/{step}.json"


def scenario_for(folder: Folder, data: Data) -> str | None:
    """The scenario that was recorded with this input, if there is one."""
    scenarios = {name: case for name, case in folder.cases.items() if not case.is_row and "_input" in case.files}
    equal = [name for name, case in scenarios.items() if same(case.files["_input"].value, data)]
    redacted = [name for name, case in scenarios.items() if _match(case).is_redaction_of(data)]
    # A stand-in may be another case's real value.
    return next(iter([name for name in equal if not _match(scenarios[name]).redact] + redacted + equal), None)


def one_case(pipeline: Pipeline, folder: Folder, scenario: str | None) -> Case:
    """The case that an offline run plays. Other files do not matter to it, since the pipeline may be half written."""
    base = bind(pipeline, DEFAULT, folder.cases[DEFAULT], None)
    if scenario in (None, DEFAULT):
        return base
    if scenario not in folder.cases:
        raise ProjectError(
            f'"{pipeline.name}" has no scenario "{scenario}".', next_step=suggest(scenario, folder.cases)
        )
    return bind(pipeline, scenario, folder.cases[scenario], base)


def row_cases(pipeline: Pipeline, folder: Folder) -> list[Case]:
    return [bind(pipeline, name, raw, None) for name, raw in folder.cases.items() if raw.is_row]


def bind(pipeline: Pipeline, name: str, raw: RawCase, base: Case | None) -> Case:
    base = None if raw.is_row else base
    fixtures = {step: fixture._replace(own=False) for step, fixture in base.fixtures.items()} if base else {}
    for step in pipeline.steps:
        if found := raw.files.get(step.name):
            fixtures[step.name] = fixture_of(step, found, raw.group)
    given, expected = raw.files.get("_input"), raw.files.get("_expect")
    data = _input(given) if given else base.input if base else {}
    expect = entries.expectation(expected.value, expected.label) if expected else {}
    return Case(
        name, raw.group, raw.label, data, fixtures, expect, raw.is_row, _match(raw), bool(expected and not expect)
    )


def fixture_of(step: Step, raw: Raw, group: str = "") -> Fixture:
    if not isinstance(step, EachStep):
        return Fixture(raw.label, entries.for_step(step, raw.value, raw.label))
    rows, items = item_lines.rows(raw, group), []
    for n, (line, row) in enumerate(zip(raw.value["items"], rows, strict=True), 1):
        key = None if line.get("key") is None else str(untyped(line["key"])).strip()
        if step.child:  # `validate` also reads the fixtures of a step whose child is unknown.
            items.append(ItemCase(key, "_input" in row.files, bind(step.child, f"item {n}", row, None)))
    return Fixture(raw.label, [raw.value], items=tuple(items))


def lines_for_items(fixture: Fixture, items: Sequence[Item]) -> dict[str, int]:
    """The place of each item's line, by the item's key: the line with its key, or its input, or else at its place."""
    own: dict[str, _Mark] = {it.key: (it.key if it.has_key else None, matching.fingerprint(it.data)) for it in items}
    marks = [(line.key, matching.fingerprint(line.case.input) if line.has_input else None) for line in fixture.items]
    free: dict[int, _Mark] = dict(enumerate(marks))
    found: dict[str, int] = {}
    # Both come first, since a step that runs again after a rewrite may meet one key with two inputs.
    for part in (slice(0, 2), slice(0, 1), slice(1, 2)):
        waiting: dict[_Mark, list[int]] = {}
        for at, mark in reversed(free.items()):
            waiting.setdefault(mark[part], []).append(at)
        for item in (item for item in items if item.key not in found):
            if None not in (wanted := own[item.key][part]) and (places := waiting.get(wanted)):
                found[item.key] = places.pop()
                del free[found[item.key]]
    for item in (item for item in items if item.key not in found):
        if (at := item.number - 1) in free and not (fixture.items[at].key and item.has_key):
            found[item.key] = at
    return found


def case_without_line(step: Step, parent: Case) -> Case:
    return Case(step.name, parent.group, parent.file(step.name), {}, {}, {}, is_row=True)


def no_line(fixture: Fixture) -> Fault:
    return Fault(f"fixture {fixture.label} has no line for it", "test", next_step="Add one to its items")


def cases_for_items(step: Step, parent: Case, items: Sequence[Item]) -> dict[str, Case | Fault]:
    """The case for each item, by its key."""
    if (fixture := parent.fixtures.get(step.name)) is None:
        return {item.key: case_without_line(step, parent) for item in items}
    lines = lines_for_items(fixture, items)
    return {item.key: fixture.items[lines[item.key]].case if item.key in lines else no_line(fixture) for item in items}


def without_answers(pipeline: Pipeline, case: Case) -> Case:
    """The case without what it says a run should work out: expectations and pure results, in its items too."""
    computed, fixtures = computed_steps(pipeline, case), {}
    for step in (step for step in pipeline.steps if step.name in case.fixtures and step.name not in computed):
        fixture, child = case.fixtures[step.name], step.child
        items = (line._replace(case=without_answers(child, line.case)) for line in fixture.items if child)
        fixtures[step.name] = fixture._replace(items=tuple(items))
    return case._replace(fixtures=fixtures, expect={})


def computed_steps(pipeline: Pipeline, case: Case) -> set[str]:
    """The pure steps whose fixture only says what they should return."""
    pure = (step.name for step in pipeline.steps if step.effect == "pure" and step.name in case.fixtures)
    return {step for step in pure if not any("error" in entry for entry in case.fixtures[step].entries)}


def _match(case: RawCase) -> matching.Match:
    found = case.files.get("_match")
    return matching.read(found.value, found.label) if found else matching.WHOLE


def _input(raw: Raw) -> Data:
    return Fields(raw.value, "", Place(raw.label)).given
