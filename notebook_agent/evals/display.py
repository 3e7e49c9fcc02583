"""Answers an analyst's questions about an evaluation, in order, as text or as HTML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from notebook_agent.base.values import as_text
from notebook_agent.base.wording import count, printable, shorten
from notebook_agent.evals.examples import FEWEST_ROWS
from notebook_agent.evals.findings import Findings, Pairing
from notebook_agent.evals.frames import answer_shown
from notebook_agent.evals.results import ACCURACY, Example, Measured
from notebook_agent.views import html

_ROWS_SHOWN = 5
_CELL_CHARS = 160


class Section(NamedTuple):
    title: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    tone: str = ""


def of_evaluation(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if warnings := list(_warnings(findings)):
        yield Section("", warnings, tone="warn")
    metric = results.metrics[0]
    if not (ranking := findings.ranking(metric)):
        return
    best, *others = ranking
    yield _scores(findings, ranking)
    if others:
        yield _chance(findings)
    yield _cost(findings)
    if others:
        first = next(name for name in results.variants if name in ranking)
        pairings = [findings.pairing(first, name, metric) for name in ranking if name != first]
        yield rows_that_got_worse(findings, next((each for each in pairings if each.worse), pairings[0]))
    else:
        yield _lowest_rows(findings, best, metric)
    if metric == ACCURACY:
        yield from _confusions(findings, best)


def _warnings(findings: Findings) -> Iterator[str]:
    results = findings.results
    for name, variant in results.variants.items():
        if unscored := max(results.unscored(name, metric) for metric in results.metrics):
            is_queued = any(each.status == "queued" for tries in variant.attempts.values() for each in tries)
            then = "Call .wait() to collect them" if is_queued else "Evaluate again to go on"
            yield f'"{name}" has no score yet for {count(unscored, "row")}, which the figures leave out. {then}.'
        if failed := variant.failed:
            errors = (each.error for row in failed for each in variant.attempts[row] if each.status == "failed")
            commonest = shorten(Counter(errors).most_common(1)[0][0], 300)
            yield f'"{name}" failed on {count(len(failed), "row")}. A failure counts as wrong: {commonest}'
    if len(results.examples) < FEWEST_ROWS:
        yield "One row is too few to tell how good the answers are."
    yield from results.notes


def _scores(findings: Findings, ranking: list[str]) -> Section:
    results, metric = findings.results, findings.results.metrics[0]
    top = findings.estimates[ranking[0], metric].mean
    leaders = [f'"{name}"' for name in ranking if findings.estimates[name, metric].mean == top]
    if len(results.variants) == 1:
        title, verdict = "How good is it?", f"{leaders[0]} has {metric} {findings.spelt(ranking[0], metric)}."
    else:
        title, verdict = (
            "Which is best?",
            f"{' and '.join(leaders)} {'share' if leaders[1:] else 'has'} the highest {metric}.",
        )
    rows = [
        [
            name,
            *(findings.spelt(name, each) for each in results.metrics),
            f"{len(results.variants[name].scores(metric)):,}",
        ]
        for name in ranking
    ]
    return Section(title, [f"{verdict} In brackets is the 95% interval."], ["variant", *results.metrics, "rows"], rows)


def _chance(findings: Findings) -> Section:
    sentences = []
    for metric in findings.results.metrics:
        ranking = findings.ranking(metric)
        pairings = (findings.pairing(other, ranking[0], metric) for other in ranking[1:])
        sentences += [each.sentence(findings.corrected_p(each)) for each in pairings]
    return Section("Could that be chance?", [*sentences, *filter(None, [findings.correction()])])


def _cost(findings: Findings) -> Section:
    def cells(variant: Measured) -> list[str]:
        rows, cost, seconds = len(variant.attempts) - len(variant.not_run), variant.cost, variant.seconds
        money = ["unknown"] * 2 if cost is None else [f"${cost:,.4f}", f"${cost / rows * 1000:,.2f}"]
        return [*money, "unknown" if seconds is None else f"{seconds / rows:,.2f}"]

    variants = findings.results.variants
    sentences = ["At list price, whether or not a reply was reused, and without any judge."]
    if models := dict.fromkeys(model for variant in variants.values() for model in variant.answered_by):
        sentences.append(f"Answered by {', '.join(models)}.")
    rows = [[name, *cells(variant)] for name, variant in variants.items()]
    return Section(
        "What does it cost?", [" ".join(sentences)], ["variant", "these rows", "1,000 rows", "seconds a row"], rows
    )


def rows_that_got_worse(findings: Findings, pairing: Pairing) -> Section:
    title, worse = "Which rows got worse?", pairing.worse
    said = f'"{pairing.second}" is worse than "{pairing.first}" in {count(len(worse), "row") if worse else "no row"}.'
    return _rows(findings, Section(title, [said]), worse, [pairing.first, pairing.second], pairing.metric)


def _lowest_rows(findings: Findings, variant: str, metric: str) -> Section:
    scores = findings.results.variants[variant].scores(metric)
    top = 1 if findings.results.is_share(metric) else max(scores.values())
    lowest = sorted((row for row in scores if scores[row] < top), key=scores.__getitem__)
    said = f"{count(len(lowest), 'row')} of {len(scores):,} fell short in {metric}."
    return _rows(findings, Section("Which rows went wrong?", [said]), lowest, [variant], metric)


def _rows(findings: Findings, section: Section, rows: list[str], variants: list[str], metric: str) -> Section:
    has_labels = any(findings.examples[row].truth is not None for row in rows)
    sides = [(findings.results.variants[name], findings.results.variants[name].scores(metric)) for name in variants]
    is_plain = findings.results.is_share(metric)

    def cells(example: Example) -> list[str]:
        given = [
            _cell(answer_shown(side.attempts[example.id])) + ("" if is_plain else f" ({scores[example.id]:,.3g})")
            for side, scores in sides
        ]
        return [example.name, _cell(_gist(example)), *[_cell(example.truth)] * has_labels, *given]

    more = [f"These are the first {_ROWS_SHOWN}."] if len(rows) > _ROWS_SHOWN else []
    return section._replace(
        sentences=[" ".join([*section.sentences, *more])],
        header=["", "input", *["truth"] * has_labels, *variants],
        rows=[cells(findings.examples[row]) for row in rows[:_ROWS_SHOWN]],
    )


def _gist(example: Example) -> Any:
    """Return the example's longest text, which is most often what the model was asked about, or else all its data."""
    return max((value for value in example.data.values() if isinstance(value, str)), key=len, default=example.data)


