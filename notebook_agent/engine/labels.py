"""What a person has said of a run's output: at a gate, or afterwards by confirming or correcting it.

A label is no decision. It changes no run data and approves no write, so nothing follows from it.
"""

from __future__ import annotations

from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import same
from notebook_agent.base.wording import as_sentence
from notebook_agent.engine import edits
from notebook_agent.engine.event_fields import Draft, Meter
from notebook_agent.engine.events import Decided, Event, Labelled, ModelOutput, of_type
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError


def last_output(state: State) -> ModelOutput | None:
    """The model's own word behind `ai_output`."""
    return next((each for each in reversed(of_type(ModelOutput, state.current)) if not each.only_saves), None)


def standing(state: State) -> Labelled | None:
    """The latest label, unless the run has since been stepped to another output."""
    return state.label if state.label and same(state.label.original, state.data.get("ai_output")) else None


def confirmed_output(state: State) -> Any:
    """The output as a person has approved, edited, confirmed or corrected it. None if nobody has."""
    if label := standing(state):
        return label.value
    return state.data["ai_output"] if _is_approved(state) else None


def can_label(state: State) -> bool:
    """Whether a person may confirm or correct the run's output: it has completed with one that nobody approved.

    What a gate approved is the record of what was sent, so it stays as it is.
    """
    return state.status == "completed" and last_output(state) is not None and not _is_approved(state)


def label(state: State, draft: Draft, correction: Any, note: str, meter: Meter) -> list[Event]:
    """Return the event that records a person's confirmation or correction of the output.

    `draft` is the output that the person saw. With no correction, they confirm it.
    """
    if not (can_label(state) and same(draft.output, state.data.get("ai_output"))):
        raise DecisionError("this row has changed since it was shown, so nothing was kept.")
    try:
        edit = None if correction is None else edits.checked(draft, correction)
    except Unfit as error:
        raise DecisionError(as_sentence(str(error))) from None
    value = edit.value if edit else draft.output
    return [Labelled(step=draft.step, meter=meter, original=draft.output, value=value, note=note.strip())]


def _is_approved(state: State) -> bool:
    """Whether a person has approved the run's present output at a gate.

    A fixture's approval is nobody's word on this output, and a later skip takes an approval back.
    """
    output = state.data.get("ai_output")
    if output is None or state.status == "skipped":
        return False
    return any(each.meter.source == "person" and same(_approved_by(each), output) for each in state.approvals)


def _approved_by(approval: Decided) -> Any:
    if approval.edit:
        return approval.edit.value
    return approval.request.drafted.output if approval.request.drafted else approval.request.draft
