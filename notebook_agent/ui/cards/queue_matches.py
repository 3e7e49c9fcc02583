"""The rows of a match in a review queue: each beside its candidates, which a person ticks."""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.base.header_names import column_for
from notebook_agent.base.values import as_text, digest
from notebook_agent.base.wording import printable
from notebook_agent.definitions.schemas.matches import MATCHES
from notebook_agent.engine.event_fields import Draft
from notebook_agent.engine.events import Asked
from notebook_agent.errors import DecisionError
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.tables.across import match_labels, verdicts
from notebook_agent.tables.across.matching import ShortlistMapper
from notebook_agent.ui.cards import request
from notebook_agent.ui.cards.queue_rows import Phase, Row
from notebook_agent.ui.cards.request import CandidateView, Shortlist
from notebook_agent.ui.cards.shown_values import Layout
from notebook_agent.views.titles import Titles


class MatchRows:
    """What the rows of one queue share: the matches and the verdicts, as they stood when a row last moved."""

    def __init__(self, mapper: ShortlistMapper) -> None:
        self.mapper, self.said = mapper, mapper.model_matches()
        self._places = {row.session.id: at for at, row in enumerate(mapper.rows) if row.session}
        self.read()

    def read(self) -> None:
        self.verdicts, self.matches = verdicts.latest(self.mapper), self.mapper.matches()

    def row(self, session: RunSession, name: str, titles: Titles) -> Row:
        return _MatchRow(self, self._places[session.id], session, name, titles)


class _MatchRow(Row):
    def __init__(self, shared: MatchRows, at: int, session: RunSession, name: str, titles: Titles) -> None:
        self._shared, self._at, self._events = shared, at, len(session.state.events)
        super().__init__(session, name, titles)

    def _question(self, status: str) -> tuple[Phase, Asked | None]:
        phase, asked = super()._question(status)
        if phase != "label" or asked is None:
            return phase, asked
        shared, mapper = self._shared, self._shared.mapper
        if self._events != len(self.session.state.events):  # It was labelled elsewhere.
            self._events = len(self.session.state.events)
            shared.read()
        self._verdict, matches = shared.verdicts.get(self._at), shared.matches[self._at] or []
        offered, kept = mapper.offered[self._at], self._verdict.matches if self._verdict else []
        self._listed = [*offered, *(each for each in kept if each not in offered)]
        self._ticked = [number for number, each in enumerate(self._listed, 1) if each in matches]
        self._said = shared.said[self._at] or []
        # What is staged holds numbers, so it counts only for this very list.
        name = digest([asked.id, [mapper.candidates.rows[each].key for each in self._listed], self._ticked])[:16]
        return phase, replace(asked, id=name, drafted=Draft(asked.step, {MATCHES: self._ticked}, None))

    def _standing(self, status: str) -> tuple[str, str]:
        if self.phase != "label":
            return super()._standing(status)
        word = verdicts.word_for(self._said, self._shared.mapper.offered[self._at], self._verdict)
        if self._verdict and self._verdict.has_lost_a_match:
            return "unchecked", "The candidate that a person chose has changed or gone."
        if self._verdict is None or word is None:
            return "unchecked", "The model has chosen a candidate that came after the label." if self._verdict else ""
        label = self._verdict.label
        return word, word.capitalize() + f" by {label.who}" * bool(label.who) + f": {label.note}" * bool(label.note)

    def view(self) -> request.RequestView | None:
        if (view := super().view()) is None or self.asked is None or self.phase != "label":
            return view
        rest = {name: value for name, value in self.asked.draft.items() if name != MATCHES}
        draft = Layout().show(rest) if rest else None
        return replace(view, about=None, draft=draft, fields=(), shortlist=self._shortlist())

    def _shortlist(self) -> Shortlist:
        mapper = self._shared.mapper
        own, others = mapper.rows[self._at], [mapper.candidates.rows[each].by_column() for each in self._listed]
        cells = {column: own.data.get(name) for name, column in own.sources.items()}
        pairs = _paired(mapper.candidates.on, list(cells), list(others[0]))

        def text(value: object) -> str:
            return "" if value is None else printable(as_text(value))

        def remark(position: int) -> str:
            is_offered = position in mapper.offered[self._at]
            return "model's choice" if position in self._said else "" if is_offered else "not shortlisted"

        return Shortlist(
            columns=[printable(" / ".join(dict.fromkeys(filter(None, pair)))) for pair in pairs],
            row=[text(cells.get(ours)) for ours, _ in pairs],
            candidates=[
                CandidateView([text(other.get(theirs)) for _, theirs in pairs], remark(position))
                for position, other in zip(self._listed, others, strict=True)
            ],
            ticked=self._ticked,
        )

    def _label(self, decision: request.Decision, via: str) -> None:
        if decision.action != "approve":
            raise DecisionError("this row met no gate, so it can only be confirmed or corrected.")
        numbers = decision.edit[MATCHES] if decision.edit else self._ticked
        if not (isinstance(numbers, list) and all(type(n) is int and 0 < n <= len(self._listed) for n in numbers)):
            raise DecisionError(f"{MATCHES} takes numbers of the candidates, from 1 to {len(self._listed)}.")
        shared, at, matches = self._shared, self._at, sorted({self._listed[n - 1] for n in numbers})
        given = match_labels.given(shared.mapper, at, self._listed, matches, decision.text.strip(), via)
        match_labels.keep(shared.mapper, given)
        # Reading all the labels again for each row that is sent would take quadratic time.
        shared.verdicts[at], shared.matches[at] = verdicts.Verdict(at, self._listed, matches, given[-1].label), matches
        self._events = len(self.session.state.events)


def _paired(on: dict[str, str], ours: list[str], theirs: list[str]) -> list[tuple[str, str]]:
    """Return each column of the row with that of the candidates, or with "". Those that are compared come first."""
    pairs = [(column_for(own, ours) or own, column_for(other, theirs) or other) for own, other in on.items()]
    ours = [name for name in ours if all(name != own for own, _ in pairs)]
    theirs = [name for name in theirs if all(name != other for _, other in pairs)]
    pairs += [(name, name) for name in ours if name in theirs]
    return pairs + [("", name) for name in theirs if name not in ours] + [(it, "") for it in ours if it not in theirs]
