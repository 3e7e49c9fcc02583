"""Answers an agent's requests from one recorded turn."""

from __future__ import annotations

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import Data
from notebook_agent.base.wording import times
from notebook_agent.engine.driver import OnText
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.requests import Answer, Choice, Failure, FunctionCall, ModelCall, Reply, Request, Result
from notebook_agent.engine.safety.verdicts import Duplicate
from notebook_agent.runtime.offline.golden import Turn
from notebook_agent.runtime.offline.network_guard import run_pure

STUB = Meter("stub")
CUT_SHORT = "the turn was cut short here when it was recorded"


def unrecorded(message: str, next_step: str = "") -> Failure:
    """Return the failure for a request that the fixtures cannot answer, which no expectation excuses."""
    return Failure(Fault(message, "test", next_step=next_step))


class Playback:
    def __init__(self, turn: Turn, label: str) -> None:
        self.turn, self.label = turn, label
        self.sent: dict[int, list[Data]] = {}  # What the model was sent in each round.
        self._meter = Meter("fixture", label, **turn.recorded)

    def announce(self, request: Request, state: object) -> None:
        """Do nothing, since nothing is journalled offline."""

    def repeat(self, request: FunctionCall, earlier: Duplicate) -> Answer:
        return self._recorded(request)

    def answer(self, request: Request, on_text: OnText | None) -> Answer:
        if isinstance(request, ModelCall):
            return self._speak(request, on_text)
        if isinstance(request, FunctionCall):
            return run_pure(request) if request.call.effect == "pure" else self._recorded(request)
        asked = request.asked
        if (decision := self.turn.decisions.get(asked.call_id)) is None:
            fix = f'Add "decisions": {{"{asked.call_id}": "confirm"}}, or "reject"'
            return unrecorded(f"{self.label} has no decision for the proposed {asked.writes[0].action}", fix)
        return Choice(decision["action"], self._meter, decision["text"])

    def _speak(self, request: ModelCall, on_text: OnText | None) -> Answer:
        script = self.turn.script
        self.sent[request.visit] = request.messages
        if request.visit == len(script) and self.turn.cut_short:
            return Failure(Fault(CUT_SHORT, "provider"), self._meter)
        if request.visit >= len(script):
            counts = f"recorded {times(len(script))}, requested {times(request.visit + 1)}"
            return unrecorded(f"a round is lacking: the model's reply was {counts}")
        played = script[request.visit]
        if on_text:
            for delta in played.deltas:
                on_text(delta)
        return Reply(played.text, self._meter, played.blocks, tuple(played.deltas), played.stop_reason)

    def _recorded(self, request: FunctionCall) -> Answer:
        call = request.call
        if call.part == "apply":
            error = self.turn.decisions.get(call.id, {}).get("error")
            return Failure(Fault(error, ran=True), self._meter) if error else Result(None, STUB)
        if (result := self.turn.results.get(call.id)) is None:
            fix = f'Add "results": {{"{call.id}": {{"ok": true, "data": …}}}}, or record the trace again'
            return unrecorded(f"{call.name} is a {call.effect} tool, and the trace has no result for it", fix)
        if result.get("refused") == "gate":
            return unrecorded(f"{call.name} would now run, but its gate refused when this was recorded")
        if result["ok"]:
            return Result(result["data"], self._meter)
        fault = Fault(result["error"], "refusal") if result["refused"] else Fault(result["error"], ran=True)
        return Failure(fault, self._meter)
