"""Seeded tables of rows with known costs, to see how often a forecast's range holds the bill.

`python tests/support/simulated_bills.py` prints the figures.
"""

import random
from statistics import median
from typing import NamedTuple

from notebook_agent.tables import forecasting


class Kind(NamedTuple):
    reply_skew: float  # The sigma of a lognormal, as is `length_skew`.
    length_skew: float
    when_share: float  # Of the rows that reach a second step, whose reply is five times as long.
    reply_grows: bool = False  # With the row, as a translation does.


KINDS = {
    "even": Kind(0.3, 0.3, 0.3),
    "skewed replies": Kind(1.0, 0.5, 0.3),
    "rare step": Kind(0.8, 0.5, 0.1),
    "very different rows": Kind(0.8, 1.5, 0.3),
    "replies grow with the row": Kind(0.5, 1.2, 0.3, reply_grows=True),
}


def _row(chance, kind):
    length = chance.lognormvariate(0, kind.length_skew)
    size, is_reached = 100 + 300 * length, chance.random() < kind.when_share
    reply = 60 * (length if kind.reply_grows else 1)
    output = sum(reply * times * chance.lognormvariate(0, kind.reply_skew) for times in (1, 5 * is_reached))
    sent = size * (1 + is_reached)
    return forecasting.Observed(2 * size, sent + 5 * output, sent)


def outcomes(kind, seeds, sample=50, rows=1000):
    """Return the share of seeds in which the range held the bill, and the median of its ends as shares of the bill."""
    held, lows, highs = 0, [], []
    for seed in range(seeds):
        chance = random.Random(seed)
        table = [_row(chance, kind) for _ in range(rows)]
        low, _, high = forecasting.total(table[:sample], [row.size for row in table[sample:]])
        bill = sum(row.cost for row in table[sample:])
        held += low <= bill <= high
        lows.append(low / bill)
        highs.append(high / bill)
    return held / seeds, median(lows), median(highs)


if __name__ == "__main__":
    for size in (10, 20, 50, 200):
        for name, each in KINDS.items():
            print(size, name, *(f"{figure:.3f}" for figure in outcomes(each, 500, size)))
