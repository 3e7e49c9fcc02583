"""Everything that a pipeline's run needs from the project, read at one moment."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.base.values import Data, digest
from notebook_agent.definitions import outline
from notebook_agent.definitions.parts import Pipeline, Settings
from notebook_agent.engine.driver import Source
from notebook_agent.engine.requests import Question
from notebook_agent.engine.state import State
from notebook_agent.offline.cases import Case, one_case
from notebook_agent.offline.source import FixtureSource
from notebook_agent.runtime.context import Context

if TYPE_CHECKING:
    from notebook_agent.live.workers import Workers

Decides = Callable[[Question], bool]


class Setup(NamedTuple):
    context: Context
    pipeline: Pipeline
    settings: Settings
    contents: list[Data]  # What the run stores of each step, to tell later whether it has changed.
    case: Case | None  # None in a live run.
    workers: Workers | None = None

    @classmethod
    def of_definitions(cls, context: Context, name: str) -> Setup:
        pipeline, settings = context.pipeline(name), context.workspace.settings
        return cls(context, pipeline, settings, outline.pipeline_content(pipeline, settings), None)

    def with_scenario(self, scenario: str | None) -> Setup:
        """Offline, a step's fixture stands for the world, so an edit to it makes the step's result stale."""
        case = one_case(self.pipeline, self.context.suite.shelf.folder(self.pipeline), scenario)
        contents = [
            content | {"fixture": digest(fixture.entries)}
            if (fixture := case.fixtures.get(step.name)) and step.type != "approval" and step.effect != "pure"
            else content
            for step, content in zip(self.pipeline.steps, self.contents, strict=True)
        ]
        return self._replace(contents=contents, case=case)

    @property
    def patience(self) -> float | None:
        return None if self.case else self.settings.timeouts.get("operator_approval")

    @property
    def limits(self) -> str:
        """Changes with whatever decides how long a reply may be."""
        return digest([self.settings.models, self.settings.budgets])

    def refuse_unready(self, start: int = 0, end: int | None = None) -> None:
        if self.case is None:
            from notebook_agent.live.source import refuse_unready

            refuse_unready(self.context.workspace, self.context.client, self.pipeline.steps[start:end])

    def source(self, decides: Decides | None, state: State) -> Source:
        if self.case:
            return FixtureSource(self.case, decides or _no_gate)
        from notebook_agent.live.source import LiveSource

        context = self.context
        # A row that is tried again wants another reply, not the stored one.
        fresh = state.start.get("fresh", False) or any(event.kind in ("retried", "rewound") for event in state.events)
        return LiveSource(self.settings, context.client, context.throttle, self.workers, state.start.get("row"), fresh)


def every_gate(question: Question) -> bool:
    return True


def _no_gate(question: Question) -> bool:
    return False
