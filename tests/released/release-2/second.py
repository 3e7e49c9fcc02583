from pathlib import Path

import notebook_agent as na


def note(text):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{text}\n\n")


@na.action
def send(id, ai_output):
    note(f"send {id} {ai_output['reply']}")


@na.action
def charge(customer, month):
    note(f"charge {customer} {month}")


@na.action
def hello(id):
    note(f"hello {id}")


@na.action
def pack(line, sku):
    note(f"pack {line} {sku}")
