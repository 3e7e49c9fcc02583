from pathlib import Path

import notebook_agent as na


@na.action
def send(email):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{email}\n\n")
    return {"to": email}
