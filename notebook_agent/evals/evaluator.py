"""Runs each variant over the rows, and scores what comes back."""

from __future__ import annotations

import datetime
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import as_text, brief, digest
from notebook_agent.base.wording import as_sentence, count
from notebook_agent.definitions.code.functions import Function
from notebook_agent.definitions.project.code_reach import Sources
from notebook_agent.definitions.project.workspace import Workspace
from notebook_agent.definitions.steps import AiStep, Pipeline
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.errors import Error, UsageError
from notebook_agent.evals import answers, matching, scorers
from notebook_agent.evals.results import ACCURACY, Attempt, Example, Judgement, Measured, Results
from notebook_agent.evals.table_runs import RunOptions, TableRuns, as_table, models_of, trial_name
from notebook_agent.evals.task import Contender, Subject, Task, fingerprint_of
from notebook_agent.evals.trace_runs import TraceRuns
from notebook_agent.runtime.allowance import Allowance, JobRows
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.live.recording_model import INTERRUPTED
from notebook_agent.tables.mapper import refuse_bad_concurrency


class VariantRun(NamedTuple):
    """One variant's way through the rows. There is one for each repeat."""

    variant: str
    repeat: int


def described(results: Results, task: Task, candidates: Mapping[str, Contender], workspace: Workspace) -> Results:
    """Return the results with what the definitions say about them: the rows' titles, and the judges' scales."""
    first = next(iter(candidates.values())).subject.linked(workspace)
    judges = {name: it.linked(workspace) for name, it in task.scorers.items() if isinstance(it, Subject)}
    tops = {name: _top_score(judge) for name, judge in judges.items() if isinstance(judge, Pipeline)}
    return replace(
        results,
        tops={name: top for name, top in tops.items() if top is not None},
        pipeline=first if isinstance(first, Pipeline) else None,
    )


def _top_score(judge: Pipeline) -> float | None:
    schemas = [step.schema for step in judge.steps_of(AiStep) if step.schema]
    rule = schemas[-1].json.get("properties", {}).get(scorers.SCORE, {}) if schemas else {}
    return max((it for it in rule.get("enum", [rule.get("maximum")]) if isinstance(it, int | float)), default=None)


def _reason(reply: object) -> str:
    """Return all that a judge's reply holds besides its score."""
    fields = reply if isinstance(reply, dict) else {}
    said = {name: as_text(value) for name, value in fields.items() if name != scorers.SCORE and value is not None}
    return "; ".join(text if len(said) == 1 else f"{name}: {text}" for name, text in said.items())


def job_rows(context: Context, task: Task, candidates: Mapping[str, Contender], table: pd.DataFrame) -> JobRows:
    subjects = [] if task.traces else [candidate.subject for candidate in candidates.values()]
    mappers = [TableRuns(context, subject, table, task.key, 0, RunOptions(), "").mapper for subject in subjects]
    keys = {mapper.pipeline.name: {row.key for row in mapper.rows} for mapper in mappers}
    return JobRows([digest(example.data) for example in task.examples], keys)


