"""Whatever a person runs, edits and decides, in whatever order, no write is made twice or unapproved."""

from collections import Counter

from support.random_jobs.sequence import play

SEEDS = range(70)

# Well under what the seeds give. Below that, the sequences no longer reach what they are meant to try.
FLOORS = {
    "writes": 150,
    "approved writes": 100,
    "writes that no request had shown": 20,
    "writes that did not return": 20,
    "confirmed tool calls": 20,
    "deduplicated writes": 20,
    "writes held back": 5,
    "repeats that a person asked for": 5,
    "resolutions": 2,
    "re-asks": 15,
    "requests of a removed gate": 3,
    "supersessions": 20,
    "reopened runs": 60,
    "forks": 20,
    "fresh loads": 15,
    "decisions to edit": 8,
    "decisions to adjust": 3,
    "decisions to skip": 5,
    "stale requests": 5,
    "stale proposals": 3,
    "batches with a key": 20,
    "batches with no key": 6,
    "batch decisions": 7,
}


def test_no_write_is_made_twice_or_unapproved():
    counts = Counter()
    for seed in SEEDS:
        outcome = play(seed)
        assert outcome.failure is None, outcome.report()
        counts.update(outcome.counts)
    too_rare = {name: counts[name] for name, floor in FLOORS.items() if counts[name] < floor}
    assert too_rare == {}
