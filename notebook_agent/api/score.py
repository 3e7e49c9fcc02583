"""`Score`: how much a suite reaches, and how much it notices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.api.display import Shown
from notebook_agent.api.report import Report
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.project import families
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.runtime.context import Context
from notebook_agent.suite.coverage import coverage, missing_cases
from notebook_agent.suite.mutate import mutation
from notebook_agent.suite.replay.suite import Suite, SuiteOptions
from notebook_agent.suite.replay.verdict import Verdict
from notebook_agent.suite.reports import scores
from notebook_agent.suite.reports.scores import ScoreView
from notebook_agent.views import progress

if TYPE_CHECKING:
    import pandas as pd


class Score(Shown):
    """How good a suite is. Get one from `Project.coverage` or `Project.mutate`, and display it to see the holes.

    Example:
        >>> score = project.coverage("tickets")
        >>> score.frame.query("cases == 0")
    """

    def __init__(self, view: ScoreView) -> None:
        self._view = view

    @property
    def percent(self) -> float:
        """The share of targets that were reached, or of changes that were caught, from 0 to 100.

        It is 0 if `mutate` had nothing to change.

        Example:
            >>> assert score.percent > 50
        """
        return self._view.percent

    @property
    def frame(self) -> pd.DataFrame:
        """A DataFrame with a row for each target of `coverage`, or for each change that `mutate` tried.

        Example:
            >>> project.mutate("tickets").frame.query("result == 'survived'")
        """
        from notebook_agent.views.frames import Table

        return Table(self._view.rows, columns=list(self._view.columns))

    def _require(self, least: float | None) -> Score:
        if least is None:
            return self
        if isinstance(least, bool) or not isinstance(least, int | float) or not 0 <= least <= 100:
            raise UsageError(f"fail_under takes a percentage from 0 to 100, not {least!r}.")
        if 0 < least < 1:
            cause = f"fail_under is a percentage, so {least} would mean {least}%."
            raise UsageError(cause, next_step=f"Write {least * 100:g}.")
        if not self._view.whole and self._view.kind == "mutate":
            raise CheckFailed(f"{self._text()}\n[{self._view.kind}] FAILED: 0 of 0 proves nothing", self)
        if self.percent < least:
            raise CheckFailed(f"{self._text()}\n[{self._view.kind}] FAILED: that is under {least:g}%", self)
        return self

    def _text(self) -> str:
        return self._view.as_text()

    def _html(self) -> str:
        return self._view.as_html()


class _Scope(NamedTuple):
    measured: list[str]  # What was named, and its children.
    verdicts: dict[str, list[Verdict]]  # On every case that plays one of those, by the case's pipeline or agent.


def _scope(context: Context, names: Sequence[str], kind: str) -> _Scope:
    suite, workspace = Suite.of(context), context.workspace
    listed = suite.names()
    if not (names := names or listed):
        raise ProjectError(f"no pipeline or agent is defined, so {kind} has nothing to measure.")
    tested = suite.tested(names)
    found = {name: suite.test_one(name, SuiteOptions(contract=False)) for name in tested}
    children = families.below(workspace, names)
    measured = list(dict.fromkeys([*names, *children, *(f"{name}.agent" for name in names if name not in tested)]))
    measured = [name for name in measured if name in (*tested, *families.below(workspace, tested))]
    for name in (name for name in listed if name not in found):
        if not {name, *families.below(workspace, [name])}.isdisjoint(measured):
            found[name] = suite.test_one(name, SuiteOptions(contract=False))
    if broken := [verdict for verdicts in found.values() for verdict in verdicts if not verdict.ok]:
        report = Report(broken)
        raise CheckFailed(f"{kind} needs a suite that passes. Mend this first:\n{report._text()}", report)
    return _Scope(measured, found)


def measure_coverage(context: Context, names: Sequence[str]) -> Score:
    scope, measured = _scope(context, names, "coverage"), []
    played = [each for verdicts in scope.verdicts.values() for verdict in verdicts for each in verdict.family()]
    for name in scope.measured:
        subject = context.workspace.subject(name)
        folder = context.shelf.folder(subject)
        if isinstance(subject, Agent) and name not in scope.verdicts:
            continue  # Its tools are counted in its pipeline of one step.
        verdicts = [verdict for verdict in played if verdict.name == name]
        targets = missing_cases.advise(subject, folder, verdicts, coverage.measure(subject, verdicts))
        measured.append(scores.Covered(subject, len(verdicts), targets))
    return Score(scores.of_coverage(measured))


def mutate(context: Context, names: Sequence[str]) -> Score:
    scope, trials = _scope(context, names, "mutate"), []
    for name, verdicts in scope.verdicts.items():
        subject, folder, cases = Suite.of(context).load(name)
        contract = partial(Suite.of(context).judge_contract, folder=folder)
        is_pinned = folder.contract is not None and contract(subject).ok
        baseline = mutation.Baseline({verdict.case: verdict for verdict in verdicts}, contract if is_pinned else None)
        trials += [(mutant, baseline) for mutant in mutation.generate(subject, cases) if mutant.name in scope.measured]
    findings, survivors = [], 0
    with progress.bar(len(trials), "change") as update:
        for mutant, baseline in trials:
            findings.append(finding := mutation.try_mutant(mutant, baseline))
            survivors += finding.result == "survived"
            update(len(findings), f"{survivors} survived")
    return Score(scores.of_mutation(mutation.pooled(findings, [mutant for mutant, _ in trials])))
