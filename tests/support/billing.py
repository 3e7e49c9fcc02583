"""Bills Messages calls as Anthropic's documentation says, from a price table that the package does not share."""

from __future__ import annotations

import hashlib
import json
import math
import threading
from typing import NamedTuple

from support.answers import Json, schema_of
from support.service_rules import cacheable, unmarked

CHARACTERS_PER_TOKEN = 4
MINUTE, HOUR = 60, 3600
_LOOKBACK = 20  # An entry is found if it ends this many blocks before a mark, or fewer.


class Tariff(NamedTuple):
    """Dollars for a million tokens, and the shortest prefix that is cached."""

    input: float
    output: float
    cache_read: float
    least_prefix: int


TARIFFS = {"claude-sonnet-5-5": Tariff(2, 10, 0.10, 512), "claude-haiku-4-5": Tariff(1, 5, 0.10, 4096)}


class Charge(NamedTuple):
    request: Json
    usage: Json
    dollars: float
    entries: dict[str, int]  # The prefixes that the call read or wrote, with their lifetimes in seconds.


class _Prefix(NamedTuple):
    digest: str
    tokens: int
    lifetime: int  # 0 unless a mark ends it.


class Billing:
    """Its clock moves only when `pass_time` is called."""

    def __init__(self) -> None:
        self.charges: list[Charge] = []
        self._now = 0
        self._entries: dict[str, tuple[int, int]] = {}  # When each was last used, and its lifetime.
        self._lock = threading.Lock()

    @property
    def total(self) -> float:
        return math.fsum(charge.dollars for charge in self.charges)

    def pass_time(self, seconds: int) -> None:
        with self._lock:
            self._now += seconds
            self._entries = {key: entry for key, entry in self._entries.items() if sum(entry) > self._now}

    def charge(self, request: Json, output_tokens: int, is_batched: bool = False) -> Charge:
        """What the call writes to the cache cannot be read until `publish`."""
        tariff, prefixes = TARIFFS[request["model"]], _prefixes(request)
        marks = [at for at, prefix in enumerate(prefixes) if prefix.lifetime and prefix.tokens >= tariff.least_prefix]
        in_reach = [prefix for at in marks for prefix in prefixes[max(0, at - _LOOKBACK) : at + 1]]
        with self._lock:
            hits = [prefix for prefix in in_reach if prefix.digest in self._entries]
            entries = {hit.digest: self._entries[hit.digest][1] for hit in hits}
        read = covered = max((hit.tokens for hit in hits), default=0)
        written = {5 * MINUTE: 0, HOUR: 0}
        for prefix in (prefixes[at] for at in marks if prefixes[at].tokens > read):
            written[prefix.lifetime] += prefix.tokens - covered
            entries[prefix.digest], covered = prefix.lifetime, prefix.tokens
        fresh = prefixes[-1].tokens - covered
        usage = {
            "input_tokens": fresh,
            "output_tokens": output_tokens,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": covered - read,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written[5 * MINUTE],
                "ephemeral_1h_input_tokens": written[HOUR],
            },
            "service_tier": "batch" if is_batched else "standard",
        }
        weighted = fresh + 1.25 * written[5 * MINUTE] + 2 * written[HOUR]
        dollars = (weighted * tariff.input + read * tariff.cache_read + output_tokens * tariff.output) / 1e6
        self.charges.append(charge := Charge(request, usage, dollars / 2 if is_batched else dollars, entries))
        return charge

    def publish(self, charge: Charge) -> None:
        with self._lock:
            self._entries |= {digest: (self._now, lifetime) for digest, lifetime in charge.entries.items()}


def count_tokens(request: Json) -> int:
    return _prefixes(request)[-1].tokens


def _prefixes(request: Json) -> list[_Prefix]:
    """One for each block. The schema comes first, so it is paid for, and another schema finds no entry."""
    schema = json.dumps(schema_of(request)) if schema_of(request) else ""
    digest, characters = hashlib.sha256(f"{request['model']} {schema}".encode()), len(schema)
    prefixes, blocks = [], cacheable(request)
    for at, block in enumerate(blocks, 1):
        whole = json.dumps(unmarked(block), sort_keys=True)
        digest.update(whole.encode())
        characters += len(block.get("text", whole))
        mark = block.get("cache_control") or (request.get("cache_control") if at == len(blocks) else None)
        lifetime = (HOUR if mark.get("ttl") == "1h" else 5 * MINUTE) if mark else 0
        prefixes.append(_Prefix(digest.hexdigest(), math.ceil(characters / CHARACTERS_PER_TOKEN), lifetime))
    return prefixes
