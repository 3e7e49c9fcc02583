"""Draws each variant's score with its interval, and its score against its cost."""

from __future__ import annotations

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from notebook_agent.base.wording import printable
from notebook_agent.evals.findings import Findings
from notebook_agent.evals.statistics import Interval

_COLOUR = "#1b66d2"


def figure(findings: Findings, metrics: tuple[str, ...]) -> Figure:
    height = max(2.8, 1.2 + 0.4 * len(findings.results.variants))
    with pyplot.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        drawn, grid = pyplot.subplots(
            len(metrics), 2, figsize=(10, height * len(metrics)), squeeze=False, layout="constrained"
        )
        for metric, (left, right) in zip(metrics, grid, strict=True):
            _scores(left, findings, metric)
            _against_cost(right, findings, metric)
    pyplot.close(drawn)  # Or a notebook would show it twice.
    return drawn


def _whiskers(estimate: Interval) -> list[list[float]]:
    return [[max(0.0, estimate.mean - estimate.low)], [max(0.0, estimate.high - estimate.mean)]]


def _scores(axes: Axes, findings: Findings, metric: str) -> None:
    names = findings.ranking(metric)[::-1]
    for place, name in enumerate(names):
        estimate = findings.estimates[name, metric]
        axes.errorbar(estimate.mean, place, xerr=_whiskers(estimate), fmt="o", color=_COLOUR, capsize=4)
    axes.set_yticks(range(len(names)), map(printable, names), parse_math=False)
    axes.set_ylim(-0.6, len(names) - 0.4)
    axes.set_xlabel(f"{printable(metric)}, with its 95% interval")
    axes.grid(axis="x", alpha=0.3)
    if findings.results.is_share(metric):
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _against_cost(axes: Axes, findings: Findings, metric: str) -> None:
    costs = {}
    for name in findings.ranking(metric):
        variant = findings.results.variants[name]
        if variant.cost is not None:
            costs[name] = variant.cost / (len(variant.attempts) - len(variant.not_run)) * 1000
    for name, cost in costs.items():
        estimate = findings.estimates[name, metric]
        axes.errorbar(cost, estimate.mean, yerr=_whiskers(estimate), fmt="o", capsize=4, label=f" {printable(name)}")
    if costs:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.set_xlim(0, max(costs.values()) * 1.15 or 1)
    else:
        axes.text(0.5, 0.5, "The price is unknown.", ha="center", transform=axes.transAxes)
    axes.set_xlabel("dollars for 1,000 rows, at list price")
    axes.set_ylabel(printable(metric))
    axes.grid(alpha=0.3)
    if findings.results.is_share(metric):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
