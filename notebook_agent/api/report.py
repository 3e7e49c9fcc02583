"""`Report`: the result of a test."""

from __future__ import annotations

from typing import TYPE_CHECKING

from notebook_agent.api.display import Shown
from notebook_agent.base.values import Data, thaw
from notebook_agent.checks.verdict import Verdict
from notebook_agent.definitions.parts import Pipeline
from notebook_agent.engine import trace
from notebook_agent.errors import CheckFailed
from notebook_agent.views import reports, transcript

if TYPE_CHECKING:
    import pandas as pd


class Report(Shown):
    """`test` returns one on a pass. On a failure it is the `report` of the CheckFailed."""

    def __init__(self, verdicts: list[Verdict]) -> None:
        self._verdicts = verdicts

    @property
    def ok(self) -> bool:
        return not any(verdict.errors for verdict in self._verdicts)

    @property
    def results(self) -> list[Data]:
        """For each case: name, case, ok, outcome, data, errors and warnings."""
        return [thaw(verdict.as_data()) for verdict in self._verdicts]

    @property
    def transcript(self) -> str:
        return transcript.transcript(self._verdicts)

    @property
    def trace(self) -> pd.DataFrame:
        """The columns of a run's trace, indexed by name and case."""
        import pandas as pd

        from notebook_agent.views.frames import Table

        rows = []
        for verdict in self._verdicts:
            if verdict.state:
                steps = verdict.subject.steps if isinstance(verdict.subject, Pipeline) else ()
                found = trace.rows(verdict.state.events, {step.name: step.type for step in steps}, verdict.name)
                rows += [row | {"name": verdict.name, "case": verdict.case} for row in found]
        table = Table(trace.frame(rows))
        table.index = pd.MultiIndex.from_arrays(
            [[row[key] for row in rows] for key in ("name", "case")], names=["name", "case"]
        )
        return table

    def _raise_unless_ok(self) -> Report:
        if not self.ok:
            loud = [verdict for verdict in self._verdicts if verdict.errors]
            raise CheckFailed(transcript.summary(self._verdicts, loud), self)
        return self

    def _text(self) -> str:
        return transcript.summary(self._verdicts)

    def _html(self) -> str:
        return reports.as_html(self._verdicts)
