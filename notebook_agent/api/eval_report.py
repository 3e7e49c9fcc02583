"""The `Report` of `eval`: a verdict on each saved evaluation."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.api.report import Report
from notebook_agent.base import extras
from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.errors import Error, UsageError
from notebook_agent.evals import checking
from notebook_agent.evals.checking import Checked
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.suite.replay.suite import Suite
from notebook_agent.views import html


class EvalReport(Report):
    def __init__(self, checked: list[Checked]) -> None:
        super().__init__([each.as_verdict() for each in checked])
        self._checked = checked

    def _as_data(self) -> list[Data]:
        return [each.as_data() for each in self._checked]

    @property
    def transcript(self) -> str:
        lines = [line for each in self._checked for line in each.lines()]
        return printable("\n".join([*lines, f"[eval] {'OK' if self.ok else 'FAILED'}"]))

    def _text(self) -> str:
        return self.transcript

    def _html(self) -> str:
        rows = []
        for each in self._checked:
            notes = [html.note(error, "bad") for error in each.errors]
            notes += [html.note(caution, "warn") for caution in each.cautions]
            rest = html.tag("pre", "\n".join(each.details)) if each.details else ""
            result = html.badge("failed" if each.errors else "warning" if each.cautions else "passed")
            rows.append(
                (result, each.name, html.tag("div", each.headline, *notes, rest, html.tag("div", each.next_step)))
            )
        return html.page(html.table(("result", "scorecard", ""), rows))


def check(context: Context, names: Sequence[str]) -> list[Checked]:
    return [checking.check(Suite.of(context), each) for each in checking.chosen(Suite.of(context), names)]


def remeasure(
    context: Context, names: Sequence[str], live: bool, save: bool, concurrency: int, accept_failures: bool
) -> list[Checked]:
    if environment.is_forced_offline():
        environment.say(
            f"{environment.OFFLINE} is set, so the model is not asked, and the scorecards are only checked."
        )
        return check(context, names)
    extras.require("eval", "eval --live")
    from notebook_agent.evals import remeasuring

    found = []
    for each in (chosen := checking.chosen(Suite.of(context), names)):
        try:
            found.append(
                remeasuring.measure(context, each, concurrency, save, accept_failures)
                if live
                else remeasuring.accept(context, each, accept_failures)
            )
        except Error as error:
            if isinstance(error, UsageError) and not live and len(chosen) == 1:
                raise
            found.append(Checked(each.name, [str(error)]))
    return found
