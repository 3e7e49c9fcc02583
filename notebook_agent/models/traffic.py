"""What a project's calls learn from each other."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable

from notebook_agent.models.attempts import Throttle
from notebook_agent.models.endpoints import Endpoint
from notebook_agent.models.refusals import CallAttempt

_MOST_FAILED_LEADS = 3


class Traffic:
    def __init__(self, say: Callable[[str], None] = lambda text: None) -> None:
        self._say = say  # Tells the person of a wait.
        self.refused_schemas: set[str] = set()  # By `Plan.schema_key`.
        self._throttles: dict[tuple[str, str | None], Throttle] = {}

    def throttle(self, endpoint: Endpoint) -> Throttle:
        return self._throttles.setdefault((endpoint.service.name, endpoint.base_url), Throttle(self._say))


class HeadStart:
    """Sends one call of each step ahead of the rest, since a cache entry can be read only once it is answered."""

    def __init__(self) -> None:
        self._leads: dict[str, threading.Lock] = {}
        self._failures: Counter[str] = Counter()
        self._opened: set[str] = set()

    def send(self, step: str, call: Callable[[], CallAttempt]) -> CallAttempt:
        """Make a call, but let the step's first one lead: the others wait until it has its reply.

        If the lead fails, the next call takes it. Not for ever, or failing rows would go one at a time.
        """
        with self._leads.setdefault(step, threading.Lock()):
            if step not in self._opened:
                outcome = call()
                self._failures[step] += outcome.message is None
                if outcome.message or self._failures[step] >= _MOST_FAILED_LEADS:
                    self._opened.add(step)
                return outcome
        return call()
