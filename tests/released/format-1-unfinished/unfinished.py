from pathlib import Path

import notebook_agent as na


def note(text):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{text}\n\n")
    if (trouble := Path(__file__).with_name("trouble")).exists():
        raise {"raise": OSError("down"), "interrupt": KeyboardInterrupt()}[trouble.read_text()]


@na.action
def send(id, ai_output, copy="desk"):
    note(f"send {id} {ai_output['score']}")
    return {"sent": True}


@na.action
def log(id):
    note(f"log {id}")


@na.tool
def tag(order: str):
    note(f"tag {order}")


@na.tool(confirm=True, once="{{order}}")
def refund(order: str, amount: float = 5):
    note(f"refund {order}")
