"""Checks by simulation that 95% intervals cover the truth, and that `margin` seldom says yes wrongly.

Give it a number to use another seed.
"""

import sys
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.simulated_scores import BEYOND_REACH, KINDS, ROWS, simulate

TRIALS = 2000


def main() -> None:
    seed, has_failed = int(sys.argv[1]) if sys.argv[1:] else 0, False
    print(f"The worst of {ROWS[0]} to {ROWS[-1]} rows, with 1 and 3 repeats, in {TRIALS:,} trials each.")
    print(f"{'scores':34}{'mean covered':>14}{'difference covered':>20}{'wrong yes':>11}")
    for name, kind in KINDS.items():
        found = [simulate(kind, rows, repeats, TRIALS, seed) for rows, repeats in product(ROWS, (1, 3))]
        means, differences, wrongly = zip(*found, strict=True)
        print(f"{name:34}{min(means):14.1%}{min(differences):20.1%}{max(wrongly):11.1%}")
        has_failed |= min(*means, *differences) < 0.92 or max(wrongly) > 0.06
    print("The known limit: with scores 100 times as large in 2% of rows, the mean is covered")
    print(", ".join(f"{simulate(BEYOND_REACH, n, 1, TRIALS, seed).mean_covered:.0%} on {n}" for n in ROWS), "rows.")
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
