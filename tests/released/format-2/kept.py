from pathlib import Path

import notebook_agent as na


def note(text):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{text}\n\n")


@na.action
def send(id, ai_output):
    note(f"{id}: {ai_output['score']:>2}")
    return {"sent": True}


@na.tool(effect="read")
def look(order: str):
    return {"total": 40}


@na.tool(confirm=True, once="{{order}}")
def refund(order: str, amount: float = 5):
    note(f"refund {order}")
