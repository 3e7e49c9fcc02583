"""A folder's files become cases: an input, an answer for each step, and what is expected."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, same, untyped
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.fields import Fields
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.engine.requests import Item
from notebook_agent.errors import Place, ProjectError
from notebook_agent.offline import entries, matching
from notebook_agent.offline.folders import DEFAULT, Folder, Raw, RawCase, row_case

SPECIAL = ("_input", "_expect", "_match")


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
    match: matching.Match = matching.Match()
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
        if (found := raw.files.get(step.name)) and step.child:
            fixtures[step.name] = Fixture(found.label, [found.value], items=_items(step.child, found, raw.group))
        elif found:
            fixtures[step.name] = Fixture(found.label, entries.for_step(step, found.value, found.label))
    given, expected = raw.files.get("_input"), raw.files.get("_expect")
    data = _input(given) if given else base.input if base else {}
    expect = entries.expectation(expected.value, expected.label) if expected else {}
    return Case(
        name, raw.group, raw.label, data, fixtures, expect, raw.is_row, _match(raw), bool(expected and not expect)
    )


def _items(child: Pipeline, raw: Raw, group: str) -> tuple[ItemCase, ...]:
    fields = Fields(raw.value, "", entries.FixturePlace(raw.label))
    fields.only(("items",), entries.COMMENTS)
    if not isinstance(fields.given.get("items"), list):
        raise fields.fault(None, '"items" must be a list.', next_step='Write {"items": [{"fixtures": {…}}, …]}.')
    found = []
    for n, line in enumerate(fields.given["items"], 1):
        row = row_case(line, place := Place(f"{raw.label}, item {n}"), group)
        if stray := next((name for name in row.files if name not in (*child.index, *SPECIAL)), None):
            cause = f'the fixture "{stray}" matches no step of "{child.name}".'
            raise ProjectError(cause, place=place, next_step=suggest(stray, child.index))
        key = None if line.get("key") is None else str(untyped(line["key"])).strip()
        found.append(ItemCase(key, "_input" in row.files, bind(child, f"item {n}", row, None)))
    return tuple(found)


def cases_for_items(step: Step, parent: Case, items: Sequence[Item]) -> dict[str, Case | Fault]:
    """The case for each item, by its key. An item takes the line with its key, or its input, or else at its place."""
    if (fixture := parent.fixtures.get(step.name)) is None:
        empty = Case(step.name, parent.group, parent.file(step.name), {}, {}, {}, is_row=True)
        return {item.key: empty for item in items}
    free = dict(enumerate(fixture.items, 1))
    by_key = {line.key: n for n, line in reversed(free.items()) if line.key is not None}
    by_input: dict[str, list[int]] = {}
    for n, line in reversed(free.items()):
        if line.has_input and not (line.key and step.key):
            by_input.setdefault(matching.fingerprint(line.case.input), []).append(n)
    found: dict[str, Case | Fault] = {}
    for item in items:
        if item.has_key and item.key in by_key:
            found[item.key] = free.pop(by_key[item.key]).case
        elif equal := by_input.get(matching.fingerprint(item.data)):
            found[item.key] = free.pop(equal.pop()).case
    for item in (item for item in items if item.key not in found):
        if (at_its_place := free.get(item.number)) and not (at_its_place.key and item.has_key):
            found[item.key] = at_its_place.case
        else:
            found[item.key] = Fault(
                f"fixture {fixture.label} has no line for it", "test", next_step="Add one to its items"
            )
    return found


def _match(case: RawCase) -> matching.Match:
    found = case.files.get("_match")
    return matching.read(found.value, found.label) if found else matching.Match()


def _input(raw: Raw) -> Data:
    return Fields(raw.value, "", Place(raw.label)).given
