"""Measures `map(agree=0.95)`. A table's own labels stand in for the model's answers.

python benchmarks/agree.py sent TABLE.csv… [--embedding ID]   the share sent, through `map` and a loopback server
python benchmarks/agree.py promise                            200 seeded simulations
python benchmarks/agree.py scale --rows 100000                memory and time of the local work, on made-up texts
python benchmarks/agree.py bargain TABLE.csv…                 BARGAIN, which must be importable, beside the cascade

A table has the columns `text` and `category`.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import notebook_agent as na
from notebook_agent.base import likeness
from notebook_agent.tables import cascade

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.model_server import ModelServer, prompt_of, says

SHARE = 0.95
KINDS = {  # The share of labels that are drawn at random, and whether most classes are rare.
    "3% noise": (0.03, False),
    "8% noise": (0.08, False),
    "pure noise": (1.0, False),
    "rare classes": (0.03, True),
    "sorted": (0.06, False),
}


def sent(table: pd.DataFrame, embedding: str | None = None) -> None:
    said = dict(zip(table["text"], table["category"], strict=True))
    schema = {"category": {"type": "string", "enum": sorted(set(said.values()))}}
    server = ModelServer()
    server.otherwise = lambda request: says({"category": said[prompt_of(request)[1:-1]]})
    with tempfile.TemporaryDirectory() as root:
        os.environ.update(server.environment())
        config = "models: {m: {model: claude-sonnet-5-5}}\n" + (f"embedding: {embedding}" if embedding else "")
        Path(root, "config.yaml").write_text(config)
        project = na.load(root)
        project.define(skills=[{"name": "intent", "prompt": "<{{text}}>", "output_schema": schema}])
        began = time.process_time()
        batch = project.skill("intent").map(table[["text"]], live=True, agree=SHARE)
        agreed = (batch.frame["ai_output.category"] == table["text"].map(said)).mean()
        print(batch)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(server.requests) / len(table):.1%} sent, {agreed:.2%} agree")
    print(f"{time.process_time() - began:.0f} s of CPU and {peak:.2f} GiB, with the server")


def simulate(vectors: Any, labels: list[str], seed: int) -> tuple[float, float]:
    """Return the share of the rows that is sent, and the share that agrees."""
    certificate = cascade.certify(vectors, SHARE, lambda positions: [labels[at] for at in positions], seed)
    guesses = certificate.guesses if certificate else {}
    wrong = sum(labels[at] != guess for at, guess in guesses.items())
    return 1 - len(guesses) / len(labels), (len(labels) - wrong) / len(labels)


def promise(rows: int = 2000, classes: int = 8) -> None:
    for number, (kind, (noise, is_skewed)) in enumerate(KINDS.items()):
        results = []
        for seed in range(number * 40, number * 40 + 40):
            chance = np.random.default_rng([seed, 1])
            weights = (0.4 if is_skewed else 1.0) ** np.arange(classes)
            true = chance.choice(classes, rows, p=weights / weights.sum())
            true = np.sort(true) if kind == "sorted" else true
            vectors = np.eye(classes)[true] + chance.normal(0, 0.28, (rows, classes))
            labels = np.where(chance.random(rows) < noise, chance.choice(classes, rows), true)
            results.append(simulate(vectors, list(map(str, labels)), seed))
        shares, agreed = np.array(results).T
        print(f"{kind}: broken in {(agreed < SHARE).sum()} of 40, {shares.mean():.0%} sent", flush=True)


def made_up(rows: int, classes: int = 20) -> pd.DataFrame:
    """Return texts of twelve words, of which three belong to the row's class."""
    chance = np.random.default_rng(0)
    words = np.array(["".join(chance.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(5000)])
    true = chance.choice(classes, rows)
    picks = np.hstack([true[:, None] * 100 + chance.choice(100, (rows, 3)), chance.choice(5000, (rows, 9))])
    return pd.DataFrame({"text": [" ".join(words[row]) for row in picks], "category": [f"c{n}" for n in true]})


def scale(table: pd.DataFrame) -> None:
    began = time.process_time()
    share, agreed = simulate(likeness.vectors(table["text"].tolist()), table["category"].tolist(), 0)
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{len(table):,} rows: {share:.1%} sent, {agreed:.2%} agree, {seconds:.0f} s of CPU, {peak:.2f} GiB")


def bargain(table: pd.DataFrame, embedding: str | None) -> None:
    """BARGAIN's proxy is a logistic regression on the same vectors, taught by random rows that count as sent."""
    from BARGAIN import BARGAIN_A, Oracle, Proxy  # type: ignore[import-not-found, unused-ignore]

    vectors, labels = likeness.vectors(table["text"].tolist(), embedding), table["category"].to_numpy(object)
    for seed in range(3):
        print("agree: {:.1%} sent, {:.2%} agree".format(*simulate(vectors, labels.tolist(), seed)), flush=True)
    for size in (1000, 2000, 3000):
        taught, rest = np.split(np.random.default_rng(0).permutation(len(table)), [size])
        met = slice(None) if embedding else np.unique(vectors[taught].indices)
        proxy = LogisticRegression(C=30, max_iter=50).fit(vectors[taught][:, met], labels[taught])
        chances = proxy.predict_proba(vectors[rest][:, met])
        guesses, truth, asked = proxy.classes_[chances.argmax(axis=1)], labels[rest], set[int]()

        def guess(_: Any, at: int, guesses: Any = guesses, chances: Any = chances) -> tuple[str, float]:
            return guesses[int(at)], chances[int(at)].max()

        def ask(_: Any, at: int, guessed: str, truth: Any = truth, asked: Any = asked) -> tuple[bool, str]:
            asked.add(int(at))
            return guessed == truth[int(at)], truth[int(at)]

        target = 1 - (1 - SHARE) * len(table) / len(rest)  # The taught rows agree.
        local = type("Local", (Proxy,), {"proxy_func": guess})(verbose=False)
        model = type("Model", (Oracle,), {"oracle_func": ask})(verbose=False)
        answers = BARGAIN_A(local, model, target=target, delta=0.05, verbose=False).process(list(range(len(rest))))
        agreed = 1 - (np.array(answers) != truth).sum() / len(table)
        print(f"BARGAIN, taught {size}: {(size + len(asked)) / len(table):.1%} sent, {agreed:.2%} agree", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sent", "promise", "scale", "bargain"])
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--embedding")
    parser.add_argument("--rows", type=int, default=100_000)
    given = parser.parse_args()
    if given.what == "promise":
        promise()
    elif given.what == "scale":
        for rows in (given.rows // 4, given.rows):
            scale(made_up(rows))
    else:
        measure: Callable[[pd.DataFrame, str | None], None] = sent if given.what == "sent" else bargain
        measure(pd.concat(map(pd.read_csv, given.tables), ignore_index=True), given.embedding)


if __name__ == "__main__":
    main()
