"""Named approvers, and the quorum. They hold for live runs, where people have names.

1. Only an approver answers a request, in any way. One skip or one rewrite is enough.
2. An approval counts when enough different approvers have given it to the same request.
3. An edit makes a new request, which only its maker has approved so far.

`approvals.verdict` counts the names again, so a decision that got past this module makes no write.
"""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.base.values import same
from notebook_agent.engine.event_fields import Revision
from notebook_agent.engine.events import Asked, Decided, Endorsed, Event
from notebook_agent.engine.safety import notices
from notebook_agent.engine.state import State
from notebook_agent.errors import NotAllowed


def approved_by(state: State, asked: Asked) -> list[str]:
    return [each.meter.who or "" for each in state.endorsements if each.counts_for == asked.id]


def has_approved(state: State, asked: Asked, who: str | None) -> bool:
    return (who or "").casefold() in map(str.casefold, approved_by(state, asked))


def may_answer(state: State, asked: Asked, who: str | None) -> bool:
    return not state.start.live or asked.panel.includes(who)


def refuse_unless_approver(state: State, asked: Asked, who: str | None) -> None:
    if not may_answer(state, asked, who):
        raise NotAllowed(
            f'{who} is not an approver of "{asked.step}", so nothing was done.',
            next_step=f"Ask {' or '.join(asked.panel.approvers)}.",
        )


def refuse_unless_allowed(state: State, decided: Decided) -> None:
    asked, who = decided.request, decided.meter.who
    refuse_unless_approver(state, asked, who)
    if decided.action == "approve" and decided.edit is None and has_approved(state, asked, who):
        raise NotAllowed(f"{who} has approved this already.", next_step=f"It needs {asked.panel}.")


def counted(state: State, events: list[Event]) -> list[Event]:
    """The events of a decision, or in their place those of an approval that is short of its quorum."""
    decided = events[0]
    assert isinstance(decided, Decided)
    asked, who = decided.request, decided.meter.who or ""
    if decided.action != "approve" or asked.panel.quorum == 1 or not state.start.live:
        return events
    if decided.edit:
        anew = _with_edit(state, decided)
        return [anew, Endorsed(step=asked.step, meter=decided.meter, approval=decided, counts_for=anew.id)]
    if asked.panel.is_satisfied_by(people := (*approved_by(state, asked), who)):
        return [replace(decided, by=people, edit=asked.edit)]
    return [Endorsed(step=asked.step, meter=decided.meter, approval=decided, counts_for=asked.id)]


def _with_edit(state: State, decided: Decided) -> Asked:
    asked, edit = decided.request, decided.edit
    assert edit is not None and asked.drafted is not None
    whole = replace(edit, original=asked.edit.original) if asked.edit else edit
    has_template = not same(asked.draft, asked.drafted.output)  # It cannot be rendered without the definitions.
    context = [f"Before the edit, this read: {asked.draft}"] * has_template
    shown = replace(
        asked,
        draft=edit.value,
        warnings=(*asked.warnings, *context),
        writes=decided.writes,
        drafted=replace(asked.drafted, output=edit.value),
        edit=None if same(whole.original, whole.value) else whole,
        revisions=(*asked.revisions, Revision(asked.step, decided.meter.who, edit.original, edit.value)),
    )
    return notices.as_request(shown, state, ())
