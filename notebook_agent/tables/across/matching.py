"""`match`: one call for each row, about its shortlist from another table."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import Any

import pandas as pd

from notebook_agent.base.wording import as_sentence, count
from notebook_agent.definitions.parts import Variant
from notebook_agent.definitions.schemas.matches import CANDIDATES, MATCHES
from notebook_agent.engine.labels import Label
from notebook_agent.errors import UsageError
from notebook_agent.runtime.context import Context
from notebook_agent.tables import result_frame
from notebook_agent.tables.across import shortlists, verdicts
from notebook_agent.tables.mapper import AddedColumn, MapOptions, Mapper
from notebook_agent.tables.rows import Row

_MOST_NAMED = 20


class ShortlistMapper(Mapper):
    """What `match` and `dedupe` share. `table` is as it was given, and only a row's data has its candidates.

    Attributes:
        candidates: The table that they come from.
        offered: For each row, the positions in that table of its candidates, in the order of their numbers.
        shortlisted: The same, with those that `dedupe` did not have to ask about.
    """

    candidates: shortlists.Candidates
    offered: list[list[int]]
    shortlisted: list[list[int]]
    is_within_one_table = False

    def __init__(self, context: Context, name: str, variant: Variant, table: pd.DataFrame, options: MapOptions) -> None:
        super().__init__(context, name, variant, table, options)
        self.variant, self.options = variant, options
        self.offline_labels: list[Label] = []  # Live, the store has them.
        # For the frame's columns. Each run adds `matches` itself, with the numbers that it has.
        self.pipeline = shortlists.with_matches(self.pipeline, self.verb)
        shortlists.refuse_taken_name(table, CANDIDATES, "the table")
        self.refuse_missing_columns(table)

    def refuse_missing_columns(self, table: pd.DataFrame) -> None:
        if table.shape != (0, 0):
            super().refuse_missing_columns(table.iloc[:0].assign(**{CANDIDATES: None}))

    def row_for(self, row: Row, shortlist: Sequence[int]) -> Row:
        """Return the row as it is mapped: with its candidates, or with its answer if there are none to ask about."""
        if row.error:
            return row
        if shortlist:
            return self.candidates.question(row, shortlist, self.has_key)
        answered = copy(row)
        answered.guess = {MATCHES: []}
        return answered

    def chosen(self, at: int) -> list[int] | None:
        """Return the positions of the candidates that the model chose for a row, or None if it has no answer."""
        result = result_frame.outcome(self.rows[at])
        return self.numbered(at, result.model_output) if result.status == "completed" else None

    def model_matches(self) -> list[list[int] | None]:
        return [self.chosen(at) for at in range(len(self.rows))]

    def matches(self) -> list[list[int] | None]:
        """Return the positions of each row's matches, with people's corrections."""
        labelled = verdicts.latest(self)
        return [verdicts.overruled(said, labelled.get(at)) for at, said in enumerate(self.model_matches())]

    @cached_property
    def finders(self) -> tuple[verdicts.Finder, verdicts.Finder]:
        return verdicts.finders(self)

    def added_columns(self) -> dict[str, AddedColumn]:
        columns = {MATCHES: AddedColumn("object", list(map(self.labels_of, self.matches())))}
        if labelled := verdicts.latest(self):
            each = enumerate(zip(self.model_matches(), self.offered, strict=True))
            words = [verdicts.word_for(said or [], offered, labelled.get(at)) for at, (said, offered) in each]
            columns["reviewed"] = AddedColumn("string", words)
        return columns

    def notes(self) -> list[str]:
        if not (lapsed := verdicts.lapsed(self, self.matches())):
            return []
        names = ", ".join(str(self.table.index[at]) for at in lapsed[:_MOST_NAMED]) + ", …" * (
            len(lapsed) > _MOST_NAMED
        )
        where = f"A person's label has lapsed in {count(len(lapsed), 'row')}"
        return [f"{where}, since a value that it rests on has changed. Check again the rows with the index: {names}."]

    def numbered(self, at: int, output: Any) -> list[int]:
        """Return the positions of the candidates that this output of a row names."""
        numbers = output.get(MATCHES) or ()
        return sorted(position for number, position in enumerate(self.offered[at], 1) if number in numbers)

    def labels_of(self, positions: Sequence[int] | None) -> list[Any] | None:
        return None if positions is None else [self.candidates.labels[at] for at in positions]

    def questions(self) -> list[Row]:
        """Return the rows as an estimate counts them. Those that need no call have their answer."""
        return self.rows


class MatchMapper(ShortlistMapper):
    verb = "match"

    def __init__(
        self,
        context: Context,
        name: str,
        variant: Variant,
        table: pd.DataFrame,
        options: MapOptions,
        other: pd.DataFrame,
        on: object,
        k: object,
    ) -> None:
        super().__init__(context, name, variant, table, options)
        pairs = shortlists.column_pairs(on)
        texts = shortlists.compared_texts(table, self.rows, list(pairs), "the table")
        self.candidates = shortlists.Candidates(other, self.pipeline, pairs, k, "the other table")
        for label, row in zip(self.candidates.labels, self.candidates.rows, strict=True):
            if row.error:  # Without it, a row that it matches would seem to have no match.
                raise UsageError(as_sentence(f"the row {label!r} of the other table cannot be used: {row.error}"))
        self.offered = self.shortlisted = self.candidates.shortlists(texts, context.workspace.settings.embedding)
        self.rows = list(map(self.row_for, self.rows, self.offered))

    def notes(self) -> list[str]:
        found = self.matches()
        line = f"With a match: {count(sum(map(bool, found)), 'row')}. With none: {found.count([]):,}."
        unasked = sum(row.guess is not None for row in self.rows)
        line += f" Of those, {unasked:,} had nothing to compare, and took no call." * bool(unasked)
        return [line, *super().notes()]
