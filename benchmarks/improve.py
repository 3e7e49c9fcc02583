"""How often `improve` claims a gain where there is none, on a loopback model. It takes the number of seeds."""

import os
import sys
import tempfile
import zlib
from pathlib import Path

import notebook_agent as na

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support import teaching
from support.answers import Answer, Json, prompt_of, says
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


if __name__ == "__main__":
    loopback = ModelServer()
    os.environ.update(loopback.environment())
    by_chance(loopback, int(sys.argv[1]) if sys.argv[1:] else 100)
