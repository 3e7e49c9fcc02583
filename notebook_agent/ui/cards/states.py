"""What a presenter sends to its screen: its state, and the results of queries.

After a change here, or to a type that these hold, run scripts/front_types.py.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from notebook_agent.runtime.staging import Staged
from notebook_agent.ui.cards.proposals import ProposalView
from notebook_agent.ui.cards.queue_rows import Line
from notebook_agent.ui.cards.request import RequestView, RowsResult, WarningsResult
from notebook_agent.ui.cards.shown_values import Parts
from notebook_agent.ui.cards.turn import TurnView
from notebook_agent.views.file_previews import Preview


@dataclass(frozen=True, slots=True)
class StepView:
    name: str
    status: str
    tone: str
    spent: str


class CardState(TypedDict):
    name: str
    live: bool
    phase: Literal["open", "expired", "ended"]
    request: RequestView
    outcomes: list[str]
    streamed: str
    status: str
    tone: str
    steps: list[StepView]
    notes: list[tuple[str, str]]  # A tone, and the words.
    advice: str
    unsent: NotRequired[Staged | None]  # The edit and the note that the person has typed so far.


class StagedRows(TypedDict):
    entries: dict[str, Staged]  # By run.
    heard: dict[str, int]  # The number of the last message from each screen.


class QueueState(TypedDict):
    name: str
    live: bool
    revision: int
    lines: list[Line]
    views: dict[str, RequestView | None]  # Of the most urgent rows. The others are fetched.
    staged: StagedRows | None  # None if it must be fetched.
    headline: str
    sent: str


class ChatState(TypedDict):
    name: str
    chat: str
    live: bool
    place: str
    turns: list[TurnView]
    proposals: dict[str, ProposalView]
    doubt: str


class ChatWindowState(ChatState):
    recorded: list[tuple[str, str]]  # A label, and the message.
    trouble: str
    can_retry: bool
    heard: str
    saved: tuple[str, str] | None  # A tone, and the words.
    earlier: str  # The command that opens the chat before this one.


@dataclass(frozen=True, slots=True)
class UnsettledWrite:
    action: str
    arguments: str


class StoppedRunState(TypedDict):
    name: str
    html: str
    events: int  # How many the run has.
    write: UnsettledWrite | None  # If this person may resolve one.
    can_resume: bool


class StepResult(TypedDict):
    attempts: list[Parts]


class ViewsResult(TypedDict):
    views: dict[str, RequestView | None]


class Results(TypedDict):
    """The result of a query, under the query's `type`."""

    warnings: WarningsResult
    rows: RowsResult
    page: Preview
    step: StepResult
    views: ViewsResult
    staged: StagedRows
