"""The review queue: many runs in a list, whose decisions are staged one by one and then sent together."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from typing import Any, Protocol, cast

from notebook_agent.api.run_control import RunControl
from notebook_agent.base.values import Data
from notebook_agent.base.wording import count, printable
from notebook_agent.engine.event_queries import decisions_taken
from notebook_agent.engine.events import Endorsed, Labelled
from notebook_agent.errors import DecisionError, Error, UsageError
from notebook_agent.runtime import announcing, environment, staging
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.runtime.staging import Staged
from notebook_agent.ui.cards import queue_staging, request
from notebook_agent.ui.cards.messages import Answer, QueueMessage, ViewsQuery
from notebook_agent.ui.cards.presenter import Bundle, Presenter, error_text
from notebook_agent.ui.cards.queue_rows import Row
from notebook_agent.ui.cards.states import QueueState, StagedRows, ViewsResult
from notebook_agent.views import html
from notebook_agent.views.titles import Titles

_AT_HAND = 100  # So many rows come with the screen, and can be read though the kernel is busy from the start.
_REDRAW_SECONDS = 0.5


class QueueSource(Protocol):
    """Where a queue's rows come from. Their runs are of one project, and all live or all offline."""

    name: str
    live: bool
    has_labels: bool  # It also lists the completed runs whose output nobody approved.

    def runs(self) -> Iterable[tuple[str, RunSession]]:
        """Each run, after the name by which a person knows it. The queue leaves out those with nothing to ask."""

    def headline(self) -> str:
        """One line on how the whole stands."""

    def way_back(self) -> str:
        """How to open the queue again after a restart."""

    def static(self, is_over: bool) -> Bundle:
        """What stands in for the queue: where there is no kernel, or once nothing is left to answer."""


