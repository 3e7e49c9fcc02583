"""`improve` beside DSPy's GEPA, on one loopback model whose accuracy depends on its prompt.

python benchmarks/improve_beside_dspy.py PYTHON SEED...    # PYTHON is that of an environment with dspy
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from improve import improve
from support import teaching
from support.answers import Answer, Json, prompt_of, says, system_of
from support.model_server import ModelServer

ROWS, KINDS, BUDGET = 120, 18, 400
RANKING_ROWS = 36  # `improve` runs these first.
MESSAGE = re.compile(r"message \d+ of kind\d+\. \(\d+\)")
RULE = re.compile(r"kind\d+ means \w+")


def answer(request: Json) -> Answer:
    """Answer either tool in its own format. Only the rules and the message count, so both meet the same noise."""
    prompt = f"{system_of(request)}\n{prompt_of(request)}"
    if "<template>" in prompt:
        return says({"prompt": teaching.rewritten(prompt)})
    if "new_instruction" in prompt:
        return says({"new_instruction": f"Sort this message.\n{teaching.rules(prompt)}"})
    topic = teaching.topic("\n".join(RULE.findall(prompt) + MESSAGE.findall(prompt)), noise=0.1)
    return says(f"<topic>\n{topic}\n</topic>" if "<topic>" in prompt else {"topic": topic})


def compare(server: ModelServer, python: str, seed: int) -> None:
    """DSPy gets the rows as `improve` divided them, and as many calls for its search as `improve` has used."""
    server.requests.clear()
    with tempfile.TemporaryDirectory() as folder:
        result = improve(folder, ROWS, KINDS, BUDGET, seed)
    judged, means = result.evaluation.frame, list(result.evaluation.summary["mean"])
    calls = len(server.requests) - len(judged)
    print(f"seed {seed}: {means[0]:.3f} before; improve {means[-1]:.3f} in {calls} calls", flush=True)

    table = teaching.table(ROWS, KINDS)
    table["text"] = table["text"] + f" ({seed})"
    is_held_out = table["text"].isin(judged["text"])
    first_asked = [MESSAGE.findall(prompt_of(request))[0] for request in server.requests[:RANKING_ROWS]]
    is_ranking = table["text"].isin(first_asked)
    parts = {"held_out": is_held_out, "ranking": is_ranking, "teaching": ~is_held_out & ~is_ranking}
    rows = {name: table[is_in].to_dict("records") for name, is_in in parts.items()}
    print("  rows:", {name: len(part) for name, part in rows.items()})
    for rows_a_lesson in (3, 5):  # DSPy's default, and ours.
        server.requests.clear()
        job = rows | {"url": server.url, "seed": seed, "calls": calls, "rows_a_lesson": rows_a_lesson}
        peer = [python, str(Path(__file__).with_name("peers") / "gepa_dspy.py")]
        run = subprocess.run(peer, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True, timeout=60)
        search = server.requests[: -len(rows["held_out"])]
        print(
            f"  DSPy, {rows_a_lesson} rows a lesson: {float(run.stdout.split()[-1]):.3f} in {len(search)} calls, "
            f"{len(set(map(json.dumps, search)))} of them distinct",
            flush=True,
        )


if __name__ == "__main__":
    loopback = ModelServer()
    loopback.otherwise = answer
    os.environ.update(loopback.environment())
    for argument in sys.argv[2:]:
        compare(loopback, sys.argv[1], int(argument))
