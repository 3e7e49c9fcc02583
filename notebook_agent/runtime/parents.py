"""Takes a parent run on, when what was done to its children allows that."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from notebook_agent.errors import Busy, Error, Overtaken
from notebook_agent.runtime.run_session import RunSession


def go_on_after(children: Iterable[RunSession]) -> None:
    """Call it with the children no longer held. Of a child's parents, only the one it was reached through goes on."""
    settled = {child.parent_id(): child for child in children if child.state.ending or child.state.status == "waiting"}
    for found, child in settled.items():
        if found and (parent := child.parent()):
            go_on(parent)


def go_on(parent: RunSession) -> None:
    """End its `each` step if no child holds that up. If the children that failed it are mended, it waits again."""
    status = parent.look()
    if parent.state.spawned is None or status not in ("ready", "failed"):
        return
    if status == "failed" and parent.child_statuses() & {"failed", "running"}:
        return
    with suppress(Busy, Overtaken), after("That", f'the run of "{parent.name}"'):  # Whoever drives it takes it on.
        parent.resume_children()
    go_on_after([parent])


@contextmanager
def after(what: str, run: str = "the run") -> Iterator[None]:
    """An error in here must not read as if `what` had been refused."""
    try:
        yield
    except Error as error:
        place = f"{error.place}: " if error.place else ""
        later = type(error)(
            f"{what} is recorded, but {run} did not go on: {place}{error.cause}", next_step=error.next_step
        )
        later.place = error.place
        raise later from None
