"""How time grows with the number of cases, of stored runs, of runs under one key and of offline rows."""

import json
import multiprocessing
import resource
import shutil
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from io import StringIO
from pathlib import Path

import notebook_agent as na
from notebook_agent.ui.cli.console import main as command


def median_seconds(work: Callable[[], object], times: int) -> float:
    samples = []
    for _ in range(times):
        started = time.perf_counter()
        work()
        samples.append(time.perf_counter() - started)
    return statistics.median(samples)


def cases(root: Path, count: int) -> float:
    """A fresh load and a whole test, so that reading the files counts."""
    for n in range(count - 2):
        shutil.copytree(root / "fixtures/tickets/not-urgent", root / f"fixtures/tickets/copy-{n}")
    return median_seconds(lambda: na.load(root).test(), 7)


def stored_runs(root: Path, count: int) -> float:
    """One real run's rows are copied until the store is that large. Then a new process's first `open` is timed."""
    project = na.load(root)
    project.define(pipelines=[{"name": "p", "steps": [{"name": "review", "type": "approval"}]}])
    first = project.pipeline("p").run({"text": "x" * 200}, live=True).id
    with closing(sqlite3.connect(root / ".notebook-agent/state.db")) as store, store:
        for table, column in (("runs", "id"), ("events", "run")):
            rows = store.execute(f"SELECT * FROM {table} WHERE {column} = ?", (first,)).fetchall()
            copies = ((f"{n * 2654435761 % 2**48:012x}", *row[1:]) for n in range(1, count) for row in rows)
            store.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(rows[0]))})", copies)
    return median_seconds(lambda: repr(na.load(root).open(first)), 101)


@na.action
def post(n: int) -> None:
    """A write that does nothing."""


def runs_under_one_key(root: Path, count: int) -> float:
    """CPU for runs that each have other data, and are approved. All but the first are held at their write."""
    project = na.load(root)
    steps = [{"name": "review", "type": "approval"}, {"name": "post", "type": "deterministic", "action": "post"}]
    project.define(pipelines=[{"name": "p", "steps": steps}], functions=[post])
    project.pipeline("p").run({"n": 0}, live=True, key="warm").approve()
    started = time.process_time()
    for n in range(count):
        run = project.pipeline("p").run({"n": n}, live=True, key="k").approve()
        assert run.status == ("failed" if n else "completed")
    return time.process_time() - started


def offline_rows(root: Path, count: int) -> float:
    import pandas as pd

    (root / "fixtures/triage").mkdir()
    texts = [f"Message {n}: my card has not arrived, and I have waited for two weeks." for n in range(count)]
    with open(root / "fixtures/triage/rows.jsonl", "w") as file:
        for n, text in enumerate(texts):
            reply = {"text": json.dumps({"urgency": n % 5 + 1, "reply": f"Reply {n}"})}
            print(json.dumps({"input": {"text": text}, "fixtures": {"triage": reply}}), file=file)

    def work() -> None:
        frame = na.load(root).skill("triage").map(pd.DataFrame({"text": texts})).frame
        assert frame["ai_output.reply"].tolist() == [f"Reply {n}" for n in range(count)]

    return median_seconds(work, 1)


SIZES = {
    cases: (100, 1000),
    stored_runs: (1000, 100_000),
    runs_under_one_key: (20, 200),
    offline_rows: (10_000, 100_000),
}


def alone(measure: Callable[[Path, int], float], count: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as root, redirect_stdout(StringIO()):
        command(["init", root])
        return measure(Path(root), count), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for measure, sizes in SIZES.items():
            rounds = [[pool.apply(alone, (measure, size)) for size in sizes] for _ in range(5)]
            small, large = (statistics.median(each[n][0] for each in rounds) * 1000 for n in (0, 1))
            print(
                f"{measure.__name__}: {sizes[0]:,} take {small:,.1f} ms, {sizes[1]:,} take {large:,.1f} ms "
                f"({large / small:.1f}×), in {rounds[0][1][1]:,.0f} MiB"
            )


if __name__ == "__main__":
    main()
