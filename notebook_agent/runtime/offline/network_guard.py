"""Notices when pure code uses the network during a dry run. It guards against accidents, and is no sandbox."""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from functools import cache
from types import FrameType
from typing import Any

from notebook_agent.base.faults import Fault
from notebook_agent.definitions.code.calling import call_function
from notebook_agent.engine.event_fields import CODE
from notebook_agent.engine.requests import Failure, FunctionCall, Result, as_answer

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_RESOLVING = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_SPAWNING = ("_thread.start_new_thread", "_thread.start_joinable_thread")
_WATCHED = frozenset(_SENDING + _RESOLVING + _SPAWNING)


class _Watch:
    active = True
    reached = ""


_WATCH: ContextVar[_Watch | None] = ContextVar("notebook_agent_watch", default=None)


def _hook(event: str, args: tuple[Any, ...]) -> None:
    if event not in _WATCHED:
        return
    watch = _WATCH.get() or getattr(threading.current_thread(), "_notebook_agent_watch", None)
    if watch is None or not watch.active:
        return
    if event in _SPAWNING:  # A thread that the function starts is watched for as long as the function runs.
        if isinstance(thread := getattr(args[0], "__self__", None), threading.Thread):
            thread.__dict__["_notebook_agent_watch"] = watch
    elif event in _RESOLVING or (isinstance(args[1], tuple) and not _makes_socket_pair(sys._getframe().f_back)):  # noqa: SLF001
        watch.reached = str(args[0] if event in _RESOLVING else args[1][0])
        raise ConnectionRefusedError("a dry run allows no network")


def _makes_socket_pair(caller: FrameType | None) -> bool:
    """Whether the caller is Python's own stand-in for `socketpair`.

    Windows has no socketpair, so Python connects two loopback sockets. Every event loop needs such a pair.
    """
    if caller is None or caller.f_globals.get("__name__") != "socket":
        return False
    return caller.f_code.co_name in ("socketpair", "_fallback_socketpair")


@cache
def _install() -> None:
    sys.addaudithook(_hook)


def run_pure(request: FunctionCall) -> Result | Failure:
    assert request.function is not None
    _install()
    call, token = request.call, _WATCH.set(watch := _Watch())
    try:
        outcome = call_function(request.function, call.part, call.args, request.step, request.shown)
    finally:
        watch.active = False
        _WATCH.reset(token)
    if not watch.reached:
        return as_answer(outcome, CODE)
    # Reported even if the function caught the error and carried on.
    what = {"gate": f"the gate of {call.name}", "arguments": f"a validator of {call.name}", "judge": call.name}.get(
        call.part
    )
    fix = "Keep the network out of it" if what else 'Mark it effect="read", and give it a fixture'
    message = f"{what or call.name} must be pure, but opened a network connection to {watch.reached}"
    return Failure(Fault(message, "test", next_step=fix))
