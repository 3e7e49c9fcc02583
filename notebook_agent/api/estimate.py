"""`Estimate`: what mapping a table could take, worked out without calling anything."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from notebook_agent.base.wording import count


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `map` could take. Get one from `Pipeline.estimate`.

    Attributes:
        rows: The rows of the table.
        calls: One for each model step of each usable row, and of each of its items.
        input_tokens: About how many tokens are sent.
        output_tokens: The most that could come back, with every reply at its `max_tokens`.
        cost: The price of those tokens in dollars, with no caching. Each price is None if it is not known.
        cached_cost: The price if what the rows share is cached, as `map` does by itself.
        deferred_cost: The price if the calls are deferred too. It is also None where they cannot be.
        too_long: The index labels of the rows that may not fit the model's context window.
        uncounted: The `each` steps whose items are not in the table, so that their calls are in none of these numbers.
        unusable: The index labels of the rows that would fail before any call, as with a missing file.

    Example:
        >>> assert pipeline.estimate(df).calls == len(df)
    """

    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    cached_cost: float | None = None
    deferred_cost: float | None = None
    too_long: list[Any] = field(default_factory=list, hash=False)
    uncounted: list[str] = field(default_factory=list, hash=False)
    unusable: list[Any] = field(default_factory=list, hash=False)

    def __repr__(self) -> str:
        cost = "The price is unknown" if self.cost is None else _dollars(self.cost, "Up to about ", "Under ")
        lines = [
            f"Estimate for {count(self.rows, 'row')}: {count(self.calls, 'call')}, about {self.input_tokens:,} input "
            f"tokens and at most {self.output_tokens:,} output tokens. {cost}."
        ]
        if self.cost and self.cached_cost is not None and self.cached_cost < self.cost:
            lines.append(f"With caching, which is on: {_dollars(self.cached_cost)}.")
        if self.cost and self.deferred_cost is not None:
            lines.append(f"With deferred=True: {_dollars(self.deferred_cost)}.")
        if self.too_long:
            lines.append(f"{count(len(self.too_long), 'row')} may be too long for the model: {_first(self.too_long)}.")
        if self.unusable:
            lines.append(
                f"{count(len(self.unusable), 'row')} {'is' if len(self.unusable) == 1 else 'are'} unusable, and would "
                f"fail at no cost: {_first(self.unusable)}. map says why."
            )
        lines += [
            f'Not counted: the calls for the items of "{step}", which only a run can know. The real cost is higher.'
            for step in self.uncounted
        ]
        lines.append(
            "It leaves out reused replies, retries, rewrites, tool rounds and what earlier steps add to a prompt."
        )
        return "\n".join(lines)


def _first(labels: list[Any]) -> str:
    return ", ".join(map(repr, labels[:10])) + (", …" if len(labels) > 10 else "")


def _dollars(amount: float, about: str = "up to about ", under: str = "under ") -> str:
    return f"{about}${amount:,.2f}" if amount >= 0.01 else f"{under}$0.01"
