"""What a person has said of a run's output: at a gate, or afterwards by confirming or correcting it.

A label is no decision. It changes no run data and approves no write, so nothing follows from it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, same
from notebook_agent.base.wording import as_sentence
from notebook_agent.engine import edits
from notebook_agent.engine.event_fields import Draft, Meter
from notebook_agent.engine.events import Decided, Event, Labelled, ModelOutput, of_type
from notebook_agent.engine.safety import keys
from notebook_agent.engine.state import State
from notebook_agent.errors import DecisionError


class Label(NamedTuple):
    """The right output for a record, as a person has given it. Its fields are part of the store's format."""

    pipeline: str
    key: str | None  # None if nobody gave the record one.
    key_columns: tuple[str, ...]
    data: Data  # The input that it was made for.
    value: Any
    original: Any  # What the model had said.
    note: str
    who: str | None
    run: str | None


def made_in(state: State, value: Any, note: str, who: str | None) -> Label:
    """Return a label for the record of this run."""
    start, said = state.start, last_output(state)
    key = start.record_key if start.key_columns else keys.key_for_fork(start.record_key, start.row, start.data)
    original = said.output if said else None
    return Label(start.name, key, start.key_columns, start.data, value, original, note, who, start.id)


def of_run(state: State) -> Label | None:
    """Return the label that the run gives its record. It stays right for the input after the run is stepped again."""
    if approval := _approval(state):
        return made_in(state, state.data["ai_output"], approval.text, approval.meter.who)
    if (given := state.label) is None:
        return None
    return made_in(state, given.value, given.note, given.meter.who)._replace(original=given.original)


def is_withdrawn(state: State) -> bool:
    """Whether a run that gives no label takes back one that it gave: it was skipped, or went on to another output."""
    return not state.is_superseded and (state.status == "skipped" or bool(state.approvals))


def last_word(state: State) -> int | None:
    """Return the position of the run's latest decision or label, or None."""
    places = reversed(range(len(state.events))) if state.has_asked or state.label else ()
    return next((at for at in places if isinstance(state.events[at], Decided | Labelled)), None)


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
    return state.data["ai_output"] if _approval(state) else None


def can_label(state: State) -> bool:
    """Whether a person may confirm or correct the run's output: it has completed with one that nobody approved.

    What a gate approved is the record of what was sent, so it stays as it is.
    """
    return state.status == "completed" and last_output(state) is not None and not _approval(state)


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


def _approval(state: State) -> Decided | None:
    """Return a person's latest approval of the run's present output at a gate, or None.

    A fixture's approval is nobody's word on this output, and a later skip takes an approval back.
    """
    output = state.data.get("ai_output")
    if output is None or state.status == "skipped":
        return None
    by_people = (each for each in reversed(state.approvals) if each.meter.source == "person")
    return next((each for each in by_people if same(_approved_by(each), output)), None)


def _approved_by(approval: Decided) -> Any:
    if approval.edit:
        return approval.edit.value
    return approval.request.drafted.output if approval.request.drafted else approval.request.draft
