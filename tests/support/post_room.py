"""A project whose `mail` pipeline drafts, asks and sends, with no `once` key to hide a repeat."""

import itertools
import json

import pandas as pd

from support.model_server import says

GATE = "      - {name: review, type: approval}\n"
SEND = "      - {name: send, type: deterministic, action: send}\n"
CONFIG = f"""\
modules: [actions]
agents: [{{name: desk, tools: [tag, refund]}}]
pipelines:
  - name: helped
    steps:
      - {{name: check, type: approval}}
      - {{name: act, type: agent, agent: desk, prompt: "Help with {{{{id}}}}"}}
  - name: mail
    steps:
      - {{name: draft, type: ai, skill: draft}}
{GATE}{SEND}"""
SKILL = """\
name: draft
prompt: "Answer {{id}}"
output_schema: {reply: {type: string}}
"""
ACTIONS = """\
import json
from pathlib import Path

import notebook_agent as na


def note(*values):
    with Path(__file__).with_name("sent.jsonl").open("a") as sent:
        print(json.dumps(values, default=str), file=sent)
    if Path(__file__).with_name("down").exists():
        raise OSError("down")


@na.action
def send(id, amount, ai_output):
    note(id, amount, ai_output["reply"])


@na.tool
def tag(order: str):
    note("tag", order)


@na.tool(confirm=True)
def refund(order: str):
    note("refund", order)
"""
ROW = {"id": "A", "amount": 12.5}


class PostRoom:
    def __init__(self, folder, server):
        self.folder, self.server, self._wordings = folder, server, itertools.count()
        folder.write("config.yaml", CONFIG).write("skills/draft.yaml", SKILL).write("actions.py", ACTIONS)
        self.drafts("Sorry.")

    def drafts(self, reply):
        self.server.otherwise = lambda request: says("Done." if "tools" in request else {"reply": reply})

    def calls(self, *calls):
        self.server.script = [says("", *((f"t{n}", *call) for n, call in enumerate(calls)))]

    def config(self, old, new):
        self.folder.edit("config.yaml", old, new)

    def code(self, old, new):
        self.folder.edit("actions.py", old, new)

    def add_code(self, source):
        self.folder.write("actions.py", f"{self.folder.read('actions.py')}\n\n{source}\n")

    def reword(self):
        self.folder.edit("skills/draft.yaml", "Answer", f"Answer {next(self._wordings)}")
        self.config("Help", "Help out")

    def run(self, data=ROW, key="k", pipeline="mail"):
        return self.folder.load().pipeline(pipeline).run(data, live=True, key=key)

    def map(self, rows=(ROW,), key="id", **more):
        return self.folder.load().pipeline("mail").map(pd.DataFrame(list(rows)), live=True, key=key, **more)

    def chat(self):
        return self.folder.load().agent("desk").chat(live=True)

    @property
    def sent(self):
        path = self.folder.path / "sent.jsonl"
        return [tuple(json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


def approve(run, **more):
    """Look at the request, and approve it."""
    return run.approve(request=run.pending.id, **more)
