"""How far a stored run can follow definitions that have changed since it started."""

from __future__ import annotations

from collections.abc import Sequence

from notebook_agent.definitions.outline import StepOutline, differs_only_in_code, first_change
from notebook_agent.engine.state import State

Steps = Sequence[StepOutline]


def first_changed_ahead(old: Steps, done: int, steps: Steps) -> int | None:
    """Where a run that has passed `done` of the `old` steps would leave them, if it went on under `steps`."""
    for at in range(done):
        if at >= len(steps) or old[at].name != steps[at].name:
            return at
    return None if first_change(old[done:], steps[done:]) is None else done


def can_follow(state: State, start: int, steps: Steps) -> bool:
    """Whether a waiting run could take `steps` from its request on, and would then be able to go on from `start`."""
    old, at = state.definitions, len(state.done)
    is_in_place = first_changed_ahead(old[: at + 1], at + 1, steps[: at + 1]) is None
    return is_in_place and old[at].type == steps[at].type and first_change(old[start:at], steps[start:at]) is None


def mended(state: State, steps: Steps, again: bool = False) -> tuple[StepOutline, ...]:
    """The run's definitions. After a failure, the steps that remain have their code as it is now.

    With `again`, the step at hand and any later one with its action are taken whole.
    """
    old, at = state.definitions, len(state.done)
    is_mending = state.failure is not None or (again and state.spawned is not None)
    if not is_mending or at >= len(old):
        return old
    now = {(step.name, step.type, step.action): step for step in steps}

    def taken(step: StepOutline) -> StepOutline:
        new = now.get((step.name, step.type, step.action), step)
        is_repeated = (
            step is old[at] if state.spawned else bool(old[at].writes and step.writes) and step.action == old[at].action
        )
        return new if (again and is_repeated) or (state.failure and differs_only_in_code(step, new)) else step

    return (*old[:at], *map(taken, old[at:]))
