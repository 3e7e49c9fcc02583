"""`Score`: how much a suite reaches, and how much it notices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from notebook_agent.api.display import Shown
from notebook_agent.api.report import Report
from notebook_agent.base.wording import count, printable
from notebook_agent.checks import coverage, mutation
from notebook_agent.checks.suite import Options
from notebook_agent.checks.verdict import Verdict
from notebook_agent.errors import CheckFailed, ProjectError, UsageError
from notebook_agent.runtime import progress
from notebook_agent.runtime.context import Context
from notebook_agent.views import drawing, html

if TYPE_CHECKING:
    import pandas as pd


class Score(Shown):
    """The result of `coverage` or `mutate`."""

    def __init__(
        self, kind: str, part: int, whole: int, rows: list[Any], lines: list[str], picture: list[object]
    ) -> None:
        self._kind, self._part, self._whole = kind, part, whole
        self._rows, self._lines, self._picture = rows, lines, picture

    @property
    def percent(self) -> float:
        return 100 * self._part / self._whole if self._whole else 100.0

    @property
    def frame(self) -> pd.DataFrame:
        """A row for each target of coverage, or for each change that mutate tried."""
        from notebook_agent.views.frames import Table

        return Table(
            self._rows, columns=list((coverage.Target if self._kind == "coverage" else mutation.Finding)._fields)
        )

    def _headline(self) -> str:
        # Rounded down, so that 100% always means everything.
        done = "reached" if self._kind == "coverage" else "changes caught"
        return f"{math.floor(self.percent * 10) / 10:g}%: {self._part} of {self._whole} {done}"

    def _require(self, least: float | None) -> Score:
        if least is not None and (
            isinstance(least, bool) or not isinstance(least, int | float) or not 0 <= least <= 100
        ):
            raise UsageError(f"fail_under takes a percentage from 0 to 100, not {least!r}.")
        if least is not None and 0 < least < 1:
            raise UsageError(
                f"fail_under is a percentage, so {least} would mean {least}%.", next_step=f"Write {least * 100:g}."
            )
        if least is not None and self.percent < least:
            raise CheckFailed(f"{self._text()}\n[{self._kind}] FAILED: that is under {least:g}%", self)
        return self

    def _text(self) -> str:
        return printable("\n".join([*self._lines, f"[{self._kind}] {self._headline()}"]))

    def _html(self) -> str:
        return html.page(html.heading(f"{self._kind} {self._headline()}"), *self._picture)


def _baseline(context: Context, names: Sequence[str], kind: str) -> dict[str, list[Verdict]]:
    if not (names := names or context.suite.names()):
        raise ProjectError(f"no pipeline or agent is defined, so {kind} has nothing to measure.")
    found = {name: context.suite.test_one(name, Options(contract=False)) for name in names}
    if broken := [verdict for verdicts in found.values() for verdict in verdicts if not verdict.ok]:
        report = Report(broken)
        raise CheckFailed(f"{kind} needs a suite that passes. Mend this first:\n{report._text()}", report)
    return found


def measure_coverage(context: Context, names: Sequence[str]) -> Score:
    rows: list[coverage.Target] = []
    lines: list[str] = []
    picture: list[object] = []
    for name, verdicts in _baseline(context, names, "coverage").items():
        subject = context.workspace.subject(name)
        rows += (targets := coverage.measure(subject, verdicts))
        missed = [target for target in targets if not target.cases]
        lines.append(
            f"{name}: {len(targets) - len(missed)} of {len(targets)} reached by {count(len(verdicts), 'case')}"
        )
        lines += [f"  not reached: {target.describe()}" for target in missed]
        unreached = {target.step: [t.describe() for t in missed if t.step == target.step] for target in missed}
        picture.append(drawing.as_html(subject, unreached))
    return Score("coverage", sum(bool(target.cases) for target in rows), len(rows), rows, lines, picture)


def mutate(context: Context, names: Sequence[str]) -> Score:
    trials = []
    for name, verdicts in _baseline(context, names, "mutate").items():
        subject, _, cases = context.suite.load(name)
        baseline = {verdict.case: verdict for verdict in verdicts}
        trials += [(mutant, baseline) for mutant in mutation.generate(subject, cases)]
    rows: list[mutation.Finding] = []
    survivors: list[mutation.Finding] = []
    with progress.bar(len(trials), "change") as update:
        for mutant, baseline in trials:
            rows.append(finding := mutation.try_mutant(mutant, baseline))
            survivors += [finding] if finding.result == "survived" else []
            update(len(rows), f"{len(survivors)} survived")
    caught = sum(finding.result == "caught" for finding in rows)
    lines = [f"{each.name}: survived: {each.change}\n  to catch it, {each.detail}" for each in survivors]
    table = [(each.name, each.change, each.detail) for each in survivors]
    picture: list[object] = [html.table(("name", "change that no case noticed", "to catch it"), table)] if table else []
    if aside := len(rows) - caught - len(survivors):
        lines.append(note := f"Not counted: {count(aside, 'change')} that cannot load or cannot alter any behaviour.")
        picture.append(html.dim(note))
    return Score("mutate", caught, caught + len(survivors), rows, lines, picture)
