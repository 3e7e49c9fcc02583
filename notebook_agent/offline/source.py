"""Answers a pipeline's requests from one case. Only pure functions run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from notebook_agent.base.values import Data, contrast, differences
from notebook_agent.base.wording import times
from notebook_agent.engine.requests import (
    Answer,
    Choice,
    Failure,
    FunctionCall,
    ModelCall,
    NoRewrite,
    Question,
    Reply,
    Request,
    Result,
)
from notebook_agent.offline.cases import Case, Fixture
from notebook_agent.offline.network_guard import run_pure
from notebook_agent.offline.playback import Playback

_STUB = {"source": "stub"}


class FixtureSource:
    """`decides` says which questions the fixtures answer; the others wait. `reject` is a gate to skip regardless."""

    def __init__(
        self, case: Case, decides: Callable[[Question], bool] | None = None, reject: str | None = None
    ) -> None:
        self.case, self.decides, self.reject = case, decides, reject
        self.used: dict[str, int] = {}
        self.playbacks: dict[str, Playback] = {}

    def entry(self, request: Request, state: object) -> None:
        """Nothing is journalled offline."""

    def answer(self, request: Request, on_text: Callable[[str], None] | None) -> Answer | None:
        fixture = self.case.fixtures.get(request.step)
        if isinstance(request, FunctionCall):
            return self._act(request, fixture) if request.part == "action" else self._play(request, fixture, on_text)
        if isinstance(request, ModelCall):
            return self._reply(request, fixture) if request.tools is None else self._play(request, fixture, on_text)
        if self.decides and not self.decides(request):
            return None
        if request.step == self.reject:
            return Choice("skip", {"source": "stub", "why": "--reject"})
        return self._play(request, fixture, None) if "call" in request.asked else self._decide(request, fixture)

    def _take(self, request: Request, fixture: Fixture) -> Any:
        """The entry for this visit, or the failure that stands in for it."""
        if request.visit >= len(fixture.entries):
            counts = f"recorded {times(len(fixture.entries))}, requested {times(request.visit + 1)}"
            return Failure(f"fixture {fixture.label}: {counts}. Make it an array with an entry for each visit", "test")
        self.used[request.step] = request.visit + 1
        entry = fixture.entries[request.visit]
        return Failure(entry["error"], "error", _meter(fixture), ran=True) if "error" in entry else entry

    def _reply(self, request: ModelCall, fixture: Fixture | None) -> Answer:
        if fixture is None:
            file = self.case.file(request.step)
            return Failure(f'ai step "{request.step}" has no fixture {file} — supply {{"text": "..."}}', "test")
        if request.is_rewrite and request.visit >= len(fixture.entries):
            return NoRewrite(
                f"{fixture.label} records no rewrite, so the run ends here. "
                f"Add one as its next entry (%%pipeline fixture … --attempt {request.visit + 1})"
            )
        entry = self._take(request, fixture)
        return entry if isinstance(entry, Failure) else Reply(entry["text"], _meter(fixture))

    def _act(self, request: FunctionCall, fixture: Fixture | None) -> Answer:
        is_pure = request.effect == "pure"
        if fixture is None or (is_pure and request.visit >= len(fixture.entries)):
            if is_pure:
                return run_pure(request)
            return Result(None, {"source": "code"} if request.name == "notify" and not request.function else _STUB)
        entry = self._take(request, fixture)
        if isinstance(entry, Failure):
            return entry
        if not is_pure:
            return Result(entry["data"], _meter(fixture))
        answer = run_pure(request)
        if isinstance(answer, Failure):
            return answer
        got, wanted = answer.value, entry["data"]
        if not request.save_as:
            got, wanted = ({} if got is None else got), wanted or {}
        if found := differences(got, wanted):
            lines = "; ".join(f"{path or 'result'}: {contrast(a, b)}" for path, a, b in found[:5])
            return Failure(
                f'step "{request.step}": {request.name} does not give what {fixture.label} expects: {lines}', "test"
            )
        return answer

    def _decide(self, request: Question, fixture: Fixture | None) -> Answer:
        if fixture is None or ("before" in request.asked and request.visit >= len(fixture.entries)):
            return Choice("approve", {"source": "stub", "why": "no fixture"})
        entry = self._take(request, fixture)
        if isinstance(entry, Failure):
            return entry
        if entry["action"] == "adjust" and not request.asked["drafter"]:
            self.used[request.step] = len(fixture.entries)
            return NoRewrite(f"{fixture.label} asks for a rewrite, but no ai step wrote this draft")
        return Choice(entry["action"], _meter(fixture), entry["text"], entry["edit"])

    def _play(self, request: Request, fixture: Fixture | None, on_text: Callable[[str], None] | None) -> Answer:
        if fixture is None:
            file = self.case.file(request.step)
            return Failure(f'agent step "{request.step}" has no fixture {file} — supply a golden trace', "test")
        playback = self.playbacks.get(request.step)
        if playback is None or playback.turn != fixture.entries[0]:
            playback = self.playbacks[request.step] = Playback(fixture.entries[0], fixture.label)
        return playback.answer(request, on_text)


def _meter(fixture: Fixture) -> Data:
    return {"source": "fixture", "fixture": fixture.label}
