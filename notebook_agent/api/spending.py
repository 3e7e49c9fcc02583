"""What a batch has spent, and what it has reused."""

from __future__ import annotations

from typing import Any

from notebook_agent.api.rows import Row
from notebook_agent.engine.events import Event
from notebook_agent.spec.wording import count


def _is_metered(event: Event) -> bool:
    meter = event.body.get("meter") or {}
    return "input_tokens" in meter or bool(meter.get("unmetered"))


class Spending:
    """What some events cost. Tokens are None if no model was called, and cost is None if it is not known."""

    def __init__(self) -> None:
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.reused = 0
        self._cost, self._is_unknown = 0.0, False

    def add(self, row: Row) -> Spending:
        if row.runner and row.runner.live:
            state = row.runner.state
            paid = {id(e): e.body["meter"] for e in state.events[row.since :] if _is_metered(e)}
            paid = {at: meter for at, meter in paid.items() if not meter.get("reused")}
            reused = [e for e in state.current if e.kind in ("replied", "spoke") and id(e) not in paid]
            self.reused += len(reused)
            meters: list[Any] = [*paid.values(), *([{"cost": 0.0}] if reused else [])]
            for meter in meters:
                self.input_tokens = (self.input_tokens or 0) + meter.get("input_tokens", 0)
                self.output_tokens = (self.output_tokens or 0) + meter.get("output_tokens", 0)
                self._cost += meter.get("cost") or 0.0
                self._is_unknown |= meter.get("cost") is None
        return self

    @property
    def cost(self) -> float | None:
        return None if self._is_unknown or self.input_tokens is None else self._cost

    def __str__(self) -> str:
        if self.input_tokens is None:
            return ""
        return f"{count(self.reused, 'reply', 'replies')} reused, " + (
            "cost unknown" if self.cost is None else f"${self.cost:,.4f}"
        )
