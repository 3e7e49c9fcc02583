"""`evaluate`: measures how good the answers of a skill, a pipeline or an agent are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from notebook_agent.api.agent import Agent
from notebook_agent.api.definition import Definition
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.base import extras
from notebook_agent.definitions.code import callables
from notebook_agent.errors import UsageError
from notebook_agent.evals import scorers as scoring
from notebook_agent.evals import task
from notebook_agent.evals.task import Subject
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context

if TYPE_CHECKING:
    from notebook_agent.api.evaluation import Evaluation

Scorer = Callable[..., Any] | Pipeline


def evaluate(
    variants: Pipeline | Agent | Mapping[str, Pipeline | Agent],
    df: Any = None,
    truth: Any = None,
    *,
    live: bool = False,
    field: str | None = None,
    scorers: Mapping[str, Scorer] | Sequence[Scorer] | Scorer = (),
    ignore: Mapping[str, Sequence[str]] | None = None,
    repeats: int = 1,
    key: Any = None,
    concurrency: int = 8,
    deferred: bool = False,
    executor: Any = None,
    fresh: bool = False,
    max_cost: float | None = None,
) -> Evaluation:
    """Run each variant over the rows, and score its answers. Gates are passed over, and no write is made.

    Called again, it goes on where it stopped, and pays for no reply twice.

    Args:
        variants: A skill, a pipeline or an agent, or a dict of them by the names to show.
        df: Any table that `Pipeline.map` takes. An agent is sent each row's `history` and `message`. With no table,
            an agent's golden traces are the rows, and the metric is `same_tools`. The batch of a `match` or a
            `dedupe` gives its rows with their shortlists, and adds the metrics `precision` and `recall`.
        truth: The right answers, which give the metric `accuracy`: the name of a column, which the run does not see;
            a Series or an array; `Project.labels`, joined by key; or a `Batch`, for the labels of its rows.
        live: Call the model, and the actions and tools that only read. Otherwise a saved scorecard answers, if nothing
            has changed since it was scored.
        field: The field of the output that `truth` is about. It is needed only where that is not clear.
        scorers: More metrics, in a list or by name. A function is filled by name from the row and the run's final
            data, and gives a bool or a number. A skill is a judge, whose reply has `score`. Higher is better.
        ignore: With golden traces, the arguments that `same_tools` leaves out, by tool: `{"search": ["query"]}`.
        repeats: How often each row is run. Its scores are averaged, and count as one row.
        key: The column of unique values, or a list of columns, by which rows are known.
        concurrency: How many rows are worked on at a time.
        deferred: Queue the model calls at half price. `Evaluation.wait`, or the same call again, collects them.
        executor: A Dask client or a `concurrent.futures.Executor`, as for `Pipeline.map`.
        fresh: Ask the model again, although an earlier reply could be reused.
        max_cost: The most dollars that all the variants and judges may spend together, as for `Pipeline.map`.

    Returns:
        The `Evaluation`. A failed row scores as wrong. A row that has not run is left out, and counted.

    Raises:
        UsageError: There is nothing to measure or only one row, or the output could never equal a label.
        ProjectError: A definition is broken or cannot run live, or the `eval` extra is missing. Nothing is spent.
        RunFailed: A scorer or a judge failed on a row, or every row would fail. Its `run` is the evaluation so far.
        CheckFailed: It is not live, and no scorecard is of these very definitions, rows and scorers.

    Example:
        >>> skill = project.skill("triage")
        >>> na.evaluate({"plain": skill, "brief": skill.using(system="Be brief.")}, df, truth="urgency", live=True)
    """
    extras.require("eval", "evaluate")
    from notebook_agent.api.batch import Batch
    from notebook_agent.api.evaluation import Evaluation
    from notebook_agent.evals import matching, planning
    from notebook_agent.evals.table_runs import RunOptions
    from notebook_agent.runtime.allowance import refuse_bad_limit
    from notebook_agent.tables.across.matching import ShortlistMapper
    from notebook_agent.tables.given_table import as_frame

    named = _named_variants(variants)
    context = next(iter(named.values()))._context
    how = RunOptions(
        concurrency, environment.boolean(deferred, "deferred"), environment.boolean(fresh, "fresh"), executor, max_cost
    )
    refuse_bad_limit(max_cost)
    if df is None and (how.deferred or executor is not None):
        raise UsageError("deferred and executor go with a table.", next_step="Leave them out for golden traces.")
    truth = truth._mapper if isinstance(truth, Batch) else truth
    shortlists: list[list[Any]] = []
    if isinstance(df, Batch) and isinstance(batch := df._mapper, ShortlistMapper):
        df, truth, shortlists = matching.table_of(batch, truth)
        key = key or batch.key_columns or None
    elif isinstance(truth, ShortlistMapper):
        raise UsageError(
            "a match is evaluated on its shortlists.", next_step="Say evaluate(skill, batch, truth=batch)."
        )
    asked = planning.EvalRequest(
        subjects={name: _subject(definition, context) for name, definition in named.items()},
        truth=truth,
        field=field,
        scorers=checked_scorers(scorers, context),
        repeats=repeats,
        key=key,
        ignore=ignore,
        shortlists=shortlists,
    )
    plan = planning.plan(context, asked, None if df is None else as_frame(df, "evaluate"))
    is_live = environment.is_live(live, "live")
    return Evaluation(context, plan, how if is_live else None)


def _named_variants(given: Any) -> dict[str, Definition]:
    named = {given.name: given} if isinstance(given, Definition) else given
    if not (isinstance(named, Mapping) and named and all(isinstance(it, Definition) for it in named.values())):
        raise UsageError(
            "evaluate takes a skill, a pipeline or an agent, or a dict of them.",
            next_step='For example: {"plain": project.skill("topic"), "short": project.skill("topic-short")}.',
        )
    if wrong := [name for name in named if not (isinstance(name, str) and name.strip())]:
        raise UsageError(f"the name of a variant must be text, not {wrong[0]!r}.")
    return dict(named)


def checked_scorers(scorers: Any, context: Context) -> dict[str, task.Scorer]:
    given = {
        name: _subject(it, context) if isinstance(it, Definition) else it
        for name, it in _named_scorers(scorers).items()
    }
    return scoring.checked(given, context.workspace)


def _named_scorers(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {str(name): scorer for name, scorer in given.items()}
    named: dict[str, Any] = {}
    for scorer in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        is_function = hasattr(callables.underlying(scorer), "__code__")
        name = callables.name_of(scorer) if is_function else str(getattr(scorer, "name", scorer))
        if name in named or name == "<lambda>":
            raise UsageError("each scorer needs a name of its own.", next_step='Give a dict: scorers={"short": …}.')
        named[name] = scorer
    return named


def _subject(definition: Definition, context: Context) -> Subject:
    if definition._context.layout != context.layout:
        raise UsageError(f'"{definition.name}" is of another project.', next_step="Take them all from one na.load().")
    return Subject(definition.name, definition._variant)
