"""Answers requests for real: the model through the SDK, and the user's functions by calling them."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.base.values import files_in
from notebook_agent.definitions import trial
from notebook_agent.definitions.code.calling import Returned, call_function
from notebook_agent.definitions.parts import Settings
from notebook_agent.engine.driver import OnText
from notebook_agent.engine.event_fields import Meter
from notebook_agent.engine.events import Began, ReadBegan, WriteBegan
from notebook_agent.engine.requests import Answer, Failure, FunctionCall, ModelCall, Request, Result, as_answer
from notebook_agent.engine.safety import once
from notebook_agent.engine.safety.verdicts import Duplicate
from notebook_agent.engine.state import State
from notebook_agent.models import endpoints
from notebook_agent.models.traffic import Traffic
from notebook_agent.runtime.live.model_caller import ModelCaller, SharedCalls
from notebook_agent.runtime.live.workers import WorkerTrouble


def _unreadable_file(request: Request, state: State) -> str | None:
    """Return why a file of the request or of the run's input cannot be read, or None.

    Nothing is spent or written for a run that has lost a file.
    """
    if not isinstance(request, ModelCall | FunctionCall):
        return None
    needed = request.messages if isinstance(request, ModelCall) else request.call.args
    return next(filter(None, (file.error for file in files_in([needed, state.start.data]))), None)


class LiveSource:
    def __init__(
        self, settings: Settings, client: Any, traffic: Traffic, shared_calls: SharedCalls | None = None
    ) -> None:
        shared_calls = shared_calls or SharedCalls()
        self._model, self._workers = ModelCaller(settings, client, traffic, shared_calls), shared_calls.workers
        self._endpoint = endpoints.of_project(settings, client)
        self._is_trial = False

    def announce(self, request: Request, state: State) -> Began | Failure | None:
        self._is_trial = state.start.is_trial
        if error := _unreadable_file(request, state):
            return Failure(Fault(error, "request" if isinstance(request, ModelCall) else "error"))
        if isinstance(request, ModelCall):
            return self._model.announce(request, state)
        if isinstance(request, FunctionCall) and request.call.effect == "write":
            return WriteBegan(step=request.step, call=request.call, claim=once.once_claim(request, state))
        if isinstance(request, FunctionCall) and request.call.effect == "read":
            return ReadBegan(step=request.step, call=request.call)
        return None

    def repeat(self, request: FunctionCall, earlier: Duplicate) -> Answer:
        return Result(earlier.result, Meter("live", deduplicated=True))

    def answer(self, request: Request, on_text: OnText | None) -> Answer | None:
        if not isinstance(request, ModelCall | FunctionCall):
            return None  # Only a person answers a live question.
        started = time.perf_counter()
        try:
            if isinstance(request, ModelCall):
                return self._model.answer(on_text)
            with trial.calling_user_code(self._is_trial):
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
        if (stand_in := request.function and request.function.stand_in) and stand_in.is_write:
            if request.call.part in ("action", "tool") and isinstance(returned, Returned):
                return Result(returned.value, Meter("stub", why=trial.NOT_MADE))
        is_real = request.call.effect in ("read", "write")
        return as_answer(returned, Meter("live" if is_real else "code", seconds=time.perf_counter() - started))

    def _call_function(self, request: FunctionCall) -> Returned | Fault:
        call = request.call
        if request.function is None:
            return Returned(None)
        stays_here = call.effect == "write" or request.function.stand_in
        if self._workers and not stays_here and call.part in ("action", "tool", "judge"):
            return self._workers.call(call_function, request.function, call.part, call.args, request.step, None)
        return call_function(request.function, call.part, call.args, request.step, request.shown)
