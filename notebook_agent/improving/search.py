"""Lets gepa search for a better prompt within a sum of money, and judges the winner on the held-out rows."""

from __future__ import annotations

import math
import statistics
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

from notebook_agent.base.values import Data
from notebook_agent.base.wording import as_sentence, count, dollars
from notebook_agent.definitions.project import label_examples
from notebook_agent.errors import Error, RunFailed, UsageError
from notebook_agent.evals.evaluator import Evaluator, job_rows
from notebook_agent.evals.results import Attempt, Results
from notebook_agent.evals.table_runs import RunOptions, trial_name
from notebook_agent.evals.watching import FileWatch
from notebook_agent.improving.outcome import Outcome, Point
from notebook_agent.improving.problem import AFTER, BEFORE, Problem
from notebook_agent.improving.teacher import Teacher
from notebook_agent.runtime import interrupts
from notebook_agent.runtime.allowance import Allowance
from notebook_agent.tables.mapper import INTERRUPTED
from notebook_agent.views import progress

_PROMPT = "prompt"  # gepa's name for the one text that it changes.
_ROWS_A_LESSON = 5
_PATIENCE = 25  # The search ends after this many rounds with no better prompt.
_MARGIN = 1.25  # Held-out rows may cost more than those that were seen.
_GO_ON = "Run improve again to go on. What is paid for is kept."


class _Halt(BaseException):
    """Ends the search. It is no Exception, since gepa would log one and go on."""


class _OutOfMoney(_Halt):
    pass


class _Silent:
    def log(self, message: str) -> None:
        pass


def allowance_for(problem: Problem, max_cost: float) -> Allowance:
    context, plan = problem.context, problem.plan
    subject = trial_name(context, problem.contender.subject)
    job = ["improve", subject, problem.step.name, problem.seed, plan.task.metrics]
    rows = job_rows(context, plan.task, plan.candidates, plan.given)._replace(digests=[problem.rows_digest])
    return Allowance(context.database, job, max_cost, rows=rows)


