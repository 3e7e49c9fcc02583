"""Catches what an action prints after a click, which Jupyter would hide in its log console."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Diverted:
    """A cell may be running on another thread, so threads that were there before keep the real stream."""

    def __init__(self, stream: Any, keep: Callable[[str], None]) -> None:
        self.stream, self.is_over, self._keep = stream, False, keep
        self._others = set(threading.enumerate()) - {threading.current_thread()}

    def write(self, text: str) -> int:
        if self.is_over or threading.current_thread() in self._others:
            self.stream.write(text)
        else:
            self._keep(text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def diverted(keep: Callable[[str], None]) -> Iterator[None]:
    streams = {name: _Diverted(getattr(sys, name), keep) for name in ("stdout", "stderr")}
    for name, stream in streams.items():
        setattr(sys, name, stream)
    try:
        yield
    finally:
        for name, stream in streams.items():
            stream.is_over = True
            # Clicks on two cards may end in either order.
            while isinstance(current := getattr(sys, name), _Diverted) and current.is_over:
                setattr(sys, name, current.stream)
