"""What a pipeline and an agent have in common: a name, a drawing and a test."""

from __future__ import annotations

from notebook_agent.api.display import Shown
from notebook_agent.api.report import Report
from notebook_agent.checks.suite import Options
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.views import drawing, html


def options(scenario: str | None, reject: object, strict: object) -> Options:
    if scenario is None and reject is False and strict is False:
        return _PLAIN
    return Options(scenario, environment.boolean(reject, "reject"), environment.boolean(strict, "strict"))


_PLAIN = Options()


class Subject(Shown):
    def __init__(self, context: Context, name: str) -> None:
        self._context, self._name = context, name

    @property
    def name(self) -> str:
        return self._name

    def test(self, scenario: str | None = None, reject: bool = False, strict: bool = False) -> Report:
        """Replay every case from its fixtures. Raises CheckFailed unless all of them pass."""
        return Report(self._context.suite.test_one(self._name, options(scenario, reject, strict)))._raise_unless_ok()

    def _text(self) -> str:
        return drawing.as_text(self._context.workspace.subject(self._name))

    def _html(self) -> str:
        return html.page(drawing.as_html(self._context.workspace.subject(self._name)))