class Evaluator:
    """After `measure`, `stopped` says why it ended early, and `fault` is what to raise."""

    def __init__(
        self, context: Context, task: Task, candidates: Mapping[str, Contender], table: pd.DataFrame, how: RunOptions
    ) -> None:
        """Prepare the runs of each variant.

        `table` holds the examples' data. What would stop it partway is refused here, before anything is spent.
        """
        self._own_allowance = None
        if how.max_cost is not None and not isinstance(how.max_cost, Allowance):
            subjects = sorted(trial_name(context, candidate.subject) for candidate in candidates.values())
            of_rows = job_rows(context, task, candidates, table)
            self._own_allowance = Allowance(context.database, ["evaluate", subjects], how.max_cost, how.fresh, of_rows)
            how = how._replace(max_cost=self._own_allowance)
        self._context, self._task, self._candidates, self.how = context, task, candidates, how
        refuse_bad_concurrency(how.concurrency)
        self._types = {name: candidate.types(context.workspace) for name, candidate in candidates.items()}
        sources = Sources(context.workspace)
        self._fingerprints = {
            name: fingerprint_of(task, candidate, context.workspace, sources) for name, candidate in candidates.items()
        }
        passes = [VariantRun(name, repeat) for name in candidates for repeat in range(task.repeats)]
        self._runs = {each: self._prepare(each, table) for each in passes}
        self._judged: dict[tuple[VariantRun, str, tuple[str, ...]], TableRuns] = {}
        for name, scorer in task.scorers.items():
            if isinstance(scorer, Subject):
                TableRuns(context, scorer, as_table([]), (), 0, how, name).refuse_unready()
        self.stopped = ""
        self.is_out_of_money = False
        self.fault: BaseException | None = None

    def _prepare(self, which: VariantRun, table: pd.DataFrame) -> TableRuns | TraceRuns:
        task, subject = self._task, self._candidates[which.variant].subject
        runs: TableRuns | TraceRuns
        if task.traces:
            runs = TraceRuns(self._context, subject, task, which.repeat, self.how)
        else:
            runs = TableRuns(self._context, subject, table, task.key, which.repeat, self.how, which.variant)
            self._refuse_missing_columns(runs, table)
        runs.refuse_unready()
        return runs

    def _refuse_missing_columns(self, runs: TableRuns, table: pd.DataFrame) -> None:
        truth = self._task.truth
        runs.mapper.refuse_missing_columns(table.assign(**{truth: None}) if truth else table)
        try:
            runs.mapper.refuse_missing_columns(table)
        except UsageError as error:
            cause = f"{error.cause} It holds the labels, so it is hidden from the run."
            raise UsageError(cause, next_step="The model must not be shown the right answer.") from None

    def measure(self, seconds: float = 0, every: float = 30) -> Results:
        """Go on as far as it can, and wait up to `seconds` for deferred calls."""
        self.stopped, self.fault = "", None
        self._deadline, self._every = time.monotonic() + seconds, every
        self._errors: list[str] = []
        found = {each: self._run(each, runs) for each, runs in self._runs.items()}
        for each, attempts in found.items():
            self._score(each, attempts)
        self._score_failures([attempt for attempts in found.values() for attempt in attempts], list(found))
        for attempts in found.values() if self._task.scores_matches else ():
            for example, attempt in zip(self._task.examples, attempts, strict=True):
                if attempt.has_run and example.truth is not None:
                    matching.score(attempt, example.truth)
        self._close_account()
        variants = {name: self._measured(name, found) for name in self._candidates}
        if self._errors and not self.fault:
            more = f" It is the first of {len(self._errors):,} such errors." if len(self._errors) > 1 else ""
            self.fault = Error(
                f"{as_sentence(self._errors[0])}{more}",
                next_step="Those rows have no score. Mend it and evaluate again: the replies are kept.",
            )
        results = Results(self._task.examples, self._task.metrics, variants, tuple(self._near_misses(found)))
        return described(results, self._task, self._candidates, self._context.workspace)

    def _close_account(self) -> None:
        """Set `stopped` if `max_cost` has left rows unfinished. If none is left, the job has finished."""
        mappers = [
            runs.mapper for runs in (*self._runs.values(), *self._judged.values()) if isinstance(runs, TableRuns)
        ]
        is_queued = any(mapper.queued() for mapper in mappers)
        stops = [mapper.cost_stop for mapper in mappers if mapper.cost_stop]
        self.is_out_of_money = bool(stops) and not self.stopped
        if self.is_out_of_money:
            step = (
                "A queued call counts at its most until it is collected"
                if is_queued
                else "Raise --max-cost (max_cost=)"
            )
            self.stopped = f"{stops[-1]}. {step}"
        if self._own_allowance and not (self.stopped or is_queued):
            self._own_allowance.finish()

    def _run(self, which: VariantRun, runs: TableRuns | TraceRuns) -> list[Attempt]:
        if isinstance(runs, TableRuns):
            self._go_on(runs)
            return runs.attempts(self._candidates[which.variant].field)
        if not self.stopped and not all(each.has_run for each in runs.attempts) and (fault := runs.run()):
            self.stopped = replace(fault, can_retry=False).text()
            if fault.cause == "setup" and fault is not INTERRUPTED:
                self.fault = Error(f"every row would fail: {as_sentence(self.stopped)}")
        return runs.attempts

    def _go_on(self, runs: TableRuns) -> None:
        if not self.stopped:
            self.fault = runs.go_on(max(0.0, self._deadline - time.monotonic()), self._every)
            self.stopped = runs.mapper.stopped

    def _score(self, which: VariantRun, attempts: list[Attempt]) -> None:
        task = self._task
        done = [pair for pair in zip(task.examples, attempts, strict=True) if pair[1].status == "completed"]
        for example, attempt in done:
            if task.truth and example.truth is not None:
                attempt.scores[ACCURACY] = self._types[which.variant].answer.is_right(attempt.answer, example.truth)
        for name, scorer in task.scorers.items():
            if isinstance(scorer, Function):
                for example, attempt in done:
                    try:
                        attempt.scores[name] = scorers.call(scorer, scorers.scope(task, example, attempt))
                    except Unfit as error:
                        self._note_error(f'the scorer "{name}"', which, example, str(error))
            elif done and all(attempt.status != "queued" for attempt in attempts):  # Its table is made once.
                self._judge(which, name, scorer, done)
        for attempt in attempts:
            if not attempt.has_run:  # The service failed a judge of it.
                attempt.scores, attempt.judgements = {}, {}

    def _judge(self, which: VariantRun, name: str, judge: Subject, done: list[tuple[Example, Attempt]]) -> None:
        key = which, name, tuple(example.id for example, _ in done)
        if (runs := self._judged.get(key)) is None:
            runs = self._judged[key] = self._table_for_judge(which, name, judge, done)
        self._go_on(runs)
        for (example, attempt), verdict in zip(done, runs.attempts(scorers.SCORE), strict=True):
            try:
                if verdict.status == "failed":
                    raise Unfit(verdict.error)
                if verdict.status == "completed":
                    attempt.scores[name] = scorers.as_score(verdict.answer)
                    attempt.judgements[name] = Judgement(_reason(verdict.output), verdict.cost)
                elif verdict.status == "not run" and verdict.error:
                    attempt.status, attempt.error = "not run", f'the judge "{name}": {verdict.error}'
            except Unfit as error:
                self._note_error(f'the judge "{name}"', which, example, str(error))

    def _table_for_judge(
        self, which: VariantRun, name: str, judge: Subject, done: list[tuple[Example, Attempt]]
    ) -> TableRuns:
        """Return the runs in which a judge scores these attempts.

        Their table has only what the judge reads, so the same answer from two variants is judged once.
        """
        scopes = [scorers.scope(self._task, *pair) for pair in done]
        names = {key for scope in scopes for key in scope}
        used = used_columns(self._context.pipeline(*judge), names)
        table = as_table([{key: value for key, value in scope.items() if key in used} for scope in scopes])
        runs = TableRuns(self._context, judge, table, (), which.repeat, self.how, f"{name} on {which.variant}")
        try:
            runs.mapper.refuse_missing_columns(as_table([dict.fromkeys(sorted(names))]))
        except UsageError as error:
            raise UsageError(f'the judge "{name}": {error.cause}', next_step=error.next_step) from None
        return runs

    def _note_error(self, scorer: str, which: VariantRun, example: Example, why: str) -> None:
        self._errors.append(f'{scorer} failed on {example.name} of "{which.variant}": {why}')

    def _score_failures(self, attempts: list[Attempt], passes: list[VariantRun]) -> None:
        """Score each failed row as wrong. Where scores can be negative, that is the lowest that any row has."""
        examples = list(self._task.examples) * len(passes)
        for metric in self._task.metrics:
            scores = [each.scores[metric] for each in attempts if each.status == "completed" and metric in each.scores]
            wrong = False if all(isinstance(score, bool) for score in scores) else min(0, *scores)
            for example, attempt in zip(examples, attempts, strict=True):
                if attempt.status == "failed" and (metric != ACCURACY or example.truth is not None):
                    attempt.scores[metric] = wrong

    def _near_misses(self, found: dict[VariantRun, list[Attempt]]) -> Iterator[str]:
        """Yield a warning for each variant with answers that are wrong only by type, case or spaces.

        These are the ones that no schema gave away beforehand. If no answer of the variant is right, it sets `fault`.
        """
        for which, attempts in found.items() if self._task.truth and not self._task.scores_matches else ():
            pairs = [(it.answer, row.truth) for row, it in zip(self._task.examples, attempts, strict=True)]
            kind = self._types[which.variant].answer
            near = [pair for pair in pairs if pair[1] is not None and answers.differs_only_in_form(*pair, kind)]
            if which.repeat or not near:
                continue
            said = (
                f'"{which.variant}" is wrong on {count(len(near), "row")} only by type, case or spaces: it answered '
                f"{brief(near[0][0], 40)} where the label is {brief(near[0][1], 40)}."
            )
            if not self.fault and not any(each.scores.get(ACCURACY) for each in attempts):
                self.fault = UsageError(said, next_step="Convert the labels, or give the skill an enum.")
            yield said

    def _measured(self, name: str, found: dict[VariantRun, list[Attempt]]) -> Measured:
        repeats = [attempts for which, attempts in found.items() if which.variant == name]
        by_row = dict(zip((each.id for each in self._task.examples), zip(*repeats, strict=True), strict=True))
        models = tuple(models_of(self._context, self._candidates[name].subject))
        return Measured(
            self._fingerprints[name], by_row, models, datetime.date.today().isoformat(), types=self._types[name]
        )
