"""Workloads A and B in LangGraph."""

from common import ANSWER, CALLS, LOG, QUESTION, RAN, REPLY, TEXT, W, main

if W == "A":
    import itertools
    import uuid
    from typing import TypedDict

    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt
    from pydantic import BaseModel, Field

    class Verdict(BaseModel):
        score: int = Field(ge=1, le=5)
        reason: str
        reject: bool

    class S(TypedDict, total=False):
        text: str
        verdict: dict
        ok: bool

    model = GenericFakeChatModel(messages=itertools.repeat(REPLY))

    def read(s):
        return {"text": s["text"].strip()}

    def classify(s):
        return {"verdict": Verdict.model_validate_json(model.invoke("Rate this: " + s["text"]).content).model_dump()}

    def approve(s):
        return {"ok": interrupt(s["verdict"])}

    def log(s):
        if s.get("ok", True):
            LOG.append(s["verdict"])

    builder = StateGraph(S).add_sequence([read, classify, approve, log]).add_edge(START, "read")
    graph = builder.compile(checkpointer=InMemorySaver())

    def run():
        cfg = {"configurable": {"thread_id": uuid.uuid4().hex}}
        graph.invoke({"text": TEXT}, cfg)
        return graph.invoke(Command(resume=True), cfg)["verdict"]
else:
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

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

    class Fake(GenericFakeChatModel):
        def bind_tools(self, tools, **kw):
            return self

    def script():
        while True:
            for i, (n, a) in enumerate(CALLS):
                yield AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"c{i}"}])
            yield AIMessage(ANSWER)

    agent = create_agent(
        Fake(messages=script()), [lookup_order, check_policy, refund], system_prompt="You are helpful."
    )

    def turn():
        return agent.invoke({"messages": [("user", QUESTION)]}, {"recursion_limit": 2 * 8})["messages"]

    def run():
        return turn()[-1].content


if __name__ == "__main__":
    main(run)
