"""What a call costs: from the config, else from the genai-prices library, else unknown."""

from __future__ import annotations

from functools import lru_cache

from notebook_agent.definitions.parts import Model

# What Anthropic charges for cached input, as a share of the plain price.
_CACHE_WRITE, _CACHE_READ = 1.25, 0.1


def cost(model: Model, fresh: int, output: int, cache_write: int = 0, cache_read: int = 0) -> float | None:
    if model.cost_per_1k_input is None or model.cost_per_1k_output is None:
        return _listed(model.id, fresh, output, cache_write, cache_read)
    weighted = fresh + cache_write * _CACHE_WRITE + cache_read * _CACHE_READ
    return (weighted * model.cost_per_1k_input + output * model.cost_per_1k_output) / 1000


@lru_cache(maxsize=4096)
def _listed(model: str, fresh: int, output: int, cache_write: int, cache_read: int) -> float | None:
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=fresh + cache_write + cache_read,
        cache_write_tokens=cache_write,
        cache_read_tokens=cache_read,
        output_tokens=output,
    )
    try:
        return float(
            calc_price(usage, model, provider_id="anthropic" if model.startswith("claude") else None).total_price
        )
    except LookupError:
        return None
