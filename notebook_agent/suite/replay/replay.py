"""Replays a golden trace through a surface, and judges each turn."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Protocol

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine import commands, stream
from notebook_agent.engine.agent_loop import AgentLoop
from notebook_agent.engine.driver import Journal, drive
from notebook_agent.engine.event_fields import Action, Meter
from notebook_agent.engine.events import Event, Proposed, Started, of_type
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.safety.record import World
from notebook_agent.engine.state import State
from notebook_agent.runtime.offline import golden_rules
from notebook_agent.runtime.offline.golden import Trace, Turn
from notebook_agent.runtime.offline.golden_rules import Played
from notebook_agent.runtime.offline.history import ExpectedHistory
from notebook_agent.runtime.offline.memory import MemoryStore
from notebook_agent.runtime.offline.misses import Miss
from notebook_agent.runtime.offline.playback import Playback
from notebook_agent.suite.replay.verdict import Verdict


class SurfaceChat(Protocol):
    """One conversation on one surface."""

    @property
    def state(self) -> State: ...
    def send(self, turn: Turn) -> Played: ...
    def decide(self, action_id: str, action: Action, reason: str) -> None: ...


Surface = Callable[[Agent, Trace], SurfaceChat]


class LoopChat:
    """The engine itself, with no surface around it."""

    def __init__(self, agent: Agent, trace: Trace) -> None:
        self.state = State([Started(id=trace.name, name=agent.name, history=trace.turns[0].history)])
        self._journal, self._label = Journal(MemoryStore(), self.state), trace.label
        self._loop = AgentLoop(agent, self.state, World(time.time))

    def send(self, turn: Turn) -> Played:
        journal = self._journal
        journal.listener = None
        journal.record(self._loop.hear(turn.message, turn.files))
        began, self._playback = len(self.state.events) - 1, Playback(turn, self._label)
        heard: list[Event | stream.MessageDelta] = []
        journal.listener = heard.append
        drive(self._loop, journal, self._playback)
        shown = [each for each in map(stream.update_for, heard) if each]
        return Played(shown, self._playback.sent, self.state.events[began:])

    def decide(self, action_id: str, action: Action, reason: str) -> None:
        self._journal.record(commands.decide(self.state, action_id, Choice(action, Meter("fixture"), reason)))
        drive(self._loop, self._journal, self._playback)


def replay(
    agent: Agent, trace: Trace, surface: Surface = LoopChat, reject: bool = False, stops_at_miss: bool = False
) -> Verdict:
    chat = surface(agent, trace)
    said = ExpectedHistory(trace.turns[0].history)
    misses: list[Miss] = []
    for n, turn in enumerate(trace.turns, 1):
        played = chat.send(turn)
        found = golden_rules.judge(agent, turn, played, said)
        if turn.decisions or reject:
            found += _decide(chat, turn, played, reject)
        place = trace.label + (f", turn {n}" if len(trace.turns) > 1 else "")
        misses += [miss.at(place) for miss in found]
        if misses and stops_at_miss:
            break
    return Verdict(agent.name, trace.name, misses, trace.label, agent, chat.state)


def _decide(chat: SurfaceChat, turn: Turn, played: Played, reject: bool) -> list[Miss]:
    proposed = {made.call.id: made.id for made in of_type(Proposed, played.events)}
    decisions: Data = {call: {"action": "skip", "text": "--reject"} for call in proposed} if reject else turn.decisions
    misses = golden_rules.unproposed(decisions, played.events)
    for call, decision in decisions.items():
        if call in proposed:
            chat.decide(proposed[call], decision["action"], decision["text"])
            assert chat.state.conversation is not None
            now = chat.state.conversation.proposals[proposed[call]]
            wanted = "rejected" if decision["action"] == "skip" else "failed" if decision["error"] else "applied"
            if now.status != wanted:
                misses.append(Miss(f"the proposed {now.tool} is {now.status}, expected {wanted}: {now.reason}"))
    return misses
