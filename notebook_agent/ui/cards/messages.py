"""What a screen sends to its presenter: messages, which act, and queries, which only read.

The compiler holds the front end to these types, but anybody can post to the inbox. So a presenter takes plain data,
names it by its `type`, and still checks each value. After a change here, run scripts/front_types.py.
"""

from __future__ import annotations

from typing import Literal, NotRequired, TypedDict

from notebook_agent.runtime.staging import Staged
from notebook_agent.ui.cards.fields import FieldRow


class Answer(TypedDict):
    request: str
    action: Literal["approve", "adjust", "skip"]
    text: str
    fields: dict[str, str | list[FieldRow]] | None  # As they are on the screen.


class Decide(Answer):
    type: Literal["decide"]
    warnings: list[str]  # Those that were on the screen.


class Reopen(TypedDict):
    type: Literal["reopen"]
    request: str


class Typed(TypedDict):
    """What is on a card and not yet sent."""

    type: Literal["stage"]
    request: str
    text: str
    fields: dict[str, str | list[FieldRow]] | None  # Those that differ from the draft.


class QueueMessage(TypedDict):
    type: Literal["stage", "send", "reopen"]
    rows: dict[str, Staged | None]  # By run, as they are on the screen.
    changed: NotRequired[dict[str, list[Literal["action", "text", "fields"]]]]  # What to stage of each. Else all of it.
    screen: str
    number: int  # It counts the messages of that screen.


class Say(TypedDict):
    type: Literal["send", "retry"]
    chat: str
    turns: int  # How many were on the screen.
    expiring: list[str]  # The proposals that the person agreed to let expire.
    text: NotRequired[str]
    token: NotRequired[str]  # It comes back as `heard` if the message became a turn.


class NewChat(TypedDict):
    type: Literal["new"]
    chat: str
    turns: int


class SaveChat(TypedDict):
    type: Literal["save"]
    chat: str
    turns: int
    name: str
    overwrite: bool


class Resume(TypedDict):
    type: Literal["resume"]
    events: int  # How many the run had on the screen.


class Resolve(TypedDict):
    type: Literal["resolve"]
    events: int
    done: bool


class _AboutRequest(TypedDict, total=False):
    """The view of the request adds `request` to its queries, and a queue adds `row`."""

    request: str
    row: str
    of: Literal["result"]  # It asks about a proposal's result.


class WarningsQuery(_AboutRequest):
    type: Literal["warnings"]


class RowsQuery(_AboutRequest):
    type: Literal["rows"]
    table: int
    start: int


class PageQuery(_AboutRequest):
    type: Literal["page"]
    file: int
    page: int


class StepQuery(TypedDict):
    type: Literal["step"]
    name: str


class ViewsQuery(TypedDict):
    type: Literal["views"]
    rows: list[str]


class StagedQuery(TypedDict):
    type: Literal["staged"]


Message = Decide | Reopen | Typed | QueueMessage | Say | NewChat | SaveChat | Resume | Resolve
Query = WarningsQuery | RowsQuery | PageQuery | StepQuery | ViewsQuery | StagedQuery


class Envelope(TypedDict):
    """It holds either a message or a query."""

    id: str
    message: NotRequired[Message]
    query: NotRequired[Query]


class Reply(TypedDict):
    """The answer to an envelope. A notebook first sends one with `began`, as it takes up a message."""

    id: str | None
    began: NotRequired[bool]
    result: NotRequired[object]
    error: NotRequired[str]
