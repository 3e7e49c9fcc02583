"""One reviewer's view of the store: what waits, the runs of a record, and their answer to a request."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict

from starlette.exceptions import HTTPException

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.file_value import File
from notebook_agent.base.values import Data
from notebook_agent.base.wording import printable
from notebook_agent.engine import commands
from notebook_agent.engine.event_fields import Action, Write
from notebook_agent.engine.events import Asked
from notebook_agent.engine.reopening import expired_request
from notebook_agent.engine.safety import quorum
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError, Error, NotAllowed, NotTaken, UsageError
from notebook_agent.runtime import obstacles
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.store import families, queries, records
from notebook_agent.ui.http.inbox.standing import is_up_to
from notebook_agent.views import file_previews, provenance, requests
from notebook_agent.views.titles import Titles

VIA = "inbox"
Held = RunSession | ChatSession
_GOES_ON = "The decision is recorded. The run goes on at the next resume."


class Overview(TypedDict):
    you: str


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

    def open_request(self, request_id: str) -> tuple[Held, Asked]:
        """Return the run or the chat that made this request, and the request. If it is closed, raise who closed it."""
        if (run := queries.find(self._database, request_id)) in (None, request_id):
            raise HTTPException(404, "there is no such request.")
        assert run is not None
        (session := self.session(run, queries.kind(self._database, run))).look()
        with obstacles.commands_withheld(session):
            return session, commands.find_request(session.state, request_id)

    def has_alerts(self, run: str, kind: str) -> bool:
        """Say whether something stands out in one of the run's open requests."""
        session = self.session(run, kind)
        return any(provenance.of(session, asked).alerts for asked in commands.open_requests(session.state))

    def run_of(self, reference: str) -> str:
        """Return the run with this id, or the one that made the request with this id."""
        if (run := queries.find(self._database, reference)) is None:
            raise HTTPException(404, "there is no such record. It may have been erased.")
        return run

    def runs_of_record(self, state: State) -> list[str]:
        """Return the ids of all runs of this run's record, the newest first. A run with no key is its own record."""
        found = [run.id for run in records.runs(self._database, _record_id(state))] if state.start.record_key else []
        return found if state.start.id in found else [state.start.id]

    def writes_of_other_runs(self, state: State) -> list[Write]:
        if not state.start.record_key:
            return []
        which = _record_id(state)
        others = records.footprints(self._database, which, state.start.id)
        return [write for it in others if it.pipeline in which.pipeline_names for write in it.writes]

    def why_not_reopened(self, state: State) -> str:
        """Return why this reviewer cannot reopen the run's expired request, or "" if they can."""
        if (asked := expired_request(state)) is None:
            return "It cannot be asked again from here."
        if self.runs_of_record(state)[0] != state.start.id:
            return "A newer run has taken its place."
        if state.start.id in families.gathered_since_asked(self._database, [state.start.id]):
            return "The run that it was an item of has gone on without it."
        if not asked.panel.includes(self.reviewer):
            return f"Only {' or '.join(asked.panel.approvers)} can reopen it."
        return ""

    def reopen(self, reference: str) -> None:
        run = self.run_of(reference)
        (session := self.session(run, queries.kind(self._database, run))).look()
        if session.state.pending:  # Somebody else has reopened it, and it only remains to show that.
            return
        if why := self.why_not_reopened(session.state):
            raise NotAllowed(why)
        assert isinstance(session, RunSession)
        RunControl(session).reopen(VIA)

    def waiting(self, name: str | None, after: int, most: int) -> Page:
        rows, found, titles = queries.waiting(self._database, name, after, most + 1), [], Titles()
        for row in rows[:most]:
            session = self.session(row.run_id, row.kind)
            found += [self._entry(session, asked, row, titles) for asked in commands.open_requests(session.state)]
        return Page(found, rows[most - 1].place if len(rows) > most else None)

    def _entry(self, session: Held, asked: Asked, row: queries.Waiting, titles: Titles) -> WaitingRequest:
        state, traced = session.state, provenance.of(session, asked)
        return {
            "id": asked.id,
            "run_id": session.id,
            "name": session.name,
            "step": asked.step,
            "draft": asked.draft,
            "writes": requests.shown_writes(asked),
            "warnings": [*requests.warnings(asked), *traced.spent, *traced.alerts],
            "title": titles.of(state, self.context.workspace),
            "since": row.since,
            "approvers": list(asked.panel.approvers),
            "quorum": asked.panel.quorum,
            "approved_by": quorum.approved_by(state, asked),
            "is_up_to_you": is_up_to(state, asked, self.reviewer),
        }

    def decide(self, request_id: str, action: Action, text: str, edit: Any) -> Data:
        session, _ = self.open_request(request_id)
        if edit is not None and action != "approve":
            raise UsageError('"edit" goes only with "approve".')
        if isinstance(session, ChatSession):
            return self._decide_proposal(session, request_id, action, text, edit)
        control = RunControl(session)
        try:
            control.decide(action, via=VIA, text=text, edit=edit, request=request_id)
        except NotTaken:
            raise
        except Error as error:
            if not control.has_decided:
                raise self._as_refusal(session, request_id, error) from None
            return self._outcome(session, f"{_GOES_ON} It could not go on here: {error.cause.partition(': ')[2]}")
        if asked := session.state.pending:
            return self._outcome(session, requests.panel_line(session.state, asked))
        return self._outcome(session, _GOES_ON if session.look() == "ready" else control.error() or "")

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
        session, asked = self.open_request(request_id)
        found = file_previews.of_request(asked, session.state.data)
        if not 0 <= number < len(found):
            raise HTTPException(404, "this request has no such file.")
        return found[number]


def _record_id(state: State) -> records.RecordId:
    start = state.start
    return records.RecordId(state.history.pipeline_names, start.record_key or "", start.apart, start.key_columns)
