"""How the suite's tools go down from an `each` step: to its child, to each item's line, and back to the fixture."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.definitions.steps import Pipeline, Step
from notebook_agent.engine.requests import Item
from notebook_agent.runtime.offline import cases, item_lines
from notebook_agent.runtime.offline.cases import Case, ItemCase
from notebook_agent.suite.replay.verdict import Verdict


class Level(NamedTuple):
    """A pipeline and its cases. The cases of a child are the lines in its parent's."""

    pipeline: Pipeline
    cases: list[Case]
    above: tuple[tuple[Level, Step], ...] = ()  # Each parent, with the `each` step that leads down. The nearest first.


def levels(top: Level) -> Iterator[Level]:
    """This level and all below it, each before its children. Lines that several scenarios share count once."""
    yield top
    for step in top.pipeline.steps:
        if step.child:
            by_label = {line.label: line for case in top.cases for line in item_cases(step, case)}
            yield from levels(Level(step.child, list(by_label.values()), ((top, step), *top.above)))


def item_cases(step: Step, parent: Case) -> list[Case]:
    """The lines of the step's fixture, as cases of its child."""
    fixture = parent.fixtures.get(step.name)
    return [line.case for line in fixture.items] if fixture else []


class ItemMatch(NamedTuple):
    """An item, and the case that it is played with. That is an empty one if the fixture has no line for it."""

    item: Item
    case: Case
    line: ItemCase | None = None
    at: int | None = None  # The place of the line in the fixture.


def matches(step: Step, parent: Case, items: Sequence[Item]) -> Iterator[ItemMatch]:
    """Each item of a running step, with its line."""
    fixture = parent.fixtures.get(step.name)
    places = cases.lines_for_items(fixture, items) if fixture else {}
    for item in items:
        if fixture and item.key in places:
            line = fixture.items[places[item.key]]
            yield ItemMatch(item, line.case, line, places[item.key])
        else:
            yield ItemMatch(item, cases.case_without_line(step, parent))


def rewritten_lines(
    lines: Sequence[Data], played: Iterable[Verdict], rewrite: Callable[[Data, Verdict], Data | None]
) -> list[Data]:
    """The lines of a fixture, with each that was played rewritten as if it were the files of a case.

    `rewrite` gives the new files, or None to keep them. An item that had no line takes the one at its own place.
    """
    new = list(lines)
    for n, verdict in enumerate(played):
        at = n if verdict.line is None else verdict.line
        files = rewrite(item_lines.files_of(new[at]), verdict)
        if files is not None:
            new[at] = item_lines.with_files(new[at], files)
    return new
