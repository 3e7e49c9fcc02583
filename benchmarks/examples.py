"""Compares eight nearest examples with eight fixed ones, on BANKING77, with a real model behind a local server.

python benchmarks/examples.py BANKING77_FOLDER SERVER_URL [ROWS]

The server speaks the Messages API, as llama.cpp's does. Rows go in groups, and a line after each has the score so far.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd
from scipy.stats import binomtest

import notebook_agent as na

PROMPT = "{{#examples}}{{text}} => {{category}}\n{{/examples}}{{text}} =>"
SHOWN, GROUP = 8, 4


def are_right(skill: na.Pipeline, rows: pd.DataFrame) -> list[bool]:
    """Whether each reply's first word is the published label. A failed row is wrong."""
    replies = skill.map(rows[["text"]], live=True, concurrency=1).frame.get("ai_output", pd.Series(index=rows.index))
    return [str(reply).split()[:1] == [label] for reply, label in zip(replies, rows["category"], strict=True)]


def main(samples: Path, url: str, count: int) -> None:
    os.environ.update(ANTHROPIC_BASE_URL=url, ANTHROPIC_API_KEY="none")
    train, rows = pd.read_csv(samples / "train.csv"), pd.read_csv(samples / "test.csv").sample(count, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "config.yaml").write_text("models: {local: {model: small, max_tokens: 24}}\ntimeouts: {ai_call: 5m}")
        train.to_csv(root / "all.csv", index=False)
        train.sample(SHOWN, random_state=0).to_csv(root / "fixed.csv", index=False)
        project = na.load(root)
        sources = {"nearest": {"file": "all.csv", "nearest": SHOWN}, "fixed": {"file": "fixed.csv"}}
        project.define(skills=[{"name": name, "prompt": PROMPT, "examples": it} for name, it in sources.items()])
        right: dict[str, list[bool]] = {name: [] for name in sources}
        for start in range(0, count, GROUP):
            for name, scores in right.items():
                scores += are_right(project.skill(name), rows[start : start + GROUP])
            differing = [nearest for nearest, fixed in zip(*right.values(), strict=True) if nearest != fixed]
            chance = binomtest(sum(differing), len(differing)).pvalue if differing else 1
            counts = ", ".join(f"{name} {sum(scores)}" for name, scores in right.items())
            print(f"Right, of {len(right['fixed'])} rows: {counts}; p = {chance:.2g} by the sign test", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]) if sys.argv[3:] else 200)
