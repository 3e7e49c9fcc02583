"""The cards and queues that reviewers have open: the notebook's presenters, kept between two HTTP requests."""

from __future__ import annotations

import json
import secrets
import threading
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import NamedTuple

from starlette.exceptions import HTTPException

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.store import listing, queries
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.proposal_card import ProposalCard
from notebook_agent.ui.cards.queue import Queue
from notebook_agent.ui.cards.queue_rows import Line
from notebook_agent.ui.cards.run_card import RunCard
from notebook_agent.ui.http.inbox.desk import VIA, Desk
from notebook_agent.ui.http.inbox.standing import is_up_to, without_commands

MOST_ROWS = 500  # In one queue.
_MOST_OPEN = {"card": 200, "queue": 20}  # For each reviewer. Opening a card never closes a queue.


class Screen(NamedTuple):
    presenter: Presenter
    runs: list[str]  # Those that it holds in memory.


def card(desk: Desk, request_id: str) -> Screen:
    session, _ = desk.open_request(request_id)
    if isinstance(session, ChatSession):
        return Screen(ProposalCard(session, request_id, VIA), [session.id])
    return Screen(RunCard(RunControl(session), VIA), [session.id])


def queue(desk: Desk, name: str) -> Screen:
    source = _Waiting(desk, name)
    return Screen(Queue(source, VIA, desk.reviewer), [run.id for _, run in source.runs()])


def state_for_reviewer(presenter: Presenter) -> Data:
    """Return the screen's state without the commands that a notebook would show."""
    state: Data = json.loads(presenter.screen())
    state["error"] = without_commands(state["error"])
    if presenter.kind == "card":
        state["advice"] = ""  # The record's page says how it stands.
        state["notes"] = [(tone, without_commands(text) if tone == "bad" else text) for tone, text in state["notes"]]
    else:
        problem = Line._fields.index("problem")
        for line in state["lines"]:
            line[problem] = without_commands(line[problem])
    return state


class _Waiting:
    """The oldest runs of one pipeline that this reviewer can decide."""

    live, has_labels = True, False

    def __init__(self, desk: Desk, name: str) -> None:
        self.name, self._runs, after = name, list[tuple[str, RunSession]](), 0
        while len(self._runs) < MOST_ROWS and (rows := queries.waiting(desk.context.database, name, after, MOST_ROWS)):
            after = rows[-1].place
            for row in rows:
                run = desk.session(row.run_id, row.kind)
                asked = run.state.pending
                if isinstance(run, RunSession) and asked and is_up_to(run.state, asked, desk.reviewer):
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
        self._open: dict[str, OrderedDict[str, Screen]] = {}
        self._lock = threading.Lock()

    def add(self, reviewer: str, screen: Screen) -> str:
        kind = screen.presenter.kind
        with self._lock:
            own = self._open.setdefault(reviewer, OrderedDict())
            own[name := secrets.token_hex(8)] = screen
            alike = [other for other, it in own.items() if it.presenter.kind == kind]
            if len(alike) > _MOST_OPEN[kind]:
                del own[alike[0]]
            return name

    def get(self, desk: Desk, name: str) -> Presenter:
        """Return the screen's presenter. A screen that holds a run which has been erased is closed instead."""
        with self._lock:
            if name not in (own := self._open.get(desk.reviewer, OrderedDict())):
                raise HTTPException(404, "this screen is no longer open.")
            own.move_to_end(name)
            screen = own[name]
        if not listing.all_exist(desk.context.database, screen.runs):
            with self._lock:
                own.pop(name, None)
            raise HTTPException(410, "a record on this screen has been erased.")
        return screen.presenter
