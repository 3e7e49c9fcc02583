"""The review queue of a batch, and of a run that waits for its children."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from notebook_agent.api.batch import Batch, Review
from notebook_agent.api.internals import control_of, mapper_of, static_bundle
from notebook_agent.api.run import Run
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.tables import result_frame
from notebook_agent.tables.across.matching import ShortlistMapper
from notebook_agent.tables.child_rows import ChildRows
from notebook_agent.tables.rows import Row
from notebook_agent.ui.cards.presenter import Bundle, Presenter
from notebook_agent.ui.cards.queue import Queue
from notebook_agent.ui.cards.queue_matches import MatchRows
from notebook_agent.views import advice

_OFFLINE = "This queue is from fixtures. After a restart, run the cell again: what is staged will be lost."


def presenter_for(subject: object) -> Presenter:
    if isinstance(subject, Run):
        return Queue(_Children(subject))
    assert isinstance(subject, Review)
    if isinstance(mapper := mapper_of(subject), ShortlistMapper):
        return Queue(_Rows(subject), make_row=MatchRows(mapper).row)
    return Queue(_Rows(subject))


def _status(row: Row) -> str:
    """Return the row's status, without looking again at one that waits.

    The queue has just looked at the rows that wait, and there may be thousands.
    """
    return "waiting" if row.session and row.session.state.pending else result_frame.outcome(row).status


class _Rows:
    has_labels = True

    def __init__(self, review: Review) -> None:
        self._review, self._mapper = review, mapper_of(review)
        self.name, self.live = self._mapper.name, self._mapper.live
        self._while_open: dict[str, Bundle] = {}  # The last static output, by its headline.

    def runs(self) -> Iterator[tuple[str, RunSession]]:
        for index, row in zip(self._mapper.table.index, self._mapper.rows, strict=True):
            if row.session:
                yield (row.key if self._mapper.has_key else f"Index {index}"), row.session

    def headline(self) -> str:
        statuses = Counter(map(_status, self._mapper.rows))
        return ", ".join(f"{n:,} {status}" for status, n in sorted(statuses.items()))

    def way_back(self) -> str:
        if not self.live:
            return _OFFLINE
        again = "open the parent run" if isinstance(self._mapper, ChildRows) else f"run the same `{self._mapper.verb}`"
        return f"After a restart, {again} and call `review()` again. What is staged is kept."

    def static(self, is_over: bool) -> Bundle:
        if is_over:
            return static_bundle(Batch(self._mapper))
        # It is asked for after each key, and a review looks at every row in the store.
        if (headline := self.headline()) not in self._while_open:
            self._while_open = {headline: static_bundle(self._review)}
        return self._while_open[headline]


class _Children(_Rows):
    has_labels = False  # The queue stands in for the run, which must come back once its children are decided.

    def __init__(self, parent: Run) -> None:
        review = parent.children.review()
        assert isinstance(review, Review)
        super().__init__(review)
        self._parent, self._session = parent, control_of(parent).session

    def headline(self) -> str:
        run = f"{self._session.name} (run {self._session.id})" if self.live else self._session.name
        return f"{run}: {self._parent.status}. Its items: {super().headline()}"

    def way_back(self) -> str:
        run = self._session.id
        return advice.way_back(f"Run {run}", run) if self.live else _OFFLINE

    def static(self, is_over: bool) -> Bundle:
        return static_bundle(self._parent)
