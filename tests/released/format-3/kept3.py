from pathlib import Path

import notebook_agent as na


@na.action
def send(id, ai_output):
    with Path(__file__).with_name("outbox.txt").open("a") as outbox:
        outbox.write(f"{id}: {ai_output['score']}\n\n")
