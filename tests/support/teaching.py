"""A loopback model whose accuracy depends on its prompt, and a teacher that learns rules from the rows it is shown."""

import random
import re

import pandas as pd

LABELS = ["billing", "delivery", "product"]
SKILL = """\
# Sorts the inbox.
name: sort
prompt: |  # Keep it short.
  Sort this message.
  Message: {{text}}
output_schema:
  topic: {enum: [billing, delivery, product]}  # One of three.
"""
CONFIG = (
    "models:\n  main: {model: claude-sonnet-5-5, max_tokens: 500, cost_per_1k_input: 0.01, cost_per_1k_output: 0.02}\n"
)


def table(rows=60, kinds=6):
    return pd.DataFrame(
        {"text": f"message {n} of kind{n % kinds}.", "label": LABELS[n % kinds % 3]} for n in range(rows)
    )


def topic(prompt, noise=0.0):
    """It follows the prompt's rule for the message's kind, or else says billing. Noise differs with the prompt."""
    kind = re.findall(r"message \d+ of (kind\d+)", prompt)[-1]
    chance = random.Random(prompt)
    if chance.random() < noise:
        return chance.choice(LABELS)
    rule = re.search(rf"{kind} means (\w+)", prompt)
    return rule[1] if rule else LABELS[0]


def rules(request):
    """The rules that a teacher's request already has, and one for the kind of each row in it."""
    kinds = {int(n) for n in re.findall(r"of kind(\d+)", request) + re.findall(r"kind(\d+) means", request)}
    return "".join(f"kind{n} means {LABELS[n % 3]}.\n" for n in sorted(kinds))


def rewritten(request):
    return f"Sort this message.\n{rules(request)}Message: {{{{text}}}}\n"
