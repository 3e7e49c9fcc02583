"""The children of a case that is recorded again. They are played one after another, on their parent's budget."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.engine.each import Child
from notebook_agent.engine.requests import EachCall, Item, ModelCall
from notebook_agent.engine.state import State
from notebook_agent.runtime.offline import cases
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.item_lines import INSIDE

Requests = Mapping[str, ModelCall]  # By step. That of an item is under STEP/KEY/NAME.


class Take(NamedTuple):
    state: State
    asked: dict[str, ModelCall]
    fault: Fault | None
    items: Mapping[str, list[ItemTake]] = {}

    def faults(self) -> Iterator[Fault]:
        """Those of its items first, since their parent's own does not say of what kind they are."""
        for taken in (taken for each in self.items.values() for taken in each):
            yield from (replace(fault, message=f"{taken.item.label}: {fault.message}") for fault in taken.take.faults())
        yield from filter(None, [self.fault])


class ItemTake(NamedTuple):
    item: Item
    line: Data | None  # What the fixture had for it.
    case: Case
    take: Take


class RecordedItems:
    def __init__(
        self,
        pipeline: Pipeline,
        case: Case,
        parent: State,
        inherited: Requests,
        play: Callable[[Pipeline, Case, State, Requests], Take],
    ) -> None:
        self._pipeline, self._case, self._parent, self._inherited, self._play = pipeline, case, parent, inherited, play
        self.takes: dict[str, list[ItemTake]] = {}
        self.asked: dict[str, ModelCall] = {}

    def open(self, call: EachCall) -> list[Child]:
        start, child = self._parent.start, self._pipeline.steps[self._pipeline.index[call.step]].child
        assert child is not None
        children = []
        for item in call.items:
            own = f"{INSIDE}{call.step}{INSIDE}{item.key}"
            began = replace(start, id=start.id + own, name=child.name, row=f"{start.row}{own}", data=item.data)
            children.append(Child(item, State([began])))
        return children

    def drive(self, call: EachCall, opened: list[Child]) -> list[Child]:
        step, fixture = self._pipeline.steps[self._pipeline.index[call.step]], self._case.fixtures.get(call.step)
        places = cases.lines_for_items(fixture, call.items) if fixture else {}
        takes, last = self.takes.setdefault(step.name, []), self._parent
        for child in opened:
            item, state = child.item, child.state
            assert state is not None and step.child is not None
            line, case = None, cases.case_without_line(step, self._case)
            if fixture and (at := places.get(item.key)) is not None:
                line, case = fixture.entries[0]["items"][at], fixture.items[at].case
                shared = {name: its._replace(own=fixture.own) for name, its in case.fixtures.items()}
                case = case._replace(fixtures=shared)
            within = f"{step.name}{INSIDE}{item.key}{INSIDE}"
            inherited = {
                name.removeprefix(within): it for name, it in self._inherited.items() if name.startswith(within)
            }
            state.tokens, state.cost, last = last.tokens, last.cost, state
            takes.append(ItemTake(item, line, case, take := self._play(step.child, case, state, inherited)))
            self.asked |= {within + name: request for name, request in take.asked.items()}
        return opened
