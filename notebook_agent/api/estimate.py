"""`Estimate`: what mapping a table could take, worked out without calling anything."""

from __future__ import annotations

from dataclasses import dataclass

from notebook_agent.base.wording import count


@dataclass(frozen=True, repr=False)
class Estimate:
    """What `map` could take. Get one from `Pipeline.estimate`.

    Attributes:
        rows: The rows of the table.
        calls: One for each model step of each usable row.
        input_tokens: About how many tokens are sent.
        output_tokens: The most that could come back, with every reply at its `max_tokens`.
        cost: The price of those tokens in dollars, or None if it is not known.

    Example:
        >>> assert pipeline.estimate(df).calls == len(df)
    """

    rows: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    def __repr__(self) -> str:
        cost = (
            "The price is unknown"
            if self.cost is None
            else f"Up to about ${self.cost:,.2f}"
            if self.cost >= 0.01
            else "Under $0.01"
        )
        return (
            f"Estimate for {count(self.rows, 'row')}: {count(self.calls, 'call')}, "
            f"about {self.input_tokens:,} input tokens "
            f"and at most {self.output_tokens:,} output tokens. {cost}.\n"
            "It leaves out reused replies, retries, rewrites, tool rounds and what earlier steps add to a prompt."
        )
