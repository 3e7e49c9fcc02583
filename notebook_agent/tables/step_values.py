"""What a row's steps have added to its run data, and what a person decided about it."""

from __future__ import annotations

from notebook_agent.base.values import Data
from notebook_agent.definitions.steps import GateStep
from notebook_agent.engine.events import Asked, Bypassed, Decided, ModelOutput, of_type
from notebook_agent.engine.state import Done
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.rows import Row


def of_row(row: Row) -> Data:
    """Each name that a step has set, with the value that it has now."""
    if row.session is None:
        return {}
    state = row.session.state
    names = [name for done in state.done for name in _set_by(done)]
    if any(isinstance(done.event, ModelOutput) for done in state.done):
        names = [name for name in names if name != "ai_output"]  # It has columns of its own.
    return {name: state.data[name] for name in names if name in state.data}


def _set_by(done: Done) -> list[str]:
    """Return the names that a step has set.

    `ai_raw` and `approved` are left out, since they only repeat the output and the decision.
    """
    match done.event:
        case Bypassed():
            return []
        case ModelOutput(save_as=name) | Decided(request=Asked(save_as=name)):
            return [name] if name else []
        case event:
            return list(event.changes)


def names(mapper: Mapper) -> list[str]:
    """Those that the steps declare, even if no row has reached them, and those that any row has."""
    declared = [step.save_as for step in mapper.pipeline.steps if step.save_as]
    found = [name for row in mapper.rows for name in of_row(row)]
    return list(dict.fromkeys([*found, *(name for name in declared if name != "ai_output")]))


def can_be_decided(mapper: Mapper) -> bool:
    steps = mapper.pipeline.steps
    if any(isinstance(step, GateStep) or (step.agent and step.agent.write_tools) for step in steps):
        return True
    return any(row.session and row.session.state.has_asked for row in mapper.rows)


def last_decision(row: Row) -> Data:
    """Return the row's last decision and its note, as cells.

    A row that waits has none, so that an answer to one request cannot pass for an answer to the next.
    """
    if row.session is None or row.session.state.pending:
        return {}
    decided = of_type(Decided, row.session.state.current)
    return {"decision": decided[-1].action, "note": decided[-1].text or None} if decided else {}
