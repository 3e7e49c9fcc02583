"""The verdict on one case."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from notebook_agent.base.values import Data
from notebook_agent.base.wording import as_sentence
from notebook_agent.definitions.parts import Agent, Pipeline
from notebook_agent.engine.requests import Item
from notebook_agent.engine.state import State
from notebook_agent.errors import Error, UnknownName

Kind = Literal[
    "error",
    "unknown_name",
    "strict",  # A warning, under --strict.
    "expectation",  # The run is not what `_expect.json` says.
    "item",  # An item's key or input is not what its line says.
    "result",  # A pure tool or a gate no longer gives what the trace records. `pin` can accept that.
    "contract",  # One difference from the contract.
    "unpinned",  # The contract differs. It follows the differences themselves.
]
MARKERS: dict[Kind, str] = {
    "expectation": "[expect] FAIL ",
    "item": "[expect] FAIL ",
    "contract": "[contract] FAIL ",
    "unpinned": "[contract] ",
}


class Remedy(NamedTuple):
    """The command that mends a miss, if the change behind it is intended."""

    rank: int  # Of several, the highest is tried first, since it also does the work of the others.
    command: str
    arguments: str = ""
    child: str = ""  # The pipeline to name in the command, if it is not the one that was tested.

    def line(self, name: str) -> str:
        return f"{self.command} {shlex.quote(self.child or name)} {self.arguments}".rstrip()


PIN = Remedy(0, "pin")
UPDATE = Remedy(1, "test", "--update")
RECORD = Remedy(2, "record", "--live --overwrite")


def renaming(old: str, new: str, child: str = "") -> Remedy:
    return Remedy(3, "rename", shlex.join([old, new]), child)


@dataclass(frozen=True, slots=True)
class Miss:
    """One reason for which a case fails."""

    cause: str
    kind: Kind = "error"
    next_step: str = ""
    topic: str = field(default="", compare=False)  # The cause without one case's values, to group it with others.
    remedy: Remedy | None = field(default=None, compare=False)

    @classmethod
    def of(cls, error: Error) -> Miss:
        return cls(str(error), "unknown_name" if isinstance(error, UnknownName) else "error")

    def at(self, place: str) -> Miss:
        return replace(self, cause=f"{place}: {self.cause}")

    def __str__(self) -> str:
        return MARKERS.get(self.kind, "") + (
            f"{as_sentence(self.cause)} {self.next_step}" if self.next_step else self.cause
        )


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
