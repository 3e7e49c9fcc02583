"""Plays a saved case with the real model. Everything else is answered from its fixtures, so no write can run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data, brief, same
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import commands
from notebook_agent.engine.agent_loop import AgentLoop
from notebook_agent.engine.driver import Journal, OnText, drive
from notebook_agent.engine.each import Child
from notebook_agent.engine.event_fields import Call, Meter
from notebook_agent.engine.events import Closed, Proposed, Started, of_type
from notebook_agent.engine.requests import (
    Answer,
    Choice,
    EachCall,
    Failure,
    FunctionCall,
    Item,
    ModelCall,
    Question,
    Reply,
    Request,
)
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.safety.verdicts import Duplicate
from notebook_agent.engine.screening import nobody_to_ask
from notebook_agent.engine.state import State
from notebook_agent.engine.walk import Walk
from notebook_agent.runtime.offline.cases import Case
from notebook_agent.runtime.offline.golden import Trace, Turn
from notebook_agent.runtime.offline.item_lines import INSIDE
from notebook_agent.runtime.offline.memory import MemoryStore
from notebook_agent.runtime.offline.network_guard import run_pure
from notebook_agent.runtime.offline.playback import Playback
from notebook_agent.runtime.offline.source import FixtureSource
from notebook_agent.suite.replay import children

Ask = Callable[[ModelCall, State], Reply | Failure]
IsAlike = Callable[[Data, Call], bool]  # Whether a recorded tool_use block may answer a call that differs from it.
Requests = Mapping[str, ModelCall]  # By step. That of an item is under STEP/KEY/NAME.


class Take(NamedTuple):
    state: State
    asked: dict[str, ModelCall]
    fault: Fault | None
    items: Mapping[str, list[ItemTake]] = {}

    def faults(self) -> Iterator[Fault]:
        """Yield the faults of this take and of its items.

        The items' come first, since their parent's own does not say of what kind they are.
        """
        for taken in (taken for each in self.items.values() for taken in each):
            yield from (replace(fault, message=f"{taken.item.label}: {fault.message}") for fault in taken.take.faults())
        yield from filter(None, [self.fault])


class ItemTake(NamedTuple):
    item: Item
    line: Data | None  # What the fixture had for it.
    case: Case
    take: Take


def _unrecorded(message: str, next_step: str) -> Failure:
    """Return the failure for something that has no recording.

    It ends the case. Told to the model as a tool's error, it would only cost more rounds.
    """
    return Failure(Fault(message, "test", next_step=next_step), stops_run=True)


def _is_same(recorded: Data, call: Call) -> bool:
    return recorded["name"] == call.name and same(recorded["input"], call.args)


class _OldCall(NamedTuple):
    turn: Turn
    id: str


class _TurnSource:
    """A new turn. Each tool call takes the result and the decision of an old call with the same tool and arguments."""

    def __init__(
        self,
        ask: Ask,
        state: State,
        label: str,
        own: Turn | None,
        others: Sequence[Turn] = (),
        is_alike: IsAlike = _is_same,
    ) -> None:
        self._is_alike = is_alike
        self._ask, self._state, self._label, self._own, self._others = ask, state, label, own, others
        self._calls: dict[str, Call] = {}
        self._old: dict[str, _OldCall | None] = {}  # By the id of the new call.

    def announce(self, request: Request, state: State) -> None:
        """Do nothing, since a recording is not journalled."""

    def repeat(self, request: FunctionCall, earlier: Duplicate) -> Answer:
        return self.answer(request, None)

    def answer(self, request: Request, on_text: OnText | None) -> Answer:
        if isinstance(request, ModelCall):
            return self._ask(request, self._state)
        if isinstance(request, FunctionCall):
            return self._call(request)
        if decision := self.decision(request.asked.call_id):
            return Choice(decision["action"], Meter("fixture", self._label), decision["text"])
        call = self._calls[request.asked.call_id]
        return _unrecorded(f"no decision is recorded for {_shown(call)}", "Run it live, decide, and save it again")

    def decision(self, call_id: str) -> Data | None:
        """Return the decision that this turn recorded for the call, or None.

        A person decided at one point of the conversation, so another turn's decision does not count.
        """
        old = self._old.get(call_id)
        return old.turn.decisions.get(old.id) if old and old.turn is self._own else None

    def _call(self, request: FunctionCall) -> Answer:
        call = request.call
        if call.id not in self._old:
            self._calls[call.id], self._old[call.id] = call, self._match(call)
        if call.effect == "pure":
            return run_pure(request)
        old = self._old[call.id]
        result = old.turn.results.get(old.id) if old else None
        has_run = result is not None and not result.get("proposed") and result.get("refused") != "gate"
        if old is None or not (has_run or call.part == "apply"):
            message = f"the {call.effect} {_shown(call)} has no recording"
            return _unrecorded(message, "Run it live, and save it again")
        return Playback(old.turn, self._label).answer(replace(request, call=replace(call, id=old.id)), None)

    def _match(self, call: Call) -> _OldCall | None:
        """Return the recorded call with the same tool and arguments, or else one that is alike, or None.

        Equal calls take their recordings in order, and the last one answers any more.
        """
        taken = {old.id for old in self._old.values() if old and old.turn is self._own}
        turns = [self._own, *self._others] if self._own else []
        for turn, fits in product(turns, (_is_same, self._is_alike)):
            made = (old for each in turn.script for old in each.calls)
            if ids := [old["id"] for old in made if fits(old, call)]:
                return _OldCall(turn, next((each for each in ids if each not in taken), ids[-1]))
        return None


def _shown(call: Call) -> str:
    return f"{call.name}({brief(call.args, 80)})"


class _CaseSource:
    """`inherited` holds what the folder's own case has just asked in each step. Its new fixture answers the same."""

    def __init__(self, ask: Ask, state: State, case: Case, inherited: Mapping[str, ModelCall]) -> None:
        self._ask, self._state, self._case, self._inherited = ask, state, case, inherited
        self._fixtures = FixtureSource(case)
        self._turns: dict[str, _TurnSource] = {}
        self.asked: dict[str, ModelCall] = {}  # The first call of each step that went to the model.

    def announce(self, request: Request, state: State) -> None:
        """Do nothing, since a recording is not journalled."""

    def repeat(self, request: FunctionCall, earlier: Duplicate) -> Answer:
        return self._turns.get(request.step, self._fixtures).repeat(request, earlier)

    def answer(self, request: Request, on_text: OnText | None) -> Answer | None:
        if isinstance(request, Question) and request.asked.review:
            return nobody_to_ask(request.asked.review, "a recording")
        if isinstance(request, ModelCall) and not request.visit:
            self._begin(request)
        if turn := self._turns.get(request.step):
            return turn.answer(request, on_text)
        if isinstance(request, ModelCall) and request.step in self.asked:
            return self._ask(request, self._state)
        if isinstance(request, FunctionCall) and request.call.part == "action":
            if request.call.effect == "pure":  # Its fixture is what it made of the old reply.
                return run_pure(request)
            if request.call.effect == "read" and request.step not in self._case.fixtures:
                message = f'the read in step "{request.step}" has no recording'
                return _unrecorded(message, "Give it a fixture, or run it live and save it again")
        return self._fixtures.answer(request, on_text)

    def _begin(self, call: ModelCall) -> None:
        fixture = self._case.fixtures.get(call.step)
        if fixture and not fixture.own and self._inherited.get(call.step) == call:
            return
        self.asked[call.step] = call
        if call.tools is not None:
            old = fixture.entries[0] if fixture else None
            self._turns[call.step] = _TurnSource(self._ask, self._state, self._case.file(call.step), old)


