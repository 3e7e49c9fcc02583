"""Warns, before a person decides, that a write's `once` key is taken, or that a run with no key would repeat a write.

This only informs. What may run is decided when the write begins, by engine/safety/writes.py.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress

from notebook_agent import wherever
from notebook_agent.base.faults import Unfit
from notebook_agent.base.wording import how_to_resolve
from notebook_agent.definitions.steps import ActionStep, Step
from notebook_agent.engine.binding import once_key
from notebook_agent.engine.commands import open_requests
from notebook_agent.engine.event_fields import Call, OnceClaim, ShownWrite
from notebook_agent.engine.events import Asked, Proposed, of_type
from notebook_agent.engine.requests import FunctionCall
from notebook_agent.engine.safety.once import HeldClaim, once_claim
from notebook_agent.engine.safety.writes import gone_fault
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime.chat_session import ChatSession
from notebook_agent.runtime.run_session import RunSession
from notebook_agent.store import claims, event_log, queries


def warnings(session: RunSession | ChatSession, asked: Asked) -> list[str]:
    """A sentence for each write of the request whose key is taken, as the store has it now."""
    # Once a request is approved, the write that has spent its key is its own.
    if not (session.live and any(each.id == asked.id for each in open_requests(session.state))):
        return []
    found = of_same_input(session, {write.action for write in asked.writes if write.once is None})
    for write in asked.writes:
        # Definitions that are missing or broken give no key, and no write can start from them either.
        with suppress(ProjectError, UsageError, Unfit):
            call = _action(session, write) if write.kind == "action" else _tool_call(session, asked, write)
            if call and (claim := once_claim(call, session.state)):
                target = session.state.history.target(call.step, call.call)
                if held := claims.holder(session.context.database, claim, target):
                    gone = held.gone and f"{gone_fault(held.gone, target, held.run).text()}."
                    found.append(gone or _sentence(write, claim, held, session))
    return found


def of_same_input(session: RunSession | ChatSession, actions: Collection[str]) -> list[str]:
    """A sentence if the run has no key, and another with the same input has made one of these writes."""
    start = session.state.start
    if not (actions and start.live and start.data) or start.record_key or start.is_trial:
        return []
    database = session.context.database
    for twin in queries.twins_that_began_a_write(database, start.name, start.id):
        writes = event_log.state_of(database, twin).history.writes
        if made := {write.target.action for write in writes if not write.is_borrowed}.intersection(actions):
            return [
                f"Run {twin} had the same input, and ran {' and '.join(sorted(made))}. "
                "This run has no key, so it writes again. With a key (--key, key=), each write is made once."
            ]
    return []


def _steps(session: RunSession | ChatSession) -> tuple[Step, ...]:
    name = session.context.workspace.present_name(session.name)
    return session.context.pipeline(name, session.state.start.variant).steps


def _action(session: RunSession | ChatSession, write: ShownWrite) -> FunctionCall | None:
    if write.once is None or (write.later and write.once_key is None):  # A later step may give the key.
        return None
    step = next((step for step in _steps(session) if step.name == write.step), None)
    if not isinstance(step, ActionStep) or step.once is None:
        return None
    key = write.once_key.strip() if write.once_key else once_key(step.once, session.state.data | step.vars)
    call = Call("action", write.action, write.args, "write")
    return FunctionCall(step=step.name, call=call, function=step.function, once=key)


def _tool_call(session: RunSession | ChatSession, asked: Asked, write: ShownWrite) -> FunctionCall | None:
    if write.kind == "tool":  # The model has not chosen its arguments yet.
        return None
    if isinstance(session, ChatSession):
        agents = [session.agent()]
    else:
        agents = [step.agent for step in _steps(session) if step.name == write.step and step.agent]
    tool = agents[0].tools.get(write.action) if agents else None
    if tool is None or tool.once is None:
        return None
    # The key comes from the arguments as the model wrote them, which a validator may have changed for showing.
    written = (made.call.args for made in of_type(Proposed, session.state.events) if made.id == asked.proposal)
    args = next(written, write.args)
    key = once_key(tool.once, tool.hinted.defaults | args)
    return FunctionCall(step=write.step, call=Call("apply", write.action, args, "write"), function=tool, once=key)


def _sentence(write: ShownWrite, claim: OnceClaim, held: HeldClaim, session: RunSession | ChatSession) -> str:
    in_chat = isinstance(session, ChatSession)
    where = f"earlier in this {'chat' if in_chat else 'run'}" if held.run == session.id else f"in run {held.run}"
    what, deciding = f'{write.action} for once key "{claim.key}"', "Confirming" if in_chat else "Approving"
    if held.outcome == "in_doubt":
        return f"{what} started {where} and has not ended. It cannot run again until that is settled."
    if held.outcome == "raised":
        then = wherever.reworded(f"Find out, and {how_to_resolve(held.run)}")
        return f"{what} raised {where}, and may have had its effect. {then}."
    if write.later:
        return f"{what} already ran {where}. {deciding} will not run it again."
    if held.arguments == claim.arguments:
        return f"{what} already ran {where}, with the same arguments. {deciding} will not run it again."
    return f"{what} already ran {where}, with different arguments. {deciding} will fail, and will not run it again."
