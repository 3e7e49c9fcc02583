"""Answers an analyst's questions about an evaluation, in order, as text or as HTML."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from notebook_agent.base.values import as_text
from notebook_agent.base.wording import count, printable, shorten
from notebook_agent.evals.examples import FEWEST_ROWS, LOGGED_OUTPUT
from notebook_agent.evals.findings import Findings, MarginAnswer, Pairing
from notebook_agent.evals.frames import answer_shown
from notebook_agent.evals.results import ACCURACY, RECALL, SAME_TOOLS, Attempt, Example, Measured, reason_of
from notebook_agent.evals.statistics import SIGNIFICANT
from notebook_agent.views import html
from notebook_agent.views.titles import title_of

_ROWS_SHOWN = 5
_ROWS_A_PAGE = 25
_MOST_ROWS_PAGED = 205  # They are saved in the notebook. A comparison of two variants has no such limit.
_CELL_CHARS, _HEADER_CHARS = 160, 28


class Section(NamedTuple):
    title: str
    sentences: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    tone: str = ""
    more_rows: Sequence[Sequence[str]] = ()  # Only HTML has these, folded into pages.


def of_evaluation(findings: Findings) -> Iterator[Section]:
    results = findings.results
    if warnings := [*unfinished(findings, results.variants), *_warnings(findings)]:
        yield Section("", warnings, tone="warn")
    metric = results.metrics[0]
    if not (ranking := findings.ranking(metric)):
        return
    best, *others = ranking
    yield _scores(findings, ranking)
    if others and results.is_finished(metric):
        yield _chance(findings)
    yield _cost(findings)
    if others:
        first = next(name for name in results.variants if name in ranking)
        pairings = [findings.pairing(first, name, it) for it in results.metrics for name in ranking if name != first]
        yield rows_that_got_worse(findings, next((each for each in pairings if each.worse), pairings[0]))
    else:
        yield _lowest_rows(findings, best, metric)
    if metric == ACCURACY and not results.variants[best].weights(RECALL):  # Candidates' numbers are no labels.
        yield from _confusions(findings, best)


def of_comparison(findings: Findings, pairing: Pairing, answer: MarginAnswer | None) -> list[Section]:
    sections = []
    if warnings := list(unfinished(findings, (pairing.first, pairing.second))):
        sections.append(Section("", warnings, tone="warn"))
    if answer:
        sections.append(Section(answer.question, [answer.sentence]))
    sentences = [findings.sentence(pairing), *filter(None, [findings.correction()])]
    worse = rows_that_got_worse(findings, pairing, most=len(pairing.worse))
    return [*sections, Section("Could it be chance?", sentences), worse]


def unfinished(findings: Findings, variants: Iterable[str]) -> Iterator[str]:
    """Yield a warning for each of these variants that has rows left to score, with the commonest cause."""
    results = findings.results
    for name in variants:
        if unscored := max(results.unscored(name, metric) for metric in results.metrics):
            left = [each for tries in results.variants[name].attempts.values() for each in tries if not each.has_run]
            is_queued = any(each.status == "queued" for each in left)
            then = "Call .wait() to collect them" if is_queued else "Evaluate again to go on"
            cause = _commonest(each.error for each in left if each.error)
            said = f'"{name}" has no score yet for {count(unscored, "row")}, which the figures leave out. {then}.'
            yield f"{said} What stopped them: {cause}" if cause else said


def _commonest(errors: Iterable[str]) -> str:
    return next((shorten(error, 300) for error, _ in Counter(errors).most_common(1)), "")


def _warnings(findings: Findings) -> Iterator[str]:
    results = findings.results
    for name, variant in results.variants.items():
        if failed := variant.failed:
            errors = (each.error for row in failed for each in variant.attempts[row] if each.status == "failed")
            yield f'"{name}" failed on {count(len(failed), "row")}. A failure counts as wrong: {_commonest(errors)}'
        completed = (each for tries in variant.attempts.values() for each in tries if each.status == "completed")
        if other_call := _commonest(each.error for each in completed if each.error):
            yield f'"{name}" made a call that its trace does not have, which counts as wrong: {other_call}'
    if len(results.examples) < FEWEST_ROWS:
        yield "One row is too few to tell how good the answers are."
    yield from results.notes


def _scores(findings: Findings, ranking: list[str]) -> Section:
    results, metric = findings.results, findings.results.metrics[0]
    shared = len(findings.shared_rows[ranking[0], metric])
    if len(results.variants) == 1:
        title, verdict = "How good is it?", f'"{ranking[0]}" has {metric} {findings.spelt(ranking[0], metric)}.'
    else:
        title, verdict = "Which is best?", _winner(findings, ranking, shared)
    # Until it is finished, the order would name a winner too.
    names = ranking if results.is_finished(metric) else [name for name in results.variants if name in ranking]
    rows = [[name, *(findings.spelt(name, each) for each in results.metrics), f"{shared:,}"] for name in names]
    return Section(title, [f"{verdict} In brackets is the 95% interval."], ["variant", *results.metrics, "rows"], rows)


def _winner(findings: Findings, ranking: list[str], shared: int) -> str:
    metric = findings.results.metrics[0]
    if not findings.results.is_finished(metric):
        return f"That cannot be told until every row has run. So far, these share {count(shared, 'row')}."
    top = findings.estimates[ranking[0], metric].mean
    leaders = [f'"{name}"' for name in ranking if findings.estimates[name, metric].mean == top]
    if leaders[1:]:
        return f"{' and '.join(leaders)} share the highest {metric}."
    is_clear = all(findings.corrected_p(findings.pairing(it, ranking[0], metric)) < SIGNIFICANT for it in ranking[1:])
    doubt = "" if is_clear else f", but on {count(shared, 'row')} its lead could be chance"
    return f"{leaders[0]} has the highest {metric}{doubt}."


def _chance(findings: Findings) -> Section:
    sentences = []
    for metric in findings.results.metrics:
        ranking = findings.ranking(metric)
        pairings = (findings.pairing(other, ranking[0], metric) for other in ranking[1:])
        sentences += [findings.sentence(each) for each in pairings]
    return Section("Could that be chance?", [*sentences, *filter(None, [findings.correction()])])


def _cost(findings: Findings) -> Section:
    def cells(variant: Measured) -> list[str]:
        rows, cost, seconds = len(variant.attempts) - len(variant.not_run), variant.cost, variant.seconds
        money = ["unknown"] * 2 if cost is None else [f"${cost:,.4f}", f"${cost / rows * 1000:,.2f}"]
        judges = ["unknown" if it is None else f"${it:,.4f}" for it in map(variant.judge_cost, judged)]
        return [*money, "unknown" if seconds is None else f"{seconds / rows:,.2f}", *judges]

    variants, judged = findings.results.variants, findings.results.judged_metrics
    sentences = ["At list price, whether or not a reply was reused."]
    sentences += ["What a judge cost for these rows comes on top."] if judged else []
    if models := dict.fromkeys(model for variant in variants.values() for model in variant.answered_by):
        sentences.append(f"Answered by {', '.join(models)}.")
    rows = [[name, *cells(variant)] for name, variant in variants.items()]
    header = ["variant", "these rows", "1,000 rows", "seconds a row", *(f'judge "{metric}"' for metric in judged)]
    return Section("What does it cost?", [" ".join(sentences)], header, rows)


def rows_that_got_worse(findings: Findings, pairing: Pairing, most: int = _MOST_ROWS_PAGED) -> Section:
    title, worse = "Which rows got worse?", pairing.worse
    rows = count(len(worse), "row") if worse else "no row"
    by = "" if pairing.metric == findings.results.metrics[0] else f", by {pairing.metric}"
    said = f'"{pairing.second}" is worse than "{pairing.first}" in {rows}{by}.'
    return _rows(findings, Section(title, [said]), worse, [pairing.first, pairing.second], pairing.metric, most)


def _lowest_rows(findings: Findings, variant: str, metric: str) -> Section:
    scores = findings.results.variants[variant].scores(metric)
    top = 1 if findings.results.is_share(metric) else max(scores.values())
    lowest = sorted((row for row in scores if scores[row] < top), key=scores.__getitem__)
    said = f"{count(len(lowest), 'row')} of {len(scores):,} fell short in {metric}."
    return _rows(findings, Section("Which rows went wrong?", [said]), lowest, [variant], metric, _MOST_ROWS_PAGED)


def _rows(
    findings: Findings, section: Section, rows: list[str], variants: list[str], metric: str, most: int
) -> Section:
    is_of_words = SAME_TOOLS in findings.results.metrics and metric != SAME_TOOLS  # A trace's answer is its calls.

    def truth_of(example: Example) -> object:
        return example.data.get(LOGGED_OUTPUT) if is_of_words else example.named(example.truth)

    def answer_of(example: Example, tries: Sequence[Attempt]) -> object:
        return example.named(answer_shown([replace(it, answer=it.output) for it in tries] if is_of_words else tries))

    has_labels = any(truth_of(findings.examples[row]) is not None for row in rows)
    sides = [(findings.results.variants[name], findings.results.variants[name].scores(metric)) for name in variants]
    is_plain = findings.results.is_share(metric)
    last, _ = sides[-1]  # The one that did badly.
    has_reasons = any(reason_of(last.attempts[row], metric) for row in rows)

    def cells(example: Example) -> list[str]:
        given = [
            _cell(answer_of(example, side.attempts[example.id])) + ("" if is_plain else f" ({scores[example.id]:,.3g})")
            for side, scores in sides
        ]
        title = title_of(example.data, findings.results.pipeline, last.attempts[example.id][0].data)
        reason = [_cell(reason_of(last.attempts[example.id], metric))] if has_reasons else []
        return [example.name, title, *[_cell(truth_of(example))] * has_labels, *given, *reason]

    more = [f"These are the first {_ROWS_SHOWN}."] if len(rows) > _ROWS_SHOWN else []
    more += ["ev.compare(…) has them all." if variants[1:] else "ev.frame has them all."] if len(rows) > most else []
    listed = [cells(findings.examples[row]) for row in rows[:most]]
    return section._replace(
        sentences=[" ".join([*section.sentences, *more])],
        header=["", "input", *["truth"] * has_labels, *variants, *["the judge's reason"] * has_reasons],
        rows=listed[:_ROWS_SHOWN],
        more_rows=listed[_ROWS_SHOWN:],
    )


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
        parts += [_table(section.header, section.rows)] if section.rows else []
        parts += _pages(section)
    return html.page(*parts)


def _pages(section: Section) -> Iterator[html.Markup]:
    """Yield the further rows as pages that open on a click, so that they need no kernel."""
    for start in range(0, len(section.more_rows), _ROWS_A_PAGE):
        page, before = section.more_rows[start : start + _ROWS_A_PAGE], len(section.rows) + start
        name = f"Rows {before + 1:,} to {before + len(page):,}" if page[1:] else "The last row"
        yield html.fold([name], _table(section.header, page))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> html.Markup:
    """Return a table in which a variant's long name does not push the next column out of sight."""
    return html.table([textwrap.fill(name, _HEADER_CHARS) for name in header], rows)
