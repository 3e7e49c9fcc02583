"""The second rule: a write that a request has stood before happens only as it was approved.

1. A request shows all that may follow it. A decision answers one request, once (see `asking`).
2. A write needs an approval if a request in any run of its record stood before it, or before a write that it may
   replace. Taking the gate out, renaming it or giving it a condition changes nothing.
3. An approval covers a write only as it was shown: the same arguments, defaults and code, and nothing done under
   its key that the request did not tell of. Otherwise the gate asks again, about that write alone.
4. An edit or a rewrite voids the earlier approvals of that draft (see `State._back_to`).
5. A live write needs the people that each of its gates asked for, and those that it names now (see `quorum`).
"""

from __future__ import annotations

from dataclasses import replace

from notebook_agent.base.values import Data, same
from notebook_agent.definitions.code.functions import is_same_code
from notebook_agent.definitions.panel import ANYBODY, Panel
from notebook_agent.engine.event_fields import ShownWrite
from notebook_agent.engine.events import Asked, Decided, Proposed
from notebook_agent.engine.history import Guard
from notebook_agent.engine.planned_writes import OTHER_ARGUMENTS
from notebook_agent.engine.safety import notices
from notebook_agent.engine.safety.record import Record, World, footprint
from notebook_agent.engine.safety.verdicts import Allow, Ask
from notebook_agent.engine.state import State


def verdict(
    write: ShownWrite, proposal: Proposed | None, state: State, record: Record, world: World, repeats: bool
) -> Allow | Ask:
    """Allow the write if it is approved as it stands or needs no approval, or else return the request to ask.

    `repeats` says that a person has said `again`, which then holds for the request too.
    """
    given = [each for each in state.approvals if each.request.proposal == (proposal and proposal.id)]
    about_it = [approval for approval in given if _is_about(approval, write)]
    is_covered = bool(about_it) and _covers(about_it[-1], write, state, record)
    asked = Asked(id="", hash="", writes=(write,), expires_at=world.deadline(), repeats=repeats)
    if proposal:
        if is_covered:
            return Allow()
        asked = replace(asked, step=write.step, proposal=proposal.id, call_id=proposal.call.id, panel=last_panel(state))
        return Ask(notices.as_request(asked, state, record))

    target = state.history.target_shown(write)
    guards = [it for run in (*record, footprint(state)) for it in run.guards if notices.stands_before(it, target)]
    guards += [Guard(approval.step, panel=approval.request.panel) for approval in given]
    if state.start.live and (unheard := _unheard_panel(guards, given, world)):
        gate, panel = unheard
    elif is_covered or not guards:
        return Allow()
    else:
        gate, panel = guards[-1].gate, world.panels.get(guards[-1].gate, guards[-1].panel)
    asked = replace(asked, step=gate, before=write.step, panel=panel)
    changed = notices.of_changed_approvers(asked, state, record, [guard.gate for guard in guards])
    return Ask(notices.as_request(replace(asked, warnings=changed), state, record))


def _is_about(approval: Decided, write: ShownWrite) -> bool:
    is_unlisted_tool = write.kind == "call" and approval.request.covers_unlisted_tools
    return is_unlisted_tool or _as_shown_in(approval, write) is not None


def _as_shown_in(approval: Decided, write: ShownWrite) -> ShownWrite | None:
    return next((it for it in approval.writes if (it.step, it.action) == (write.step, write.action)), None)


def _covers(approval: Decided, write: ShownWrite, state: State, record: Record) -> bool:
    if notices.untold(approval.request, [write], state, record):
        return False
    if (shown := _as_shown_in(approval, write)) is None:
        return True
    if shown.asks_first or shown.once != write.once or not is_same_code(shown.code, write.code):
        return False
    if shown.kind == "action" and shown.when != write.when:
        return False
    defaults: Data = write.defaults or {}
    if shown.defaults is not None and not all(same(it, shown.defaults.get(name)) for name, it in defaults.items()):
        return False
    unseen = write.args.keys() - shown.args.keys() - shown.later.keys()
    if unseen and OTHER_ARGUMENTS not in shown.later:
        return False
    return all(name in write.args and same(value, write.args[name]) for name, value in shown.args.items())


def _unheard_panel(guards: list[Guard], given: list[Decided], world: World) -> tuple[str, Panel] | None:
    """A gate whose people have not approved in this run, with those people."""
    latest_by_gate = {each.step: each for each in given}
    for gate, approval in latest_by_gate.items():
        for panel in (approval.request.panel, world.panels.get(gate, ANYBODY)):
            if not panel.is_satisfied_by(approval.people):
                return gate, panel
    bypassed = {each.gate: each.panel for each in guards if each.gate not in latest_by_gate and not each.is_proposal}
    for gate, as_asked in bypassed.items():
        panel = world.panels.get(gate, as_asked)
        if panel.approvers and not any(panel.is_satisfied_by(approval.people) for approval in given):
            return gate, panel
    return None


def last_panel(state: State) -> Panel:
    """Who answers a tool's proposal: the approvers of the last gate that named any, who have not seen the call."""
    panels = (each.request.panel for each in reversed(state.approvals))
    return next((panel for panel in panels if panel.approvers), ANYBODY)


def was_proposed(tool: str, state: State, record: Record) -> bool:
    """Whether this run, or another of its record and pipeline, has proposed a call of the tool.

    Once a chat or a record has asked a person about a tool, it goes on asking, even if `confirm` is taken off.
    """
    own = [run for run in record if run.pipeline in state.history.pipeline_names]
    return any(tool in run.proposed_tools for run in (*own, footprint(state)))