class Search:
    """It is also gepa's adapter. It is seeded and replies are stored, so a second search retraces the first."""

    def __init__(
        self, problem: Problem, teacher: Teacher, allowance: Allowance, max_cost: float, concurrency: int, asked: str
    ) -> None:
        self._problem, self._teacher, self._max_cost, self._concurrency = problem, teacher, max_cost, concurrency
        self._allowance, self._asked, self._original = allowance, asked, problem.template.source
        self._attempts: dict[str, dict[int, Attempt]] = {}  # By prompt and row.
        self._ranked: dict[str, Point] = {}  # The prompts that have been run on every ranking row.
        self._rewrites: dict[str | None, Attempt] = {}  # The teacher's replies, by run.
        self._best_possible = math.inf
        self._update: progress.Update = lambda done, remark: None

    def run(self) -> Outcome:
        problem = self._problem
        self._teacher.runs(self._original, [], self._how(0)).refuse_unready()
        with interrupts.explained(lambda: _GO_ON), progress.bar(100, "%", "Share of max_cost spent") as self._update:
            try:
                held_out = [problem.plan.task.examples[row].data for row in problem.held_out]
                with label_examples.hiding(label_examples.HeldOut(held_out, problem.plan.task.key)):
                    is_out_of_money = self._search()
                best = self._best()
                prompts = {BEFORE: self._original} | ({} if best == self._original else {AFTER: best})
                results = self._measure(prompts, problem.held_out, kept_back=0)
            except _OutOfMoney:
                raise self._too_little("before a prompt could be judged") from None
            except _Halt as halt:
                raise halt.args[0] from None
        faults = [fault for reply in self._rewrites.values() if (fault := self._teacher.fault_in(reply))]
        notes = [f"The teacher wrote {count(len(self._rewrites), 'prompt')}."]
        if faults:
            notes.append(f"{len(faults):,} could not be run. The first: {as_sentence(faults[0])}")
        if is_out_of_money:
            notes.append("The search ended at max_cost, so a higher one may find more.")
        else:
            self._allowance.finish()
        spent = self._allowance.spent
        return Outcome(prompts, results, list(self._ranked.values()), spent, " ".join(notes), self._asked)

    def _search(self) -> bool:
        """Search until it gains no more, or the money is gone. Return whether it was the money."""
        problem = self._problem
        self._try(self._original, problem.ranking[:_ROWS_A_LESSON])
        least = self._kept_back(self._original) + 2 * len(problem.ranking) * self._row_cost(self._original)
        if least > self._max_cost:
            raise self._too_little(f"since trying and judging one new prompt takes about {dollars(least)}")
        self._try(self._original, problem.ranking)
        with suppress(_OutOfMoney):
            gepa.optimize(
                {_PROMPT: self._original},
                problem.teaching,
                problem.ranking,
                adapter=self,
                reflection_minibatch_size=_ROWS_A_LESSON,
                perfect_score=self._best_possible,
                stop_callbacks=[gepa.NoImprovementStopper(_PATIENCE), self._is_perfect],
                logger=_Silent(),
                seed=problem.seed,
            )
            return False
        return True

    def _too_little(self, why: str) -> UsageError:
        used = f"This search has used {dollars(self._allowance.spent)}, over all the times that it was run."
        return UsageError(
            f"max_cost is {dollars(self._max_cost)}, which is too little, {why}. {used}",
            next_step="Raise --max-cost (max_cost=). What is paid for is kept.",
        )

    def _best(self) -> str:
        """Return the prompt with the highest score on the ranking rows. Of two that tie, it is the earlier."""
        return max(self._ranked, key=lambda prompt: self._ranked[prompt].score)

    def _is_perfect(self, gepa_state: object) -> bool:
        return self._ranked[self._best()].score >= self._best_possible

    def evaluate(
        self, batch: list[int], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Data, None]:
        attempts = self._try(candidate[_PROMPT], batch)
        lessons = list(map(self._teacher.lesson, batch, attempts)) if capture_traces else None
        return EvaluationBatch([None] * len(batch), list(map(self._score, attempts)), lessons)

    def make_reflective_dataset(
        self, candidate: dict[str, str], eval_batch: EvaluationBatch[Data, None], components_to_update: list[str]
    ) -> dict[str, list[Data]]:
        return {_PROMPT: eval_batch.trajectories or []}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        reflective_dataset: Mapping[str, Sequence[Mapping[str, Any]]],
        components_to_update: list[str],
    ) -> dict[str, str]:
        try:
            reply = self._rewrite(candidate[_PROMPT], reflective_dataset[_PROMPT])
        except Exception as error:
            raise _Halt(error) from None
        self._rewrites[reply.run_id] = reply
        return {} if self._teacher.fault_in(reply) else {_PROMPT: reply.output["prompt"]}

    def _rewrite(self, prompt: str, lessons: Sequence[Mapping[str, Any]]) -> Attempt:
        runs = self._teacher.runs(prompt, lessons, self._how(self._kept_back(prompt)))
        with ThreadPoolExecutor(1) as pool:  # In this thread, an interrupt would drop a reply that is paid for.
            fault = pool.submit(copy_context().run, runs.go_on, 0, 0).result()
        (reply,) = runs.attempts(None)
        if not reply.has_run:
            raise _halt(fault, bool(runs.mapper.cost_stop), f"the teacher: {runs.mapper.stopped or reply.error}")
        return reply

    def _try(self, prompt: str, rows: Sequence[int]) -> list[Attempt]:
        """Return the prompt's attempt at each row, and run those that it has not had."""
        problem, known = self._problem, self._attempts.setdefault(prompt, {})
        if new := [row for row in dict.fromkeys(rows) if row not in known]:
            results = self._measure({AFTER: prompt}, new, self._kept_back(prompt))
            known.update(zip(new, (only for (only,) in results.variants[AFTER].attempts.values()), strict=True))
            if prompt == self._original:
                is_share = results.is_share(problem.metric)
                self._best_possible = 1 if is_share else results.tops.get(problem.metric, math.inf)
        if prompt not in self._ranked and all(row in known for row in problem.ranking):
            score = statistics.fmean(self._score(known[row]) for row in problem.ranking)
            self._ranked[prompt] = Point(self._list_cost(), score)
        remark = f"best score so far {self._ranked[self._best()].score:.3g}" if self._ranked else ""
        self._update(min(100, int(100 * self._list_cost() / (self._max_cost or 1))), remark)
        return [known[row] for row in rows]

    def _measure(self, prompts: Mapping[str, str], rows: Sequence[int], kept_back: float) -> Results:
        """Evaluate the prompts. A row with no reply is no wrong answer, so anything short of all scores halts."""
        context, plan = self._problem.context, self._problem.plan_for(prompts, rows)
        watch = FileWatch(context.workspace, plan.task, plan.candidates, self._how(kept_back))
        with watch.watching():
            evaluator = Evaluator(context, watch.task, plan.candidates, plan.given, watch.how)
            results = watch.with_files(evaluator.measure())
        if evaluator.stopped == INTERRUPTED:
            raise KeyboardInterrupt
        if all(map(results.is_finished, results.metrics)):
            return results
        errors = (
            f"{example.name}: {attempt.error}"
            for variant in results.variants.values()
            for example, (attempt,) in zip(results.examples, variant.attempts.values(), strict=True)
            if attempt.error and not attempt.has_run
        )
        outage = next(errors, "")
        is_out_of_money = evaluator.is_out_of_money and not outage
        raise _halt(evaluator.fault, is_out_of_money, outage or evaluator.stopped or "a row has no score")

    def _score(self, attempt: Attempt) -> float:
        """Return the attempt's first metric. A failed row is as bad as any that has been seen, and at best 0."""
        metric = self._problem.metric
        if attempt.status == "failed":
            return min(0.0, *(each.scores[metric] for rows in self._attempts.values() for each in rows.values()))
        return float(attempt.scores[metric])

    def _how(self, kept_back: float) -> RunOptions:
        """Return options under which the whole job may spend `max_cost` less this much."""
        self._allowance.limit_to(max(0.0, self._max_cost - kept_back))
        return RunOptions(self._concurrency, max_cost=self._allowance)

    def _kept_back(self, prompt: str) -> float:
        """Return what the final judgement may cost, whether this prompt wins or the best so far."""
        dearest = max(map(self._row_cost, [prompt, self._best() if self._ranked else self._original]))
        return _MARGIN * len(self._problem.held_out) * (self._row_cost(self._original) + dearest)

    def _row_cost(self, prompt: str) -> float:
        return statistics.fmean(list(map(_cost, self._attempts.get(prompt, {}).values())) or [0])

    def _list_cost(self) -> float:
        """Return what the search has cost so far at list price, which is the same when it is retraced."""
        attempts = [attempt for rows in self._attempts.values() for attempt in rows.values()]
        return math.fsum(map(_cost, [*attempts, *self._rewrites.values()]))


def _cost(attempt: Attempt) -> float:
    return (attempt.cost or 0) + math.fsum(judgement.cost or 0 for judgement in attempt.judgements.values())


def _halt(fault: BaseException | None, is_out_of_money: bool, why: str) -> _Halt:
    if not isinstance(fault, Error | None):
        return _Halt(fault)
    if is_out_of_money and not fault:
        return _OutOfMoney()
    return _Halt(RunFailed(f"improve stopped: {as_sentence(fault.cause if fault else why)}", None, next_step=_GO_ON))
