"""The verdict on one case."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine.requests import Item
from notebook_agent.engine.state import State
from notebook_agent.runtime.offline.misses import Miss


@dataclass(slots=True)
class Verdict:
    """`state` is None where nothing was played: a file did not load, or the verdict is on the contract."""

    name: str
    case: str
    misses: list[Miss]
    label: str = ""
    subject: Pipeline | Agent | None = None
    state: State | None = None
    warnings: list[str] = field(default_factory=list)
    rejected_at: str | None = None  # The gate at which --reject skipped.
    used: dict[str, int] = field(default_factory=dict)  # How many entries of each step's fixture were played.
    notes: list[str] = field(default_factory=list)  # Advice that fails nothing.
    is_row: bool = False
    children: dict[str, list[Verdict]] = field(default_factory=dict)  # On the items of each `each` step.
    item: Item | None = None  # What it is about, if it is one of those.
    line: int | None = None  # The place of that item's line in the step's fixture, if it has one.

    def family(self) -> Iterator[Verdict]:
        """This verdict, and those on its items at any depth."""
        yield self
        for played in self.children.values():
            yield from (each for child in played for each in child.family())

    @property
    def ok(self) -> bool:
        return not self.misses

    def failing(self, misses: list[Miss]) -> Verdict:
        return replace(self, misses=misses, warnings=[])

    @property
    def errors(self) -> list[str]:
        return [str(miss) for miss in self.misses]

    @property
    def outcome(self) -> str | None:
        if self.state is None:
            return None
        if isinstance(self.subject, Agent):
            return "failed" if self.state.conversation and self.state.conversation.fault else "completed"
        return self.state.status

    def as_data(self) -> Data:
        return {
            "name": self.name,
            "case": self.case,
            "ok": self.ok,
            "outcome": self.outcome,
            "data": self.state.data if self.state else {},
            "errors": self.errors,
            "warnings": list(self.warnings),
        }
