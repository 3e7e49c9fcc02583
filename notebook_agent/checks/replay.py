"""Replays a golden trace through a surface, and judges each turn."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from notebook_agent.base.values import Data
from notebook_agent.checks import golden_rules
from notebook_agent.checks.golden_rules import Played
from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine import gates, stream
from notebook_agent.engine.agent_loop import AgentLoop
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.events import Event
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.state import State
from notebook_agent.offline.golden import Trace, Turn
from notebook_agent.offline.memory import MemoryStore
from notebook_agent.offline.playback import Playback


class Talker(Protocol):
    """One conversation on one surface."""

    @property
    def state(self) -> State: ...
    def send(self, turn: Turn) -> Played: ...
    def decide(self, action_id: str, action: str, reason: str) -> None: ...


Surface = Callable[[Agent, Trace], Talker]


class LoopTalker:
    """The engine itself, with no surface around it."""

    def __init__(self, agent: Agent, trace: Trace) -> None:
        self._journal, self._label = Journal(MemoryStore()), trace.label
        self.state = self._journal.state
        start = {"id": trace.name, "name": agent.name, "kind": "chat", "live": False, "history": trace.turns[0].history}
        self.state.apply(Event("started", "", start))
        self._loop = AgentLoop(agent, self.state)

    def send(self, turn: Turn) -> Played:
        journal = self._journal
        journal.listener = None
        journal.record(self._loop.hear(turn.message))
        began, self._playback = len(self.state.events) - 1, Playback(turn, self._label)
        heard: list[Event] = []
        journal.listener = heard.append
        drive(self._loop, journal, self._playback)
        shown = [each for each in map(stream.public, heard) if each]
        return Played(shown, self._playback.sent, self.state.events[began:])

    def decide(self, action_id: str, action: str, reason: str) -> None:
        asked = gates.proposal_request(self._loop.talk.proposals[action_id].body)
        self._journal.record(gates.decide(asked, Choice(action, {"source": "fixture"}, reason)))
        drive(self._loop, self._journal, self._playback)


def replay(agent: Agent, trace: Trace, surface: Surface = LoopTalker, reject: bool = False) -> Verdict:
    talker = surface(agent, trace)
    said = golden_rules.flatten(trace.turns[0].history)
    errors: list[str] = []
    for n, turn in enumerate(trace.turns, 1):
        played = talker.send(turn)
        faults = golden_rules.judge(agent, turn, played, said)
        if turn.decisions or reject:
            faults += _decide(talker, turn, played, reject)
        place = trace.label + (f", turn {n}" if len(trace.turns) > 1 else "")
        errors += [type(fault)(f"{place}: {fault}") for fault in faults]
    return Verdict(agent.name, trace.name, errors, trace.label, agent, talker.state)


def _decide(talker: Talker, turn: Turn, played: Played, reject: bool) -> list[str]:
    proposed = {event.body["id"]: event.body["action_id"] for event in played.events if event.kind == "proposed"}
    decisions: Data = {call: {"action": "skip", "text": "--reject"} for call in proposed} if reject else turn.decisions
    faults = unproposed(decisions, played.events)
    for call, decision in decisions.items():
        if call in proposed:
            talker.decide(proposed[call], decision["action"], decision["text"])
            assert talker.state.talk is not None
            now = talker.state.talk.proposals[proposed[call]]
            wanted = "rejected" if decision["action"] == "skip" else "failed" if decision["error"] else "applied"
            if now.status != wanted:
                faults.append(f"the proposed {now.body['tool']} is {now.status}, expected {wanted}: {now.reason}")
    return faults


def unproposed(decisions: Data, events: list[Event]) -> list[str]:
    proposed = {event.body["id"] for event in events if event.kind == "proposed"}
    return [f"decisions answers the call {call}, which proposed nothing" for call in decisions if call not in proposed]
