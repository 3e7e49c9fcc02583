"""The children of a dry run. Each is played to its end, and judged as a case of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from notebook_agent.base.values import contrast, differences
from notebook_agent.base.wording import count
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.engine.each import Child
from notebook_agent.engine.requests import EachCall, Item
from notebook_agent.runtime.offline import cases
from notebook_agent.runtime.offline.cases import Case, Fixture, ItemCase
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.misses import RECORD, UPDATE, Miss
from notebook_agent.suite.replay.verdict import Verdict

Play = Callable[[Pipeline, Case, str | None], Verdict]
_MOST_DIFFERENCES = 5


class PlayedItems:
    """A step that runs again after a rewrite takes the lines of both visits from one fixture."""

    def __init__(self, pipeline: Pipeline, case: Case, reject: str | None, play: Play) -> None:
        self._pipeline, self._case, self._reject, self._play = pipeline, case, reject, play
        self.verdicts: dict[str, list[Verdict]] = {}
        self._lineless: dict[str, list[Item]] = {}

    def _step(self, name: str) -> Step:
        return self._pipeline.steps[self._pipeline.index[name]]

    def open(self, call: EachCall) -> list[Child]:
        step, fixture = self._step(call.step), self._case.fixtures.get(call.step)
        lines = cases.lines_for_items(fixture, call.items) if fixture else {}
        played, children = self.verdicts.setdefault(step.name, []), []
        for item in call.items:
            if fixture and item.key not in lines:
                self._lineless.setdefault(step.name, []).append(item)
                children.append(Child(item, None, cases.no_line(fixture)))
                continue
            verdict = self._play_item(step, item, fixture.items[lines[item.key]] if fixture else None)
            played.append(replace(verdict, item=item, line=lines.get(item.key)))
            children.append(Child(item, verdict.state))
        return children

    def drive(self, call: EachCall, opened: list[Child]) -> list[Child]:
        return opened

    def _play_item(self, step: Step, item: Item, line: ItemCase | None) -> Verdict:
        assert step.child is not None
        case = line.case if line else cases.case_without_line(step, self._case)
        name = INSIDE.join([self._case.name, step.name, str(len(self.verdicts[step.name]) + 1)])
        outer, _, gate = (self._reject or "").partition(INSIDE)
        verdict = self._play(
            step.child, case._replace(name=name, input=item.data), gate if outer == step.name else None
        )
        if line and not self._reject:
            verdict.misses[:0] = _changed_item(item, line)
        return verdict

    def explain(self, step: str) -> bool:
        """Whether the misses of its items already say why this step failed."""
        return step in self._lineless or any(verdict.misses for verdict in self.verdicts.get(step, ()))

    def misses(self) -> Iterator[Miss]:
        for name, played in self.verdicts.items():
            yield from by_cause(name, played)
            if fixture := self._case.fixtures.get(name):
                yield from self._unmatched(self._step(name), fixture)

    def _unmatched(self, step: Step, fixture: Fixture) -> Iterator[Miss]:
        if lineless := self._lineless.get(step.name):
            yield Miss(
                f"fixture {fixture.label} has no line for {_some(lineless)}",
                next_step="Add one to its items",
                topic=f'step "{step.name}" has more items than its fixture',
                remedy=RECORD,
            )
        taken = {verdict.line for verdict in self.verdicts[step.name]}
        left = [line for at, line in enumerate(fixture.items) if at not in taken]
        if left and fixture.own and not self._reject:
            yield Miss(
                f"fixture {left[0].case.label} is not played, since there is no such item",
                next_step="Remove the lines that are left over",
                topic=f'step "{step.name}" has fewer items than its fixture',
                remedy=UPDATE,
            )

    def warnings(self) -> Iterator[str]:
        for name, played in self.verdicts.items():
            first: dict[str, str] = {}
            for verdict in played:
                for text in verdict.warnings:
                    first.setdefault(text.replace(verdict.label, ""), text)
            yield from (f'step "{name}": {text}' for text in first.values())


def by_cause(step: str, played: list[Verdict]) -> Iterator[Miss]:
    """The misses of the items, as misses of their parent. Each cause is given once, with its first item."""
    causes: dict[str, tuple[Miss, dict[int, Item]]] = {}
    for n, verdict in enumerate(played):
        assert verdict.item is not None
        for miss in verdict.misses:
            topic = miss.topic or miss.cause.replace(verdict.label, "…").partition("\n")[0]
            causes.setdefault(topic, (miss, {}))[1][n] = verdict.item
    for topic, (miss, items) in causes.items():
        yield replace(miss.at(f'step "{step}", {_some(list(items.values()))}'), topic=f'step "{step}": {topic}')


def _some(items: list[Item]) -> str:
    return items[0].label + (f" and {count(len(items) - 1, 'other')}" if items[1:] else "")


def _changed_item(item: Item, line: ItemCase) -> list[Miss]:
    found = differences(item.data, line.case.input, "input")[:_MOST_DIFFERENCES] if line.has_input else []
    if item.has_key and line.key not in (None, item.key):
        found.append(("key", item.key, line.key))
    return [Miss(f"{at}: {contrast(a, b)}", "item", topic=f"{at} differs", remedy=UPDATE) for at, a, b in found]
