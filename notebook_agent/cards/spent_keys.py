"""Says, before a person decides, which of a request's `once` keys are taken already."""

from __future__ import annotations

from notebook_agent.base.values import digest
from notebook_agent.engine.event_fields import OnceClaim, ShownWrite
from notebook_agent.engine.events import Asked
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.session import Session
from notebook_agent.store import claims, payloads

_WHAT_FOLLOWS = {
    "made": "was used by run {run}, so {action} will not write again",
    "raised": "is held by run {run}, where {action} failed partway and may have had its effect",
    "in_doubt": "is held by run {run}, where {action} has begun and may have had its effect",
}


def warnings(session: Session, asked: Asked) -> list[str]:
    context: Context | None = getattr(session, "context", None)
    if not session.live or context is None:
        return []
    found = []
    for write in asked.writes:
        if write.once_key is not None:
            with context.database.reading() as connection:
                held = claims.holder(connection, payloads.Unpacker(context.database), _claim(session, write))
            if held:
                follows = _WHAT_FOLLOWS[held.outcome].format(run=held.run, action=write.action)
                found.append(f'The once key "{write.once_key}" {follows}.')
    return found


def _claim(session: Session, write: ShownWrite) -> OnceClaim:
    """Named as `engine.once.once_claim` will name it."""
    key = write.once_key or ""
    if write.kind != "action":
        return OnceClaim(key, digest(["_tool", write.action, key]), "")
    was = [name for step in session.state.definitions if step.name == write.step for name in step.was]
    name, *former = (digest([session.name, step, key]) for step in (write.step, *was))
    return OnceClaim(key, name, "", tuple(former))
