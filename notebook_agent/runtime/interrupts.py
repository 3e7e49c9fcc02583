"""An interrupt that says what to do next, in place of a stack of frames."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial


@contextmanager
def explained(next_step: Callable[[], str]) -> Iterator[None]:
    """It stays a plain KeyboardInterrupt, so it stops Run All and no `except Exception` swallows it.

    The innermost of these knows most, and its words are kept.
    """
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "_render_traceback_"):
            interrupt.args = (text := " ".join(next_step().split()),)
            # IPython shows this in place of the traceback.
            vars(interrupt)["_render_traceback_"] = partial(list, [f"KeyboardInterrupt: {text}"])
        raise
