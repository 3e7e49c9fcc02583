"""Times the same two workloads here and in other tools, interleaved, warm and cold.

    python benchmarks/peers/run.py PYTHON_OF_THE_PEERS

Each tool has a `bench_NAME.py A|B N`, which prints the median microseconds of N checked runs.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

ROUNDS = 7
RUNS = {"floor": 3000, "notebook_agent": 3000, "burr": 1000, "langgraph": 100, "pydantic_ai": 100}


def measure(folder: Path, python: str, tool: str, workload: str, runs: int, cache: str) -> tuple[float, float]:
    """The microseconds of one run, and the milliseconds of the whole process."""
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    command = [python, str(folder / f"bench_{tool}.py"), workload, str(runs)]
    printed = subprocess.check_output(command, env=environment | {"PYTHONPYCACHEPREFIX": cache})
    return float(printed), (time.perf_counter() - started) * 1000


def main() -> None:
    folder, theirs = Path(__file__).parent, sys.argv[1]
    samples: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(ROUNDS):
            for workload in "AB":
                for tool, runs in RUNS.items():
                    python = sys.executable if tool == "notebook_agent" else theirs
                    samples[tool, f"warm {workload}"].append(measure(folder, python, tool, workload, runs, cache)[0])
                    samples[tool, f"cold {workload}"].append(measure(folder, python, tool, workload, 1, cache)[1])
    median = {key: statistics.median(values) for key, values in samples.items()}
    print("| Tool | Warm A | Warm B | Cold A | Cold B |\n|---|---|---|---|---|")
    for tool in RUNS:
        warm = [
            f"{median[tool, key]:,.0f} µs ({median[tool, key] / median['floor', key]:.1f}×)"
            for key in ("warm A", "warm B")
        ]
        cold = [f"{median[tool, key]:,.0f} ms" for key in ("cold A", "cold B")]
        print(f"| {tool} | {' | '.join(warm + cold)} |")


if __name__ == "__main__":
    main()
