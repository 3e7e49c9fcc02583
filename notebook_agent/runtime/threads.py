"""Works through a list in threads, and lets the work that is under way finish after an interrupt."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


def for_each(
    items: Sequence[T],
    work_on: Callable[[T], None],
    *,
    threads: int,
    halted: Callable[[], bool],
    halt: Callable[[], None],
    report: Callable[[], None],
) -> None:
    """`work_on` must not raise. `halt` is called on an interrupt, and `report` now and then, in this thread."""
    waiting, lock = iter(items), threading.Lock()

    def take(after_each: Callable[[], None]) -> None:
        while not halted():
            with lock:
                item = next(waiting, None)
            if item is None:
                return
            work_on(item)
            after_each()

    try:
        if (threads := min(threads, len(items))) > 1:
            _in_threads(threads, lambda: take(lambda: None), halt, report)
        else:
            take(report)
    except KeyboardInterrupt:
        halt()


def _in_threads(threads: int, task: Callable[[], None], halt: Callable[[], None], report: Callable[[], None]) -> None:
    pool = ThreadPoolExecutor(threads, "notebook-agent-row")
    tasks = []
    try:
        for _ in range(threads):
            tasks.append(pool.submit(task))
        while wait(tasks, 0.1).not_done:
            report()
    except KeyboardInterrupt:
        # Calls in flight are paid for, so they are let finish. A second interrupt does not wait.
        halt()
        wait(tasks)
    finally:
        pool.shutdown(wait=False)
