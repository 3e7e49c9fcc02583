"""The rule that keeps a write from happening unapproved, for steps and tools alike.

1. A request shows all that may follow it. A decision answers one request, once.
2. A write needs an approval if its run has passed a gate, or if a request in any run of its job stood before it.
   Taking the gate out, renaming it or giving it a condition changes nothing.
3. An approval covers a write only as it was shown: the same arguments, defaults and code, and nothing done under
   its key that the request did not tell of. Otherwise the gate asks again, about that write alone.
4. An edit or a rewrite voids the earlier approvals of that draft (see `State._back_to`).
5. No model step between the draft and its gate replaces an edit.
6. An approval with an edit counts only once the edit has passed the draft's validators and checks (see `judging`).
7. A live write needs the people that each of its gates asked for, and those that it names now (see `quorum`).

`before_write` is called inside the transaction that journals the start of the write.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import Data, brief, digest, same
from notebook_agent.base.wording import times
from notebook_agent.definitions.panel import ANYBODY, Panel
from notebook_agent.definitions.parts import Pipeline, Step
from notebook_agent.engine import edits, notices, planned_writes
from notebook_agent.engine.binding import Binder
from notebook_agent.engine.event_fields import Draft, ShownWrite
from notebook_agent.engine.events import (
    Asked,
    Decided,
    Event,
    ModelOutput,
    Proposed,
    Replied,
    Stopped,
    approval_changes,
    of_type,
)
from notebook_agent.engine.jobs import OtherRun, World
from notebook_agent.engine.requests import Choice
from notebook_agent.engine.state import State


def request_id(state: State, step: str, content_hash: str) -> str:
    return digest(f"{state.start.id} {step} {len(state.events)} {content_hash}")[:16]


def as_request(state: State, others: Sequence[OtherRun], asked: Asked) -> Asked:
    """The request with its ids, and with what it must tell of its key."""
    content_hash = digest({"draft": asked.draft, "guards": [_content(write) for write in asked.writes]})
    return replace(_telling(asked, state, others), id=request_id(state, asked.step, content_hash), hash=content_hash)


def _telling(asked: Asked, state: State, others: Sequence[OtherRun]) -> Asked:
    news = [notice for notice in notices.about(asked.writes, state, others) if notice.fact not in asked.told]
    warnings = tuple(dict.fromkeys([*asked.warnings, *notices.sentences(news)]))
    return replace(asked, warnings=warnings, told=(*asked.told, *(notice.fact for notice in news)))


def _content(write: ShownWrite) -> Data:
    """What a request's hash covers. It is that of release 1 wherever nothing more is shown."""
    content: Data = {"step": write.step, "action": write.action, "args": write.all_args, "later": write.later}
    content |= {"fixed": list(write.fixed), "when": write.when, "once": write.once, "code": write.code}
    more = {"lacking": list(write.lacking) or None, "key": write.once_key, "preview": write.preview}
    return content | {name: value for name, value in more.items() if value is not None}


def ask(pipeline: Pipeline, state: State, binder: Binder, world: World) -> Asked:
    """A gate's request."""
    gate, later_steps = binder.step, pipeline.steps[len(state.done) + 1 :]
    draft = binder.text(gate.draft) if gate.draft else state.data.get("ai_output")
    asked = Asked(
        step=gate.name,
        id="",
        hash="",
        draft=draft,
        writes=planned_writes.after_gate(later_steps, state.data | approval_changes(gate.save_as)),
        drafted=_drafted(pipeline, state, gate),
        save_as=gate.save_as,
        expires_at=world.deadline(),
        warnings=binder.warnings,
        follows_edit=bool(state.edits) and gate.name in state.visits,
        panel=gate.panel,
    )
    return as_request(state, world.other_runs(), asked)


