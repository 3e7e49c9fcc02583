"""Workloads A and B in a bare Python loop."""

import json

from common import ANSWER, CALLS, LOG, QUESTION, RAN, REPLY, TEXT, W, main

if W == "A":
    from jsonschema import Draft202012Validator

    check = Draft202012Validator(
        {
            "type": "object",
            "required": ["score", "reason", "reject"],
            "properties": {
                "score": {"type": "integer", "minimum": 1, "maximum": 5},
                "reason": {"type": "string"},
                "reject": {"type": "boolean"},
            },
        }
    ).validate

    def model(prompt):
        return REPLY

    def approve(verdict):
        return True

    def run():
        verdict = json.loads(model("Rate this: " + TEXT.strip()))
        check(verdict)
        if approve(verdict):
            LOG.append(verdict)
        return verdict
else:
    from jsonschema import Draft202012Validator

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

    def schema(arg, kind):
        return Draft202012Validator({"type": "object", "required": [arg], "properties": {arg: {"type": kind}}}).validate

    tools = {
        "lookup_order": (lookup_order, schema("order_id", "string")),
        "check_policy": (check_policy, schema("topic", "string")),
        "refund": (refund, schema("amount", "integer")),
    }
    script = [json.dumps({"tool": n, "args": a}) for n, a in CALLS] + [json.dumps({"text": ANSWER})]

    def run():
        messages = ["You are helpful.", QUESTION]
        for i in range(8):
            reply = json.loads(script[i])
            if "text" in reply:
                return reply["text"]
            fn, check = tools[reply["tool"]]
            check(reply["args"])
            messages += [reply, fn(**reply["args"])]


if __name__ == "__main__":
    main(run)
