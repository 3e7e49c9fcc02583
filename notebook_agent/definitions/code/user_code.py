"""Calls the user's code, sync or async, and describes what went wrong in it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from notebook_agent.base.file_content import held_in_memory
from notebook_agent.base.values import Data
from notebook_agent.definitions.code import callables

_PACKAGE = str(Path(__file__).parents[2]) + os.sep


@held_in_memory()
def invoke(call: Callable[..., Any], args: Data) -> Any:
    result = call(**args)
    if result is None or type(result) in (dict, str) or not inspect.isawaitable(result):
        return result
    from notebook_agent.definitions.code import event_loop

    return event_loop.run(result)


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def locate(error: BaseException, filename: str) -> str:
    """The innermost line of the user's file that the error passed through, with no absolute path."""
    import traceback

    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_PACKAGE)]
    own = [frame for frame in frames if frame.filename == filename] or frames[:1]
    if not own:
        return ""
    frame = own[-1]
    in_cell = "ipykernel_" in frame.filename or frame.filename.startswith("<ipython-input")
    place = f"the cell that defines {frame.name}" if in_cell else os.path.basename(frame.filename)
    return f"{place}, line {frame.lineno}" + (f": {frame.line}" if frame.line else "")


def file_of(call: Callable[..., Any]) -> str:
    code = getattr(callables.underlying(call), "__code__", None)
    return str(code.co_filename) if code else ""
