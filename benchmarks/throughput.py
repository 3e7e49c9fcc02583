"""Maps a CSV's `text` column through the real SDK to a loopback server that takes 200 ms a reply.

python benchmarks/throughput.py TABLE.csv
"""

import multiprocessing
import os
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import anthropic
import pandas as pd

import notebook_agent as na

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.model_server import Answer, Json, ModelServer, prompt_of, says

CONCURRENCY, DELAY = 32, 0.2
PROCESSES = multiprocessing.get_context("spawn")


def serve(pipe: Any, calls: Any) -> None:
    def echo(request: Json) -> Answer:
        with calls.get_lock():
            calls.value += 1
        return says({"echo": prompt_of(request)})._replace(delay=DELAY)

    server = ModelServer()
    server.otherwise = echo
    pipe.send(server.environment())
    threading.Event().wait()


def mapped(root: str, table: pd.DataFrame) -> float:
    """Rows a second. Every row must get its own answer."""
    project = na.load(root)
    project.define(skills=[{"name": "echo", "prompt": "{{text}}", "output_schema": {"echo": {"type": "string"}}}])
    started = time.perf_counter()
    frame = project.skill("echo").map(table, live=True, concurrency=CONCURRENCY).frame
    assert frame["ai_output.echo"].tolist() == table["text"].tolist()
    return len(table) / (time.perf_counter() - started)


def bare_sdk(table: pd.DataFrame) -> float:
    client = anthropic.Anthropic()

    def call(text: str) -> None:
        client.messages.create(model="example", max_tokens=99, messages=[{"role": "user", "content": text}])

    started = time.perf_counter()
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(call, table["text"]))
    return len(table) / (time.perf_counter() - started)


def main() -> None:
    table, calls, (ours, theirs) = pd.read_csv(sys.argv[1]), PROCESSES.Value("i", 0), PROCESSES.Pipe()
    PROCESSES.Process(target=serve, args=(theirs, calls), daemon=True).start()
    os.environ.update(ours.recv())
    ideal = CONCURRENCY / DELAY
    print(f"bare SDK: {(rate := bare_sdk(table)):.0f} rows a second, {rate / ideal:.0%} of the ideal")
    with tempfile.TemporaryDirectory() as root:
        for name in ("map", "second map"):
            calls.value = 0
            rate = mapped(root, table)
            print(
                f"{name}: {len(table):,} rows, {calls.value:,} calls, {rate:.0f} a second, {rate / ideal:.0%} of ideal"
            )
    with tempfile.TemporaryDirectory() as root:
        calls.value, victim = 0, PROCESSES.Process(target=mapped, args=(root, table))
        victim.start()
        while calls.value < len(table) // 2 and victim.is_alive():
            time.sleep(0.01)
        victim.kill()
        victim.join()
        mapped(root, table)
        print(f"after SIGKILL halfway: {calls.value - len(table)} calls repeated, with up to {CONCURRENCY} in flight")


if __name__ == "__main__":
    main()
