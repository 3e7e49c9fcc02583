"""What a call costs: from the config, else from the genai-prices library, else unknown."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

from notebook_agent.definitions.parts import Model
from notebook_agent.models import services
from notebook_agent.models.endpoints import Endpoint

# As shares of the plain price, for a model whose prices the config gives.
CACHE_WRITE, CACHE_WRITE_FOR_AN_HOUR, _CACHE_READ = 1.25, 2.0, 0.1
DEFERRED = 0.5


class Usage(NamedTuple):
    """In tokens. `fresh` is the input that was neither read from the cache nor written to it."""

    fresh: int
    output: int
    written: int = 0
    read: int = 0
    written_for_an_hour: int = 0  # A part of `written`.

    @property
    def input(self) -> int:
        return self.fresh + self.written + self.read


def cost(model: Model, endpoint: Endpoint, usage: Usage, is_deferred: bool = False) -> float | None:
    share = DEFERRED if is_deferred else 1.0
    if model.cost_per_1k_input is None or model.cost_per_1k_output is None:
        listed = _listed(model.id, _price_list(model, endpoint), usage)
        return listed and float(listed.total_price) * share
    briefly = usage.written - usage.written_for_an_hour
    written = briefly * CACHE_WRITE + usage.written_for_an_hour * CACHE_WRITE_FOR_AN_HOUR
    weighted = usage.fresh + written + usage.read * _read_share(model, endpoint)
    return (weighted * model.cost_per_1k_input + usage.output * model.cost_per_1k_output) / 1000 * share


def _read_share(model: Model, endpoint: Endpoint) -> float:
    price_list = _price_list(model, endpoint)
    fresh, read = (_listed(model.id, price_list, usage) for usage in (Usage(1000, 0), Usage(0, 0, read=1000)))
    return float(read.total_price / fresh.total_price) if fresh and fresh.total_price else _CACHE_READ


def context_window(model: Model, endpoint: Endpoint) -> int | None:
    listed = _listed(model.id, _price_list(model, endpoint), Usage(1, 1))
    return listed.model.context_window if listed else None


class _PriceList(NamedTuple):
    """With neither field, the model's id decides, since a compatible server may offer anybody's model."""

    name: str | None = None
    url: str | None = None  # Of a host that may have a list of its own, as Groq has.


def _price_list(model: Model, endpoint: Endpoint) -> _PriceList:
    is_compatible = endpoint.service in (services.OPENAI, services.RESPONSES) and not endpoint.is_local
    if is_compatible or (endpoint.service == services.ANTHROPIC and "claude" not in model.id[:6]):
        return _PriceList(url=endpoint.url if _has_prices(endpoint.url) else None)
    return _PriceList(endpoint.service.price_list)


@lru_cache(maxsize=64)
def _has_prices(url: str | None) -> bool:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return bool(get_snapshot().find_provider(None, None, url))
    except LookupError:
        return False


@lru_cache(maxsize=4096)
def _listed(model: str, price_list: _PriceList, usage: Usage) -> Any:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input,
        cache_write_tokens=usage.written,
        cache_write_1h_tokens=min(usage.written_for_an_hour, usage.written),
        cache_read_tokens=usage.read,
        output_tokens=usage.output,
    )
    try:
        if price_list.url:
            return genai_prices.calc_price(counted, model, provider_api_url=price_list.url)
        return genai_prices.calc_price(counted, model, provider_id=price_list.name)
    except LookupError:
        return None
