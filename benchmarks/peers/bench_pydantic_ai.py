"""Workloads A and B in Pydantic AI."""

from common import ANSWER, CALLS, LOG, QUESTION, RAN, REPLY, TEXT, W, main

# async callbacks: sync ones would be sent to a thread pool and time slower
if W == "A":
    from pydantic import BaseModel, Field
    from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    class Verdict(BaseModel):
        score: int = Field(ge=1, le=5)
        reason: str
        reject: bool

    async def fake(messages, info):
        return ModelResponse(parts=[ToolCallPart("log", REPLY) if len(messages) == 1 else TextPart("logged")])

    agent = Agent(FunctionModel(fake), output_type=[str, DeferredToolRequests])

    @agent.tool_plain(requires_approval=True)
    async def log(verdict: Verdict) -> str:
        LOG.append(verdict.model_dump())
        return "ok"

    def run():
        first = agent.run_sync("Rate this: " + TEXT.strip())
        ok = DeferredToolResults(approvals={c.tool_call_id: True for c in first.output.approvals})
        agent.run_sync(message_history=first.all_messages(), deferred_tool_results=ok)
        return LOG[-1]
else:
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, UsageLimits
    from pydantic_ai.models.function import FunctionModel

    async def lookup_order(order_id: str) -> str:
        "Look up an order."
        RAN.append(1)
        return "total 500"

    async def check_policy(topic: str) -> str:
        "Read a policy."
        RAN.append(2)
        return "limit 100"

    async def refund(amount: int) -> str:
        "Issue a refund."
        RAN.append(3)
        return "Refused: over limit" if amount > 100 else "done"

    async def fake(messages, info):
        i = len(messages) // 2
        return ModelResponse(parts=[ToolCallPart(*CALLS[i]) if i < 3 else TextPart(ANSWER)])

    agent = Agent(FunctionModel(fake), tools=[lookup_order, check_policy, refund], instructions="You are helpful.")

    def run():
        return agent.run_sync(QUESTION, usage_limits=UsageLimits(request_limit=8)).output


if __name__ == "__main__":
    main(run)
