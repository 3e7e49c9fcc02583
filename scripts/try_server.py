"""Runs a tool loop and a structured map against a model server of your own, through each API that it speaks.

    python scripts/try_server.py http://127.0.0.1:8080 [--model ID] [--types anthropic openai openai-responses]

It checks that we and the server understand each other, and not that the model's answers are good.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import notebook_agent as na

SKILL = {
    "name": "city",
    "prompt": 'Write a JSON object with the one key "city", for the city in this sentence: {{text}}',
    "output_schema": {"city": {"type": "string"}},
}
AGENT = {"name": "clerk", "tools": ["get_weather"]}


def works(url: str, model: str, kind: str, root: Path) -> bool:
    asked: list[str] = []

    @na.tool(effect="read")
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        asked.append(city)
        return "Sunny, 21 degrees"

    provider = {"type": kind, "base_url": url if kind == "anthropic" else f"{url}/v1"}
    config = {"models": {"own": {"model": model, "max_tokens": 80, "provider": provider}}}
    (root / "config.yaml").write_text(json.dumps(config))
    project = na.load(root)
    project.define(skills=[SKILL], agents=[AGENT], functions=[get_weather])
    turn = project.agent("clerk").chat(live=True).send("Call get_weather for the city Paris.")
    print(f"{kind}: the tool was called with {asked}, and the agent said {turn.error or turn.text!r}")
    table = pd.DataFrame({"text": ["I live in Oslo.", "Rome is hot."]})
    frame = project.skill("city").map(table, live=True, concurrency=1).frame
    print(frame.filter(["text", "status", "ai_output.city", "error", "input_tokens", "output_tokens"]).to_string())
    return bool(asked and turn.text and not turn.error and (frame["status"] == "completed").all())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("url", help="the server's address, without /v1")
    parser.add_argument("--model", default="local")
    parser.add_argument("--types", nargs="+", default=["anthropic", "openai"], help="values of provider.type")
    args, failed = parser.parse_args(), []
    for kind in args.types:
        with tempfile.TemporaryDirectory() as root:
            if not works(args.url.rstrip("/"), args.model, kind, Path(root)):
                failed.append(kind)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
