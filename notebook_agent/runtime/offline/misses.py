"""Why a replay differs from what was recorded, and the command that mends it."""

from __future__ import annotations

import shlex
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from notebook_agent.base.wording import as_sentence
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
