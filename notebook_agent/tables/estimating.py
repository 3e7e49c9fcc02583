"""What mapping a table could take, worked out without calling anything: its calls, and which are paid for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import MISSING, Data, dotted, lookup
from notebook_agent.definitions import examples
from notebook_agent.definitions.outline import first_change
from notebook_agent.definitions.parts import Agent, Variant, trial_of
from notebook_agent.definitions.schemas import matches
from notebook_agent.definitions.steps import AiStep, EachStep, ModelStep, Pipeline
from notebook_agent.engine import attachments, each
from notebook_agent.engine.event_fields import Reservation, Wanted
from notebook_agent.engine.events import ModelCallBegan
from notebook_agent.engine.requests import ModelCall
from notebook_agent.engine.safety.rows import Keep, Start
from notebook_agent.errors import ProjectError
from notebook_agent.models import caching, planning, prices
from notebook_agent.models.planning import Circumstances, Plan
from notebook_agent.runtime import environment, shared_text
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.live import model_caller, readiness
from notebook_agent.runtime.row_runs import RowOutlook, RowRuns
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.run_setup import RunSetup
from notebook_agent.store import replies
from notebook_agent.tables.mapper import MapOptions, Mapper

if TYPE_CHECKING:
    import pandas as pd


Runs = list[tuple[int, Data]]  # The data of each row or item, with the place of its row.


class _Prices(NamedTuple):
    plain: float | None
    cached: float | None
    deferred: float | None


class PlannedCall(NamedTuple):
    """One model step of one row or item, as far as it is known before anything has run."""

    step: str
    input_tokens: int
    size: int  # The input that is not read from the provider's cache.
    max_tokens: int
    prices: _Prices  # With a reply of `max_tokens`.
    worst_case: float | None  # What must be left of `max_cost` for it to be sent.
    is_too_long: bool
    is_paid: bool


class Job:
    """A map that has not begun. A row is known by its place in the table.

    Attributes:
        trial: The same rows as a trial, for a sample to run in.
        open_rows: The usable rows, but for those that an earlier map has left nothing to ask about.
        tried: The rows that a trial of these definitions has completed, with the run that paid for each.
        paid: The usable rows that will cost nothing.
        planned: The calls of each usable row.
        uncounted: The `each` steps whose items are not in the table.
    """

    def __init__(
        self, context: Context, name: str, variant: Variant, as_trial: Variant, table: pd.DataFrame, options: MapOptions
    ) -> None:
        self._context, self.options = context, options
        self._setup = RunSetup.of_definitions(context, name, variant)
        self.trial = Mapper(context, name, as_trial, table, options._replace(fresh=False, redo=False, deferred=False))
        self.trial.title = "sample"
        self.trial.refuse_missing_columns(table)
        self._usable = [(at, row.data) for at, row in enumerate(self.trial.rows) if not row.error]
        self.tried: dict[int, RunSession] = {}
        self._reply_keys: dict[int, str] = {}
        self.paid: set[int] = set()
        if not environment.is_forced_offline():  # A replay must print the same on every machine.
            self._find_earlier_runs(RunSetup.of_definitions(context, name, as_trial))
        self.open_rows = [at for at, _ in self._usable if at not in self.paid]
        if not options.fresh:
            self.paid |= self.tried.keys()
        self.uncounted: dict[str, None] = {}
        self.planned: dict[int, list[PlannedCall]] = {at: [] for at, _ in self._usable}
        self._plan_calls()
        if not self.uncounted:
            self.paid |= {at for at, calls in self.planned.items() if calls and all(call.is_paid for call in calls)}

    @property
    def can_be_deferred(self) -> bool:
        return not any(step.child and step.calls_model for step in self._setup.pipeline.steps)

    def refuse_unready(self) -> None:
        """Raise, before a sample has spent anything, if its calls could not be made or priced."""
        context, steps = self._context, self.trial.pipeline.steps
        readiness.refuse_unready(
            context.workspace, context.client, steps, self.options.deferred, "there is no forecast"
        )

    def _find_earlier_runs(self, trial_setup: RunSetup) -> None:
        rows, options = self.trial.rows, self.options
        table, columns = {row.key: row.data for row in rows}, self.trial.key_columns
        mapped, trials = (RowRuns(setup, table, columns, only_looks=True) for setup in (self._setup, trial_setup))
        trial = trial_of(trial_setup.variant)  # Without one, an earlier run may be of another prompt.
        for at, _ in self._usable:
            key = rows[at].key
            for run in reversed(trials.look(key).earlier):
                is_same = trial and run.status == "completed" and trial_of(run.state.start.variant) == trial
                if is_same and trials.has_used_values(key, run.state.start.data):
                    self.tried[at] = RunSession(self._context, run.id)
                    break
            if not options.fresh:
                outlook = mapped.look(key)
                self._reply_keys[at] = outlook.reply_key
                if not trial_of(self._setup.variant) and self._asks_nothing(outlook):
                    self.paid.add(at)

    def _asks_nothing(self, outlook: RowOutlook) -> bool:
        """Whether the row's record leaves the map no model call to pay for."""
        choice = outlook.choice
        if not isinstance(choice, Keep):
            return not (isinstance(choice, Start) or self.options.redo)
        state = choice.run.state
        if choice.is_finished:
            return not self.options.redo or first_change(state.definitions, self._setup.steps) is None
        ahead = self._setup.pipeline.steps[len(state.done) + bool(state.queued) :]
        return not any(step.calls_model for step in ahead)

    def _plan_calls(self) -> None:
        context, pipeline = self._context, self._setup.pipeline
        settings = context.workspace.settings
        for step, asked in _model_steps(pipeline, self._usable, self.uncounted):
            shared = shared_text.of_steps(replace(pipeline, steps=(step,)), [data for _, data in asked])
            circumstances, is_first = Circumstances(shared=shared.get(step.name)), True
            is_own_ai_step = isinstance(step, AiStep) and any(step is own for own in pipeline.steps)
            for at, data in asked:
                try:
                    plan = planning.plan(call_of(step, data), settings, context.client, circumstances)
                except Unfit as error:
                    raise ProjectError(f'step "{step.name}": {error}', place=step.place) from None
                is_paid = at in self.paid or (is_own_ai_step and self._has_reply(at, plan))
                window = prices.context_window(plan.model, plan.endpoint)
                call = PlannedCall(
                    step=step.name,
                    input_tokens=plan.input_tokens,
                    size=plan.input_tokens - _cached_tokens(plan),
                    max_tokens=plan.max_tokens,
                    prices=_prices(plan, is_first),
                    worst_case=_worst_case(plan, self.options.deferred, is_first),
                    is_too_long=bool(window and plan.input_tokens > window),
                    is_paid=is_paid,
                )
                self.planned[at].append(call)
                is_first = is_first and is_paid

    def _has_reply(self, at: int, plan: Plan) -> bool:
        if at not in self._reply_keys:
            return False
        call = ModelCallBegan(
            reservation=Reservation(0, 0.0),
            reuse_key=model_caller.reuse_key(plan, self._reply_keys[at]),
            wanted=Wanted(plan.max_tokens, plan.endpoint.is_local),
        )
        return replies.for_call(self._context.database, call) is not None


