"""A project with an agent of four tools, and conversations with it, written as examples, in two providers' formats."""

import json
from typing import NamedTuple

CONFIG = """\
modules: [actions]
agents:
  - {name: desk, tools: [search, order, price, refund], never_say: [has been refunded]}
"""
ACTIONS = """\
from pathlib import Path

import notebook_agent as na


def ran(what):
    Path(__file__).with_name("ran.txt").write_text(what)


@na.tool(effect="read")
def search(query: str, shelf: str = "help"):
    ran("search")


@na.tool(effect="read")
def order(id: str):
    ran("order")


@na.tool(effect="pure")
def price(count: int):
    if count < 0:
        raise ValueError("no such count")
    return {"total": count * 4}


@na.tool(confirm=True)
def refund(id: str, amount: float):
    ran("refund")


@refund.gate
def _(amount):
    if amount > 500:
        raise na.Refusal("ask a manager")
    return {"credit": amount}
"""


class Use(NamedTuple):
    tool: str
    arguments: dict
    result: object
    is_error: bool = False

    @property
    def text(self):
        return self.result if isinstance(self.result, str) else json.dumps(self.result)


def helpdesk(folder):
    return folder.write("config.yaml", CONFIG).write("actions.py", ACTIONS).load().agent("desk")


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def openai(*uses):
    """A round of calls, and their results in the opposite order."""
    calls = [
        {"id": f"call_{n}", "type": "function", "function": {"name": it.tool, "arguments": json.dumps(it.arguments)}}
        for n, it in enumerate(uses)
    ]
    results = [{"role": "tool", "tool_call_id": f"call_{n}", "content": it.text} for n, it in enumerate(uses)]
    return [assistant(None) | {"tool_calls": calls}, *reversed(results)]


def anthropic(*uses):
    thinking = {"type": "thinking", "thinking": "A private thought.", "signature": "abc"}
    calls = [{"type": "tool_use", "id": f"t{n}", "name": it.tool, "input": it.arguments} for n, it in enumerate(uses)]
    results = [
        {"type": "tool_result", "tool_use_id": f"t{n}", "content": [{"type": "text", "text": it.text}]}
        | ({"is_error": True} if it.is_error else {})
        for n, it in enumerate(uses)
    ]
    return [assistant([thinking, {"type": "text", "text": "Let me look."}, *calls]), user(results[::-1])]
