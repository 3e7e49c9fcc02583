"""Many cases that fail, or warn, for one reason become one cause."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from notebook_agent.base.wording import count, shorten
from notebook_agent.runtime.offline.misses import MARKERS, PIN, Miss
from notebook_agent.suite.replay.verdict import Verdict

_VALUE = re.compile(r"""(?<!step )"(?:[^"\\]|\\.)*"|\b\d+(?:\.\d+)?\b""")
_MOST_NAMED = 5
_MOST_CHANGES = 20


class Cause(NamedTuple):
    topic: str
    example: Miss
    verdicts: list[Verdict]  # The first has the example.

    def tally(self) -> str:
        return count(len(self.verdicts), "row" if all(verdict.is_row for verdict in self.verdicts) else "case")

    def others(self) -> str:
        """The files of the cases beside the example. Rows are too many to name."""
        labels = [verdict.label or verdict.case for verdict in self.verdicts[1:] if not verdict.is_row]
        more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
        return ", ".join(labels[:_MOST_NAMED]) + more


def of_failures(verdicts: list[Verdict]) -> list[Cause]:
    """Return the failures grouped by cause.

    A difference from the contract comes first, since it explains the others.
    """
    found = _grouped((verdict, miss) for verdict in verdicts for miss in verdict.misses if miss.kind != "unpinned")
    return sorted(found, key=lambda cause: cause.example.kind != "contract")


def of_warnings(verdicts: list[Verdict]) -> list[Cause]:
    """Return the warnings grouped by cause, without those that --strict has made failures."""
    quiet = (verdict for verdict in verdicts if not any(miss.kind == "strict" for miss in verdict.misses))
    return _grouped((verdict, Miss(warning)) for verdict in quiet for warning in verdict.warnings)


def _grouped(found: Iterable[tuple[Verdict, Miss]]) -> list[Cause]:
    named = [(verdict, miss, _topic(verdict, miss)) for verdict, miss in found]
    seen = Counter(topic for _, _, topic in named)
    causes: dict[str, Cause] = {}
    for verdict, miss, topic in named:
        if verdict.is_row and seen[topic] < 3 and not miss.topic:  # It quotes the values of its own row.
            topic = _VALUE.sub("…", topic)
        cause = causes.setdefault(topic, Cause(topic, miss, []))
        if not cause.verdicts or cause.verdicts[-1] is not verdict:
            cause.verdicts.append(verdict)
    return list(causes.values())


def _topic(verdict: Verdict, miss: Miss) -> str:
    if miss.topic or miss.kind in MARKERS or not verdict.label:
        return miss.topic or miss.cause
    return miss.cause.replace(f"{verdict.label}: ", "").replace(verdict.label, "…").partition("\n")[0]


def changes(accepted: list[Verdict]) -> list[str]:
    """What an update is about to accept."""
    lines = []
    for name in dict.fromkeys(verdict.name for verdict in accepted):
        found = of_failures([verdict for verdict in accepted if verdict.name == name])
        for cause in found[:_MOST_CHANGES]:
            case, example = cause.verdicts[0].case, shorten(cause.example.cause, 300).replace("\n", " ")
            if len(cause.verdicts) == 1:
                lines.append(f"  {name} {case}: {example}")
            else:
                instance = f". For example {case}: {example}" if example != cause.topic else ""
                lines.append(f"  {name}, {cause.tally()}: {cause.topic}{instance}")
        if len(found) > _MOST_CHANGES:
            lines.append(f"  {name}: … and {count(len(found) - _MOST_CHANGES, 'more change')}")
    return (
        ["[update] From now on, these differences are expected:", *lines]
        if lines
        else ["[update] No expectation changes."]
    )


def next_steps(verdicts: list[Verdict], program: str) -> list[str]:
    """For each pipeline or agent, the command that mends its failures if the change was meant."""
    lines = []
    for name in dict.fromkeys(verdict.name for verdict in verdicts):
        misses = [miss for verdict in verdicts if verdict.name == name for miss in verdict.misses]
        best = max(filter(None, (miss.remedy for miss in misses)), default=None)
        would_refuse = best == PIN and any(miss.kind in ("error", "expectation") for miss in misses)
        if best and not would_refuse:
            lines.append(f"If the change is intended, run: {program} {best.line(name)}")
    return lines
