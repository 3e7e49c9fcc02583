"""What mapping a table could take, worked out without calling anything."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data
from notebook_agent.batches import rows
from notebook_agent.definitions.parts import Settings, Step
from notebook_agent.engine.requests import ModelCall
from notebook_agent.errors import ProjectError
from notebook_agent.providers import model_calls, prices
from notebook_agent.runtime.context import Context

if TYPE_CHECKING:
    import pandas as pd


class Totals(NamedTuple):
    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


def _plan(step: Step, data: Data, settings: Settings) -> model_calls.Plan:
    prompt, system = (
        template.render(data | step.vars)[0] if template else "" for template in (step.prompt, step.system)
    )
    speaker, agent = step.agent or step, step.agent
    messages, schema = [{"role": "user", "content": prompt}], step.schema.json if step.schema else None
    call = ModelCall(
        step=step.name,
        role=speaker.role,
        model=speaker.model,
        system=agent.system if agent else system,
        messages=messages,
        schema=schema,
        tools=agent.offered if agent else None,
    )
    return model_calls.plan(call, settings)


def estimate(context: Context, name: str, table: pd.DataFrame) -> Totals:
    pipeline, settings = context.pipeline(name), context.workspace.settings
    usable = [row for row in rows.read(table) if not row.error]
    rows.refuse_missing_columns(pipeline, table)
    calls = sent = most = 0
    costs: list[float | None] = []
    for step in pipeline.steps:
        for row in usable if step.prompt else ():
            try:
                plan = _plan(step, row.data, settings)
            except Unfit as error:
                raise ProjectError(f'step "{step.name}": {error}', place=step.place) from None
            calls, sent, most = calls + 1, sent + plan.input_tokens, most + plan.params["max_tokens"]
            costs.append(prices.cost(plan.model, plan.input_tokens, plan.params["max_tokens"]))
    return Totals(len(table), calls, sent, most, None if None in costs else sum(filter(None, costs)))
