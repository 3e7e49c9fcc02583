"""The exceptions that users see."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """The base of every error that notebook_agent raises."""

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a stack of our frames.
        return f"{type(self).__name__}: {self}".splitlines()


class UsageError(Error):
    """A command or a function was called with arguments that make no sense."""


class ProjectError(Error):
    """A config, skill, fixture, module or table is broken, or a file may not be replaced."""


class StoreError(Error):
    """The state store cannot be read or written, or somebody else is driving the run."""


class Busy(StoreError):
    """Somebody else holds the run's lease."""


class Overtaken(StoreError):
    """Somebody else wrote to the run first, so what this process holds in memory is no longer true."""


class DecisionError(Error):
    """A decision was not recorded: its request is gone, was never seen, or cannot take that answer."""


class CheckFailed(Error):
    """A test or another check failed. `report` holds its result, where there is one."""

    def __init__(self, message: str, report: Any = None) -> None:
        super().__init__(message)
        self.report = report


class ApprovalPending(Error):
    """The run cannot go on until a person decides. `run` is the waiting run."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class RunFailed(Error):
    """A step failed or is in doubt. `run` is the run, or the partial batch."""

    def __init__(self, message: str, run: Any = None) -> None:
        super().__init__(message)
        self.run = run


class Refusal(Error):
    """Raise this in a tool or its gate to say no. The model is told the text word for word."""
