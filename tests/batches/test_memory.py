"""A batch holds the text that its rows' prompts share once, and not once a row."""

import gc
import pickle
import tracemalloc
from dataclasses import replace

import pandas as pd
import pytest
from support.model_server import says

from notebook_agent.engine.events import Replied

SHARED = " ".join(f"Rule {n}: answer with the number of the row, and nothing else." for n in range(84))  # 5 KB.
ROWS = 100
ASK, REVIEW = {"name": "ask", "type": "ai", "skill": "ask"}, {"name": "review", "type": "approval"}


def mapped(folder, name, rows):
    """Return the batch of a newly loaded project."""
    table = pd.DataFrame({"n": range(rows), "text": ["word " * (n % 20) for n in range(rows)]})
    return folder.load().pipeline(name).map(table, live=True, key="n")


def bytes_a_row(folder, name):
    """Return what is freed when the batch goes, which leaves out what the server and the caches keep."""
    tracemalloc.start()
    try:
        batch = mapped(folder, name, ROWS)
        statuses = set(batch.frame["status"])
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        del batch
        gc.collect()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert statuses <= {"completed", "waiting"} and held - left > 1000 * ROWS
    return (held - left) / ROWS


@pytest.mark.parametrize("steps", [[ASK], [ASK, REVIEW]], ids=["finished", "waiting"])
def test_a_row_holds_no_copy_of_the_shared_text_when_it_is_new_or_read_back(folder, server, steps):
    server.otherwise = lambda request: says("Yes")
    for name, shared in (("short", "Answer."), ("long", SHARED)):
        folder.write(f"skills/{name}.yaml", {"name": name, "prompt": "{{text}}" + shared + " Row {{n}}"})
    pipelines = [{"name": f"{name}s", "steps": [ASK | {"skill": name}, *steps[1:]]} for name in ("short", "long")]
    folder.write("config.yaml", {"pipelines": pipelines})
    mapped(folder, "longs", 2)  # Imports are slow to trace.
    for _ in ("new", "read back"):
        short, long = (bytes_a_row(folder, name) for name in ("shorts", "longs"))
        assert long - short < len(SHARED) / 4


@pytest.mark.parametrize("prompt", ["", "short", SHARED, "x" * 5000, "\n" * 5000, "é。\ud83d\r\n." * 900], ids=len)
def test_an_event_gives_its_prompt_back_whole(prompt):
    event = Replied(input=prompt, text="", output=None)
    assert type(event.input) is str and event.input == prompt
    assert event == replace(event) == pickle.loads(pickle.dumps(event)) != replace(event, input=prompt + ".")
