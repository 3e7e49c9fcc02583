"""Puts stand-ins into the turns of a chat, and proves that the trace still gets the same verdict."""

from __future__ import annotations

from notebook_agent.base.values import Data
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine import stream
from notebook_agent.engine.events import Called, of_type
from notebook_agent.engine.state import State
from notebook_agent.errors import CheckFailed
from notebook_agent.runtime.offline import as_fixtures, golden, matching
from notebook_agent.runtime.offline.matching import Match
from notebook_agent.suite.redact import redaction
from notebook_agent.suite.replay.replay import replay
from notebook_agent.suite.replay.verdict import Verdict

NEEDS_REAL_VALUE = "A schema, a condition or a pure function needs the real value. Run it with a made-up one instead."


def tool_outcomes(state: State) -> list[bool]:
    own = [called.fault is None for called in of_type(Called, state.current)]
    return own + [outcome for child in state.children.values() for outcome in tool_outcomes(child)]


def as_trace(turns: list[Data], label: str, match: Data | None = None) -> golden.Trace:
    value = (turns[0] if len(turns) == 1 else {"turns": turns}) | ({"match": match} if match else {})
    return golden.Trace(label, label, golden.parse(value, label), value)


def redacted(
    agent: Agent,
    turns: list[Data],
    label: str,
    redact: tuple[str, ...],
    played: golden.Trace | None = None,
    shared: redaction.Redactor | None = None,
    what: str = "this chat",
) -> golden.Trace:
    """Return the turns as a trace, with stand-ins for the values of the `redact` fields.

    `played` is the trace that an offline chat followed, which may have its stand-ins already. `shared` knows the values
    of all the chats that are saved together. `what` names the chat in messages.
    """
    redaction.refuse_files(turns if redact else [], what)
    earlier = matching.of_trace(played) if played else Match()
    if played and earlier.redact:
        turns = [turns[0] | {"history": played.turns[0].history}, *turns[1:]]
    whole = as_trace(turns, label)
    said = [*whole.turns[-1].earlier, whole.turns[-1].message]
    originals = earlier.originals[: len(said)] or tuple(map(matching.fingerprint, said))
    match = Match(None, tuple(sorted({*redact, *earlier.redact})), originals).as_data()
    if fields := [field for field in redact if field not in earlier.redact]:
        redactor = shared or _own_redactor(fields, turns)
        turns = _proved(agent, list(map(redactor.turn, turns)), label, replay(agent, whole), what)
        redactor.refuse_left(redaction.payloads(turns), what)
    return as_trace(turns, label, match)


def _own_redactor(fields: list[str], turns: list[Data]) -> redaction.Redactor:
    sources = redaction.payloads(turns)
    redaction.refuse_unknown(fields, sources, "the arguments or the results of this chat's tool calls")
    redactor = redaction.Redactor(fields, sources)
    redactor.refuse_ambiguous(sources, "this chat")
    return redactor


def _proved(agent: Agent, turns: list[Data], label: str, before: Verdict, what: str) -> list[Data]:
    after = replay(agent, as_trace(turns, label))
    assert before.state is not None and after.state is not None
    is_same_way = tool_outcomes(before.state) == tool_outcomes(after.state)
    if is_same_way and not any(miss.kind == "result" for miss in before.misses):
        # Pure tools and gates work their results out again from the stand-ins.
        for turn, record in zip(turns, stream.turns(after.state.events), strict=True):
            if results := {called.call.id: as_fixtures.result(called) for called in of_type(Called, record.events)}:
                turn["results"] = results
        after = replay(agent, as_trace(turns, label))
    if not is_same_way or len(after.misses) != len(before.misses):
        errors = after.errors[:10] or ["the fault that it shows would be gone"]
        head = f"{what} would not replay with stand-ins, so nothing was saved:"
        raise CheckFailed("\n".join([head, *errors, NEEDS_REAL_VALUE]))
    return turns
