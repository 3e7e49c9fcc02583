"""Workloads A and B in Burr."""

import json

from common import ANSWER, CALLS, LOG, QUESTION, RAN, REPLY, TEXT, W, main

# Burr has no model layer: the fake is a plain function. The Application is stateful, so it is built per run.
# No tracker.
if W == "A":
    from burr.core import ApplicationBuilder, GraphBuilder, action
    from pydantic import BaseModel, Field

    class Verdict(BaseModel):
        score: int = Field(ge=1, le=5)
        reason: str
        reject: bool

    def model(prompt):
        return REPLY

    @action(reads=[], writes=["text"])
    def read(state, text: str):
        return state.update(text=text.strip())

    @action(reads=["text"], writes=["verdict"])
    def classify(state):
        return state.update(verdict=Verdict.model_validate_json(model("Rate this: " + state["text"])).model_dump())

    @action(reads=[], writes=["ok"])
    def approve(state, ok: bool):
        return state.update(ok=ok)

    @action(reads=["verdict", "ok"], writes=[])
    def log(state):
        if state.get("ok", True):
            LOG.append(state["verdict"])
        return state

    graph = (
        GraphBuilder()
        .with_actions(read, classify, approve, log)
        .with_transitions(("read", "classify"), ("classify", "approve"), ("approve", "log"))
        .build()
    )

    def run():
        app = ApplicationBuilder().with_graph(graph).with_entrypoint("read").build()
        app.run(halt_before=["approve"], inputs={"text": TEXT})
        return app.run(halt_after=["log"], inputs={"ok": True})[2]["verdict"]
else:
    from burr.core import ApplicationBuilder, GraphBuilder, action, when

    def lookup_order(order_id: str) -> str:
        "Look up an order."
        RAN.append(1)
        return "total 500"

    def check_policy(topic: str) -> str:
        "Read a policy."
        RAN.append(2)
        return "limit 100"

    def refund(amount: int) -> str:
        "Issue a refund."
        RAN.append(3)
        return "Refused: over limit" if amount > 100 else "done"

    tools = {f.__name__: f for f in (lookup_order, check_policy, refund)}
    script = [json.dumps({"tool": n, "args": a}) for n, a in CALLS] + [json.dumps({"text": ANSWER})]

    @action(reads=["messages", "round"], writes=["reply", "round", "done"])
    def think(state):
        if state["round"] >= 8:
            raise RuntimeError("budget")
        reply = json.loads(script[state["round"]])
        return state.update(reply=reply, done="text" in reply).increment(round=1)

    @action(reads=["reply"], writes=["messages"])
    def call(state):
        r = state["reply"]
        return state.extend(messages=[r, tools[r["tool"]](**r["args"])])

    @action(reads=[], writes=[])
    def end(state):
        return state

    graph = (
        GraphBuilder()
        .with_actions(think, call, end)
        .with_transitions(("think", "end", when(done=True)), ("think", "call"), ("call", "think"))
        .build()
    )

    def run():
        app = (
            ApplicationBuilder()
            .with_graph(graph)
            .with_entrypoint("think")
            .with_state(messages=["You are helpful.", QUESTION], round=0)
            .build()
        )
        return app.run(halt_after=["end"])[2]["reply"]["text"]


if __name__ == "__main__":
    main(run)
