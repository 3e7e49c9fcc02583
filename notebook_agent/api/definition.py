"""What a pipeline and an agent have in common: a name, a drawing and a test."""

from __future__ import annotations

from notebook_agent.api.display import Shown
from notebook_agent.api.report import Report
from notebook_agent.checks.suite import Options
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.views import drawing, html


def test_options(scenario: str | None, reject: object, strict: object) -> Options:
    return Options(scenario, environment.boolean(reject, "reject"), environment.boolean(strict, "strict"))


class Definition(Shown):
    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name

    @property
    def name(self) -> str:
        """Its name in the config, or in the cell that defines it.

        Example:
            >>> project.test(pipeline.name)
        """
        return self._name

    def test(self, scenario: str | None = None, reject: bool = False, strict: bool = False) -> Report:
        """Replay its cases or golden traces, and compare it with its contract. This needs no key and no network.

        Args:
            scenario: Only this scenario, saved batch or golden trace.
            reject: Skip at each gate in turn, and reject each proposal, whatever the fixtures say.
            strict: Fail on a warning too.

        Returns:
            A `Report`, in which every case has passed.

        Raises:
            CheckFailed: A case failed, or a file is broken. Its `report` has every result.

        Example:
            >>> pipeline.test(scenario="not-urgent").results
        """
        verdicts = self._context.suite.test_one(self._name, test_options(scenario, reject, strict))
        return Report(verdicts)._raise_unless_ok()

    def _text(self) -> str:
        return drawing.as_text(self._context.workspace.subject(self._name))

    def _html(self) -> str:
        return html.page(drawing.as_html(self._context.workspace.subject(self._name)))