class _RecordedItems:
    """The children of a case. They are played one after another, on their parent's budget."""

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
        start, child = self._parent.start, self._pipeline.step(call.step).child
        assert child is not None
        opened = []
        for item in call.items:
            own = f"{INSIDE}{call.step}{INSIDE}{item.key}"
            began = replace(start, id=start.id + own, name=child.name, row=f"{start.row}{own}", data=item.data)
            opened.append(Child(item, State([began])))
        return opened

    def drive(self, call: EachCall, opened: list[Child]) -> list[Child]:
        step, fixture = self._pipeline.step(call.step), self._case.fixtures.get(call.step)
        takes = self.takes.setdefault(step.name, [])
        last = self._parent
        matches = children.matches(step, self._case, call.items)
        for child, (item, case, _, at) in zip(opened, matches, strict=True):
            state = child.state
            assert state is not None and step.child is not None
            line = None
            if fixture and at is not None:
                line = fixture.entries[0]["items"][at]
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


def _start(name: str, case: str, purpose: str = "record") -> Started:
    return Started(id=case, name=name, row=f"{purpose}\n{name}\n{case}")  # No batch's key holds a line break.


def of_case(pipeline: Pipeline, case: Case, ask: Ask, inherited: Mapping[str, ModelCall]) -> Take:
    def play(pipeline: Pipeline, case: Case, state: State, inherited: Requests) -> Take:
        source = _CaseSource(ask, state, case, inherited)
        items = _RecordedItems(pipeline, case, state, inherited, play)
        drive(Walk(pipeline, state, World(time.time)), Journal(MemoryStore(), state), source, children=items)
        return Take(state, source.asked | items.asked, state.failure.fault if state.failure else None, items.takes)

    return play(pipeline, case, State([replace(_start(pipeline.name, case.name), data=case.input)]), inherited)


def of_trace(agent: Agent, trace: Trace, ask: Ask, purpose: str = "record", is_alike: IsAlike = _is_same) -> Take:
    """Play the trace's messages to the agent, with new replies from the model.

    Replies are kept apart by their `purpose`.
    """
    state = State([replace(_start(agent.name, trace.name, purpose), history=trace.turns[0].history)])
    journal, loop = Journal(MemoryStore(), state), AgentLoop(agent, state, World(time.time))
    capped = None
    for n, turn in enumerate(trace.turns):
        others = [*reversed(trace.turns[:n]), *trace.turns[n + 1 :]]
        source, began = _TurnSource(ask, state, trace.label, turn, others, is_alike), len(state.events)
        journal.record(loop.hear(turn.message, turn.files))
        drive(loop, journal, source)
        events = state.events[began:]
        if fault := of_type(Closed, events)[-1].fault:
            if fault.cause != "cap":
                return Take(state, {}, fault)
            capped = fault
        for made in of_type(Proposed, events):
            if decision := source.decision(made.call.id):
                choice = Choice(decision["action"], Meter("fixture", trace.label), decision["text"])
                journal.record(commands.decide(state, made.id, choice))
                drive(loop, journal, source)
    return Take(state, {}, capped)
