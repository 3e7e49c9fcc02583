"""What people have done to a draft since a gate approved it, which that gate shows when it asks again."""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.engine.event_fields import Revision
from notebook_agent.engine.events import Decided, ModelOutput, of_type
from notebook_agent.engine.state import State


def since_approval(state: State, gate: str) -> tuple[Revision, ...]:
    """Return the edits and rewrites of later gates since this one last approved, oldest first."""
    later: list[Decided] = []
    for decided in reversed(of_type(Decided, state.current)):
        if decided.step == gate:
            return _revisions(state, later) if decided.action == "approve" else ()
        later.append(decided)
    return ()


def _revisions(state: State, newest_first: list[Decided]) -> tuple[Revision, ...]:
    outputs = {event.step: event.output for event in of_type(ModelOutput, (done.event for done in state.done))}
    found: list[Revision] = []
    for decided in newest_first:
        draft = decided.request.drafted
        if draft is None or draft.step not in outputs:  # It was written after this gate, which never saw it.
            continue
        made = [each for each in decided.request.revisions if each.gate == decided.step]  # Under a quorum.
        before = made[0].before if made else draft.output
        revision = Revision(decided.step, decided.meter.who, draft.output, outputs[draft.step])
        if decided.action == "adjust":
            made.append(replace(revision, asked_for=decided.text))
        elif decided.edit and not decided.by:
            made.append(revision)
        found[:0], outputs[draft.step] = made, before
    return tuple(found)