def _drafted(pipeline: Pipeline, state: State, gate: Step) -> Draft | None:
    """The output behind the draft: of the last model step, or of the last whose `save_as` the draft's template uses."""
    outputs = of_type(ModelOutput, (done.event for done in state.done))
    used = {name.partition(".")[0] for name in gate.draft.names()} if gate.draft else {"ai_output"}
    saved = [] if used & {"ai_output", "ai_raw"} else [output for output in outputs if output.save_as in used]
    candidates = saved or [output for output in outputs if not output.only_saves]
    if not candidates or not isinstance(reply := candidates[-1], Replied):
        return None
    drafter = pipeline.steps[pipeline.index[reply.step]]
    schema = drafter.schema.json if drafter.schema else None
    adjusted = sum(each.step == gate.name and each.action == "adjust" for each in of_type(Decided, state.current))
    return Draft(reply.step, reply.output, schema, reply.save_as, adjusted, gate.max_adjust, drafter.judges)


def ask_after_refusal(pipeline: Pipeline, state: State, decided: Decided, why: str, world: World) -> Asked:
    """The request anew, since the edit that came with its approval has not passed the checks."""
    asked, draft, edit = decided.request, decided.request.drafted, decided.edit
    assert draft is not None and edit is not None
    judges = tuple(name for step in pipeline.steps if step.name == draft.step for name in step.judges)
    changed = edit.value
    if isinstance(changed, dict) and isinstance(edit.original, dict):
        changed = {name: value for name, value in changed.items() if not same(value, edit.original.get(name))}
    warning = f"This was approved with the edit {brief(changed)}, and is asked again: {why}"
    asked = replace(asked, drafted=replace(draft, judges=judges), warnings=(*asked.warnings, warning))
    return as_request(state, world.other_runs(), replace(asked, expires_at=world.deadline()))


def proposal_request(made: Proposed, draft: str | None = None) -> Asked:
    """A tool's proposal, in the shape of a gate's request."""
    return Asked(
        step=made.step,
        id=made.id,
        hash=made.hash,
        draft=draft,
        writes=(planned_writes.of_proposal(made, made.code),),
        expires_at=made.expires_at,
        proposal=made.id,
        call_id=made.call.id,
    )


def ask_about_proposal(state: State, made: Proposed, draft: str, world: World) -> Asked:
    asked = replace(proposal_request(made, draft), panel=_last_panel(state))
    if state.was_reopened:  # The proposals of a turn share a deadline, and that has passed.
        asked = replace(asked, expires_at=world.deadline())
    return _telling(asked, state, world.other_runs())


def refreshed(state: State, others: Sequence[OtherRun]) -> list[Event]:
    """The open request anew, if it must now tell of more. It gets a new id, so a decision shows which one was seen."""
    if (asked := state.pending) is None or not notices.untold(asked, notices.about(asked.writes, state, others)):
        return []
    return [as_request(state, others, asked)]


def decide(asked: Asked, choice: Choice) -> list[Event]:
    """The events of a decision. It needs no definitions, so any process can record one. Raises Unfit."""
    step, draft = asked.step, asked.drafted
    decided = Decided(
        step=step, meter=choice.meter, request=asked, action=choice.action, text=choice.text, by=choice.by
    )
    if choice.action == "approve":
        return [decided if choice.edit is None else replace(decided, edit=edits.checked(draft, choice.edit))]
    if choice.action == "adjust":
        if draft is None:
            raise Unfit(f'no ai step wrote what "{step}" shows, so there is nothing to adjust. Approve or skip it')
        if draft.adjusted >= draft.max_adjust:
            raise Unfit(
                f'"{step}" was adjusted {times(draft.adjusted)}, which is its max_adjust. Approve, edit or skip it'
            )
        return [decided]
    if asked.proposal:  # The turn's other proposals are still to be decided.
        return [decided]
    how = "expired" if choice.action == "expire" else "was skipped"
    return [decided, Stopped(step=step, reason=f'"{step}" {how}' + (f": {choice.text}" if choice.text else ""))]


