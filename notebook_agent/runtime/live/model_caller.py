"""Makes one run's model calls: plans each, reserves its budget, and sends or queues it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.values import digest
from notebook_agent.definitions.parts import Settings
from notebook_agent.engine import budgets
from notebook_agent.engine.driver import OnText
from notebook_agent.engine.event_fields import Meter, Reservation, Wanted
from notebook_agent.engine.events import (
    FIRST_KEYLESS_ROW,
    Heard,
    ModelCallBegan,
    ModelOutput,
    Retried,
    Rewound,
    Spoke,
    of_type,
)
from notebook_agent.engine.requests import Failure, ModelCall, Reply
from notebook_agent.engine.state import State
from notebook_agent.models import attempts, file_blocks, history, message_batches, planning, replies
from notebook_agent.models.caching import Shared
from notebook_agent.models.planning import Circumstances, Plan
from notebook_agent.models.refusals import CallAttempt
from notebook_agent.models.traffic import HeadStart, Traffic
from notebook_agent.runtime.live.call_queue import CallQueue
from notebook_agent.runtime.live.workers import Workers

_CALL_SECONDS, _RATE_LIMIT_SECONDS = 600.0, 60.0
_MOST_UNSTREAMED_TOKENS = 8192  # The lowest limit that the anthropic SDK sets for any model.
_SHARED_BUDGETS = ("per_day_tokens", "per_day_cost", "per_pipeline_tokens", "per_pipeline_cost")
_AFTER_PROBE = "Change the request. If only that row is at fault, repeat the same command or call"


def patience(settings: Settings) -> float:
    return settings.timeouts.get("rate_limit_wait", _RATE_LIMIT_SECONDS)


@dataclass(frozen=True)
class SharedCalls:
    """What the runs of one pass over a batch share. A lone run has an empty one."""

    workers: Workers | None = None
    queue: CallQueue | None = None
    texts: Mapping[str, Shared] = field(default_factory=dict)  # What the prompts have in common, by step.
    head_start: HeadStart = field(default_factory=HeadStart)
    family_tokens: Callable[[str], int] | None = None  # For a run's id, what it has spent together with its family.
    allowance: str | None = None  # Names their `max_cost`, or is empty. With None, each run keeps the one that it had.
    charge_repeat: Callable[[Reservation], Failure | None] | None = None  # See `ledger.charge_repeat`.


@dataclass(frozen=True, slots=True)
class _Announced:
    plan: Plan
    began: ModelCallBegan
    is_probe: bool = False
    is_paid_for: bool = False  # It has been queued before.


class ModelCaller:
    def __init__(self, settings: Settings, client: Any, traffic: Traffic, shared_calls: SharedCalls) -> None:
        self._settings, self._client, self._traffic, self._shared = settings, client, traffic, shared_calls
        self._announced: _Announced | None = None
        self._is_second_try = False

    def announce(self, call: ModelCall, state: State) -> ModelCallBegan | Failure:
        if fault := file_blocks.too_large(call.messages):
            return Failure(fault)
        self._is_second_try = any(isinstance(event, Retried | Rewound) for event in state.events)
        queue, limits = self._shared.queue, self._settings.budgets
        defers, family_tokens = bool(queue and queue.defers), self._shared.family_tokens
        circumstances = Circumstances(
            max(state.tokens, family_tokens(state.start.id) if family_tokens else 0),
            _bindings(state),
            self._shared.texts.get(call.step),
            defers,
        )
        plan = planning.plan(call, self._settings, self._client, circumstances)
        if any(budget.cost for budget in call.day_budgets) and planning.full_price(plan, defers) is None:
            message = f'budget.per_day_cost cannot be kept, because the price of "{plan.model.id}" is unknown'
            next_step = "Give its cost_per_1k_input and cost_per_1k_output under models:"
            return Failure(Fault(message, "setup", next_step=next_step, can_retry=True))
        if queue and (call.day_budgets or any(name.startswith("per_day") for name in limits)):
            queue.release_reservations(plan.endpoint)
        has_cache = state.start.row or not (state.start.kind == "chat" or state.start.forked_from)
        if has_cache:
            announced = self._with_cache(plan, state)
        else:
            announced = _Announced(plan, ModelCallBegan(step=call.step, reservation=self._reservation(plan)))
        self._announced = announced
        over_budget = None if announced.is_paid_for else budgets.for_run(limits, state, announced.began.reservation)
        return over_budget or announced.began

    def _with_cache(self, plan: Plan, state: State) -> _Announced:
        """Decide whether the call is answered from the cache, is queued already, is deferred, or goes as a probe."""
        queue, queued, key = self._shared.queue, state.queued, _reuse_key(plan, state)
        if queue and queued and queued.reuse_key and queue.holds(queued.reuse_key):
            return _Announced(plan, queued, is_paid_for=True)
        # A step that is tried again wants another reply. So does a `run` with no key, which is new work each time.
        is_keyless_run = state.start.row is None and state.start.record_key is None
        fresh = (state.start.fresh or self._is_second_try or is_keyless_run) and not queued
        began = ModelCallBegan(
            step=plan.call.step,
            reservation=self._reservation(plan),
            reuse_key=key,
            fresh=fresh,
            wanted=Wanted(plan.max_tokens, plan.endpoint.is_local),
        )
        if queue and queue.holds(key):
            return _Announced(plan, self._deferred(began, plan), is_paid_for=True)
        if not (queue and queue.defers):
            return _Announced(plan, began)
        has_waited = any(each.deferred for each in of_type(ModelCallBegan, state.events))
        if not (has_waited or self._is_second_try or plan.call.visit) and queue.is_probe(began.step, key, began.fresh):
            return _Announced(plan, began, is_probe=True)
        return _Announced(plan, self._deferred(began, plan))

    def _deferred(self, began: ModelCallBegan, plan: Plan) -> ModelCallBegan:
        return replace(began, deferred=True, reservation=self._reservation(plan, is_deferred=True))

    def _reservation(self, plan: Plan, is_deferred: bool = False) -> Reservation:
        limits, own = self._settings.budgets, plan.call.day_budgets
        limits_cost = own or any(name.endswith("cost") for name in limits)
        cost = planning.full_price(plan, is_deferred) if limits_cost else None
        day_tokens, day_cost, run_tokens, run_cost = map(limits.get, _SHARED_BUDGETS)
        wanted = Reservation(
            plan.input_tokens + plan.max_tokens,
            cost or 0.0,
            day_tokens,
            day_cost,
            run_tokens,
            run_cost,
            day_budgets=own,
        )
        if not self._shared.allowance:
            return wanted
        most = planning.worst_case(plan, is_deferred)
        return replace(wanted, allowance=self._shared.allowance, most_cost=math.inf if most is None else most)

    def answer(self, on_text: OnText | None) -> Reply | Failure | None:
        """The answer to the call that was last announced. None while it is queued."""
        assert self._announced is not None
        plan, began = self._announced.plan, self._announced.began
        if began.deferred:
            return self._collect(plan, began)
        started = time.perf_counter()
        send = partial(self._send, plan, on_text)
        outcome = self._shared.head_start.send(began.step, send) if plan.shared_tokens else send()
        if self._announced.is_probe and outcome.fault and outcome.fault.cause == "request" and not outcome.is_too_long:
            outcome = replace(outcome, fault=replace(outcome.fault, cause="setup", next_step=_AFTER_PROBE))
        seconds = time.perf_counter() - started
        meter = Meter("live", model=plan.model.id, is_local=plan.endpoint.is_local, seconds=seconds)
        return replies.judge(outcome, plan, meter)

    def _collect(self, plan: Plan, began: ModelCallBegan) -> Reply | Failure | None:
        assert self._shared.queue is not None and began.reuse_key is not None
        if (result := self._shared.queue.result(began.reuse_key, plan)) is None:
            return None
        outcome = message_batches.outcome_of(result, plan.endpoint)
        if outcome.blames_schema and plan.schema_key:
            self._traffic.refused_schemas.add(plan.schema_key)
        meter = Meter("live", model=plan.model.id, is_local=plan.endpoint.is_local, deferred=True)
        return replies.judge(outcome, plan, meter)

    def _send(self, plan: Plan, on_text: OnText | None) -> CallAttempt:
        refused = self._traffic.refused_schemas
        was_refused = bool(refused) and plan.schema_key in refused
        outcome = self._persist(plan, was_refused, on_text)
        if outcome.blames_schema and not was_refused and (schema := plan.schema_key):
            outcome = self._persist(plan, True, on_text)
            if outcome.message:
                refused.add(schema)
        return outcome

    def _persist(self, plan: Plan, schema_in_prompt: bool, on_text: OnText | None) -> CallAttempt:
        try:
            params = plan.params(schema_in_prompt)
        except Unfit as error:
            return CallAttempt(fault=Fault(str(error)))
        workers, endpoint = self._shared.workers, plan.endpoint
        timeout = self._settings.timeouts.get("ai_call", _CALL_SECONDS)
        streams = self._streams(plan, is_watched=on_text is not None and workers is None)

        def send() -> CallAttempt:
            if workers:
                return workers.call(attempts.call_model, endpoint, params, timeout, streams)
            return attempts.call_model(endpoint, params, timeout, streams, on_text)

        def attempt() -> CallAttempt:
            outcome = send()
            is_paid_retry = outcome.billed and outcome.wait is not None
            return replace(outcome, wait=None) if is_paid_retry and not self._can_afford_repeat() else outcome

        in_batch = self._shared.queue is not None
        return attempts.persist(attempt, self._traffic.throttle(endpoint), patience(self._settings), in_batch)

    def _can_afford_repeat(self) -> bool:
        """Whether `max_cost` leaves room to send the call again, after an attempt that may have been billed."""
        assert self._announced is not None
        wanted, charge = self._announced.began.reservation, self._shared.charge_repeat
        return not wanted.allowance or (charge is not None and charge(wanted) is None)

    def _streams(self, plan: Plan, is_watched: bool) -> bool:
        """Whether to ask for the reply in pieces, which costs more CPU.

        An agent's pieces are stored. A proxy may drop a connection that stays silent, so a reply that may be long
        streams too, and so does a run that is tried again.
        """
        is_agent = plan.call.tools is not None
        return is_watched or is_agent or plan.max_tokens > _MOST_UNSTREAMED_TOKENS or self._is_second_try


def allowance_of(state: State) -> str:
    """Return the name of the `max_cost` under which the run made its last call, or else began. Empty for none."""
    calls = of_type(ModelCallBegan, state.events)
    return calls[-1].reservation.allowance if calls else state.start.allowance


def reuse_key(plan: Plan, row: str, asked_before: int = 0) -> str:
    """Return the key in the reply cache of a row's call.

    Stores hold these keys, so the way they are made cannot change, or every row would be paid for again.
    """
    return digest([row, plan.endpoint.base_url, plan.plain, asked_before])


def _reuse_key(plan: Plan, state: State) -> str:
    outputs = of_type(ModelOutput, (done.event for done in state.done))
    before = sum(each.input == plan.call.prompt for each in outputs)  # Two steps that ask the same want two answers.
    return reuse_key(plan, state.start.row or state.start.record_key or FIRST_KEYLESS_ROW, before)


def _bindings(state: State) -> dict[str, str | None]:
    """Return, for the signature of each thinking block, the digest of the request that it is bound to.

    A block that was stored with no binding is sent only in the turn under way, which needs it.
    """
    found: dict[str, str | None] = {}
    for event in state.current if state.conversation else ():
        if isinstance(event, Heard):
            found = {signature: binding for signature, binding in found.items() if binding}
        elif isinstance(event, Spoke):
            thoughts = (block for block in event.blocks if block["type"] in history.THINKING)
            found |= dict.fromkeys(map(history.signature, thoughts), event.meter.binding)
    return found
