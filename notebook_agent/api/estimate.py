"""`Estimate`: what mapping a table could take, worked out without calling anything."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from notebook_agent.base.values import Data, Unfit
from notebook_agent.base.wording import count
from notebook_agent.batches import rows
from notebook_agent.definitions.parts import Settings, Step
from notebook_agent.engine.requests import ModelCall
from notebook_agent.errors import ProjectError
from notebook_agent.providers import model_calls, prices
from notebook_agent.runtime.context import Context

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Estimate:
    """One call for each model step of each row, with every reply at its max_tokens. `cost` is None if unknown."""

    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    def __repr__(self) -> str:
        cost = (
            "The price is unknown"
            if self.cost is None
            else f"Up to about ${self.cost:,.2f}"
            if self.cost >= 0.01
            else "Under $0.01"
        )
        return (
            f"Estimate for {count(self.rows, 'row')}: {count(self.calls, 'call')}, "
            f"about {self.input_tokens:,} input tokens "
            f"and at most {self.output_tokens:,} output tokens. {cost}.\n"
            "It leaves out reused replies, retries, rewrites, tool rounds and what earlier steps add to a prompt."
        )


def _plan(step: Step, data: Data, settings: Settings) -> model_calls.Plan:
    prompt, system = (
        template.render(data | step.vars)[0] if template else "" for template in (step.prompt, step.system)
    )
    speaker, agent = step.agent or step, step.agent
    messages, schema = [{"role": "user", "content": prompt}], step.schema.json if step.schema else None
    call = ModelCall(
        step.name,
        0,
        speaker.role,
        speaker.model,
        agent.system if agent else system,
        messages,
        schema,
        agent.offered if agent else None,
    )
    return model_calls.plan(call, settings)


def estimate(context: Context, name: str, table: pd.DataFrame) -> Estimate:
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
    return Estimate(len(table), calls, sent, most, None if None in costs else sum(filter(None, costs)))
