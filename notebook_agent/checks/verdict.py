"""The verdict on one case."""

from __future__ import annotations

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.engine.state import State


class Drift(str):
    """An error that `pin` can accept."""


class Verdict:
    """`state` is None where nothing was played: a file did not load, or the verdict is on the contract."""

    __slots__ = ("case", "errors", "label", "name", "state", "subject", "warnings")

    def __init__(
        self,
        name: str,
        case: str,
        errors: list[str],
        label: str = "",
        subject: Pipeline | Agent | None = None,
        state: State | None = None,
    ) -> None:
        self.name, self.case, self.errors, self.label = name, case, errors, label
        self.subject, self.state = subject, state
        self.warnings: list[str] = []

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def outcome(self) -> str | None:
        if self.state is None:
            return None
        if isinstance(self.subject, Agent):
            return "failed" if self.state.talk and self.state.talk.error else "completed"
        return self.state.status

    def as_data(self) -> Data:
        return {
            "name": self.name,
            "case": self.case,
            "ok": self.ok,
            "outcome": self.outcome,
            "data": self.state.data if self.state else {},
            "errors": [str(error) for error in self.errors],
            "warnings": list(self.warnings),
        }
