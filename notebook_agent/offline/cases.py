"""A folder's files become cases: an input, an answer for each step, and what is expected."""

from __future__ import annotations

from typing import Any, NamedTuple

from notebook_agent.base.values import Data, same
from notebook_agent.base.wording import suggest
from notebook_agent.definitions.fields import Fields
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.errors import Place, ProjectError
from notebook_agent.offline import entries, matching
from notebook_agent.offline.folders import DEFAULT, Folder, Raw, RawCase

SPECIAL = ("_input", "_expect", "_match")


class Fixture(NamedTuple):
    label: str
    entries: list[Any]
    own: bool = True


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
        if found := raw.files.get(step.name):
            fixtures[step.name] = Fixture(found.label, entries.for_step(step, found.value, found.label))
    given, expected = raw.files.get("_input"), raw.files.get("_expect")
    data = _input(given) if given else base.input if base else {}
    expect = entries.expectation(expected.value, expected.label) if expected else {}
    return Case(
        name, raw.group, raw.label, data, fixtures, expect, raw.is_row, _match(raw), bool(expected and not expect)
    )


def _match(case: RawCase) -> matching.Match:
    found = case.files.get("_match")
    return matching.read(found.value, found.label) if found else matching.Match()


def _input(raw: Raw) -> Data:
    return Fields(raw.value, "", Place(raw.label)).given
