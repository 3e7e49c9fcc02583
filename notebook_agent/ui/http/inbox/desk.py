"""One reviewer's view of the store: what waits, what was decided, and their answer to a request."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict

from starlette.exceptions import HTTPException

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Action
from notebook_agent.engine.events import Asked, Decided, Endorsed
from notebook_agent.engine.safety import quorum
from notebook_agent.errors import DecisionError, Error, NotAllowed, NotTaken, UsageError
from notebook_agent.runtime import obstacles
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.store import queries
from notebook_agent.ui.cards import request
from notebook_agent.ui.cards.queue_rows import title_of
from notebook_agent.views import file_previews, requests

VIA = "inbox"
Held = RunSession | ChatSession
_GOES_ON = "The decision is recorded. The run goes on at the next resume."


class WaitingName(TypedDict):
    name: str
    kind: str
    waiting: int


class Overview(TypedDict):
    you: str
    names: list[WaitingName]


class WaitingRequest(TypedDict):
    id: str
    run_id: str
    name: str
    step: str
    draft: object
    writes: list[Data]
    warnings: list[str]
    title: str
    since: float
    approvers: list[str]
    quorum: int
    approved_by: list[str]
    is_up_to_you: bool


class PastDecision(TypedDict):
    request: str
    run_id: str
    name: str
    step: str
    decision: Action
    who: str | None
    via: str | None
    when: float | None
    said: str
    title: str


@dataclass(frozen=True, slots=True)
class Page:
    requests: list[WaitingRequest]
    after: int | None  # Where the next page begins, if there is one.


class Desk:
    def __init__(self, context: Context, reviewer: str) -> None:
        self.context, self.reviewer, self._database = context, reviewer, context.database

    def session(self, run: str, kind: str) -> Held:
        session = ChatSession(self.context, run) if kind == "chat" else RunSession(self.context, run)
        session.reviewer = self.reviewer
        return session

    def holder(self, request_id: str) -> Held:
        """The run or the chat that made this request."""
        if (run := queries.find(self._database, request_id)) in (None, request_id):
            raise HTTPException(404, "there is no such request.")
        assert run is not None
        (session := self.session(run, queries.kind(self._database, run))).look()
        return session

    def is_up_to(self, session: Held, asked: Asked) -> bool:
        """Whether this reviewer's approval could count."""
        return asked.panel.includes(self.reviewer) and not quorum.has_approved(session.state, asked, self.reviewer)

    def overview(self) -> Overview:
        names = queries.waiting_by_name(self._database)
        return {"you": self.reviewer, "names": [{"name": it, "kind": kind, "waiting": n} for it, kind, n in names]}

    def waiting(self, name: str | None, after: int, most: int) -> Page:
        rows, found = queries.waiting(self._database, name, after, most + 1), []
        for row in rows[:most]:
            session = self.session(row.run_id, row.kind)
            found += [self._entry(session, asked, row) for asked in commands.open_requests(session.state)]
        return Page(found, rows[most - 1].place if len(rows) > most else None)

    def _entry(self, session: Held, asked: Asked, row: queries.Waiting) -> WaitingRequest:
        state = session.state
        return {
            "id": asked.id,
            "run_id": session.id,
            "name": session.name,
            "step": asked.step,
            "draft": asked.draft,
            "writes": requests.shown_writes(asked),
            "warnings": requests.warnings(asked),
            "title": title_of(state.start.data or asked.writes[0].all_args if asked.writes else state.start.data),
            "since": row.since,
            "approvers": list(asked.panel.approvers),
            "quorum": asked.panel.quorum,
            "approved_by": quorum.approved_by(state, asked),
            "is_up_to_you": self.is_up_to(session, asked),
        }

    def decisions(self, before: float | None, most: int) -> list[PastDecision]:
        """Return up to `most` past decisions, the latest first."""
        return [
            {
                "request": decided.request.id,
                "run_id": run,
                "name": name,
                "step": decided.step,
                "decision": decided.action,
                "who": decided.meter.who,
                "via": decided.meter.via,
                "when": at,
                "said": request.who_did_what(decided).strip(),
                "title": title_of(_as_fields(decided.edit.value if decided.edit else decided.request.draft, decided)),
            }
            for run, name, decided, at in reversed(queries.decisions(self._database, most, before))
        ]

    def decide(self, request_id: str, action: Action, text: str, edit: Any) -> Data:
        session = self.holder(request_id)
        with obstacles.without_commands(session):
            commands.find_request(session.state, request_id)
        if edit is not None and action != "approve":
            raise UsageError('"edit" goes only with "approve".')
        if isinstance(session, ChatSession):
            return self._decide_proposal(session, request_id, action, text, edit)
        control, known = RunControl(session), len(session.state.events)
        try:
            control.decide(action, via=VIA, text=text, edit=edit, request=request_id)
        except NotTaken:
            raise
        except Error as error:
            if not self._has_answered(session, known):
                raise self._as_refusal(session, request_id, error) from None
            return self._outcome(session, f"{_GOES_ON} It could not go on here: {error.cause.partition(': ')[2]}")
        if asked := session.state.pending:
            return self._outcome(session, requests.panel_line(session.state, asked))
        return self._outcome(session, _GOES_ON if session.look() == "ready" else control.error() or "")

    def _has_answered(self, session: RunSession, known: int) -> bool:
        answers = (it.meter for it in session.state.events[known:] if isinstance(it, Decided | Endorsed))
        return any((meter.who, meter.via) == (self.reviewer, VIA) for meter in answers)

    @staticmethod
    def _as_refusal(session: RunSession, request_id: str, error: Error) -> Error:
        """Return the error to report for a decision that failed.

        If the request is still open, it was the answer that was at fault.
        """
        is_open = session.state.pending is not None and session.state.pending.id == request_id
        is_bad_answer = is_open and isinstance(error, DecisionError) and not isinstance(error, NotAllowed)
        return UsageError(str(error)) if is_bad_answer else error

    def _decide_proposal(self, chat: ChatSession, proposal: str, action: Action, text: str, edit: Any) -> Data:
        if action == "adjust" or edit is not None:
            raise UsageError("a proposal can only be approved as it is, or skipped.")
        chat.confirm(proposal, VIA, text) if action == "approve" else chat.reject(proposal, text, VIA)
        return {"run_id": chat.id, "status": chat.conversation.proposals[proposal].status, "note": ""}

    @staticmethod
    def _outcome(session: RunSession, note: str) -> Data:
        return {"run_id": session.id, "status": session.look(), "note": printable(note)}

    def file(self, request_id: str, number: int) -> File:
        session = self.holder(request_id)
        found = file_previews.of_request(commands.find_request(session.state, request_id), session.state.data)
        if not 0 <= number < len(found):
            raise HTTPException(404, "this request has no such file.")
        return found[number]


def _as_fields(draft: Any, decided: Decided) -> Data:
    if draft is None:
        return decided.writes[0].all_args if decided.writes else {}
    return draft if isinstance(draft, dict) else {"draft": draft}
