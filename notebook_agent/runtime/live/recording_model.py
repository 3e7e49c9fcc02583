"""The model calls of one `record`: within the budgets, on its account, and stopped by a fault that hits them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from notebook_agent.base.faults import Fault
from notebook_agent.definitions.parts import Settings
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.requests import Failure, ModelCall, Reply
from notebook_agent.engine.state import State
from notebook_agent.models.traffic import Traffic
from notebook_agent.runtime import scheduler
from notebook_agent.runtime.live.model_caller import ModelCaller, SharedCalls
from notebook_agent.store.recording_account import RecordingAccount

T = TypeVar("T")
INTERRUPTED = Fault("it was interrupted", "setup")


class RecordingModel:
    """Threads share it. With `reuses`, a reply that an earlier `record` showed and did not write answers again."""

    def __init__(
        self,
        settings: Settings,
        client: Any,
        traffic: Traffic,
        account: RecordingAccount,
        reuses: bool,
        allowance: str = "",
    ) -> None:
        self._settings, self._client, self._traffic = settings, client, traffic
        self._account, self._reuses, self._allowance = account, reuses, allowance
        self._keys: dict[str, list[str]] = defaultdict(list)  # Of the kept replies, by case.
        self.meters: list[Meter] = []
        self.stopped: Fault | None = None

    def for_each(
        self, cases: Sequence[T], play: Callable[[T], None], threads: int, report: Callable[[int], None]
    ) -> None:
        """Play the cases until the model is stopped. An error stops it and is raised. An interrupt only stops it."""
        errors: list[BaseException] = []

        def halt(error: BaseException) -> None:
            self.stopped = self.stopped or INTERRUPTED
            if not isinstance(error, KeyboardInterrupt):
                errors.append(error)

        scheduler.for_each(cases, play, threads=threads, halted=lambda: bool(self.stopped), halt=halt, report=report)
        if errors:
            raise errors[0]

    def ask(self, call: ModelCall, state: State) -> Reply | Failure:
        """Make one model call, and return its reply or its failure.

        The state's id is the name of its case, up to any "/". Its `row` keeps its replies apart from all others.
        """
        if self.stopped:
            return Failure(self.stopped)
        answer = self._answer(call, state)
        self.meters.append(answer.meter)
        if isinstance(answer, Failure) and answer.fault.cause in ("setup", "day_budget", "max_cost"):
            self.stopped = self.stopped or answer.fault
        return answer

    def _answer(self, call: ModelCall, state: State) -> Reply | Failure:
        caller = ModelCaller(self._settings, self._client, self._traffic, SharedCalls(allowance=self._allowance))
        if isinstance(began := caller.announce(call, state), Failure):
            return began
        assert began.reuse_key is not None
        self._keys[state.start.id.partition("/")[0]].append(began.reuse_key)
        if self._reuses and (kept := self._account.kept_reply(began)):
            return kept
        if isinstance(reservation := self._account.reserve(began.reservation), Failure):
            return reservation
        answer = None
        try:
            answer = caller.answer(None)
        finally:
            self._account.settle(reservation, began.reuse_key, answer)
        assert answer is not None  # Only a deferred call has none.
        return answer

    def drop_replies(self, cases: list[str]) -> None:
        """Drop the stored replies of these cases, so that their next `record` asks the model."""
        self._account.drop_replies([key for case in cases for key in self._keys[case]])