def call_of(step: ModelStep, data: Data) -> ModelCall:
    if isinstance(step, AiStep) and step.examples:
        data = data | {examples.NAME: step.example_pool.for_row(data) if step.example_pool else []}
    filled = {key: template.fill(data | step.vars) for key, template in step.templates.items()}
    prompt, system = filled["prompt"], filled["system"].text if "system" in filled else ""
    speaker, agent = step.agent or step, step.agent
    assert isinstance(speaker, AiStep | Agent)
    schema = matches.for_run(step.schema.partly_filled(data | step.vars) if step.schema else None, data)
    return ModelCall(
        step=step.name,
        role=speaker.role,
        model=speaker.model,
        effort=speaker.effort,
        system=agent.system if agent else system,
        messages=[{"role": "user", "content": attachments.blocks(prompt.parts) or prompt.text}],
        schema=schema.json if schema else None,
        tools=agent.offered if agent else None,
    )


def _cached_tokens(plan: Plan) -> int:
    shared = min(plan.shared_tokens, plan.input_tokens)
    is_enough = shared * 3 / 4 >= caching.minimum(plan.model.id)  # Our count is high, and must promise no saving.
    return shared if is_enough else 0


def _prices(plan: Plan, is_first: bool) -> _Prices:
    """Return what one call would cost: with no cache, with the cache, and deferred.

    The first call of a step writes the cache, and is never deferred.
    """
    model, endpoint, shared = plan.model, plan.endpoint, _cached_tokens(plan)
    own = prices.Usage(plan.input_tokens - shared, plan.max_tokens)
    cached = own._replace(written=shared) if is_first else own._replace(read=shared)
    queued = cached._replace(written_for_an_hour=cached.written)
    return _Prices(
        prices.cost(model, endpoint, prices.Usage(plan.input_tokens, plan.max_tokens)),
        prices.cost(model, endpoint, cached),
        prices.cost(model, endpoint, queued, is_deferred=not is_first) if endpoint.service.has_batches else None,
    )


def _worst_case(plan: Plan, is_deferred: bool, is_first: bool) -> float | None:
    plan = replace(plan, circumstances=replace(plan.circumstances, is_deferred=is_deferred))
    return planning.worst_case(plan, is_deferred and not is_first)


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
