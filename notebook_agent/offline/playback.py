"""Answers an agent's requests from one recorded turn."""

from __future__ import annotations

from collections.abc import Callable

from notebook_agent.base.values import Data
from notebook_agent.base.wording import times
from notebook_agent.engine.requests import Answer, Choice, Failure, FunctionCall, ModelCall, Reply, Request, Result
from notebook_agent.offline.golden import Turn
from notebook_agent.offline.network_guard import run_pure


class Playback:
    def __init__(self, turn: Turn, label: str) -> None:
        self.turn, self.label = turn, label
        self.sent: dict[int, list[Data]] = {}  # What the model was sent in each round.
        self._meter = {"source": "fixture", "fixture": label} | turn.recorded

    def entry(self, request: Request, state: object) -> None:
        """Nothing is journalled offline."""

    def answer(self, request: Request, on_text: Callable[[str], None] | None) -> Answer:
        if isinstance(request, ModelCall):
            return self._speak(request, on_text)
        if isinstance(request, FunctionCall):
            return run_pure(request) if request.effect == "pure" else self._recorded(request)
        call, tool = request.asked["call"], request.asked["guards"][0]["action"]
        if (decision := self.turn.decisions.get(call)) is None:
            fix = f'Add "decisions": {{"{call}": "confirm"}}, or "reject"'
            return Failure(f"{self.label} has no decision for the proposed {tool}. {fix}", "test")
        return Choice(decision["action"], self._meter, decision["text"])

    def _speak(self, request: ModelCall, on_text: Callable[[str], None] | None) -> Answer:
        script = self.turn.script
        self.sent[request.visit] = request.messages
        if request.visit >= len(script):
            counts = f"recorded {times(len(script))}, requested {times(request.visit + 1)}"
            return Failure(f"a round is lacking: the model's reply was {counts}", "test")
        played = script[request.visit]
        if on_text:
            for delta in played.deltas:
                on_text(delta)
        return Reply(played.text, self._meter, played.blocks, played.deltas, played.stop_reason)

    def _recorded(self, request: FunctionCall) -> Answer:
        if request.part == "apply":
            error = self.turn.decisions.get(request.call_id, {}).get("error")
            return Failure(error, "error", self._meter, ran=True) if error else Result(None, {"source": "stub"})
        if (result := self.turn.results.get(request.call_id)) is None:
            fix = f'Add "results": {{"{request.call_id}": {{"ok": true, "data": …}}}}, or record the trace again'
            return Failure(
                f"{request.name} is a {request.effect} tool, and the trace has no result for it. {fix}", "test"
            )
        if result.get("refused") == "gate":
            return Failure(f"{request.name} would now run, but its gate refused when this was recorded", "test")
        if result["ok"]:
            return Result(result["data"], self._meter)
        return Failure(
            result["error"], "refusal" if result["refused"] else "error", self._meter, ran=not result["refused"]
        )
