"""`improve`: searches for a better prompt. `Improvement`: what it found."""

from __future__ import annotations

import base64
import difflib
import io
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.api.evaluate import Scorer, checked_scorers
from notebook_agent.api.pipeline import Pipeline
from notebook_agent.base import extras
from notebook_agent.base.values import digest
from notebook_agent.base.wording import printable
from notebook_agent.errors import CheckFailed, UsageError
from notebook_agent.evals.task import Subject
from notebook_agent.runtime import environment
from notebook_agent.suite.case_writing import baselines
from notebook_agent.views import html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from notebook_agent.improving.outcome import Outcome
    from notebook_agent.improving.problem import Problem
    from notebook_agent.improving.saving import PromptFile


def improve(
    skill: Pipeline,
    df: Any,
    truth: Any = None,
    *,
    live: bool = False,
    max_cost: float | None = None,
    field: str | None = None,
    scorers: Mapping[str, Scorer] | Sequence[Scorer] | Scorer = (),
    step: str | None = None,
    teacher: str | None = None,
    key: Any = None,
    seed: int = 0,
    concurrency: int = 8,
) -> Improvement:
    """Search for a better prompt, and judge it on rows that the search never saw. No write is made.

    Called again, or after an interrupt, it pays for no reply twice.

    Args:
        skill: A skill or a pipeline.
        df: Any table that `evaluate` takes, with at least 30 different rows that can be scored.
        truth: The right answers, as for `evaluate`.
        live: Call the model. Otherwise the result that was saved answers, if nothing has changed since.
        max_cost: The most dollars for the search, the teacher, the judges and the final judgement. Live, it is needed.
        field: The field of the output that `truth` is about. It is needed only where that is not clear.
        scorers: More metrics, as for `evaluate`. The search raises accuracy, or with no `truth` the first of these.
        step: The step whose prompt is rewritten. It is needed only where there are several model steps.
        teacher: The model that rewrites it: a name under `models:`, or an id. By default it is the step's own.
        key: The column of unique values, or a list of columns, by which rows are known.
        seed: Decides which rows are held out, and the order of the search.
        concurrency: How many rows are worked on at a time.

    Returns:
        The `Improvement`, also if no prompt was better.

    Raises:
        UsageError: The step has no prompt to rewrite, the rows are too few, or `max_cost` is too little.
        ProjectError: A definition is broken or cannot run live, or an extra is missing. Nothing is spent.
        RunFailed: The service gave no reply to a row, or a scorer failed. The same call goes on from there.
        CheckFailed: It is not live, and no saved result is of these very definitions, rows and scorers.

    Example:
        >>> result = na.improve(project.skill("triage"), labelled, truth="urgency", live=True, max_cost=5)
    """
    is_live = environment.is_live(live, "live")
    if is_live:
        extras.require("learn", "improve")
    extras.require("eval", "improve")
    from notebook_agent.api.batch import Batch
    from notebook_agent.evals import planning
    from notebook_agent.improving import saving
    from notebook_agent.improving.problem import AFTER, Problem
    from notebook_agent.runtime.allowance import refuse_bad_limit
    from notebook_agent.tables.given_table import as_frame

    if not isinstance(skill, Pipeline):
        raise UsageError("improve takes one skill or pipeline.", next_step='For example: project.skill("topic").')
    if isinstance(seed, bool) or not isinstance(seed, int):
        raise UsageError(f"seed takes a whole number, not {seed!r}.")
    refuse_bad_limit(max_cost)
    context, truth = skill._context, truth._mapper if isinstance(truth, Batch) else truth
    subjects = {skill.name: Subject(skill.name, skill._variant)}
    request = planning.EvalRequest(subjects, truth, field, checked_scorers(scorers, context), 1, key)
    problem = Problem(context, planning.plan(context, request, as_frame(df, "improve")), step, seed)
    file, saved, asked = saving.PromptFile(problem), saving.recall(problem), digest([float(max_cost or 0), teacher])
    if saved and (not is_live or saved.asked == asked):  # Or Run All would pay to improve its own winner.
        return Improvement(problem, saved, None)
    if not is_live:
        raise saving.nothing_saved(problem)
    if max_cost is None:
        raise UsageError(
            "improve needs to know what it may spend.", next_step="Add --max-cost (max_cost=), in dollars."
        )
    from notebook_agent.improving.search import Search, allowance_for
    from notebook_agent.improving.teacher import Teacher

    rewriter = Teacher(problem, teacher, truth)
    search = partial(Search, problem, rewriter, allowance_for(problem, max_cost), float(max_cost), concurrency, asked)
    outcome = search().run()
    # Only a search with no winner: any other is retraced as it was, and has had its one look at the held-out rows.
    if AFTER not in outcome.prompts and rewriter.forget_stored_faults():
        outcome = search().run()
    if AFTER not in outcome.prompts and rewriter.has_faults:
        outcome.remark += " Run improve again to ask anew for those that could not be run, or choose another teacher."
    return Improvement(problem, outcome, file)


