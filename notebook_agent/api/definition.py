"""What a pipeline and an agent have in common: a name, a drawing and a test."""

from __future__ import annotations

from typing import Self

from notebook_agent.api.display import Shown
from notebook_agent.api.report import Report
from notebook_agent.checks.suite import Options
from notebook_agent.definitions import variants
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.definitions.variants import Change, Variant
from notebook_agent.errors import UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.views import drawing, html


def test_options(scenario: str | None, reject: object, strict: object) -> Options:
    return Options(scenario, environment.boolean(reject, "reject"), environment.boolean(strict, "strict"))


class Definition(Shown):
    def __init__(self, context: Context, name: str, variant: Variant = ()) -> None:
        self._context, self._name, self._variant = context, name, variant

    def _with(self, change: Change) -> Self:
        varied = type(self)(self._context, self._name, (*self._variant, variants.checked(change)))
        varied._subject()  # A mistake shows here, and not at the first run.
        return varied

    def _goes_live(self, live: object) -> bool:
        if not (is_live := environment.goes_live(live)) and self._variant:
            environment.say("Offline, the recorded replies answer, whichever model or prompt `using` has chosen.")
        return is_live

    def _subject(self) -> Pipeline | Agent:
        subject = self._context.workspace.subject(self._name)
        if isinstance(subject, Agent):
            return variants.of_agent(subject, self._variant)
        return variants.of_pipeline(subject, self._variant)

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
            UsageError: This is a variant from `using`.

        Example:
            >>> pipeline.test(scenario="not-urgent").results
        """
        if self._variant:
            cause = "a replay never asks the model, so it says nothing about a variant."
            raise UsageError(cause, next_step=f'Test the definition itself: project.test("{self._name}").')
        verdicts = self._context.suite.test_one(self._name, test_options(scenario, reject, strict))
        return Report(verdicts)._raise_unless_ok()

    def _text(self) -> str:
        return "\n".join([drawing.as_text(self._subject()), *(f"Using {change}" for change in self._variant)])

    def _html(self) -> str:
        return html.page(drawing.as_html(self._subject()), *(html.note(f"Using {change}") for change in self._variant))
