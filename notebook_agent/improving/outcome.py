"""What a search found, and how it is said and drawn."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from notebook_agent.base.wording import dollars
from notebook_agent.evals.display import Section
from notebook_agent.evals.findings import Findings
from notebook_agent.evals.results import Results
from notebook_agent.evals.statistics import SIGNIFICANT
from notebook_agent.improving.problem import AFTER, BEFORE

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Point(NamedTuple):
    """A prompt's score on the ranking rows, and what the search had cost by then at list price."""

    cost: float
    score: float


@dataclass
class Outcome:
    prompts: dict[str, str]  # BEFORE, and AFTER if the search had a winner.
    results: Results  # On the held-out rows.
    curve: list[Point]
    cost: float
    remark: str  # How the search went.
    asked: str  # A digest of `max_cost` and the teacher.

    @cached_property
    def findings(self) -> Findings:
        return Findings(self.results)

    @property
    def is_better(self) -> bool:
        if AFTER not in self.prompts:
            return False
        gain = self.findings.pairing(BEFORE, AFTER, self.results.metrics[0])
        return gain.difference.mean > 0 and self.findings.corrected_p(gain) < SIGNIFICANT

    @property
    def verdict(self) -> str:
        if self.is_better:
            return "It found a better prompt."
        if AFTER in self.prompts:
            return "It found no better prompt. Its best one showed no gain beyond chance on the held-out rows."
        return "It found no better prompt. None beat yours during the search."

    def sections(self) -> list[Section]:
        findings, metrics, rows = self.findings, self.results.metrics, len(self.results.examples)
        gains = [findings.pairing(BEFORE, AFTER, metric) for metric in metrics if AFTER in self.prompts]
        sentences = [findings.sentence(gain) for gain in gains]
        scores = [[name, *(findings.spelt(name, metric) for metric in metrics)] for name in self.prompts]
        costs = [f"The search and the judgement cost {dollars(self.cost)}. {self.remark}"]
        for name, variant in self.results.variants.items():
            if variant.cost is not None:
                costs.append(f'"{name}" costs {dollars(1000 * variant.cost / rows)} for 1,000 rows.')
        return [
            Section("", [self.verdict], tone="good" if self.is_better else "warn"),
            Section(f"On {rows:,} rows that the search never saw", sentences, ["prompt", *metrics], scores),
            Section("What did it cost?", [*costs, *self.results.notes]),
        ]

    def figure(self) -> Figure:
        from matplotlib.figure import Figure
        from matplotlib.ticker import PercentFormatter

        metric = self.results.metrics[0]
        costs, scores = zip(*self.curve, strict=True)
        drawn = Figure(figsize=(6.5, 3), layout="constrained")
        axes = drawn.subplots()
        best = list(accumulate(scores, max))
        axes.step([*costs, max(self.cost, costs[-1])], [*best, best[-1]], where="post", label="best so far")
        axes.plot(costs, scores, "o", color="grey", label="a prompt")
        axes.set_title("During the search, on its own rows", loc="left", fontsize="medium")
        axes.set_xlabel("dollars spent")
        axes.set_ylabel(metric, parse_math=False)
        axes.set_xlim(left=0)
        axes.spines[["top", "right"]].set_visible(False)
        if self.results.is_share(metric):
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(frameon=False)
        return drawn