def before_write(
    state: State,
    others: Sequence[OtherRun],
    write: ShownWrite,
    proposal: Proposed | None,
    *,
    world: World,
    repeats: bool,
) -> Asked | None:
    """None if the write may start. Otherwise, the request that must be approved first."""
    asked = Asked(id="", hash="", writes=(write,), expires_at=world.deadline(), repeats=repeats)
    given = [each for each in state.approvals if each.request.proposal == (proposal and proposal.id)]
    is_covered = any(_covers(approval, write, state, others) for approval in _latest_about(write, given))
    if proposal:
        asked = replace(asked, step=write.step, proposal=proposal.id, call_id=proposal.call.id)
        return None if is_covered else as_request(state, others, replace(asked, panel=_last_panel(state)))
    earlier = [each.asked for each in notices.guards_of(write, state, others)] + [each.request for each in given]
    if state.start.live and (unheard := _unheard_panel(earlier, given, world)):
        gate, panel = unheard
    elif is_covered or not earlier:
        return None
    else:
        gate, panel = earlier[-1].step, world.panels.get(earlier[-1].step, earlier[-1].panel)
    return as_request(state, others, replace(asked, step=gate, before=write.step, panel=panel))


def _unheard_panel(earlier: list[Asked], given: list[Decided], world: World) -> tuple[str, Panel] | None:
    """A gate whose people have not approved in this run, with those people."""
    latest_by_gate = {each.step: each for each in given}
    for gate, approval in latest_by_gate.items():
        for panel in (approval.request.panel, world.panels.get(gate, ANYBODY)):
            if not panel.is_satisfied_by(approval.people):
                return gate, panel
    bypassed = {each.step: each.panel for each in earlier if each.step not in latest_by_gate and not each.proposal}
    for gate, as_asked in bypassed.items():
        panel = world.panels.get(gate, as_asked)
        if panel.approvers and not any(panel.is_satisfied_by(approval.people) for approval in given):
            return gate, panel
    return None


def _last_panel(state: State) -> Panel:
    """Who answers a tool's proposal: the approvers of the last gate that named any, who have not seen the call."""
    panels = (each.request.panel for each in reversed(state.approvals))
    return next((panel for panel in panels if panel.approvers), ANYBODY)


def _latest_about(write: ShownWrite, approvals: list[Decided]) -> list[Decided]:
    def is_about(approval: Decided) -> bool:
        is_unlisted_tool = write.kind == "call" and approval.request.is_format_1
        return is_unlisted_tool or _as_shown_in(approval, write) is not None

    return list(filter(is_about, approvals))[-1:]


def _as_shown_in(approval: Decided, write: ShownWrite) -> ShownWrite | None:
    same_step = (shown for shown in approval.writes if shown.step == write.step)
    return next((shown for shown in same_step if shown.action == write.action), None)


def _covers(approval: Decided, write: ShownWrite, state: State, others: Sequence[OtherRun]) -> bool:
    request, shown = approval.request, _as_shown_in(approval, write)
    if notices.untold(request, notices.about([write], state, others)):
        return False
    if shown is None:
        return True
    if shown.asks_first or (shown.once, shown.code) != (write.once, write.code):
        return False
    if shown.kind == "action" and shown.when != write.when:
        return False
    defaults: dict[str, Any] = write.defaults or {}
    if shown.defaults is not None and not all(same(it, shown.defaults.get(name)) for name, it in defaults.items()):
        return False
    unseen = write.args.keys() - shown.args.keys() - shown.later.keys()
    if unseen and planned_writes.OTHER_ARGUMENTS not in shown.later:
        return False
    return all(name in write.args and same(value, write.args[name]) for name, value in shown.args.items())


def was_proposed(state: State, tool: str) -> bool:
    """Once a chat has asked a person about a tool, it goes on asking, even if `confirm` is since taken off."""
    return state.start.kind == "chat" and tool in state.proposed_tools


def was_proposed_in_job(state: State, others: Sequence[OtherRun], tool: str) -> bool:
    runs = [*(other.state for other in others if other.is_of_job(state.start.data)), state]
    return any(tool in run.proposed_tools for run in runs)


def approved_call(state: State, step: str) -> Data | None:
    """The arguments that a person has just approved for one call of a tool that no longer has `confirm`."""
    return next((each.writes[0].args for each in state.approvals if each.request.before == step), None)


def edited_names(state: State, step: Step) -> frozenset[str]:
    """The names that this model step would set, although they hold a person's edit."""
    return frozenset().union(*state.edits.values()) & {"ai_output", "ai_raw", step.save_as}
