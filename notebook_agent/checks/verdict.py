"""The verdict on one case."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.engine.state import State
from notebook_agent.errors import Error, UnknownName

Kind = Literal[
    "error",
    "unknown_name",
    "expectation",  # The run is not what `_expect.json` says.
    "result",  # A pure tool or a gate no longer gives what the trace records. `pin` can accept that.
    "contract",  # One difference from the contract.
    "unpinned",  # The contract differs. It follows the differences themselves.
]
MARKERS: dict[Kind, str] = {"expectation": "[expect] FAIL ", "contract": "[contract] FAIL ", "unpinned": "[contract] "}


@dataclass(frozen=True, slots=True)
class Miss:
    """One reason for which a case fails."""

    cause: str
    kind: Kind = "error"
    next_step: str = ""

    @classmethod
    def of(cls, error: Error) -> Miss:
        return cls(str(error), "unknown_name" if isinstance(error, UnknownName) else "error")

    def at(self, place: str) -> Miss:
        return replace(self, cause=f"{place}: {self.cause}")

    def __str__(self) -> str:
        return MARKERS.get(self.kind, "") + (f"{self.cause}. {self.next_step}" if self.next_step else self.cause)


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

    @property
    def ok(self) -> bool:
        return not self.misses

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
