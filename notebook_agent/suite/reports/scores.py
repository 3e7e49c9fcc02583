"""The results of `coverage` and `mutate`, as text and HTML."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from notebook_agent.base.wording import count, printable
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.suite.coverage.coverage import CoverageTarget
from notebook_agent.suite.mutate.mutation import MutantResult
from notebook_agent.views import drawing, html


class Covered(NamedTuple):
    subject: Pipeline | Agent
    cases: int
    targets: list[CoverageTarget]


class ScoreView(NamedTuple):
    kind: str
    part: int
    whole: int
    rows: Sequence[Any]
    columns: tuple[str, ...]
    lines: list[str]
    picture: list[object]

    @property
    def percent(self) -> float:
        return 100 * self.part / self.whole if self.whole else 100.0 * (self.kind == "coverage")

    def _headline(self) -> str:
        # Rounded down, so that 100% always means everything.
        done = "reached" if self.kind == "coverage" else "changes caught"
        if not self.whole:
            return f"nothing to measure: 0 of 0 {done}"
        return f"{math.floor(self.percent * 10) / 10:g}%: {self.part} of {self.whole} {done}"

    def as_text(self) -> str:
        return printable("\n".join([*self.lines, f"[{self.kind}] {self._headline()}"]))

    def as_html(self) -> str:
        return html.page(html.heading(f"{self.kind} {self._headline()}"), *self.picture)


def of_coverage(measured: Sequence[Covered]) -> ScoreView:
    lines: list[str] = []
    picture: list[object] = []
    for subject, cases, targets in measured:
        missed = [target for target in targets if not target.cases]
        lines.append(
            f"{subject.name}: {len(targets) - len(missed)} of {len(targets)} reached by {count(cases, 'case')}"
        )
        served: dict[str, list[str]] = {}
        for target in missed:
            served.setdefault(target.advice, []).append(target.describe())
        for advice, described in served.items():
            lines += [f"  not reached: {each}" for each in described]
            lines.append(f"    to reach {'them' if described[1:] else 'it'}, " + advice.replace("\n", "\n      "))
        unreached = {target.step: [t.describe() for t in missed if t.step == target.step] for target in missed}
        picture.append(drawing.as_html(subject, unreached))
        if served:
            picture.append(html.table(("missing case", "to add it"), [("\n".join(v), k) for k, v in served.items()]))
    rows = [target for each in measured for target in each.targets]
    return ScoreView(
        "coverage", sum(bool(row.cases) for row in rows), len(rows), rows, CoverageTarget._fields, lines, picture
    )


def of_mutation(findings: Sequence[MutantResult]) -> ScoreView:
    survivors = [each for each in findings if each.result == "survived"]
    caught = sum(each.result == "caught" for each in findings)
    lines = [f"{each.name}: survived: {each.change}\n  to catch it, {each.detail}" for each in survivors]
    table = [(each.name, each.change, each.detail) for each in survivors]
    picture: list[object] = [html.table(("name", "change that no case noticed", "to catch it"), table)] if table else []
    if aside := len(findings) - caught - len(survivors):
        lines.append(note := f"Not counted: {count(aside, 'change')} that cannot load or cannot alter any behaviour.")
        picture.append(html.dim(note))
    return ScoreView("mutate", caught, caught + len(survivors), findings, MutantResult._fields, lines, picture)
