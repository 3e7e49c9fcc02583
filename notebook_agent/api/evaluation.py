"""`Evaluation`: the scores of some variants. `Comparison`: how two of them differ."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from notebook_agent.api.display import Shown
from notebook_agent.errors import Error, RunFailed, UsageError
from notebook_agent.evals import display, frames, recalling, saving
from notebook_agent.evals.evaluator import Evaluator, described
from notebook_agent.evals.findings import Findings, Pairing
from notebook_agent.evals.planning import EvalPlan
from notebook_agent.evals.results import Results
from notebook_agent.evals.table_runs import RunOptions
from notebook_agent.evals.watching import FileWatch
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.suite.case_writing import baselines
from notebook_agent.suite.save.saving import SaveOptions
from notebook_agent.tables.mapper import refuse_bad_wait

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Evaluation(Shown):
    """How well some variants did on the same rows. Get one from `evaluate`, and display it for the findings in words.

    Example:
        >>> ev.summary
    """

    def __init__(
        self, context: Context, plan: EvalPlan, how: RunOptions | None, measured: Results | None = None
    ) -> None:
        self._context, self._plan = context, plan
        self._evaluator: Evaluator | None = None
        if how:
            self._watch = watch = FileWatch(context.workspace, plan.task, plan.candidates, how)
            with watch.watching():
                self._evaluator = Evaluator(context, watch.task, plan.candidates, plan.given, watch.how)
            self._measure(self._evaluator, 0, 0)
        else:
            saved = measured or recalling.recall(context, plan.task, plan.candidates)
            self._findings = Findings(described(saved, plan.task, plan.candidates, context.workspace))

    def _measure(self, evaluator: Evaluator, seconds: float, every: float) -> None:
        with self._watch.watching():
            self._findings = Findings(self._watch.with_files(evaluator.measure(seconds, every)))
        if isinstance(fault := evaluator.fault, Error) and not isinstance(fault, UsageError):
            raise RunFailed(fault.cause, self, next_step=fault.next_step)
        if fault:
            raise fault
        if evaluator.stopped:
            again = "Leave out fresh, and evaluate again" if evaluator.how.fresh else "Evaluate again"
            environment.say(f"The evaluation stopped early: {evaluator.stopped}. {again} to go on from here.")
        else:
            for warning in display.unfinished(self._findings, self._findings.results.with_outage):
                environment.say(warning)

    @property
    def summary(self) -> pd.DataFrame:
        """A row for each variant and metric: variant, metric, n, mean, low, high, failed, not_run, cost and seconds.

        `low` and `high` are the 95% interval. They and `mean` are of the `n` rows that the variants share. That counts
        the `failed` rows, and not those that have `not_run`. `cost` and `seconds` are what the variant's model calls
        take for the rows that ran, at list price, even if they were reused. If a judge was asked, so is `judge_cost`.

        Example:
            >>> ev.summary.set_index("variant")["mean"]
        """
        return frames.summary(self._findings)

    @property
    def frame(self) -> pd.DataFrame:
        """The input, once for each variant, with its status, error, output, a column for each metric, and run_id.

        `answer` is what was compared with the label. `calls` has the tool calls, and the writes that were not made.
        A judge called NAME adds `NAME.reason`, which is the rest of its reply, and `NAME.cost`.

        Example:
            >>> ev.frame.query("accuracy == 0")
        """
        return frames.of_rows(self._findings.results, self._plan.shown)

    def compare(self, first: str, second: str, metric: str | None = None, margin: float | None = None) -> Comparison:
        """Compare two variants row by row.

        Args:
            first: The name of a variant.
            second: The name of another.
            metric: By default, the first.
            margin: Also say whether the second is no more than this much worse. For a share, 0.01 is one point.

        Returns:
            A `Comparison`, in which the second is measured against the first.

        Raises:
            UsageError: There is no such variant or metric, or the margin is no amount of that metric.

        Example:
            >>> ev.compare("plain", "brief", margin=0.02).within_margin
        """
        results = self._findings.results
        if results.variant(first) == results.variant(second):
            raise UsageError(f'compare takes two variants, and both are "{first}".')
        pairing = self._findings.pairing(first, second, results.metric(metric))
        if margin is not None:
            _refuse_bad_margin(margin, pairing)
        return Comparison(self._findings, pairing, self._plan.shown, None if margin is None else float(margin))

    def confusions(self, variant: str | None = None) -> pd.DataFrame:
        """List which labels were taken for which.

        Args:
            variant: Its name. It is needed only where there are several.

        Returns:
            A DataFrame with truth, answer and rows, the commonest mistake first. Failed rows have no answer, and are
            not in it.

        Raises:
            UsageError: There is no such variant, or the evaluation has no `truth`.

        Example:
            >>> ev.confusions("plain").head(10)
        """
        if self._plan.task.truth is None:
            raise UsageError("there are no labels to confuse.", next_step="Evaluate with truth=.")
        return frames.confusions(self._findings, self._findings.results.variant(variant))

    def plot(self, metric: str | None = None) -> Figure:
        """Draw the scores with their intervals, and the scores against the cost.

        Args:
            metric: Only this one. By default, each has a row of two plots.

        Returns:
            A Matplotlib `Figure`.

        Example:
            >>> ev.plot().savefig("scores.png")
        """
        from notebook_agent.evals import plots

        results = self._findings.results
        return plots.figure(self._findings, results.metrics if metric is None else (results.metric(metric),))

    def wait(self, timeout: float | None = None, every: float = 30) -> Evaluation:
        """Collect deferred rows until none is queued, and score them.

        Args:
            timeout: The most seconds to wait. By default there is no limit. An interrupt also ends the wait.
            every: The longest pause between two looks, in seconds.

        Returns:
            This evaluation.

        Raises:
            RunFailed: The service cannot be asked, or a scorer or a judge failed on a row.

        Example:
            >>> ev.wait(timeout=3600).summary
        """
        refuse_bad_wait(timeout, every)
        if self._evaluator:
            self._measure(self._evaluator, math.inf if timeout is None else timeout, every)
        return self

    def save(
        self,
        name: str,
        variant: str | None = None,
        at_least: Mapping[str, float] | None = None,
        overwrite: bool = False,
        *,
        redact: Sequence[str] | None = None,
        accept_failures: bool = False,
    ) -> list[str]:
        """Write one variant's definition, rows and scorecard to `evals/NAME`, where `eval` checks them with no key.

        Args:
            name: The name of the folder.
            variant: Its name. It is needed only where there are several. It must be what the project itself sends.
            at_least: For each metric, the lowest score that passes. By default, those that are saved already stay.
            overwrite: Also replace an evaluation of something else, or rows that were edited in the file.
            redact: Names of fields, such as `["email"]`. Their values become stable stand-ins in the rows and the
                outputs. Those that were named in an earlier save stay redacted.
            accept_failures: Replace the saved scorecard although a score has fallen.

        Returns:
            The paths of the files, from the project's root.

        Raises:
            UsageError: A row has no score yet, or the variant, a judge or a scorer is not the project's own.
            ProjectError: Something would be lost, and `overwrite` is not set.
            CheckFailed: A score has fallen, or a redacted value would be left in a file.

        Example:
            >>> ev.save("triage", variant="plain", at_least={"accuracy": 0.85})
        """
        results = self._findings.results
        name, variant = baselines.file_name(name, "scorecard"), results.variant(variant)
        saving.refuse_unfinished(results, variant)
        candidate, options = self._plan.candidates[variant], SaveOptions.of(overwrite, redact, accept_failures)
        return saving.save(
            self._context.workspace, name, self._plan.task, candidate, results.variants[variant], at_least, options
        )

    def _text(self) -> str:
        return display.as_text_lines(list(display.of_evaluation(self._findings)))

    def _html(self) -> str:
        return display.as_html(list(display.of_evaluation(self._findings)))


def _refuse_bad_margin(margin: object, pairing: Pairing) -> None:
    if isinstance(margin, bool) or not isinstance(margin, numbers.Real) or not 0 <= float(margin) < math.inf:
        raise UsageError(f"margin takes a number that is 0 or more, not {margin!r}.")
    if pairing.is_share and (points := float(margin)) >= 1:
        raise UsageError(
            f'"{pairing.metric}" is a share, from 0 to 1, so anything is within a margin of {points:g}.',
            next_step=f"For {pairing.amount(points / 100)}, write margin={points / 100:g}.",
        )


class Comparison(Shown):
    """A second variant against a first, on the rows that both have a score for. Get one from `Evaluation.compare`.

    Attributes:
        difference: The second's mean less the first's.
        low: The lower end of its 95% interval.
        high: The upper end.
        p_value: How often chance alone would give a difference as large.
        corrected_p_value: The same, corrected for all the pairs and metrics of the evaluation. The display uses it.
        better: In how many rows the second is better.
        worse: In how many it is worse.
        within_margin: Whether the second is no more than `margin` worse. It is None if these rows cannot tell, if
            some have not run, or if no margin was given.
        rows_needed: If these rows cannot tell, about how many like them it would take in all. Over a million is None.

    Example:
        >>> ev.compare("plain", "brief").difference
    """

    def __init__(self, findings: Findings, pairing: Pairing, table: pd.DataFrame, margin: float | None) -> None:
        self._findings, self._pairing, self._table = findings, pairing, table
        self.difference, self.low, self.high = pairing.difference
        self.p_value, self.corrected_p_value = pairing.p_value, findings.corrected_p(pairing)
        self.better, self.worse = len(pairing.better), len(pairing.worse)
        self._answer = None if margin is None else findings.within(pairing, margin)
        self.within_margin = self._answer.is_within if self._answer else None
        self.rows_needed = self._answer.rows_needed if self._answer else None

    @property
    def frame(self) -> pd.DataFrame:
        """The rows whose score differs, with `change` ("worse" or "better"), and each variant's answer and score.

        Example:
            >>> ev.compare("plain", "brief").frame.query("change == 'worse'")
        """
        return frames.of_pairing(self._findings.results, self._table, self._pairing)

    def _sections(self) -> list[display.Section]:
        return display.of_comparison(self._findings, self._pairing, self._answer)

    def _text(self) -> str:
        return display.as_text_lines(self._sections())

    def _html(self) -> str:
        return display.as_html(self._sections())
