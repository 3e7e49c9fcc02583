"""Answers requests for real: the model through the SDK, and the user's functions by calling them."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import digest
from notebook_agent.definitions.calling import Returned, call_function
from notebook_agent.definitions.parts import Settings
from notebook_agent.engine import budgets, writes
from notebook_agent.engine.driver import OnText
from notebook_agent.engine.event_fields import Meter, Reservation
from notebook_agent.engine.events import Began, ModelCallBegan, ModelOutput, ReadBegan, WriteBegan, of_type
from notebook_agent.engine.requests import Answer, Failure, FunctionCall, ModelCall, Request, Result, as_answer
from notebook_agent.engine.state import State
from notebook_agent.live.workers import Workers, WorkerTrouble
from notebook_agent.providers import messages_api, model_calls, prices

_CALL_SECONDS, _RATE_LIMIT_SECONDS = 600.0, 60.0


def endpoint(settings: Settings, client: Any) -> messages_api.Endpoint:
    return messages_api.Endpoint(settings.provider.get("api_key_env"), settings.provider.get("base_url"), client)


@dataclass
class LiveSource:
    settings: Settings
    client: Any
    throttle: model_calls.Throttle
    workers: Workers | None = None
    fresh: bool = False  # Whether a batch row passes over its stored replies.

    def __post_init__(self) -> None:
        self._endpoint = endpoint(self.settings, self.client)
        self._plan: model_calls.Plan | None = None

    def announce(self, request: Request, state: State) -> Began | Failure | None:
        if isinstance(request, ModelCall):
            return self._announce_model_call(request, state)
        if isinstance(request, FunctionCall) and request.call.effect == "write":
            return WriteBegan(step=request.step, call=request.call, claim=writes.once_claim(request, state.start.name))
        if isinstance(request, FunctionCall) and request.call.effect == "read":
            return ReadBegan(step=request.step, call=request.call)
        return None

    def _announce_model_call(self, request: ModelCall, state: State) -> ModelCallBegan | Failure:
        limits = self.settings.budgets
        self._plan = plan = model_calls.plan(request, self.settings, state.tokens)
        most = plan.params["max_tokens"]
        cost = prices.cost(plan.model, plan.input_tokens, most) if any(n.endswith("cost") for n in limits) else 0.0
        wanted = Reservation(
            plan.input_tokens + most, cost or 0.0, limits.get("per_day_tokens"), limits.get("per_day_cost")
        )
        began = ModelCallBegan(step=request.step, reservation=wanted)
        if state.start.row:
            began = replace(began, reuse_key=self._reuse_key(request, plan, state), fresh=self.fresh)
        return budgets.for_run(limits, state, wanted) or began

    def _reuse_key(self, request: ModelCall, plan: model_calls.Plan, state: State) -> str:
        """It must stay what release 1 stored, or every row would be paid for again."""
        asked = {key: value for key, value in plan.params.items() if key != "max_tokens"}
        # Two steps that ask the same thing want two answers.
        before = sum(each.input == request.prompt for each in of_type(ModelOutput, (done.event for done in state.done)))
        return digest([state.start.row, self._endpoint.base_url, asked, before])

    def repeat(self, request: FunctionCall, earlier: writes.Duplicate) -> Answer:
        return Result(earlier.result, Meter("live", deduplicated=True))

    def answer(self, request: Request, on_text: OnText | None) -> Answer | None:
        if not isinstance(request, ModelCall | FunctionCall):
            return None  # Only a person answers a live question.
        started = time.perf_counter()
        try:
            if isinstance(request, ModelCall):
                assert self._plan is not None
                outcome = self._call_model(self._plan, on_text)
                return model_calls.judge(outcome, self._plan, request.tools is not None, time.perf_counter() - started)
            returned = self._call_function(request)
        except WorkerTrouble as error:
            message = self._endpoint.scrub(f"the executor could not do the work ({error})")
            fault = Fault(
                message, "setup", next_step="What it uses must be picklable, and client= works only with threads"
            )
            return Failure(fault, Meter("live", unmetered=isinstance(request, ModelCall)))
        if isinstance(returned, Fault):
            scrub = self._endpoint.scrub
            returned = replace(returned, message=scrub(returned.message), place=scrub(returned.place))
        is_real = request.call.effect in ("read", "write")
        return as_answer(returned, Meter("live" if is_real else "code", seconds=time.perf_counter() - started))

    def _call_model(self, plan: model_calls.Plan, on_text: OnText | None) -> messages_api.Outcome:
        timeouts, workers = self.settings.timeouts, self.workers
        timeout = timeouts.get("ai_call", _CALL_SECONDS)

        def attempt() -> messages_api.Outcome:
            if workers:
                return workers.call(messages_api.attempt, self._endpoint, plan.params, timeout)
            return messages_api.attempt(self._endpoint, plan.params, timeout, on_text)

        return model_calls.persist(attempt, self.throttle, timeouts.get("rate_limit_wait", _RATE_LIMIT_SECONDS))

    def _call_function(self, request: FunctionCall) -> Returned | Fault:
        call = request.call
        if request.function is None:
            return Returned(None)
        if self.workers and call.effect != "write" and call.part in ("action", "tool"):
            return self.workers.call(call_function, request.function, call.part, call.args, request.step, None)
        return call_function(request.function, call.part, call.args, request.step, request.shown)
