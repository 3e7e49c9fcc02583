"""The exceptions that users see."""

from __future__ import annotations

from typing import Any, NamedTuple

from notebook_agent.wherever import reworded


class Place(NamedTuple):
    """A file, and perhaps a line of it."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Error(Exception):
    """The base of every error that notebook_agent raises. Its text is the place, the cause and the next step.

    Attributes:
        cause: What went wrong.
        place: Where, as an object with `file` and `line`. It is None if no file is at fault.
        next_step: What to do about it. It is empty where the cause says all that is known.

    Example:
        >>> try:
        ...     na.load().pipeline("tikets")
        ... except na.Error as error:
        ...     advice = error.next_step
    """

    cause = ""
    place: Place | None = None
    next_step = ""

    def __init__(self, *args: object, place: Place | None = None, file: str = "", next_step: str = "") -> None:
        # `file` is for a cause that names the file itself, so that the text does not name it twice.
        super().__init__(*args)
        self.cause, self.next_step = super().__str__(), reworded(next_step.strip())
        self.place = place or (Place(file) if file else None)
        if place or self.next_step:
            self.args = (f"{place}: {explanation(self)}" if place else explanation(self),)

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a stack of our frames.
        return f"{type(self).__name__}: {self}".splitlines()


def explanation(error: Error) -> str:
    """The error's text without its place. Unless the cause is one whole sentence, the next step has its own line."""
    gap = " " if error.cause.endswith((".", "?")) and "\n" not in error.cause else "\n"
    return f"{error.cause}{gap}{error.next_step}" if error.next_step else error.cause


class UsageError(Error):
    """A command or a function was called with arguments that make no sense. The console script exits with 2.

    Example:
        >>> try:
        ...     pipeline.run("not a dict")
        ... except na.UsageError as error:
        ...     advice = error.next_step
    """


class ProjectError(Error):
    """A config, skill, fixture, module or table is broken, or a file may not be replaced. `place` says which.

    Example:
        >>> try:
        ...     project.define(skills=[{"name": "no-prompt"}])
        ... except na.ProjectError as error:
        ...     file = error.place.file
    """


class MaxCostReached(ProjectError):
    """A row's next call does not fit the `max_cost` of its map. Its run stays as it is, and can go on later."""


class UnknownName(ProjectError):
    """No pipeline, agent or skill has the name that was asked for."""


class StoreError(Error):
    """The state store cannot be read or written, or somebody else is driving the run.

    No effect starts unless the store has recorded it, so it is safe to mend the cause and resume.

    Example:
        >>> try:
        ...     run.resume()
        ... except na.StoreError as error:
        ...     advice = error.next_step
    """


class UnlistedStore(StoreError):
    """The store works, but the project has not listed it as one that may write."""


class Busy(StoreError):
    """Somebody else holds the run's lease."""


class Overtaken(StoreError):
    """Somebody else wrote to the run first, so what this process holds in memory is no longer true."""


class Raced(Overtaken):
    """Somebody else has just started a run with the same key. This one was not stored, so look again."""


class DecisionError(Error):
    """A decision was not recorded: its request is gone, was never seen, or cannot take that answer.

    Example:
        >>> try:
        ...     run.approve(edit={"urgency": 99})
        ... except na.DecisionError as error:
        ...     why = error.cause
    """


class NotAllowed(DecisionError):
    """This person may not give that answer."""


class NotTaken(DecisionError):
    """The decision could not be carried out, so its request still waits."""


class CheckFailed(Error):
    """A test or another check failed.

    Attributes:
        report: The `Report` or the `Score` of the check, or None where there is none.

    Example:
        >>> try:
        ...     report = project.test()
        ... except na.CheckFailed as failure:
        ...     report = failure.report
    """

    def __init__(self, message: str, report: Any = None, *, next_step: str = "") -> None:
        super().__init__(message, next_step=next_step)
        self.report = report


class ApprovalPending(Error):
    """The run cannot go on until a person decides. In a notebook this stops Run All at the card.

    Attributes:
        run: The `Run` or the `Batch` that waits.

    Example:
        >>> try:
        ...     run.step("send")
        ... except na.ApprovalPending as pending:
        ...     request = pending.run.pending
    """

    def __init__(self, message: str, run: Any = None, *, next_step: str = "") -> None:
        super().__init__(message, next_step=next_step)
        self.run = run


class RunFailed(Error):
    """A step failed or is in doubt, or a batch stopped because every row would fail.

    Attributes:
        run: The `Run`, or the `Batch` with the rows that were done. It is None for a chat.

    Example:
        >>> try:
        ...     batch = project.skill("triage").map(df, live=True)
        ... except na.RunFailed as failure:
        ...     batch = failure.run
    """

    def __init__(self, message: str, run: Any = None, *, next_step: str = "") -> None:
        super().__init__(message, next_step=next_step)
        self.run = run


class Refusal(Error):
    """Raise this in a tool, its gate or a check of a reply to say no. The model is told the text word for word.

    Example:
        >>> @na.tool(effect="read")
        ... def find_order(order_id: str):
        ...     raise na.Refusal(f"there is no order {order_id}")
    """
