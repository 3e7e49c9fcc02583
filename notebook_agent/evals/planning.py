"""Turns the arguments of `evaluate` into a task, and refuses what could not be scored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.schemas.matches import MATCHES
from notebook_agent.errors import UsageError
from notebook_agent.evals import answers, examples, same_tools, scorers
from notebook_agent.evals.results import PRECISION, RECALL, Example, ids_of
from notebook_agent.evals.task import Contender, Scorer, Subject, Task
from notebook_agent.runtime.context import Context
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.tables import rows, truth

MOST_REPEATS = 100


class EvalRequest(NamedTuple):
    subjects: Mapping[str, Subject]
    truth: Any
    field: str | None
    scorers: dict[str, Scorer]
    repeats: int
    key: Any
    ignore: Any = None
    shortlists: Sequence[Sequence[Any]] = ()  # For each row of a match, its candidates' index labels.


class EvalPlan(NamedTuple):
    task: Task
    candidates: dict[str, Contender]
    given: pd.DataFrame  # What the runs get.
    shown: pd.DataFrame  # With the labels.


def plan(context: Context, asked: EvalRequest, table: pd.DataFrame | None) -> EvalPlan:
    repeats = asked.repeats
    if isinstance(repeats, bool) or not isinstance(repeats, int) or not 1 <= repeats <= MOST_REPEATS:
        raise UsageError(f"repeats takes a whole number from 1 to {MOST_REPEATS}, not {repeats!r}.")
    if not isinstance(asked.field, str | None) or (asked.field is not None and asked.truth is None):
        raise UsageError("field names the output that truth is about.", next_step="Give both, and field as text.")
    if table is not None and asked.ignore is not None:
        raise UsageError("ignore goes with golden traces, whose calls are compared.", next_step="Leave it out.")
    return _of_traces(context, asked) if table is None else _of_table(context, asked, table)


def _of_traces(context: Context, asked: EvalRequest) -> EvalPlan:
    name, *others = {subject.name for subject in asked.subjects.values()}
    if others or not isinstance(agent := context.workspace.subject(name), Agent):
        raise UsageError(
            "evaluate needs a table.", next_step="Only one agent and its variants can do with golden traces."
        )
    if asked.truth is not None or asked.key is not None:
        raise UsageError("truth and key go with a table.", next_step="Give one, or leave them out.")
    traces = examples.golden_traces(Suite.of(context), name)
    ignored = {} if asked.ignore is None else same_tools.checked(asked.ignore, agent)
    is_read = scorers.any_reads(asked.scorers, examples.LOGGED_OUTPUT, context.workspace)
    found = [examples.of_trace(trace, is_read) for trace in traces]
    task = Task(found, asked.scorers, repeats=asked.repeats, traces=traces, ignored=ignored)
    shown = pd.DataFrame([{"trace": it.id, "message": it.data["message"], "truth": it.truth} for it in task.examples])
    return EvalPlan(task, {variant: Contender(subject) for variant, subject in asked.subjects.items()}, shown, shown)


def _of_table(context: Context, asked: EvalRequest, table: pd.DataFrame) -> EvalPlan:
    if asked.truth is None and not asked.scorers:
        raise UsageError(
            "there are no labels and no scorers, so there is nothing to measure.",
            next_step="Give truth=, the name of a column with the right answers, or scorers=.",
        )
    rows.read(table.iloc[:0])  # It refuses columns that have no name of their own.
    labels, name, given, shown = [None] * len(table), None, table, table
    if asked.truth is not None and len(table):
        subjects = [subject.linked(context.workspace) for subject in asked.subjects.values()]
        labels = truth.labels(table, asked.truth, asked.field, subjects, asked.key)
        column = truth.column_of(table, asked.truth)
        keyed = [truth.column_of(table, name) for name in rows.key_columns(asked.key)]
        if column is not None and str(column) in keyed:
            raise UsageError(f'"{column}" cannot be both the key and the truth.')
        name = _free_name(table) if column is None else str(column)
        given = table if column is None else table.drop(columns=[column])
        shown = table.assign(**{name: pd.Series(labels, table.index, object)}) if column is None else table
    key = rows.key_columns(asked.key)
    first = next(iter(asked.subjects.values())).linked(context.workspace)
    read = rows.read(given, asked.key, None if isinstance(first, Agent) else first)
    ids = ids_of([row.data for row in read], key)
    names = [f'row "{row}"' for row in ids] if key else [f"row {label}" for label in table.index]
    found = [Example(ids[at], names[at], row.data, labels[at], row.error or "") for at, row in enumerate(read)]
    if asked.shortlists and name:
        found = [replace(each, shortlist=listed) for each, listed in zip(found, asked.shortlists, strict=True)]
        shown = shown.assign(**{name: pd.Series([each.named(each.truth) for each in found], table.index, object)})
    examples.refuse_too_few(found, has_labels=asked.truth is not None)
    task = Task(found, asked.scorers, name, key, asked.repeats)
    return EvalPlan(task, _candidates(context, asked, task), given, shown)


def _free_name(table: pd.DataFrame) -> str:
    name = "truth"
    while name in table.columns:
        name = f"_{name}"
    return name


def _candidates(context: Context, asked: EvalRequest, task: Task) -> dict[str, Contender]:
    if task.scores_matches:
        if asked.field not in (None, MATCHES) or {PRECISION, RECALL} & asked.scorers.keys():
            raise UsageError(
                f"a match is scored on its {MATCHES}, with its own {PRECISION} and {RECALL}.",
                next_step="Leave out field, and give your scorers other names.",
            )
        return {variant: Contender(subject, MATCHES) for variant, subject in asked.subjects.items()}
    labels = [example.truth for example in task.examples if example.truth is not None]
    first = next(iter(asked.subjects.values())).linked(context.workspace)
    field = asked.field or truth.reviewed_field(asked.truth, first)
    hint = asked.truth if isinstance(asked.truth, str) else str(getattr(asked.truth, "name", task.truth))

    def scored(subject: Subject) -> str | None:
        return answers.field_of(subject.linked(context.workspace), field, hint, labels) if task.truth else None

    return {variant: Contender(subject, scored(subject)) for variant, subject in asked.subjects.items()}
