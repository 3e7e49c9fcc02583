"""The cards and queues that reviewers have open: the notebook's presenters, kept between two HTTP requests."""

from __future__ import annotations

import secrets
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator

from starlette.exceptions import HTTPException

from notebook_agent.api.run_control import RunControl
from notebook_agent.engine import commands
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.store import queries
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.proposal_card import ProposalCard
from notebook_agent.ui.cards.queue import Queue
from notebook_agent.ui.cards.run_card import RunCard
from notebook_agent.ui.http.inbox.desk import VIA, Desk

MOST_ROWS = 500  # In one queue.
_MOST_SCREENS = 8  # For each reviewer.


def card(desk: Desk, request_id: str) -> Presenter:
    session = desk.holder(request_id)
    commands.find_request(session.state, request_id)  # It says who has decided.
    if isinstance(session, ChatSession):
        return ProposalCard(session, request_id, VIA)
    return RunCard(RunControl(session), VIA)


def queue(desk: Desk, name: str) -> Presenter:
    return Queue(_Waiting(desk, name), VIA, desk.reviewer)


class _Waiting:
    """The oldest runs of one pipeline that this reviewer can decide."""

    live, has_labels = True, False

    def __init__(self, desk: Desk, name: str) -> None:
        self.name, self._runs, after = name, list[tuple[str, RunSession]](), 0
        while len(self._runs) < MOST_ROWS and (rows := queries.waiting(desk.context.database, name, after, MOST_ROWS)):
            after = rows[-1].place
            for row in rows:
                run = desk.session(row.run_id, row.kind)
                if isinstance(run, RunSession) and run.state.pending and desk.is_up_to(run, run.state.pending):
                    self._runs.append((row.key or run.id, run))
        del self._runs[MOST_ROWS:]

    def runs(self) -> Iterator[tuple[str, RunSession]]:
        return iter(self._runs)

    def headline(self) -> str:
        statuses = Counter(run.state.status.replace("_", " ") for _, run in self._runs)
        more = ". Open it again for the next ones" if len(self._runs) == MOST_ROWS else ""
        return ", ".join(f"{n:,} {status}" for status, n in sorted(statuses.items())) + more

    def way_back(self) -> str:
        return ""

    def static(self, is_over: bool) -> Bundle:
        return {}


class Screens:
    def __init__(self) -> None:
        self._open: dict[str, OrderedDict[str, Presenter]] = {}
        self._lock = threading.Lock()

    def add(self, reviewer: str, presenter: Presenter) -> str:
        with self._lock:
            own = self._open.setdefault(reviewer, OrderedDict())
            own[name := secrets.token_hex(8)] = presenter
            if len(own) > _MOST_SCREENS:
                own.popitem(last=False)
            return name

    def get(self, reviewer: str, name: str) -> Presenter:
        with self._lock:
            if name not in (own := self._open.get(reviewer, OrderedDict())):
                raise HTTPException(404, "this screen is no longer open.")
            own.move_to_end(name)
            return own[name]
