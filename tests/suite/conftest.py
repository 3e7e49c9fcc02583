import pandas as pd
import pytest
from support.answers import says

CONFIG = """\
modules: [actions]
timeouts: {operator_approval: 4h}
pipelines:
  - name: mail
    steps:
      - {name: clean, type: deterministic, action: tidy}
      - {name: draft, type: ai, skill: answer, vars: {most: 50}}
      - {name: review, type: approval, draft: "To {{email}}: {{ai_output.reply}}"}
      - {name: send, type: deterministic, action: send, when: ai_output.score >= 3, once: "{{id}}"}
"""
SKILL = """\
name: answer
prompt: "Promise at most {{most}}. {{tidy_text}} {{#history}}Earlier: {{history}}{{/history}}"
output_schema:
  score: {type: int}
  reply: {type: string}
"""
ACTIONS = """\
from pathlib import Path

import notebook_agent as na

def _squeezed(text):
    return " ".join(text.split())

@na.action(effect="pure")
def tidy(text):
    return {"tidy_text": _squeezed(text), "share": 0.1 + 0.2 + 0.3}

@na.action(effect="pure")
def measure(text):
    return {"length": len(text)}

@na.action(effect="write")
def send(email, ai_output):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{email}\\n\\n")
"""
REPLY = '{"score": 4, "reply": "Hello"}'


@pytest.fixture
def mail(folder):
    """A pipeline with one saved case, and its contract."""
    folder.write("config.yaml", CONFIG).write("skills/answer.yaml", SKILL).write("actions.py", ACTIONS)
    folder.write("fixtures/mail/draft.json", {"text": REPLY})
    folder.load().pipeline("mail").run({"id": "a", "email": "a@b.example", "text": "Is  it late?"}).approve().save()
    assert folder.cli("test --strict").code == 0
    return folder


@pytest.fixture
def rows(mail, server):
    """The same, with 200 rows that were approved and sent live, and then saved."""
    server.otherwise = lambda _: says(REPLY)
    table = pd.DataFrame({"id": range(200), "email": "a@b.example", "text": [f"Order  {n}?" for n in range(200)]})
    batch = mail.load().pipeline("mail").map(table, live=True, key="id")
    batch.decide(batch.pending.assign(decision="approve"))
    batch.save("rows")
    assert len(mail.outbox()) == 200
    return mail
