"""Finds the writes that a model's output can reach without passing a gate, in the children of `each` too."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from typing import NamedTuple

from notebook_agent.definitions import gates
from notebook_agent.definitions.steps import ActionStep, GateStep, ModelStep, Pipeline, Step
from notebook_agent.errors import Place


class Ungated(NamedTuple):
    place: Place
    message: str


def find(pipeline: Pipeline) -> Iterator[Ungated]:
    yield from _after_models(pipeline, None)
    for each in pipeline.family():
        if uncovered := gates.uncovered_child_write(each):
            yield Ungated(uncovered.step.place, f"{uncovered}, so a live run is refused. {uncovered.next_step}")


def _after_models(pipeline: Pipeline, speaker: Step | None) -> Generator[Ungated, None, Step | None]:
    """Yield each write that may follow a model step with no approval between them.

    `speaker` is the last model step whose output nobody is sure to have approved. Returns the one at the end.
    """
    conditional: Step | None = None
    shared = None  # A condition under which the gate just before was certainly asked.
    for step in pipeline.steps:
        if isinstance(step, GateStep):
            speaker, conditional = (speaker, step) if step.when else (None, None)
            shared = gates.condition_of(step)
        elif isinstance(step, ModelStep):
            speaker, conditional, shared = step, None, None
        elif step.child:  # A gate of the child approves nothing of its parent's.
            speaker, shared = (yield from _after_models(step.child, speaker)) or speaker, None
        else:
            covered = shared and gates.condition_of(step) == shared
            if speaker and isinstance(step, ActionStep) and step.function and step.effect == "write" and not covered:
                why = (
                    f'the gate "{conditional.name}" has a condition and may be bypassed'
                    if conditional
                    else "there is no gate"
                )
                message = f'step "{step.name}" writes ({step.action}) after the model step "{speaker.name}", '
                message += f"and {why} between them."
                yield Ungated(step.place, f"{message} Put an approval step with no condition before it.")
            shared = shared if covered else None
    return speaker
