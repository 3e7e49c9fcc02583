"""Plays random sequences of live work, and checks that no write is made twice or unapproved."""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.random_jobs.sequence import play

PROCESSES = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=int)
    parser.add_argument("first_seed", type=int, nargs="?", default=0)
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.sequences)
    totals: Counter[str] = Counter()
    failed = []
    with ProcessPoolExecutor(PROCESSES) as pool:
        for outcome in pool.map(play, seeds, chunksize=5):
            totals.update(outcome.counts)
            if outcome.failure:
                failed.append(outcome.seed)
                print(outcome.report(), end="\n\n", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:>8}  {name}")
    print(f"{len(seeds)} sequences, {len(failed)} failed" + (f": seeds {failed}" if failed else "."))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
