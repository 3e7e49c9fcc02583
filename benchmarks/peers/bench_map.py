"""One structured call a row, through each tool, against server.py.

    python benchmarks/peers/bench_map.py TOOL PORT ROWS CONCURRENCY TABLE.csv

Prints the seconds to the first answer, then rows a second and CPU milliseconds a row. Every row's answer is checked.
"""

import json
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

started = time.perf_counter()
tool, port, rows, concurrency = sys.argv[1], *map(int, sys.argv[2:5])
table = Path(sys.argv[5]).resolve()
os.chdir(home := tempfile.mkdtemp())
url, MODEL = f"http://127.0.0.1:{port}", "claude-haiku-4-5"
os.environ.update(
    ANTHROPIC_BASE_URL=url,
    ANTHROPIC_API_BASE=url,
    ANTHROPIC_API_KEY="loopback",
    DOCETL_HOME_DIR=home,
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)

import pandas as pd


def sdk():
    import anthropic

    client = anthropic.Anthropic()

    def one(row):
        messages = [{"role": "user", "content": f"Row {row.n}: {row.text}"}]
        return json.loads(client.messages.create(model=MODEL, max_tokens=64, messages=messages).content[0].text)["n"]

    return lambda df: list(ThreadPoolExecutor(concurrency).map(one, df.itertuples()))


def notebook_agent():
    import notebook_agent as na

    project = na.load(".")
    project.define(skills=[{"name": "s", "prompt": "Row {{n}}: {{text}}", "output_schema": {"n": {"type": "int"}}}])
    return lambda df: project.skill("s").map(df, live=True, concurrency=concurrency).frame["ai_output.n"].tolist()


def docetl():
    from importlib.util import find_spec

    # Without this it downloads a tokenizer, of which litellm ships a copy.
    os.environ["TIKTOKEN_CACHE_DIR"] = str(Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers")
    import docetl

    docetl.default_model = f"anthropic/{MODEL}"

    def run(df):
        frame = docetl.from_list(df.rename(columns={"n": "m"}).to_dict("records"))
        frame = frame.map(prompt="Row {{input.m}}: {{input.text}}", output={"schema": {"n": "int"}})
        return frame.to_pandas(max_threads=concurrency).sort_values("m")["n"].tolist()

    return run


def lotus():
    from unittest.mock import MagicMock

    sys.modules["torch"] = sys.modules["sentence_transformers"] = MagicMock()  # Only its retrieval uses them.
    import lotus
    from lotus.models import LM

    lotus.settings.configure(lm=LM(model=f"anthropic/{MODEL}", max_batch_size=concurrency))
    return lambda df: [
        json.loads(text)["n"]
        for text in df.assign(line="Row " + df.n.astype(str) + ": " + df.text).sem_map("Answer {line}")["_map"]
    ]


df = pd.read_csv(table)[["text"]].sample(rows + 1, replace=True, random_state=1).reset_index(drop=True)
df["n"] = df.index
run = {"sdk": sdk, "notebook_agent": notebook_agent, "docetl": docetl, "lotus": lotus}[tool]()
assert run(df.head(1)) == [0]
first, wall, cpu = time.perf_counter() - started, time.perf_counter(), time.process_time()
assert run(df.tail(rows)) == list(range(1, rows + 1))
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
print(
    json.dumps(
        {
            "tool": tool,
            "first_s": round(first, 2),
            "rows_per_s": round(rows / wall),
            "cpu_ms_per_row": round(1000 * cpu / rows, 2),
        }
    )
)
