"""Everything that a pipeline's run needs from the project, read at one moment."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from notebook_agent.base.values import Data, digest
from notebook_agent.definitions import outline
from notebook_agent.definitions.outline import StepOutline
from notebook_agent.definitions.parts import Pipeline, Settings, Step, Variant
from notebook_agent.engine.driver import Source
from notebook_agent.engine.requests import EachCall, Question
from notebook_agent.offline.cases import Case, one_case
from notebook_agent.offline.source import FixtureSource
from notebook_agent.runtime import shared_text
from notebook_agent.runtime.context import Context

if TYPE_CHECKING:
    from notebook_agent.live.call_queue import CallQueue
    from notebook_agent.live.model_caller import Fleet

Decides = Callable[[Question | EachCall], bool]  # For an `each` step, it speaks of the gates of all its children.


@dataclass(frozen=True)
class RunSetup:
    context: Context
    pipeline: Pipeline
    settings: Settings
    steps: tuple[StepOutline, ...]
    limits: str  # Changes with whatever decides how long a reply may be.
    case: Case | None = None  # None in a live run.
    variant: Variant = ()
    fleet: Fleet | None = None

    @classmethod
    def of_definitions(cls, context: Context, name: str, variant: Variant = ()) -> RunSetup:
        pipeline, settings = context.pipeline(name, variant), context.workspace.settings
        steps = outline.pipeline_content(pipeline, settings)
        return cls(context, pipeline, settings, steps, outline.reply_limits(settings), variant=variant)

    def for_children(self, step: Step, items: Sequence[Data]) -> RunSetup:
        """The setup that the children of this `each` step share. Offline, each still needs its case."""
        assert step.child is not None
        steps = outline.pipeline_content(step.child, self.settings)
        setup = replace(self, pipeline=step.child, steps=steps, variant=step.child_variant)
        if self.case:
            return setup
        from notebook_agent.live.model_caller import Fleet

        workers = self.fleet.workers if self.fleet else None
        return replace(setup, fleet=Fleet(workers, self.new_queue(), shared_text.of_steps(step.child, items)))

    def new_queue(self, defers: bool = False, again: bool = False) -> CallQueue:
        from notebook_agent.live.call_queue import CallQueue
        from notebook_agent.live.model_caller import patience

        return CallQueue(self.context.database, self.context.traffic, patience(self.settings), defers, again)

    def with_scenario(self, scenario: str | None) -> RunSetup:
        """Offline, a step's fixture stands for the world, so an edit to it makes the step's result stale."""
        case = one_case(self.pipeline, self.context.suite.shelf.folder(self.pipeline), scenario)
        steps = tuple(
            StepOutline(outlined.content | {"fixture": digest(fixture.entries)}, outlined.was)
            if (fixture := case.fixtures.get(step.name)) and step.type != "approval" and step.effect != "pure"
            else outlined
            for step, outlined in zip(self.pipeline.steps, self.steps, strict=True)
        )
        return replace(self, steps=steps, case=case)

    @property
    def patience(self) -> float | None:
        return None if self.case else self.settings.timeouts.get("operator_approval")

    def refuse_restricted(self) -> None:
        if self.case is None:
            from notebook_agent.live import readiness

            readiness.refuse_restricted(self.settings, self.pipeline)

    def refuse_unready(self, start: int = 0, end: int | None = None) -> None:
        self.refuse_restricted()
        if self.case is None:
            from notebook_agent.live import readiness

            defers = bool(self.fleet and self.fleet.queue and self.fleet.queue.defers)
            readiness.refuse_unready(
                self.context.workspace, self.context.client, self.pipeline.steps[start:end], defers
            )

    def source(self, decides: Decides | None) -> Source:
        if self.case:
            return FixtureSource(self.case, decides or _no_gate)
        from notebook_agent.live.source import LiveSource

        fleet = self.fleet
        if fleet and "per_pipeline_tokens" in self.settings.budgets:
            from notebook_agent.store import families

            fleet = replace(fleet, family_tokens=partial(families.shared_tokens, self.context.database))
        return LiveSource(self.settings, self.context.client, self.context.traffic, fleet)


def every_gate(question: Question | EachCall) -> bool:
    return True


def _no_gate(question: Question | EachCall) -> bool:
    return False
