"""What a project's calls learn from each other."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from notebook_agent.providers.attempts import Throttle
from notebook_agent.providers.endpoints import Endpoint


class Traffic:
    def __init__(self) -> None:
        self.refused_schemas: set[str] = set()  # By `Plan.schema_key`.
        self._throttles: dict[tuple[str, str | None], Throttle] = {}

    def throttle(self, endpoint: Endpoint) -> Throttle:
        return self._throttles.setdefault((endpoint.service.name, endpoint.base_url), Throttle())


class HeadStart:
    """Sends the first call of each step ahead of the rest, since a cache entry can be read only once it is answered."""

    def __init__(self) -> None:
        self._answered: dict[str, threading.Event] = {}

    @contextmanager
    def taking_turns(self, step: str) -> Iterator[None]:
        own = threading.Event()
        if (first := self._answered.setdefault(step, own)) is not own:
            first.wait()
        try:
            yield
        finally:
            own.set()
