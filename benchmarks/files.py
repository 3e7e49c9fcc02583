"""What files add to the store and to memory in a live map, through the real SDK to a loopback server."""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.documents import pdf
from support.model_server import Answer, Json, ModelServer, says

import notebook_agent as na

MB = 1_000_000
STEPS = [{"name": "read", "type": "ai", "prompt": "Read {{doc}} and answer question {{n}}."}]


class Forgetful(ModelServer):
    """Keeping a thousand such requests would take gigabytes."""

    def answer(self, request: Json, headers: dict[str, str]) -> Answer:
        (document,) = (block for block in request["messages"][0]["content"] if block["type"] == "document")
        return says(str(len(document["source"]["data"]) * 3 // 4 // MB))


def measure(rows: int, files: int, concurrency: int) -> str:
    import pandas as pd

    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "config.yaml").write_text("pipelines: []")
        for n in range(files):
            (root / f"{n}.pdf").write_bytes(pdf(f"Invoice {n}", padding=5 * MB))
        project = na.load(root)
        project.define(pipelines=[{"name": "read", "steps": STEPS}])
        started = time.perf_counter()
        docs = [na.File(root / f"{n}.pdf") for n in range(files)]
        table = pd.DataFrame({"n": range(rows), "doc": [docs[n % files] for n in range(rows)]})
        frame = project.pipeline("read").map(table, live=True, concurrency=concurrency).frame
        seconds = time.perf_counter() - started
        assert frame["ai_output"].tolist() == ["5"] * rows
        store = root / ".notebook-agent"
        kept, database = sum(path.stat().st_size for path in store.glob("files/*")), (store / "state.db").stat().st_size
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{kept / MB:,.1f} MB of files, {database / MB:,.1f} MB of state.db, peak {peak:,.0f} MiB, {seconds:.0f} s"


def main() -> None:
    os.environ.update(Forgetful().environment())
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for rows, files, concurrency in ((1000, 1, 4), (20, 20, 4), (200, 200, 4), (200, 200, 16)):
            result = pool.apply(measure, (rows, files, concurrency))
            print(f"{rows:,} rows, {files} files, concurrency {concurrency}: {result}", flush=True)


if __name__ == "__main__":
    main()
