"""How often `improve` claims a gain where there is none, and how it does beside DSPy's GEPA, on a loopback model.

python benchmarks/improve.py chance [SEEDS]
python benchmarks/improve.py dspy PYTHON [SEEDS]    # PYTHON is that of an environment with dspy
"""

import json
import os
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import notebook_agent as na

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import teaching
from support.answers import Answer, Json, prompt_of, says, system_of
from support.model_server import ModelServer

CONFIG = "models:\n  main: {model: claude-sonnet-5-5, max_tokens: 50, cost_per_1k_input: 0, cost_per_1k_output: 1}\n"
DOLLARS_A_CALL = 0.01  # Each reply counts as ten tokens.


def improve(folder: str, rows: int, kinds: int, calls: int, seed: int) -> na.Improvement:
    Path(folder, "config.yaml").write_text(CONFIG)
    Path(folder, "skills").mkdir()
    Path(folder, "skills", "sort.yaml").write_text(teaching.SKILL)
    table = teaching.table(rows, kinds)
    table["text"] = table["text"] + f" ({seed})"  # Each seed has noise of its own.
    return na.improve(
        na.load(folder).skill("sort"), table, "label", live=True, max_cost=calls * DOLLARS_A_CALL, seed=seed
    )


def by_chance(server: ModelServer, seeds: int) -> None:
    """The teacher only rewords, and under any wording each answer is random."""

    def answer(request: Json) -> Answer:
        if "<template>" in (prompt := prompt_of(request)):
            return says({"prompt": f"Wording {zlib.crc32(prompt.encode())}. {{{{text}}}}"})
        return says({"topic": teaching.topic(prompt, noise=1)})

    server.otherwise = answer
    judged = claimed = 0
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            result = improve(folder, rows=50, kinds=3, calls=135, seed=seed)
        judged, claimed = judged + (len(result.evaluation.summary) > 1), claimed + result.is_better
        print(f"{seed + 1} seeds: {judged} had a winner in the search, {claimed} claimed a gain", flush=True)


def beside_dspy(server: ModelServer, python: str, seeds: int) -> None:
    """DSPy gets the same held-out rows, and as many calls for its search as ours has used."""

    def answer(request: Json) -> Answer:
        prompt = f"{system_of(request)}\n{prompt_of(request)}"
        if "<template>" in prompt:
            return says({"prompt": teaching.rewritten(prompt)})
        if "I provided an assistant" in prompt:
            return says(f"```\nSort this message.\n{teaching.rules(prompt)}```")
        topic = teaching.topic(prompt, noise=0.1)
        return says(f"[[ ## topic ## ]]\n{topic}\n\n[[ ## completed ## ]]" if "[[ ##" in prompt else {"topic": topic})

    server.otherwise = answer
    for seed in range(seeds):
        server.requests.clear()
        with tempfile.TemporaryDirectory() as folder:
            result = improve(folder, rows=120, kinds=18, calls=400, seed=seed)
        frame, calls = result.evaluation.frame, len(server.requests)
        table = teaching.table(120, 18)
        table["text"] = table["text"] + f" ({seed})"
        is_held = table["text"].isin(frame["text"])
        job = {
            "url": server.url,
            "seed": seed,
            "calls": calls - len(frame),
            "held": table[is_held].to_dict("records"),
            "others": table[~is_held].sample(frac=1, random_state=seed).to_dict("records"),
        }
        server.requests.clear()
        peer = [python, str(Path(__file__).with_name("peers") / "gepa_dspy.py")]
        theirs = subprocess.run(peer, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True).stdout
        before, *_, after = [*result.evaluation.summary["mean"]] * 2
        print(
            f"seed {seed}: before {before:.3f}; improve {after:.3f} in {calls - len(frame)} calls; "
            f"DSPy {theirs.split()[-1]} in {len(server.requests) - len(job['held'])} calls",
            flush=True,
        )


if __name__ == "__main__":
    loopback = ModelServer()
    os.environ.update(loopback.environment())
    if sys.argv[1] == "chance":
        by_chance(loopback, int((sys.argv[2:] or [100])[0]))
    else:
        beside_dspy(loopback, sys.argv[2], int((sys.argv[3:] or [3])[0]))
