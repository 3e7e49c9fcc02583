"""A project whose `sort` skill labels messages, and a loopback classifier that is right when its prompt is good."""

import json
import re

import pandas as pd

import notebook_agent as na
from support.model_server import prompt_of, says, system_of

LABELS = ["billing", "delivery", "product"]
CONFIG = """\
modules: [actions]
models:
  main: {model: claude-sonnet-5-5, max_tokens: 500, cost_per_1k_input: 1, cost_per_1k_output: 2}
  small: {model: claude-haiku-4-5, cost_per_1k_input: 0.1, cost_per_1k_output: 0.2}
agents:
  - {name: desk, system: Help the customer., tools: [find, refund, tag]}
pipelines:
  - name: inbox
    steps:
      - {name: tidy, type: deterministic, action: tidy}
      - {name: sort, type: ai, skill: sort}
      - {name: review, type: approval}
      - {name: file, type: deterministic, action: file, once: "{{id}}", when: approved}
  - name: morning
    steps:
      - {name: all, type: each, over: messages, key: id, pipeline: inbox}
      - {name: sign, type: approval}
      - {name: report, type: deterministic, action: report}
"""
SKILL = """\
name: sort
system: You sort messages.
prompt: |
  Sort this{{#shots}} like {{.}}{{/shots}}.
  Message: {{text}}
output_schema:
  topic: {enum: [billing, delivery, product], description: The main topic}
  why: {type: string}
"""
JUDGE = """\
name: kind
prompt: "Is this kind? {{ai_output.why}}"
output_schema: {score: {type: boolean}}
"""
ACTIONS = """\
from pathlib import Path

import notebook_agent as na
from helpers import squeeze

SIGNATURE = "--"


def wrote(what):
    with Path(__file__).with_name("written.txt").open("a") as written:
        print(what, file=written)


@na.action(effect="pure")
def tidy(text):
    return {"text": squeeze(text.partition(SIGNATURE)[0])}


@na.action
def file(id, ai_output):
    wrote(id)


@na.action
def report(all):
    wrote("report")


@na.tool(effect="read")
def find(order: str):
    \"\"\"Look an order up.\"\"\"
    return {"total": 12}


@na.tool(confirm=True, once="{{order}}")
def refund(order: str):
    wrote("refund")


@na.tool
def tag(order: str):
    wrote("tag")
"""
HELPERS = 'def squeeze(text):\n    return " ".join(text.split())\n'
SCORERS = 'MOST = 5\n\n\ndef short(ai_output):\n    return len(ai_output["why"]) < MOST\n'


def messages(rows=12):
    return pd.DataFrame({"id": f"m{n}", "text": f"message {n}", "label": LABELS[n % 3]} for n in range(rows))


class Sorting:
    """With no shots, every fourth message is taken for the next label. "Guess" makes every answer wrong."""

    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        for name, text in {
            "config.yaml": CONFIG,
            "skills/sort.yaml": SKILL,
            "skills/kind.yaml": JUDGE,
            "actions.py": ACTIONS,
            "helpers.py": HELPERS,
            "scorers.py": SCORERS,
        }.items():
            folder.write(name, text)
        self.project, server.otherwise = folder.load(), self.answer
        self.skill = self.project.skill("sort")
        self.guided = self.skill.using(vars={"shots": ["an example"]})

    @staticmethod
    def answer(request):
        prompt = prompt_of(request)
        if "tools" in request:
            return agent(request)
        if prompt.startswith("Is this kind?"):
            return says({"score": "long" not in prompt})
        n = int(re.search(r"message (\d+)", prompt)[1])
        is_wrong = "Guess" in prompt + system_of(request) or (n % 4 == 0 and "like" not in prompt)
        return says({"topic": LABELS[(n + is_wrong) % 3], "why": "long one" if n % 2 else "ok"})

    def evaluate(self, variants=None, rows=12, **more):
        table = messages(rows) if isinstance(rows, int) else rows
        return na.evaluate(variants or self.skill, table, **{"truth": "label", "live": True} | more)

    def scorer(self, name="short"):
        return self.folder.module("scorers").__dict__[name]

    @property
    def calls(self):
        return len(self.server.requests)

    @property
    def written(self):
        return self.folder.read("written.txt").split() if (self.folder.path / "written.txt").exists() else []


def agent(request):
    """It looks the order up, and then tags it and proposes its refund. Told to be stingy, it only looks."""
    order = re.search(r"A\d+", json.dumps(request["messages"][0]))[0]
    rounds = len(request["messages"]) // 2
    if rounds == 0:
        return says("", ("t1", "find", {"order": order}))
    if rounds == 1 and "stingy" not in system_of(request):
        return says("", ("t2", "tag", {"order": order}), ("t3", "refund", {"order": order}))
    return says("Done.")
