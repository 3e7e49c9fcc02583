"""How the inbox's pages grow with the number of waiting requests. It reads memory from Linux's /proc."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.folder import Folder
from support.served import Served

SIZES = (2000, 20_000)
CONFIG = "pipelines: [{name: ask, steps: [{name: review, type: approval, draft: 'Row {{id}}'}]}]"


def milliseconds(inbox: Served, path: str) -> float:
    def once() -> float:
        started = time.perf_counter()
        assert inbox.call("GET", path).json()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(5)) * 1000


def measure(size: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        folder = Folder(Path(root)).write("config.yaml", CONFIG)
        folder.load().pipeline("ask").map([{"id": n} for n in range(size)], live=True, key="id", concurrency=32)
        inbox = Served(folder)
        try:
            paths = ["overview", "requests?limit=50", f"requests?limit=50&after={size - 50}"]
            counts, first, last = (milliseconds(inbox, f"/inbox/{path}") for path in paths)
            seen, path, started = set(), "requests", time.perf_counter()
            while path:
                page = inbox.call("GET", f"/inbox/{path}")
                seen |= {each["id"] for each in page.json()}
                path = page.links.get("next", {}).get("url", "")
            taken = time.perf_counter() - started
            status = Path(f"/proc/{inbox.process.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) // 1024
        finally:
            inbox.stop()
    assert len(seen) == size
    print(
        f"{size:,} waiting: the counts {counts:.0f} ms, the first page {first:.0f} ms, the last {last:.0f} ms, "
        f"every page {taken:.1f} s, in {peak} MiB"
    )


if __name__ == "__main__":
    for each in SIZES:
        measure(each)