def _cell(value: Any) -> str:
    return "" if value is None else shorten(" ".join(as_text(value).split()), _CELL_CHARS)


def _confusions(findings: Findings, variant: str) -> Iterator[Section]:
    if found := findings.confusions(variant):
        rows = [[_cell(each.truth), _cell(each.answer), f"{each.rows:,}"] for each in found[:_ROWS_SHOWN]]
        said = f'The commonest mistakes of "{variant}".'
        yield Section("Which labels are confused?", [said], ["truth", "answer", "rows"], rows)


def as_text_lines(sections: Sequence[Section]) -> str:
    blocks = []
    for section in sections:
        table = [section.header, *section.rows] if section.rows else []
        widths = [max(len(row[n]) for row in table) for n in range(len(section.header))] if table else []
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        blocks.append("\n".join([*filter(None, [section.title]), *(f"  {it}" for it in (*section.sentences, *lines))]))
    return printable("\n".join(blocks))


def as_html(sections: Sequence[Section]) -> html.Markup:
    parts: list[object] = []
    for section in sections:
        parts += [html.heading(section.title)] if section.title else []
        parts += [html.note(it, section.tone) if section.tone else html.tag("div", it) for it in section.sentences]
        parts += [html.table(section.header, section.rows)] if section.rows else []
    return html.page(*parts)
