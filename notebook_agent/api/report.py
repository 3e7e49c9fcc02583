"""`Report`: the result of a test."""

from __future__ import annotations

from typing import TYPE_CHECKING

from notebook_agent import wherever
from notebook_agent.api.display import Shown
from notebook_agent.base.values import Data, thaw
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.errors import CheckFailed
from notebook_agent.suite.replay.verdict import Verdict
from notebook_agent.suite.reports import reports, transcript
from notebook_agent.views import trace

if TYPE_CHECKING:
    import pandas as pd


class Report(Shown):
    """The results of a test. `test` returns one on a pass. On a failure it is the `report` of the `CheckFailed`.

    Example:
        >>> report = project.test("tickets")
        >>> [case["case"] for case in report.results]
    """

    def __init__(self, verdicts: list[Verdict]) -> None:
        self._verdicts = verdicts

    @property
    def ok(self) -> bool:
        """True if every case passed.

        Example:
            >>> assert report.ok
        """
        return all(verdict.ok for verdict in self._verdicts)

    @property
    def results(self) -> list[Data]:
        """A dict for each case, with its name, case, ok, outcome, final data, errors and warnings.

        Example:
            >>> [case["warnings"] for case in report.results]
        """
        return list(map(thaw, self._as_data()))

    def _as_data(self) -> list[Data]:
        return [verdict.as_data() for verdict in self._verdicts]

    @property
    def transcript(self) -> str:
        """Every step of every case as text, with prompts and replies. It is what `test -v` prints.

        Example:
            >>> print(report.transcript)
        """
        return transcript.transcript(self._verdicts)

    @property
    def trace(self) -> pd.DataFrame:
        """The traces of all cases as one DataFrame, in the columns of `Run.trace`, indexed by name and case.

        Example:
            >>> report.trace.query("type == 'ai'")["output"]
        """
        import pandas as pd

        from notebook_agent.views import frames

        rows = []
        for verdict in self._verdicts:
            if verdict.state:
                steps = verdict.subject.steps if isinstance(verdict.subject, Pipeline) else ()
                found = trace.rows(verdict.state.events, {step.name: step.type for step in steps}, verdict.name)
                rows += [(verdict, row) for row in found]
        table = frames.of_trace(row for _, row in rows)
        levels = [verdict.name for verdict, _ in rows], [verdict.case for verdict, _ in rows]
        table.index = pd.MultiIndex.from_arrays(levels, names=["name", "case"])
        return table

    def _raise_unless_ok(self) -> Report:
        if not self.ok:
            raise CheckFailed(self._text(), self)
        return self

    def _text(self) -> str:
        return transcript.summary(self._verdicts, wherever.program())

    def _html(self) -> str:
        return reports.as_html(self._verdicts, wherever.program())
