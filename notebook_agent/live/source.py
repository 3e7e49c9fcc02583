"""Answers requests for real: the model through the SDK, and the user's functions by calling them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from typing import Any

from notebook_agent.base.values import Data, Unfit, digest
from notebook_agent.definitions.parts import Agent, Settings, Step
from notebook_agent.definitions.workspace import Workspace
from notebook_agent.engine.calling import run_function
from notebook_agent.engine.requests import Answer, Failure, FunctionCall, ModelCall, Request, Result
from notebook_agent.engine.state import State
from notebook_agent.errors import Place, ProjectError
from notebook_agent.live.workers import Workers, WorkerTrouble
from notebook_agent.providers import messages_api, model_calls, prices
from notebook_agent.store import claims
from notebook_agent.store.ledger import over_budget

_CALL_SECONDS, _RATE_LIMIT_SECONDS = 600.0, 60.0


def endpoint(settings: Settings, client: Any) -> messages_api.Endpoint:
    return messages_api.Endpoint(settings.provider.get("api_key_env"), settings.provider.get("base_url"), client)


def refuse_unready(workspace: Workspace, client: Any, parts: Iterable[Step | Agent]) -> None:
    """Raise for whatever would stop these steps, or this agent, partway. Nothing is spent before this passes."""
    settings, config = workspace.settings, workspace.layout.label(workspace.layout.config)
    speakers: list[Step | Agent] = []
    for part in parts:
        if isinstance(part, Agent) or part.type == "ai":
            speakers.append(part)
        elif part.agent:
            speakers.append(part.agent)
        elif part.effect == "write" and part.function is None:
            why = workspace.why_no_function("action", part.action or "")
            raise ProjectError(
                f'step "{part.name}" cannot run live: "{part.action}" has no function.', place=part.place, next_step=why
            )
        elif part.quorum > 1:
            raise ProjectError(
                f'step "{part.name}" cannot run live: one person decides here.',
                place=part.place,
                next_step="Remove quorum.",
            )
    kind = (settings.provider.get("type") or "anthropic").lower()
    if kind != "anthropic":
        raise ProjectError(
            f'provider.type "{kind}" cannot run live.',
            place=Place(config),
            next_step='Use "anthropic", with base_url for a compatible server.',
        )
    for speaker in speakers:
        try:
            chosen = settings.model_for(speaker.role, speaker.model)
        except Unfit as error:
            raise ProjectError(f'"{speaker.name}": {error}', place=speaker.place) from None
        budget = next((name for name in settings.budgets if name.endswith("cost")), None)
        if budget and prices.cost(chosen, 1, 1) is None:
            raise ProjectError(
                f'budgets.{budget} cannot be kept, because the price of "{chosen.id}" is unknown.',
                place=Place(config),
                next_step="Give its cost_per_1k_input and cost_per_1k_output under models:, or remove that budget.",
            )
    if speakers:
        endpoint(settings, client).connect()


class LiveSource:
    """`reuse` is a batch row's key, under which its replies are kept."""

    def __init__(
        self,
        settings: Settings,
        client: Any,
        throttle: model_calls.Throttle,
        workers: Workers | None = None,
        reuse: str | None = None,
        fresh: bool = False,
    ) -> None:
        self.settings, self.throttle, self.workers, self.reuse, self.fresh = settings, throttle, workers, reuse, fresh
        self.endpoint = endpoint(settings, client)
        self._plan: model_calls.Plan | None = None

    def entry(self, request: Request, state: State) -> Data | Failure | None:
        if isinstance(request, ModelCall):
            return self._model_entry(request, state)
        if not isinstance(request, FunctionCall) or request.effect not in ("read", "write"):
            return None
        entry: Data = {"effect": request.effect, "part": request.part, "action": request.name, "input": request.args}
        entry |= {"call": request.call_id, "save_as": request.save_as, "once": request.once}
        # Confirming a proposal is a person's word, which is what repeating a write that raised needs.
        entry["again"] = request.again or request.part == "apply"
        return entry | claims.wanted(request, state) if request.effect == "write" else entry

    def _model_entry(self, request: ModelCall, state: State) -> Data | Failure:
        budgets = self.settings.budgets
        self._plan = call = model_calls.plan(request, self.settings, state.tokens)
        tokens = call.input_tokens + call.params["max_tokens"]
        has_cost_budget = any(name.endswith("cost") for name in budgets)
        cost = (
            (prices.cost(call.model, call.input_tokens, call.params["max_tokens"]) or 0.0) if has_cost_budget else 0.0
        )
        for name, used, needed in (
            ("per_step_tokens", 0, tokens),
            ("per_pipeline_tokens", state.tokens, tokens),
            ("per_pipeline_cost", state.cost, cost),
        ):
            if name in budgets and used + needed > budgets[name]:
                return over_budget(name, budgets[name], used, needed)
        limits = {name: limit for name, limit in budgets.items() if name.startswith("per_day")}
        entry: Data = {"effect": "model", "reserve": {"tokens": tokens, "cost": cost, "limits": limits}}
        if self.reuse:
            asked = {key: value for key, value in call.params.items() if key != "max_tokens"}
            # Two steps that ask the same thing want two answers.
            before = [done.step for done in state.done if done.event.body.get("input") == request.prompt]
            entry |= {"reuse": digest([self.reuse, self.endpoint.base_url, asked, len(before)]), "fresh": self.fresh}
        return entry

    def answer(self, request: Request, on_text: Callable[[str], None] | None) -> Answer | None:
        if not isinstance(request, ModelCall | FunctionCall):
            return None  # Only a person answers a live question.
        started = time.perf_counter()
        try:
            if isinstance(request, ModelCall):
                assert self._plan is not None
                outcome = self._call_model(self._plan.params, on_text)
                return model_calls.judge(outcome, self._plan, request.tools is not None, time.perf_counter() - started)
            answer = self._call_function(request)
        except WorkerTrouble as error:
            fix = "What it uses must be picklable, and client= works only with threads"
            text = self.endpoint.scrub(f"the executor could not do the work ({error}). {fix}")
            return Failure(text, "setup", {"source": "live", "unmetered": isinstance(request, ModelCall)})
        meter = (answer.meter or {}) | {"seconds": time.perf_counter() - started}
        if isinstance(answer, Failure):
            return answer._replace(
                error=self.endpoint.scrub(answer.error), where=self.endpoint.scrub(answer.where), meter=meter
            )
        return answer._replace(meter=meter)

    def _call_model(self, params: Data, on_text: Callable[[str], None] | None) -> messages_api.Outcome:
        timeouts, workers = self.settings.timeouts, self.workers
        timeout = timeouts.get("ai_call", _CALL_SECONDS)

        def attempt() -> messages_api.Outcome:
            if workers:
                return workers.call(messages_api.attempt, self.endpoint, params, timeout)
            return messages_api.attempt(self.endpoint, params, timeout, on_text)

        return model_calls.persist(attempt, self.throttle, timeouts.get("rate_limit_wait", _RATE_LIMIT_SECONDS))

    def _call_function(self, request: FunctionCall) -> Result | Failure:
        meter = {"source": "live" if request.effect in ("read", "write") else "code"}
        if request.function is None:
            return Result(None, meter)
        if self.workers and request.effect != "write" and request.part != "gate":
            return self.workers.call(run_function, request, meter)
        return run_function(request, meter)
