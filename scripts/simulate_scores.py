"""Checks by simulation that 95% intervals cover the truth, and that equal variants are seldom called different."""

import sys
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.simulated_scores import simulate

TRIALS = 500


def main() -> None:
    has_failed = False
    for rows, share, repeats in product((100, 500), (0.5, 0.7, 0.9), (1, 3)):
        covered, told_apart = simulate(rows, share, repeats, TRIALS)
        print(f"{rows} rows, share {share}, {repeats} repeats: covered {covered:.1%}, told apart {told_apart:.1%}")
        has_failed |= covered < 0.92 or told_apart > 0.06
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
