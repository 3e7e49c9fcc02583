"""Runs async functions on one long-lived event loop, so that they can keep a client or a lock between calls."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Generic, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
_POLL_SECONDS = 0.25  # Windows cannot interrupt a wait that has no timeout.
_CLEANUP_SECONDS = 5.0


class _ContextExecutor(ThreadPoolExecutor):
    """Its threads outlive a call, so the caller's context, with the network guard, goes with each task."""

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        context, task = copy_context(), partial(fn, *args, **kwargs)
        return Context().run(super().submit, lambda: context.run(task))


class _LoopThread(threading.Thread):
    def __init__(self) -> None:
        super().__init__(name="notebook_agent event loop", daemon=True)
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_ContextExecutor())

    def run(self) -> None:
        asyncio.set_event_loop(self.loop)
        while not self.loop.is_closed():
            with suppress(KeyboardInterrupt, SystemExit):  # The task that raised it gives it to whoever awaits it.
                self.loop.run_forever()

    def waits_for_a_thread(self) -> bool:
        frame = sys._current_frames().get(self.ident or 0)  # noqa: SLF001
        return frame is not None and frame.f_globals is vars(threading)


class _Loops:
    """The shared loop is at level 0. A call that would wait for a loop that waits for it goes one level up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads: dict[int, _LoopThread] = {}
        self._inherited: list[_LoopThread] = []

    def at(self, level: int) -> _LoopThread:
        with self._lock:
            if level not in self._threads:
                thread = _LoopThread()
                Context().run(thread.start)  # It belongs to no one call.
                self._threads[level] = thread
            return self._threads[level]

    def reset_after_fork(self) -> None:
        # Collecting a parent's loop would close it, and so unregister sockets from the selector that both share.
        self._inherited += self._threads.values()
        self._lock, self._threads = threading.Lock(), {}


_LOOPS = _Loops()
_LEVEL = ContextVar("notebook_agent_loop_level", default=0)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LOOPS.reset_after_fork)


class _Call(Generic[T]):
    """One attempt to run an awaitable on one loop."""

    def __init__(self, awaitable: Awaitable[T], level: int) -> None:
        self.outcome: Future[T] = Future()
        self._awaitable, self._level, self._thread = awaitable, level, _LOOPS.at(level)
        self._task: asyncio.Task[None] | None = None

    def attempt(self) -> bool:
        """Wait for the outcome. False if the call never began, because the loop may be waiting for this thread."""
        if self._thread is threading.current_thread():
            return False
        try:
            self._thread.loop.call_soon_threadsafe(self._start)  # The callback gets a copy of this context.
            was_stuck = False
            while not wait([self.outcome], _POLL_SECONDS).done:
                is_stuck = self._thread.waits_for_a_thread()
                if was_stuck and is_stuck and self.outcome.cancel():
                    return False
                was_stuck = is_stuck
        except BaseException:  # Ctrl-C: stop the function, and let its `finally` blocks run.
            if not self.outcome.cancel():
                self._thread.loop.call_soon_threadsafe(self._cancel)
                wait([self.outcome], _CLEANUP_SECONDS)
            raise
        return True

    def _start(self) -> None:
        self._task = self._thread.loop.create_task(self._run())

    def _cancel(self) -> None:
        if self._task:
            self._task.cancel()

    async def _run(self) -> None:
        if not self.outcome.set_running_or_notify_cancel():
            return
        _LEVEL.set(self._level)
        try:
            self.outcome.set_result(await self._awaitable)
        except BaseException as error:
            self.outcome.set_exception(error)


def run(awaitable: Awaitable[T]) -> T:
    """Block until the awaitable ends, and return or raise what it does. It sees the caller's context variables."""
    level = _LEVEL.get()
    while not (call := _Call(awaitable, level)).attempt():
        level += 1
    return call.outcome.result()
