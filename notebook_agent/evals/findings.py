"""What the scores say: each variant's estimate, and how each pair differs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

from notebook_agent.base.values import clean, dumps
from notebook_agent.evals import statistics
from notebook_agent.evals.results import ACCURACY, Example, Measured, Results, spelt
from notebook_agent.evals.statistics import SIGNIFICANT, Interval


class Pairing(NamedTuple):
    """Two variants on the rows that both have a score for."""

    first: str
    second: str
    metric: str
    is_share: bool
    rows: int
    difference: Interval  # The second less the first.
    p_value: float
    better: list[str]  # The ids of the rows in which the second is better.
    worse: list[str]

    def amount(self, change: float) -> str:
        """Spell the size of a change in this metric."""
        return f"{change * 100:g} point{'s' * (change != 0.01)}" if self.is_share else f"{change:g}"


def estimate_of(variant: Measured, metric: str, rows: Sequence[str], top: float | None = None) -> Interval:
    """Return the variant's score on these rows, with its interval."""
    scores, weights = variant.scores(metric), variant.weights(metric)
    if weights:
        return statistics.share_of_pairs([scores[row] for row in rows], [weights[row] for row in rows])
    return statistics.estimate([scores[row] for row in rows], top=top)


def _values(variant: Measured, metric: str, rows: Sequence[str]) -> list[float]:
    """Return a value for each of these rows, whose mean is the variant's score on them."""
    scores, weights = variant.scores(metric), variant.weights(metric)
    values = [scores[row] for row in rows]
    return statistics.as_row_scores(values, [weights[row] for row in rows]) if weights else values


def pair(first: tuple[str, Measured], second: tuple[str, Measured], metric: str) -> Pairing:
    before, after = first[1].scores(metric), second[1].scores(metric)
    rows = [row for row in after if row in before]
    a, b = [before[row] for row in rows], [after[row] for row in rows]
    return Pairing(
        first=first[0],
        second=second[0],
        metric=metric,
        is_share=first[1].is_share(metric) and second[1].is_share(metric),
        rows=len(rows),
        difference=statistics.difference(_values(first[1], metric, rows), _values(second[1], metric, rows)),
        p_value=statistics.p_value(a, b),
        better=[row for row in rows if after[row] > before[row]],
        worse=[row for row in rows if after[row] < before[row]],
    )


class MarginAnswer(NamedTuple):
    """Whether the second of two variants is no more than a margin worse than the first."""

    question: str
    is_within: bool | None  # None if it cannot be told yet.
    rows_needed: int | None
    sentence: str


class Confusion(NamedTuple):
    truth: Any
    answer: Any
    rows: int


