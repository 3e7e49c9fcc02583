"""What mapping a table could take, worked out without calling anything."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import MISSING, Data, dotted, lookup
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import AiStep, EachStep, ModelStep, Pipeline
from notebook_agent.engine import attachments, each
from notebook_agent.engine.requests import ModelCall
from notebook_agent.errors import ProjectError
from notebook_agent.models import caching, planning, prices
from notebook_agent.models.planning import Circumstances, Plan
from notebook_agent.runtime import shared_text
from notebook_agent.runtime.context import Context
from notebook_agent.tables import rows

if TYPE_CHECKING:
    import pandas as pd


Runs = list[tuple[int, Data]]  # The data of each row or item, with the place of its row.


class Totals(NamedTuple):
    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cached_cost: float | None
    deferred_cost: float | None
    too_long: list[Any]
    uncounted: list[str]
    unusable: list[Any]


class _Prices(NamedTuple):
    plain: float | None
    cached: float | None
    deferred: float | None


def _call(step: ModelStep, data: Data) -> ModelCall:
    filled = {key: template.fill(data | step.vars) for key, template in step.templates.items()}
    prompt, system = filled["prompt"], filled["system"].text if "system" in filled else ""
    speaker, agent = step.agent or step, step.agent
    assert isinstance(speaker, AiStep | Agent)
    return ModelCall(
        step=step.name,
        role=speaker.role,
        model=speaker.model,
        effort=speaker.effort,
        system=agent.system if agent else system,
        messages=[{"role": "user", "content": attachments.blocks(prompt.parts) or prompt.text}],
        schema=step.schema.json if step.schema else None,
        tools=agent.offered if agent else None,
    )


def _prices(plan: Plan, is_first: bool) -> _Prices:
    """Return what one call would cost: with no cache, with the cache, and deferred.

    The first call of a step writes the cache, and is never deferred.
    """
    model, endpoint, shared = plan.model, plan.endpoint, min(plan.shared_tokens, plan.input_tokens)
    if shared * 3 / 4 < caching.minimum(model.id):  # Our count is high, and a saving must not be promised on it.
        shared = 0
    own = prices.Usage(plan.input_tokens - shared, plan.max_tokens)
    cached = own._replace(written=shared) if is_first else own._replace(read=shared)
    queued = cached._replace(written_for_an_hour=cached.written)
    return _Prices(
        prices.cost(model, endpoint, prices.Usage(plan.input_tokens, plan.max_tokens)),
        prices.cost(model, endpoint, cached),
        prices.cost(model, endpoint, queued, is_deferred=not is_first) if endpoint.service.has_batches else None,
    )


def estimate(context: Context, pipeline: Pipeline, table: pd.DataFrame) -> Totals:
    settings, every_row = context.workspace.settings, rows.read(table, pipeline=pipeline)
    usable = [(at, row.data) for at, row in enumerate(every_row) if not row.error]
    rows.refuse_missing_columns(pipeline, table)
    sent = most = 0
    priced: list[_Prices] = []
    too_long: set[int] = set()
    uncounted: dict[str, None] = {}
    for step, asked in _model_steps(pipeline, usable, uncounted):
        shared = shared_text.of_steps(replace(pipeline, steps=(step,)), [data for _, data in asked])
        for n, (at, data) in enumerate(asked):
            try:
                circumstances = Circumstances(shared=shared.get(step.name))
                plan = planning.plan(_call(step, data), settings, context.client, circumstances)
            except Unfit as error:
                raise ProjectError(f'step "{step.name}": {error}', place=step.place) from None
            sent, most = sent + plan.input_tokens, most + plan.max_tokens
            priced.append(_prices(plan, is_first=n == 0))
            if (window := prices.context_window(plan.model, plan.endpoint)) and plan.input_tokens > window:
                too_long.add(at)
    plain, cached, deferred = (_total([price[n] for price in priced]) for n in range(len(_Prices._fields)))
    if any(step.child and step.calls_model for step in pipeline.steps):
        deferred = None
    labels = table.index[sorted(too_long)].tolist()
    unusable = table.index[[at for at, row in enumerate(every_row) if row.error]].tolist()
    return Totals(len(table), len(priced), sent, most, plain, cached, deferred, labels, list(uncounted), unusable)


def _model_steps(pipeline: Pipeline, runs: Runs, uncounted: dict[str, None]) -> Iterator[tuple[ModelStep, Runs]]:
    """Each model step at any depth, with the runs that meet it. Adds each step whose items are not known."""
    made: set[str | None] = set()  # An earlier step may replace a column.
    for step in pipeline.steps:
        if isinstance(step, EachStep) and step.child and step.calls_model:
            items: Runs = []
            for at, data in runs:
                is_made = dotted(step.over).partition(".")[0] in made - step.vars.keys()
                if is_made or (found := lookup(data | step.vars, step.over)) is MISSING:
                    uncounted[step.name] = None
                    continue
                with suppress(Unfit):  # That row fails before any item starts.
                    items += [(at, item.data) for item in each.items(step, found, data)]
            yield from _model_steps(step.child, items, uncounted)
        elif isinstance(step, ModelStep):
            yield step, runs
        made |= {step.save_as, "ai_output" if isinstance(step, ModelStep) else None}


def _total(costs: list[float | None]) -> float | None:
    return None if None in costs else sum(filter(None, costs))
