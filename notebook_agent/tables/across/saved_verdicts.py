"""Saves people's matches with a batch's rows, and gives them back to an offline batch.

A verdict is one text: its place in time, whether its run has the label, its row, and each candidate after + or -.
Rows are named by fingerprints, so it holds no value that `redact` would have to replace.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from notebook_agent.definitions.schemas.matches import MATCHES
from notebook_agent.engine.labels import Label
from notebook_agent.tables import labelled_rows, labelling
from notebook_agent.tables.across import match_labels, verdicts
from notebook_agent.tables.across.matching import ShortlistMapper

_LOST_MATCH = "+gone"  # Stands for a chosen candidate that the table no longer has.


def by_row(mapper: ShortlistMapper, saved: Sequence[int]) -> dict[int, list[str]]:
    """Return the verdicts to save with each of these rows. The first also takes those of rows that took no call."""
    rows, candidates = (finder.fingerprints() for finder in mapper.finders)
    standing: list[verdicts.Verdict] = []
    covered = defaultdict[int, set[int]](set)
    for each in reversed(verdicts.of(mapper)):
        if not covered[each.at].issuperset(each.seen):
            covered[each.at].update(each.seen)
            standing.append(each)
    found: dict[int, list[str]] = {at: [] for at in saved}
    for order, each in enumerate(reversed(standing)):
        row = mapper.rows[each.at]
        said = [("+" if other in each.matches else "-") + candidates[other] for other in each.seen]
        said += [_LOST_MATCH] * each.has_lost_a_match
        text = " ".join([f"{order:06}", "run" if labelled_rows.has_label(row) else "row", rows[each.at], *said])
        if each.at in found or row.guess is not None or mapper.is_within_one_table:
            found[each.at if each.at in found else saved[0]].append(text)
    return found


def restore(mapper: ShortlistMapper) -> None:
    """Label the rows of an offline batch as the lines that they played were labelled."""
    played = (row.session.row for row in mapper.rows if row.session and row.session.row)
    if not (texts := sorted({text for case in played for text in case.match.verdicts})):
        return
    rows, candidates = ({name: at for at, name in enumerate(it.fingerprints())} for it in mapper.finders)
    for words in map(str.split, texts):
        said = {candidates[word[1:]]: word[0] == "+" for word in words[3:] if word[1:] in candidates}
        if not said or (at := rows.get(words[2])) is None:
            continue
        row, seen = mapper.rows[at], list(said)
        if words[1] == "run":
            given = match_labels.given(mapper, at, seen, [other for other in seen if said[other]], "", "code")
            labelling.keep(mapper, given)
        data = mapper.candidates.question(row, seen, mapper.has_key).data
        value = {MATCHES: [number for number, other in enumerate(seen, 1) if said[other]]}
        value[MATCHES] += [len(seen) + 1] * any(word[0] == "+" and word[1:] not in candidates for word in words[3:])
        run = row.session.id if row.session else None
        mapper.offline_labels.append(Label(mapper.name, None, mapper.key_columns, data, value, None, "", None, run))
