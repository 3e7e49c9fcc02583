"""Kills the support pipeline at 200 random moments, and checks each recovery."""

import itertools
import os
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.killing import kill_and_recover
from support.model_server import ModelServer
from support.shop import Mailbox, copy_example

KILLS = 200


def main() -> None:
    server, mailbox, chance = ModelServer(), Mailbox(), random.Random(0)
    os.environ.update(server.environment() | mailbox.environment())
    found: Counter[str] = Counter()
    longest = 1.0  # Follows the length of a run, so that the kills spread over all of it.
    with tempfile.TemporaryDirectory() as scratch:
        for attempt in itertools.count():
            seconds = chance.uniform(0, longest)
            status = kill_and_recover(copy_example(Path(scratch, str(attempt))), server, mailbox, seconds=seconds)
            longest = longest * 1.01 if status else (longest + seconds) / 2
            found.update([status] if status else [])
            if found.total() == KILLS:
                break
    print(f"{KILLS} kills, all recovered with one mail and one CRM row. Found as: {dict(found)}")


if __name__ == "__main__":
    main()