class Queue(Presenter):
    """A screen tells each change, and the store keeps what is staged, so all of a person's queues share it.

    A row is sent only if the store has just what the screen showed. That names its request, so it is done at most once.

    A screen numbers its messages. `heard` has the last number from each, so that it can tell old news from new.
    """

    kind = "queue"
    _state: QueueState

    def __init__(
        self,
        source: QueueSource,
        via: str = "card",
        who: str | None = None,
        make_row: Callable[[RunSession, str, Titles], Row] = Row,
    ) -> None:
        super().__init__()
        self._source, self._via, self._who = source, via, who or environment.login_name()
        titles = Titles()
        rows = [make_row(session, name, titles) for name, session in source.runs()]
        unasked = [row for row in rows if source.has_labels and not row.is_gated and row.phase == "label"]
        self._rows = {row.id: row for row in (*(row for row in rows if row.is_gated), *unasked)}
        self._heard: dict[str, int] = {}
        self._revision, self._sent = 0, ""
        self._staged = self._read_staged()
        self._publish()

    def state(self) -> QueueState:
        return self._state

    def handle(self, message: Data) -> None:
        self._act(cast("QueueMessage", message))

    def _act(self, message: QueueMessage) -> None:
        kind, entries = message.get("type"), message.get("rows")
        if kind not in ("stage", "send", "reopen") or not isinstance(entries, dict):
            raise UsageError("a queue takes rows to stage, to send or to reopen.")
        rows = {self._row(run): None if entry is None else queue_staging.read(entry) for run, entry in entries.items()}
        self._heard[str(message.get("screen"))] = int(message.get("number", 0))
        was_behind = self._is_behind() and self._catch_up()
        if kind == "stage":
            is_as_shown = self._stage(rows, message.get("changed", {}))
            if was_behind or not is_as_shown:
                self._publish()
            else:
                # The state then stays the same from key to key, and need not travel. A screen that opens later asks.
                self._state = self._state | {"staged": None}
            return
        self._sent = ""
        try:
            if kind == "send":
                self._send(rows)
            else:
                with announcing.gathered():
                    self._reopen(list(rows))
        finally:
            self._catch_up()
            self._publish()

    def fetch(self, query: Data) -> Mapping[str, object]:
        with self.lock:
            if self._is_behind():
                self.refresh()
            if query.get("type") == "staged":
                return self._snapshot()
            if query.get("type") == "views":
                rows = [self._row(run) for run in cast("ViewsQuery", query)["rows"]]
                if [row for row in rows if row.look_closely()]:
                    self._publish()
                    self.changed()
                return ViewsResult(views={row.id: row.view() for row in rows})
            row = self._row(query.get("row"))
            if row.asked is None:
                raise DecisionError("this row has nothing more to show.")
            return request.fetch(row.session, row.asked, query)

    def refresh(self) -> None:
        if self.busy or not self.lock.acquire(blocking=False):
            return
        try:
            if self._catch_up():
                self._publish()
                self.changed()
        finally:
            self.lock.release()

    def way_back(self) -> str:
        return self._source.way_back()

    def fallback(self) -> Bundle:
        return self._source.static(is_over=False)

    def ending(self) -> Bundle | None:
        if self.error or any(row.phase != "closed" or row.line.problem for row in self._rows.values()):
            return None
        bundle = self._source.static(is_over=True)
        printed = html.page(html.note(printable(self.printed))) if self.printed else ""
        return bundle | {"text/html": f'<div class="na-outcome">{bundle["text/html"]}{printed}</div>'}

    def _row(self, run: Any) -> Row:
        if not isinstance(run, str) or run not in self._rows:
            raise DecisionError("that row is not in this queue, so nothing was done.")
        return self._rows[run]

    def _stage(self, shown: Mapping[Row, Staged | None], changed: Mapping[str, Collection[str]]) -> bool:
        """Keep a screen's changes. Return True if the rows now stand as that screen shows them."""
        entries = {
            row: queue_staging.merged(self._staged.get(row.id), row, entry, changed.get(row.id, queue_staging.PARTS))
            for row, entry in shown.items()
        }
        self._keep(entries)
        for row in entries:
            row.unsent_because = ""
        has_news = [row for row in entries if row.look()]
        is_late = any(entry and not queue_staging.is_current(row, entry) for row, entry in entries.items())
        return entries == shown and not has_news and not is_late

    def _send(self, entries: Mapping[Row, Staged | None]) -> None:
        decided = {row: entry for row, entry in entries.items() if entry and entry.action}
        sent = 0
        try:
            with announcing.gathered():
                for row in self._one_by_one(list(decided), "Sending"):
                    if decided[row].action == "adjust":
                        self._say(f"Rewriting {row.line.name}…")
                    sent += self._send_row(row, decided[row])
        except KeyboardInterrupt:
            raise UsageError("sending was interrupted.", next_step="The rest is still staged: send it again.") from None
        finally:
            self._sent = f"Sent {sent:,} of {count(len(decided), 'decision')}."

    def _send_row(self, row: Row, entry: Staged) -> bool:
        """Send a row's staged decision. Return True if it was recorded, whatever came of it then."""
        row.unsent_because, answers = "", _answers(row)
        try:
            row.look_closely()
            if row.phase == "expired" or not queue_staging.is_current(row, entry):
                return False  # Publishing says what has become of it.
            stored = staging.read([row.session], self._who).get(row.id)
            if stored != entry:
                self._remember({row: stored})
                raise DecisionError(queue_staging.changed_elsewhere(entry, stored))
            self._keep({row: None})  # First, so that after a crash no decision that was made passes for unsent.
            try:
                row.answer(cast("Answer", asdict(entry)), self._via)
            except BaseException:
                if _answers(row) == answers:
                    self._keep({row: entry})
                raise
        except Error as error:
            row.unsent_because = error_text(error)
        return _answers(row) > answers

    def _reopen(self, rows: list[Row]) -> None:
        for row in self._one_by_one(rows, "Reopening"):
            row.unsent_because = ""
            row.look()
            if row.phase != "expired":  # Somebody else has reopened it, and it only remains to show that.
                continue
            try:
                RunControl(row.session).reopen(self._via)
            except Error as error:
                row.unsent_because = error_text(error)
                continue
            row.look_closely()
            if entry := self._staged.get(row.id):
                self._keep({row: queue_staging.carried_over(row, entry)[0]})

    def _one_by_one(self, rows: list[Row], doing: str) -> Iterator[Row]:
        said_at = 0.0
        for number, row in enumerate(rows, start=1):
            if time.monotonic() - said_at > _REDRAW_SECONDS:
                self._say(f"{doing} {number:,} of {len(rows):,}…")
                said_at = time.monotonic()
            yield row

    def _say(self, text: str) -> None:
        self.busy = text
        self.changed()

    def _keep(self, entries: Mapping[Row, Staged | None]) -> None:
        staging.keep({row.session: entry for row, entry in entries.items()}, self._who)
        self._remember(entries)

    def _remember(self, entries: Mapping[Row, Staged | None]) -> None:
        for row, entry in entries.items():
            if entry:
                self._staged[row.id] = entry
            else:
                self._staged.pop(row.id, None)

    def _read_staged(self) -> dict[str, Staged]:
        return staging.read([row.session for row in self._rows.values()], self._who)

    def _is_behind(self) -> bool:
        """Whether another queue or a card has changed what is staged."""
        return self._read_staged() != self._staged

    def _catch_up(self) -> bool:
        """Read the runs and the staged entries again.

        Return True if a run has moved, or another queue has staged something for it.
        """
        moved = [row for row in self._rows.values() if row.look()]
        before, self._staged = self._staged, self._read_staged()
        for run in before.keys() | self._staged.keys():
            row, old, new = self._rows[run], before.get(run), self._staged.get(run)
            if old == new:
                continue
            row.unsent_because = ""  # It was about the old entry.
            if old and not new and queue_staging.was_overtaken(row, old):  # Another queue has found it too late.
                row.unsent_because = queue_staging.carried_over(row, old)[1]
            row.look()
        return bool(moved) or before != self._staged

    def _snapshot(self) -> StagedRows:
        return {"entries": dict(self._staged), "heard": dict(self._heard)}

    def _publish(self) -> None:
        """Build the state that the screen shows.

        It is made here and not in `state`, which is also read while a run is being driven.
        """
        rows = list(self._rows.values())
        at_hand = sorted(rows, key=_urgency)[:_AT_HAND]
        for row in at_hand:
            row.look_closely()
        self._drop_stale_entries()
        self._revision += 1
        self._state = {
            "name": printable(self._source.name),
            "live": self._source.live,
            "revision": self._revision,
            "lines": [row.line for row in rows],
            "views": {row.id: row.view() for row in at_hand},
            "staged": self._snapshot(),
            "headline": printable(self._source.headline()),
            "sent": self._sent,
        }

    def _drop_stale_entries(self) -> None:
        left = {}
        for run, entry in self._staged.items():
            if not queue_staging.is_current(row := self._rows[run], entry):
                left[row], remark = queue_staging.carried_over(row, entry)
                row.unsent_because = row.unsent_because or remark
                row.look()
        self._keep(left)


def _answers(row: Row) -> int:
    """How often a person has answered in this run. An expiry is nobody's answer."""
    events = row.session.state.events
    answers = [*decisions_taken(events), *(each for each in events if isinstance(each, Endorsed | Labelled))]
    return sum(each.meter.source == "person" for each in answers)


def _urgency(row: Row) -> int:
    return 0 if row.line.problem else 1 if row.line.status in ("waiting", "unchecked", "expired") else 2
