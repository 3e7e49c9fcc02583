"""How the time and memory of `evaluate` and of a deferred `map` grow with their rows, against a loopback server."""

import multiprocessing
import os
import re
import resource
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

import notebook_agent as na

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.model_server import Answer, Json, ModelServer, prompt_of, says

PROCESSES = multiprocessing.get_context("spawn")
SKILL = {"name": "digit", "prompt": "The last digit of {{n}}", "output_schema": {"digit": {"enum": [*range(10)]}}}


def serve(pipe: Any) -> None:
    """It has a process of its own, so that its memory is not counted. Each batch ends soon after it is made."""

    def last_digit(request: Json) -> Answer:
        return says({"digit": int(re.findall(r"digit of (\d+)", prompt_of(request))[0]) % 10})

    server = ModelServer()
    server.otherwise = last_digit
    pipe.send(server.environment())
    while not threading.Event().wait(0.5):
        server.batches.end()


def evaluated(skill: na.Pipeline, table: pd.DataFrame) -> None:
    variants = {"plain": skill, "brief": skill.using(system="Be brief.")}
    evaluation = na.evaluate(variants, table, truth="digit", live=True, concurrency=32)
    assert len(evaluation.frame) == 2 * len(table) and set(evaluation.frame["accuracy"]) == {1}
    assert "plain" in repr(evaluation)


def deferred(skill: na.Pipeline, table: pd.DataFrame) -> None:
    batch = skill.map(table, live=True, deferred=True, concurrency=32).wait(every=1)
    assert batch.frame["ai_output.digit"].tolist() == table["digit"].tolist()


def measured(work: Callable[[na.Pipeline, pd.DataFrame], None], rows: int) -> tuple[float, int]:
    """CPU seconds, and the process's peak in MiB. A first, small table takes the time of the imports."""
    for size in (20, rows):
        with tempfile.TemporaryDirectory() as root:
            project = na.load(root)
            project.define(skills=[SKILL])
            started = time.process_time()
            work(project.skill("digit"), pd.DataFrame({"n": range(size), "digit": [n % 10 for n in range(size)]}))
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def main() -> None:
    ours, theirs = PROCESSES.Pipe()
    PROCESSES.Process(target=serve, args=(theirs,), daemon=True).start()
    os.environ.update(ours.recv())
    with PROCESSES.Pool(1, maxtasksperchild=1) as pool:
        for work, *sizes in ((evaluated, 500, 5000), (deferred, 3000, 30_000)):
            (small, small_peak), (large, large_peak) = (pool.apply(measured, (work, size)) for size in sizes)
            print(
                f"{work.__name__}: {sizes[0]:,} rows take {small:.1f} CPU seconds in {small_peak} MiB, "
                f"{sizes[1]:,} take {large:.1f} in {large_peak} MiB ({large / small:.1f}×)",
                flush=True,
            )


if __name__ == "__main__":
    main()
