import pytest

import notebook_agent as na


class Desk:
    """An agent whose tools note each time that they run."""

    def __init__(self, folder, **settings):
        self.ran, self.fee = [], 1

        @na.tool(effect="read")
        def look(order: str) -> dict:
            self.ran.append(("look", order))
            return {"total": 40}

        @na.tool(confirm=True)
        def refund(order: str, amount: float = 5) -> dict:
            self.ran.append(("refund", order))
            return {"refunded": amount}

        @refund.gate
        def _(amount):
            if amount > 100:
                raise na.Refusal("ask a manager")
            return {"ledger": f"secret entry, fee {self.fee}"}

        steps = [
            {"name": "help", "type": "agent", "agent": "desk", "prompt": "Help with {{order}}"},
            {"name": "tell", "type": "deterministic", "action": "notify"},
        ]
        self.project = folder.load()
        agent = {"name": "desk", "tools": ["look", "refund"]} | settings
        self.project.define(agents=[agent], pipelines=[{"name": "p", "steps": steps}], functions=[look, refund])
        self.agent = self.project.agent("desk")


@pytest.fixture
def desk(folder, server):
    return Desk(folder)
