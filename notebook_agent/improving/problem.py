"""What `improve` works on: one prompt, and the rows in three parts that never mix."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from notebook_agent.base.values import Data, digest
from notebook_agent.definitions import variants
from notebook_agent.definitions.parts import Change
from notebook_agent.definitions.steps import AiStep
from notebook_agent.definitions.used_columns import used_columns
from notebook_agent.engine.safety.keys import content_key
from notebook_agent.errors import UsageError
from notebook_agent.evals.planning import EvalPlan
from notebook_agent.evals.results import ids_of
from notebook_agent.evals.task import Contender
from notebook_agent.runtime.context import Context

BEFORE, AFTER = "before", "after"
FEWEST_ROWS = 30
_HELD_OUT_SHARE = 0.4
_MOST_RANKING_ROWS = 150  # Every promising prompt is run on all of them.


class Problem:
    """Rows are known by their place in `plan`.

    The teacher is shown `teaching` rows, prompts are ranked on `ranking` rows, and the winner is judged on `held_out`.
    """

    def __init__(self, context: Context, plan: EvalPlan, step: str | None, seed: int) -> None:
        self.context, self.plan, self.seed = context, plan, seed
        (self.contender,) = plan.candidates.values()
        subject = self.contender.subject
        self.pipeline = context.pipeline(subject.name, subject.variant)
        name = variants.only_model_step(self.pipeline) if step is None else step
        variants.of_pipeline(self.pipeline, (variants.checked(Change(name)),))  # It refuses an unknown step.
        found = next(each for each in self.pipeline.steps if each.name == name)
        if not isinstance(found, AiStep) or found.prompt is None:
            raise UsageError(
                f'step "{name}" is of type {found.type}, and improve rewrites the prompt of a skill or an ai step.',
                next_step="Give it the skill itself.",
            )
        self.step, self.template, self.metric = found, found.prompt, plan.task.metrics[0]
        self._used = used_columns(self.pipeline, {column for row in plan.task.examples for column in row.data})
        rows = self._distinct_rows()
        held = round(len(rows) * _HELD_OUT_SHARE)
        ranked = held + min((len(rows) - held) // 2, _MOST_RANKING_ROWS)
        self.held_out, self.ranking, self.teaching = sorted(rows[:held]), rows[held:ranked], rows[ranked:]
        self.rows_digest = digest([seed, [plan.task.examples[row].digest for row in rows]])

    def inputs(self, data: Data) -> Data:
        """Return the values of a row that the pipeline reads."""
        return {name: value for name, value in data.items() if name in self._used}

    def _distinct_rows(self) -> list[int]:
        """Return the rows that can be scored, shuffled by their content, so that the table's order does not matter.

        Of rows that read alike only the first counts. A copy would leak a held-out row, or make chance look like proof.
        """
        task, first = self.plan.task, dict[str, int]()
        for row, example in enumerate(task.examples):
            if example.error:
                raise UsageError(f"{example.name}: {example.error}", next_step="Mend or drop it.")
            if example.truth is not None or not task.truth:
                first.setdefault(content_key(self.inputs(example.data)), row)
        if len(first) < FEWEST_ROWS:
            raise UsageError(
                f"improve needs {FEWEST_ROWS} different{' labelled' * bool(task.truth)} rows, and has {len(first)}.",
                next_step="Give it more: some hundreds are needed to show a gain of a few points.",
            )
        return [first[content] for content in sorted(first, key=lambda content: digest([self.seed, content]))]

    def with_prompt(self, prompt: str) -> Contender:
        subject = self.contender.subject
        if prompt == self.template.source:
            return self.contender
        changed = subject._replace(variant=(*subject.variant, Change(self.step.name, prompt=prompt)))
        return self.contender._replace(subject=changed)

    def plan_for(self, prompts: Mapping[str, str], rows: Sequence[int]) -> EvalPlan:
        """Return the plan that evaluates these prompts, by name, on some of the rows."""
        task = self.plan.task
        chosen = [task.examples[row] for row in rows]
        ids = ids_of([example.data for example in chosen], task.key)
        return EvalPlan(
            replace(task, examples=[replace(example, id=own) for example, own in zip(chosen, ids, strict=True)]),
            {name: self.with_prompt(prompt) for name, prompt in prompts.items()},
            self.plan.given.iloc[list(rows)],
            self.plan.shown.iloc[list(rows)],
        )
