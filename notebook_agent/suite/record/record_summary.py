"""What `record` found, in a screenful however many cases there are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from notebook_agent.base.values import MISSING, preview
from notebook_agent.base.wording import clip, count, shorten
from notebook_agent.engine.event_fields import Meter
from notebook_agent.suite.record.new_files import Difference, Renewal

_MOST_FIELDS, _MOST_CAUSES, _MOST_DRIFTS, _MOST_NAMES, _VALUE_WIDTH = 10, 5, 4, 8, 70


def names(cases: Sequence[str]) -> str:
    more = len(cases) - _MOST_NAMES
    return ", ".join(cases[:_MOST_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def headline(name: str, renewals: list[Renewal], meters: list[Meter]) -> str:
    changed = sum(each.is_changed for each in renewals)
    failed = sum(bool(each.failure) for each in renewals)
    tally = f"{changed:,} changed, {len(renewals) - changed - failed:,} the same, {failed:,} failed"
    return f"[record] {name}: {count(len(renewals), 'case')}: {tally}. {spending(meters)}"


def spending(meters: list[Meter]) -> str:
    paid, reused = [meter for meter in meters if meter.is_paid], sum(meter.reused for meter in meters)
    costs = [meter.cost for meter in paid if meter.cost is not None]
    cost = f"${sum(costs):,.4f}" if len(costs) == len(paid) else "cost unknown"
    again = f"; {count(reused, 'reply', 'replies')} reused from the last record" if reused else ""
    return f"{count(len(paid), 'model call')}, {cost}{again}."


def by_field(renewals: list[Renewal]) -> Iterator[str]:
    """Yield a line for each field that changed, with how many cases it changed in and an example.

    The replies and the route come first. The other expectations only follow from them.
    """
    fields: dict[str, dict[str, Difference]] = defaultdict(dict)
    for renewal in renewals:
        for difference in renewal.differences:
            fields[difference.field].setdefault(renewal.case.name, difference)
    ordered = sorted(fields, key=lambda field: "expect.data" in field or "expect.calls" in field)
    for field in ordered[:_MOST_FIELDS]:
        case, example = next(iter(fields[field].items()))
        yield f"  {_line(field)}: {count(len(fields[field]), 'case')}, as in {case}: {_change(example)}"
    if rest := ordered[_MOST_FIELDS:]:
        yield f"  and {count(len(rest), 'more field')}: {_line(names(rest))}"


def _change(difference: Difference) -> str:
    old, new = _text(difference.old), _text(difference.new)
    common = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    if common > _VALUE_WIDTH // 2:
        old, new = (f"…{text[common - 20 :]}" for text in (old, new))
    return " → ".join(clip(text, _VALUE_WIDTH) for text in (old, new))


def _text(value: Any) -> str:
    return "nothing" if value is MISSING else " ".join(preview(value).splitlines())


def _line(text: str) -> str:
    return shorten(" ".join(text.splitlines()), 400)


def drifts(causes: list[str]) -> Iterator[str]:
    yield from (f"  contract: {_line(cause)}" for cause in causes[:_MOST_DRIFTS])
    if len(causes) > _MOST_DRIFTS:
        yield f"  contract: and {count(len(causes) - _MOST_DRIFTS, 'more change')}, which `test` lists"


def failures(renewals: list[Renewal]) -> Iterator[str]:
    causes: dict[str, list[str]] = defaultdict(list)
    for renewal in renewals:
        if renewal.failure:
            causes[renewal.failure].append(renewal.case.name)
    listed = list(causes.items())
    for cause, cases in listed[:_MOST_CAUSES]:
        yield f"FAILED {names(cases)}: {_line(cause)}"
    if rest := [case for _, cases in listed[_MOST_CAUSES:] for case in cases]:
        yield f"FAILED {names(rest)}. To see why, record one with --scenario."
