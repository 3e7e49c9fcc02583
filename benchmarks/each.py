"""How the time of an `each` step grows with its items, from the start of the run to the end of the last step."""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.folder import Folder
from support.model_server import ModelServer
from support.morning import Inbox

SIZES, ROUNDS = (200, 2000), 3
FIXTURES = {"draft": {"text": '{"reply": "Sorry."}'}, "review": {"action": "approve"}}


def seconds(items: int, live: bool) -> float:
    """Each item is drafted, waits, is approved through one frame, and is sent."""
    ids, server = [f"id-{n}" for n in range(items)], ModelServer()
    os.environ.update(server.environment())
    with tempfile.TemporaryDirectory() as root:
        inbox = Inbox(Folder(Path(root)), server)
        lines = [{"key": name, "fixtures": FIXTURES} for name in ids]
        inbox.folder.write("fixtures/morning/replies.json", {"items": lines})
        started = time.perf_counter()
        run = inbox.folder.load().pipeline("morning").run({"emails": inbox.emails(ids)}, live=live)
        children = run.children
        children.decide(children.pending.assign(decision="approve"))
        taken = time.perf_counter() - started
        assert (run.status, len(run.data["replies"]), len(inbox.sent)) == ("completed", items, (items + 1) * live)
    return taken


def warmed(items: int, live: bool) -> float:
    seconds(2, live)  # Imports would flatter the ratio.
    return seconds(items, live)


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for live in (False, True):
            rounds = [[pool.apply(warmed, (size, live)) for size in SIZES] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{'live' if live else 'offline'}: {SIZES[0]:,} items take {small:.2f} s, "
                f"{SIZES[1]:,} take {large:.2f} s ({large / small:.1f}×)",
                flush=True,
            )


if __name__ == "__main__":
    main()
