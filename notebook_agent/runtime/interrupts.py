"""An interrupt that says what to do next, in place of a stack of frames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from notebook_agent.engine.events import WriteBegan
from notebook_agent.engine.state import State


@contextmanager
def explained(next_step: Callable[[], str]) -> Iterator[None]:
    """Give an interrupt in here the text of `next_step`, to show in place of its traceback.

    It stays a plain KeyboardInterrupt, so it stops Run All and no `except Exception` swallows it. The innermost of
    these knows most, and its words are kept.
    """
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "_render_traceback_"):
            interrupt.args = (text := " ".join(next_step().split()),)
            # IPython shows this in place of the traceback.
            vars(interrupt)["_render_traceback_"] = partial(list, [f"KeyboardInterrupt: {text}"])
        raise


def in_doubt(state: State, prefix: str = "") -> str:
    """Say how to settle the write that was cut short. `prefix` goes before each command."""
    assert isinstance(state.open, WriteBegan)
    run = state.start.id
    return (
        f"{state.open.call.name} started and never ended, so it may have had its effect. Find out, then "
        f"say `{prefix}resolve {run} --done` if it did, or `{prefix}resolve {run} --retry` if it did not. "
        "If a later step needs what it returns, give that to --done with --result JSON."
    )