class Findings:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.examples: dict[str, Example] = {example.id: example for example in results.examples}
        self._pairings: dict[tuple[str, str, str], Pairing] = {}

    @cached_property
    def shared_rows(self) -> dict[tuple[str, str], list[str]]:
        """Return the scored rows by variant and metric, and only those that the variants share.

        Other rows may be easier or harder. A variant that has no score at all takes no row from the others.
        """
        found: dict[tuple[str, str], list[str]] = {}
        for metric in self.results.metrics:
            scores = {name: variant.scores(metric) for name, variant in self.results.variants.items()}
            rows = [row for row in self.examples if all(row in each for each in scores.values() if each)]
            found |= {(name, metric): rows if each else [] for name, each in scores.items()}
        return found

    @cached_property
    def estimates(self) -> dict[tuple[str, str], Interval]:
        """Return the mean of the shared scores and its interval, by variant and metric."""
        results = self.results
        return {
            (name, metric): estimate_of(
                variant,
                metric,
                self.shared_rows[name, metric],
                1 if results.is_share(metric) else results.tops.get(metric),
            )
            for name, variant in results.variants.items()
            for metric in results.metrics
        }

    def spelt(self, variant: str, metric: str) -> str:
        mean, low, high = (spelt(it, self.results.is_share(metric)) for it in self.estimates[variant, metric])
        return f"{mean} ({low} to {high})" if self.shared_rows[variant, metric] else "no score yet"

    def ranking(self, metric: str) -> list[str]:
        """Return the variants that have a score, the best first.

        Of two that tie, the one that was given first leads.
        """
        scored = (name for name in self.results.variants if self.shared_rows[name, metric])
        return sorted(scored, key=lambda name: -self.estimates[name, metric].mean)

    def within(self, pairing: Pairing, margin: float) -> MarginAnswer:
        question = f'Is "{pairing.second}" at most {pairing.amount(margin)} worse than "{pairing.first}"?'
        if not self.results.is_finished(pairing.metric, (pairing.first, pairing.second)):
            return MarginAnswer(question, None, None, "That cannot be told until every row has run.")
        before, after = (self.results.variants[name] for name in (pairing.first, pairing.second))
        scored = list(after.scores(pairing.metric))
        changes = statistics.Sample.of_changes(*(_values(it, pairing.metric, scored) for it in (before, after)))
        is_within = statistics.is_within(changes, margin)
        if is_within is not None:
            said = "Yes. The whole 95% interval is within" if is_within else "No. The whole 95% interval is beyond"
            return MarginAnswer(question, is_within, None, f"{said} that margin.")
        rows = statistics.rows_to_tell(changes, margin)
        needed = f"about {rows:,}" if rows else f"over {statistics.MOST_ROWS_FORECAST:,}"
        said = f"{pairing.rows:,} rows cannot tell. If more were like these, it would take {needed} rows in all."
        return MarginAnswer(question, None, rows, said)

    def pairing(self, first: str, second: str, metric: str) -> Pairing:
        if (key := (first, second, metric)) not in self._pairings:
            variants = self.results.variants
            self._pairings[key] = pair((first, variants[first]), (second, variants[second]), metric)
        return self._pairings[key]

    @cached_property
    def corrected(self) -> dict[tuple[frozenset[str], str], float]:
        """Return the p-value of each pair of variants on each metric, after Holm's correction over them all.

        The best was picked from all, so all were compared.
        """
        variants, metrics = self.results.variants, self.results.metrics
        tests = [(a, b, metric) for metric in metrics for a, b in combinations(variants, 2)]
        p_values = statistics.holm([self.pairing(*test).p_value for test in tests])
        return {(frozenset((a, b)), metric): p for (a, b, metric), p in zip(tests, p_values, strict=True)}

    def corrected_p(self, pairing: Pairing) -> float:
        return self.corrected[frozenset((pairing.first, pairing.second)), pairing.metric]

    def sentence(self, pairing: Pairing) -> str:
        """Say how the two differ, and whether that could be chance."""
        both = f'"{pairing.second}" and "{pairing.first}"'
        if not pairing.rows:
            return f"{both} have no scored row in common."
        if not (pairing.better or pairing.worse):
            return f"{both} have the same {pairing.metric} in each of {pairing.rows:,} rows."
        p = self.corrected_p(pairing)
        mean, low, high = (f"{it * 100:+.1f}" if pairing.is_share else f"{it:+,.3g}" for it in pairing.difference)
        return (
            f'"{pairing.second}" against "{pairing.first}": {pairing.metric} {mean}{" points" * pairing.is_share} '
            f"({low} to {high}), better in {len(pairing.better):,} of {pairing.rows:,} rows "
            f"and worse in {len(pairing.worse):,}. "
            f"That {'is unlikely to be' if p < SIGNIFICANT else 'could be'} chance "
            f"({'p < 0.001' if p < 0.001 else f'p = {p:.2g}'})."
        )

    def correction(self) -> str:
        n = len(self.corrected)
        return f"Each p is corrected for {n} comparisons, by Holm's method. The intervals are not." if n > 1 else ""

    def confusions(self, variant: str) -> list[Confusion]:
        """Return each pair of a label and a wrong answer, the commonest first.

        A row with repeats counts once for each wrong answer that it got.
        """
        kind = self.results.variants[variant].types.answer
        found: Counter[str] = Counter()
        pairs: dict[str, tuple[Any, Any]] = {}
        for row, tries in self.results.variants[variant].attempts.items():
            if (truth := self.examples[row].truth) is not None:
                given = (it.answer for it in tries if it.status == "completed" and not it.scores.get(ACCURACY))
                named = self.examples[row].named
                mistakes = [(named(truth), named(it)) for it in given]
                wrong = {dumps([kind.canonical(clean(side)) for side in pair]): pair for pair in mistakes}
                found.update(wrong.keys())
                pairs |= wrong
        return [Confusion(*pairs[key], rows) for key, rows in found.most_common()]
