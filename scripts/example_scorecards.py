"""Makes the example project's scorecards again. A loopback server gives replies that were written as examples."""

import json
import os
import sys
import tempfile
from pathlib import Path
from shutil import copytree

import pandas as pd

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.model_server import Answer, Json, ModelServer, prompt_of, says, system_of
from support.shop import REPOSITORY, copy_example

import notebook_agent as na

ROWS = pd.read_csv(REPOSITORY / "notebooks" / "labelled.csv")
PLAIN_MISTAKES = {
    **dict.fromkeys(["n03", "n07", "n09", "n22", "n24", "n29"], "delivery"),
    **dict.fromkeys(["n04", "n10"], "product"),
    **dict.fromkeys(["n12", "n15", "n28"], "billing"),
}
GUIDED_MISTAKES = {"n17": "product", "n29": "delivery"}


def label(request: Json) -> Answer:
    prompt = prompt_of(request)
    row = next(row for row in ROWS.to_dict("records") if row["text"] in prompt)
    mistakes = GUIDED_MISTAKES if prompt.startswith("Label") else PLAIN_MISTAKES
    return says({"topic": mistakes.get(row["id"], row["label"]), "sure": row["id"] not in mistakes})


def as_recorded(request: Json) -> Answer:
    """The round of the golden trace that the conversation has reached."""
    assert "tea shop" in system_of(request)
    said = [each["content"] for each in request["messages"] if each["role"] == "user"]
    at = max(n for n, content in enumerate(said) if "tool_result" not in json.dumps(content))
    for path in sorted((REPOSITORY / "fixtures/golden/orders").glob("[!_]*.json")):
        trace = json.loads(path.read_text())
        for turn in trace.get("turns", [trace]):
            if json.dumps(turn["message"]) in json.dumps(said[at]):
                blocks = turn["script"][len(said) - 1 - at]["blocks"]
                calls = [(it["id"], it["name"], it["input"]) for it in blocks if it["type"] == "tool_use"]
                return says("".join(it.get("text", "") for it in blocks), *calls)
    raise LookupError(said)


def main() -> None:
    server = ModelServer()
    server.otherwise = lambda request: as_recorded(request) if "tools" in request else label(request)
    server.start_billing()
    os.environ.update(server.environment())
    with tempfile.TemporaryDirectory() as scratch:
        project = na.load(copy_example(Path(scratch)))
        for name, least in (("topic-plain", {}), ("topic-guided", {"accuracy": 0.9})):
            na.evaluate(project.skill(name), ROWS, truth="label", key="id", live=True).save(name, at_least=least)
        na.evaluate(project.agent("orders"), live=True).save("orders", at_least={"same_tools": 1})
        copytree(project.root / "evals", REPOSITORY / "evals", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
