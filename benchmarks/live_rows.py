"""What a large live `map` costs: bytes in the store, CPU for `decide`, and memory.

    python benchmarks/live_rows.py reviewed ROWS    # The rows share a 5 KB prompt, wait at a gate, and are approved.
    python benchmarks/live_rows.py twice ROWS       # A skill with a short prompt is mapped twice.

It uses only what release 1 has, so that one can be measured too: put its checkout on PYTHONPATH.
"""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import notebook_agent as na

INSTRUCTIONS = " ".join(f"Rule {n}: answer with the number of the row, and nothing else." for n in range(84))
STEPS = [{"name": "label", "type": "ai", "skill": "label"}, {"name": "review", "type": "approval"}]
SKILL = {"name": "label", "prompt": INSTRUCTIONS + " Row {{n}}: {{text}}", "output_schema": {"n": {"type": "int"}}}


@contextmanager
def model_server() -> Iterator[None]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    os.environ.update(ANTHROPIC_BASE_URL=f"http://127.0.0.1:{port}", ANTHROPIC_API_KEY="loopback")
    with subprocess.Popen([sys.executable, Path(__file__).parent / "peers/server.py", str(port)]) as server:
        time.sleep(1)
        try:
            yield
        finally:
            server.kill()


@contextmanager
def measured(what: str, rows: int) -> Iterator[None]:
    started = time.process_time()
    yield
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{what}: {seconds:.1f} CPU seconds, {1000 * seconds / rows:.2f} ms a row; the peak so far is {peak} MiB")


def reviewed(project: na.Project, table: pd.DataFrame) -> None:
    project.define(skills=[SKILL], pipelines=[{"name": "labels", "steps": STEPS}])
    with measured("map", len(table)):
        batch = project.pipeline("labels").map(table, live=True, key="n", concurrency=32)
    print(f"stored: {Path(project.root, '.notebook-agent/state.db').stat().st_size / len(table):,.0f} bytes a row")
    decisions = batch.pending.assign(decision="approve")
    with measured("decide", len(table)):
        batch.decide(decisions)
    check(batch)


def twice(project: na.Project, table: pd.DataFrame) -> None:
    project.define(skills=[SKILL | {"prompt": "Row {{n}}: {{text}}"}])
    batches = []  # Both are kept, as by a notebook.
    for what in ("map", "the same map again"):
        with measured(what, len(table)):
            batches.append(project.skill("label").map(table, live=True, concurrency=32))
            check(batches[-1])


def check(batch: na.Batch) -> None:
    frame = batch.frame
    assert frame["ai_output.n"].tolist() == frame["n"].tolist() and set(frame["status"]) == {"completed"}


if __name__ == "__main__":
    work = {"reviewed": reviewed, "twice": twice}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as root, model_server():
        work(na.load(root), pd.DataFrame({"n": range(int(sys.argv[2])), "text": "My card has not arrived."}))
