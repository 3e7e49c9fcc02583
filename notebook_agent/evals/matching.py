"""Evaluates a matching skill: a batch's rows with their shortlists, and precision and recall over the pairs."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import pandas as pd

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, digest, untyped
from notebook_agent.base.wording import as_sentence, suggest
from notebook_agent.definitions.schemas.matches import CANDIDATES
from notebook_agent.errors import UsageError
from notebook_agent.evals.results import ACCURACY, PRECISION, RECALL, Attempt
from notebook_agent.tables import truth
from notebook_agent.tables.across import verdicts
from notebook_agent.tables.across.match_labels import IndexLabels
from notebook_agent.tables.across.matching import ShortlistMapper

_LABELS = "true_matches"


def table_of(batch: ShortlistMapper, given: Any) -> tuple[pd.DataFrame, str, list[list[Any]]]:
    """Return the batch's rows as the model is asked them, their column of labels, and their candidates' index labels.

    A label lists the numbers of the true matches. One that is no candidate is listed as text, so it is never found.
    """
    if given is batch:
        name, shortlists, true = _LABELS, batch.offered, _from_labels(batch)
    elif isinstance(given, str):
        name, shortlists = str(truth.column_of(batch.table, given)), batch.shortlisted
        true = _from_column(batch, name)
    else:
        raise UsageError("the truth of a match is the name of a column, or the same batch for its labels.")
    hidden = {it for row in batch.rows[:1] for it, column in row.sources.items() if column == name}
    records: list[Data] = []
    for at, matches in true.items():
        listed = shortlists[at]
        data = batch.candidates.question(batch.rows[at], listed, batch.has_key).data
        if batch.is_within_one_table:  # Its candidates have the truth's column too.
            data[CANDIDATES] = [_without(each, hidden) for each in data[CANDIDATES]]
        missed = [f"not shortlisted: {batch.candidates.labels[each]}" for each in matches if each not in listed]
        records.append(_without(data, hidden) | {name: [n for n, it in enumerate(listed, 1) if it in matches] + missed})
    index_labels = [[batch.candidates.labels[each] for each in shortlists[at]] for at in true]
    return pd.DataFrame(records, index=batch.table.index[list(true)], dtype=object), name, index_labels


def _without(data: Data, hidden: set[str]) -> Data:
    return {name: value for name, value in data.items() if name not in hidden}


def _from_labels(batch: ShortlistMapper) -> dict[int, list[int]]:
    lapsed = set(verdicts.lapsed(batch, batch.matches()))
    found = {at: each.matches for at, each in sorted(verdicts.latest(batch).items()) if at not in lapsed}
    if not found:
        cause = "truth: nobody has confirmed or corrected any row of that batch."
        raise UsageError(cause, next_step="Label some with batch.label(), or in batch.review().")
    if not batch.is_within_one_table:
        return found
    is_same, listed = verdicts.on_pairs(batch), batch.shortlisted
    return {  # A pair that was left to its other row is not this row's to find.
        at: [
            other
            for other in dict.fromkeys([*batch.offered[at], *matches])
            if is_same.get((min(at, other), max(at, other)))
            and (other in batch.offered[at] or not (other in listed[at] or at in listed[other]))
        ]
        for at, matches in found.items()
    }


def _from_column(batch: ShortlistMapper, column: str) -> dict[int, list[int]]:
    """An empty cell is a row with no match. In `dedupe`, rows with equal cells are the same."""
    if column not in batch.table.columns:
        hint = suggest(column, map(str, batch.table.columns))
        raise UsageError(f'truth: the input has no column "{column}".', next_step=hint)
    cells = truth.labels(batch.table, column, None, [batch.pipeline])
    if batch.is_within_one_table and not any(isinstance(cell, list) for cell in cells):
        groups: dict[str, list[int]] = defaultdict(list)
        for at, cell in enumerate(cells):
            groups[str(at) if cell is None else digest(untyped(cell))].append(at)
        return dict(sorted((at, [it for it in group if it != at]) for group in groups.values() for at in group))
    index, found = IndexLabels(batch), {}
    for at, cell in enumerate(cells):
        try:
            found[at] = [] if cell is None else index.positions(cell)
        except Unfit as error:
            raise UsageError(as_sentence(f"truth: in the row {batch.table.index[at]}, {error}")) from None
    return found


def score(attempt: Attempt, true: list[Any]) -> None:
    """Score a row's matches. One that failed has found none, and is wrong."""
    said = set(attempt.answer or ())
    right = len(said.intersection(true))
    has_completed = attempt.status == "completed"
    attempt.scores[ACCURACY] = has_completed and said == set(true)
    for metric, pairs in ((PRECISION, len(said)), (RECALL, len(set(true)))):
        attempt.scores[metric], attempt.pairs[metric] = right / pairs if pairs else float(has_completed), pairs
