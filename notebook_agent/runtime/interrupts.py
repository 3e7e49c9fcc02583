"""An interrupt that says what to do next, in place of a stack of frames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from notebook_agent.base.wording import how_to_resolve
from notebook_agent.engine.events import WriteBegan
from notebook_agent.engine.state import State
from notebook_agent.wherever import reworded, types_python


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
            interrupt.args = (text := " ".join(reworded(next_step()).split()),)
            # IPython shows this in place of the traceback.
            vars(interrupt)["_render_traceback_"] = partial(list, [f"KeyboardInterrupt: {text}"])
        raise


def in_doubt(state: State) -> str:
    """Say how to settle the write that was cut short."""
    assert isinstance(state.open, WriteBegan)
    return reworded(
        f"{state.open.call.name} started and never ended, so it may have had its effect. Find out, then "
        f"{how_to_resolve(state.start.id)}. If a later step needs what it returns, add that as "
        f"{'result=' if types_python() else '--result, in JSON'}."
    )