class Improvement(Shown):
    """The best prompt that a search found, and how it did on held-out rows. Get one from `improve`.

    Attributes:
        is_better: Whether it has a gain on the held-out rows that is unlikely to be chance.
        prompt: Its template. If none beat yours during the search, it is yours.
        variant: The skill or pipeline with that prompt, to run, map or evaluate.
        evaluation: The `Evaluation` of "before" and "after" on the held-out rows. With no winner it has only "before".
        cost: The dollars that the search and the judgement have spent, over all the times that they were run.

    Example:
        >>> result.evaluation.compare("before", "after")
    """

    def __init__(self, problem: Problem, outcome: Outcome, file: PromptFile | None) -> None:
        """`file` is None for a result that is saved already."""
        from notebook_agent.api.evaluation import Evaluation

        self._outcome, self._file, self._name = outcome, file, problem.pipeline.name
        self._before, *winner = outcome.prompts.values()
        self.prompt = winner[0] if winner else self._before
        self.is_better, self.cost = outcome.is_better, outcome.cost
        self.variant = Pipeline(problem.context, *problem.with_prompt(self.prompt).subject)
        plan = problem.plan_for(outcome.prompts, problem.held_out)
        self.evaluation = Evaluation(problem.context, plan, None, outcome.results)

    def plot(self) -> Figure:
        """Draw each prompt's score during the search against the money spent. The winner's score there flatters it.

        Returns:
            A Matplotlib `Figure`.

        Example:
            >>> result.plot().savefig("search.png")
        """
        return self._outcome.figure()

    def save(
        self, name: str | None = None, at_least: Mapping[str, float] | None = None, overwrite: bool = False
    ) -> list[str]:
        """Put the prompt into the skill's file, and write its scorecard on the held-out rows to `evals/NAME`.

        Args:
            name: The name of the folder. By default it is the skill's, with "-improved".
            at_least: For each metric, the lowest score that passes.
            overwrite: Also replace an evaluation of something else, or rows that were edited in the file.

        Returns:
            The paths of the files, from the project's root. A result that was read from those files writes none.

        Raises:
            CheckFailed: The gain could be chance.
            ProjectError: The skill's file has changed since the search began, or something would be lost.
            UsageError: The skill, a judge or a scorer is not the project's own.

        Example:
            >>> result.save(at_least={"accuracy": 0.85})
        """
        if not self.is_better:
            raise CheckFailed(
                f"nothing was saved. {self._outcome.verdict}", next_step="More rows can show a smaller gain."
            )
        name = baselines.file_name(f"{self._name}-improved" if name is None else name, "scorecard")
        return self._file.save(self._outcome, name, at_least, overwrite) if self._file else []

    def _text(self) -> str:
        from notebook_agent.evals import display

        lines = [line for line in difflib.ndiff(self._before.splitlines(), self.prompt.splitlines()) if line[0] != "?"]
        changes = [display.Section("What changed in the prompt?", lines)] if self.prompt != self._before else []
        return printable(display.as_text_lines([*self._outcome.sections(), *changes]))

    def _html(self) -> str:
        from notebook_agent.evals import display

        parts = [display.as_html(self._outcome.sections())]
        if self.prompt != self._before:
            changes = html.value(html.changes(self._before, self.prompt), None)
            parts.append(html.page(html.heading("What changed in the prompt?"), changes))
        self.plot().savefig(picture := io.BytesIO(), format="png")
        address = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return "".join([*parts, html.image(address, "The score of each prompt against the money spent")])
