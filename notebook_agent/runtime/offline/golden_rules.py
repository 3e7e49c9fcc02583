"""The nine checks on one replayed turn. They judge the loop, the chat widget and HTTP alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from notebook_agent.base.values import Data, as_text, brief, contrast, differences, same
from notebook_agent.base.wording import count, suggest
from notebook_agent.definitions.parts import Agent
from notebook_agent.definitions.schemas.reply_json import without_thinking
from notebook_agent.definitions.steps import Pipeline
from notebook_agent.engine import attachments, screening, stream
from notebook_agent.engine.agent_loop import ends_turn
from notebook_agent.engine.event_queries import reviews_decided
from notebook_agent.engine.events import Called, Closed, Event, Heard, Proposed, of_type
from notebook_agent.engine.state import State
from notebook_agent.engine.stream import (
    ActionProposed,
    MessageDelta,
    ToolCall,
    ToolResult,
    TurnEnd,
    TurnError,
    Update,
    as_data,
)
from notebook_agent.runtime.offline import as_fixtures
from notebook_agent.runtime.offline.golden import Turn
from notebook_agent.runtime.offline.history import ExpectedHistory
from notebook_agent.runtime.offline.misses import UPDATE, Miss
from notebook_agent.runtime.offline.playback import CUT_SHORT
from notebook_agent.runtime.offline.source import FixtureSource

Results = dict[str, Called]  # By call id.


class Played(NamedTuple):
    stream: list[Update]  # What the surface gave its caller.
    sent: dict[int, list[Data]]  # What the model was sent in each round.
    events: list[Event]  # What reached the store.


def judge(agent: Agent, turn: Turn, played: Played, said: ExpectedHistory | None = None) -> list[Miss]:
    """Run the golden checks on one replayed turn, and return what it misses.

    `said` is the conversation before this turn, if any. It is extended to the end of the turn.
    """
    calls = [ToolCall(call["id"], call["name"], call["input"]) for each in turn.script for call in each.calls]
    results = {called.call.id: called for called in of_type(Called, played.events)}
    unfit = {call.id: misfits(agent, call.tool, call.args) for call in calls}
    last = [results[call["id"]] for call in turn.script[-1].calls if call["id"] in results]
    is_ended = ends_turn(agent, [called.call.name or "" for called in last if not called.fault])
    said = said or ExpectedHistory([])
    faults = [
        *(fault for found in unfit.values() for fault in found),
        *_rounds(agent, turn, played, is_ended),
        *_calls_and_results(turn, calls, played, results),
        *_text(turn, played),
        *_model_input(turn, played, results, said),
    ]
    if turn.denied:
        said.go_back()
    elif not (last or turn.cut_short):
        said.accept()
    misses = [Miss(fault) for fault in faults]
    for at, call in enumerate(calls):
        if called := results.get(call.id):
            misses += map(Miss, _told(agent, called))
            misses += [] if unfit[call.id] else _result(turn.results.get(call.id), called)
            if called.fault:
                misses += map(Miss, _not_retried(call, called, calls[at + 1 :]))
            elif called.is_proposal or ((tool := agent.tools.get(call.tool)) and tool.confirm):
                misses += map(Miss, _proposal(called, played))
    return misses + [Miss(fault) for fault in _wording(agent, turn, is_ended)]


def agent_misses(pipeline: Pipeline, state: State, source: FixtureSource) -> list[Miss]:
    """The golden checks on each agent step that `source` played."""
    misses: list[Miss] = []
    for name, playback in source.playbacks.items():
        agent = pipeline.step(name).agent
        if agent is None or 0 not in playback.sent:  # The turn was played earlier, and judged then.
            continue
        if name == _stopped_by_policy(state):  # The turn has no end to judge, and the run's outcome says so.
            continue
        record = stream.turns(event for event in state.current if event.step == name)[0]
        played = Played(stream.replayed(record.events), playback.sent, record.events)
        # The step's prompt may be reworded, so the recorded message is not compared.
        turn = playback.turn._replace(message=record.heard.message)
        found = judge(agent, turn, played) + unproposed(turn.decisions, record.events)
        misses += [miss.at(playback.label) for miss in found]
    return misses


def _stopped_by_policy(state: State) -> str | None:
    """Return the step at which the `model_policy` has failed the run, or at whose review it waits or was skipped."""
    if failure := state.failure:
        return failure.step if failure.fault.cause == "policy" else None
    refused = (each.request for _, each in reviews_decided(state.current) if each.action != "approve")
    asked = state.pending or next(refused, None)
    return asked.step if asked and asked.review else None


def unproposed(decisions: Data, events: list[Event]) -> list[Miss]:
    proposed = {made.call.id for made in of_type(Proposed, events)}
    return [
        Miss(f"decisions answers the call {call}, which proposed nothing") for call in decisions if call not in proposed
    ]


def misfits(agent: Agent, name: str, args: Data) -> list[str]:
    """Return why the agent could not make this call: it lacks the tool, or the arguments do not fit."""
    if tool := agent.tools.get(name):
        return tool.argument_faults(args)
    return [f'"{name}" is not one of the live tools.{suggest(name, agent.tools)}']


def _rounds(agent: Agent, turn: Turn, played: Played, is_ended: bool) -> Iterator[str]:
    """Yield what is wrong with how the turn ended, and with the number of rounds that were played.

    `is_ended` says that a tool of the last recorded round ends the turn.
    """
    script, updates = turn.script, played.stream
    ends = [update for update in updates if isinstance(update, TurnEnd)]
    error = ends[0].message if ends and isinstance(ends[0], TurnError) else None
    rounds = sum(bool(each.calls) for each in script)
    is_capped = bool(script[-1].calls) and rounds == agent.max_rounds and not is_ended
    if len(ends) != 1 or updates[-1] is not ends[0]:
        yield f"the turn must end in exactly one done or error, but has {[as_data(end)['type'] for end in ends]}"
    elif turn.denied:
        if not any(map(screening.kept_from_model, of_type(Closed, played.events))):
            yield "the turn went on after its last round, expected the model_policy to deny what the model is sent"
    elif is_capped and f"{agent.max_rounds}-round tool cap" not in (error or ""):  # Those words are the contract.
        yield f"the turn ended in {brief(as_data(ends[0]))}, expected the {agent.max_rounds}-round tool cap"
    elif not is_capped and error not in (None, CUT_SHORT):
        yield f"the turn ended in an error, expected done: {error}"
    if len(played.sent) < len(script):
        worked = [result.tool for result in of_type(ToolResult, updates) if result.ok]
        why = next((f": {name} ends the turn" for name in worked if ends_turn(agent, [name])), "")
        yield f"{count(len(script), 'round')} recorded, but only {len(played.sent)} played{why}"


def _calls_and_results(turn: Turn, wanted: list[ToolCall], played: Played, results: Results) -> Iterator[str]:
    made = of_type(ToolCall, played.stream)
    for update, after in zip(played.stream, [*played.stream[1:], None], strict=False):
        if isinstance(update, ToolCall):
            kept = results.get(update.id)
            if not isinstance(after, ToolResult) or after.id != update.id or kept is None:
                yield f"the call {update.id} ({update.tool}) is not followed by its own result"
            elif (after.ok, after.error, after.data) != (kept.fault is None, kept.error, kept.data):
                yield f"{update.tool}: its result did not reach the event whole: {brief(as_data(after))}"
    if len(of_type(ToolResult, played.stream)) > len(made):
        yield "there are more results than calls"
    if len(made) != len(wanted) or not all(map(_is_same_call, made, wanted)):
        lines = [f"\n  - {call.tool}({brief(call.args)})" for call in wanted if not _among(call, made)]
        lines += [f"\n  + {call.tool}({brief(call.args)})" for call in made if not _among(call, wanted)]
        yield "the calls made (+) are not those recorded (-)" + ("".join(lines) or ": their order differs")
    wanted_ids = {call.id for call in wanted}
    for call_id in turn.results:
        if call_id not in wanted_ids:
            yield f"results records the call {call_id}, which was never made"


def _is_same_call(a: ToolCall, b: ToolCall) -> bool:
    return (a.id, a.tool) == (b.id, b.tool) and same(a.args, b.args)


def _among(call: ToolCall, calls: list[ToolCall]) -> bool:
    return any(_is_same_call(call, other) for other in calls)


def _text(turn: Turn, played: Played) -> Iterator[str]:
    streamed = "".join(delta.text for delta in of_type(MessageDelta, played.stream))
    recorded = "".join(delta for each in turn.script[: len(played.sent)] for delta in each.deltas)
    if streamed != recorded:
        yield f"the streamed text is {contrast(streamed, recorded)}"
    for n, each in enumerate(turn.script, 1):
        if (spelt := "".join(each.deltas)) != each.text:
            yield f"round {n}: its deltas spell {contrast(spelt, each.text)} from its text blocks"


def _model_input(turn: Turn, played: Played, results: Results, said: ExpectedHistory) -> Iterator[str]:
    heard = of_type(Heard, played.events)
    said.add("user", [{"type": "text", "text": each.news} for each in heard if each.news])
    with_files = heard[0].blocks if heard and heard[0].step else attachments.blocks([*turn.files, turn.message])
    said.add("user", with_files or [{"type": "text", "text": turn.message}])
    is_whole = True
    for n, each in enumerate(turn.script):
        if is_whole and n in played.sent and (how := said.difference(played.sent[n])):
            is_whole = False
            yield f"round {n + 1}: what the model was sent is not whole: {how}"
        said.add("assistant", each.blocks)
        for call in each.calls:
            if called := results.get(call["id"]):
                content = attachments.tool_content(called.content, called.data)
                block = {"type": "tool_result", "tool_use_id": call["id"], "content": content}
                said.add("user", [block | {"is_error": True} if called.fault else block])


def _told(agent: Agent, called: Called) -> Iterator[str]:
    content, most, tool = called.content, agent.tool_result_max_chars, called.call.name
    if called.fault and called.fault.cause == "refusal":
        if content != called.error:
            yield f"{tool}: the model was told {contrast(content, called.error)}, word for word"
    elif not called.is_proposal:
        whole = as_text(called.data) if called.error is None else called.error
        wanted = whole if len(whole) <= most else f"{whole[:most]}…[truncated {len(whole) - most} chars]"
        if content != wanted:
            yield f"{tool}: with a cap of {most} characters, the model was sent {contrast(content, wanted)}"


def _proposal(called: Called, played: Played) -> Iterator[str]:
    tool = called.call.name
    kept = [made for made in of_type(Proposed, played.events) if made.call.id == called.call.id]
    if len(kept) != 1:
        yield f"{tool}: its proposal did not reach the store"
        return
    made = kept[0]
    shown = [(it.tool, it.args, it.preview) for it in of_type(ActionProposed, played.stream) if it.action_id == made.id]
    if shown != [(made.call.name, made.call.args, made.preview)]:
        yield f"{tool}: its proposal did not reach the event stream as it was stored"
    if "nothing is applied yet" not in called.content:
        yield f'{tool}: the model was not told "nothing is applied yet", but {brief(called.content)}'
    if made.preview and len(payload := as_text(made.preview)) > 10 and payload in called.content:
        yield f"{tool}: the model saw the apply payload, which is for the person alone"


def _not_retried(call: ToolCall, called: Called, later: list[ToolCall]) -> Iterator[str]:
    was_refused = called.fault and called.fault.cause == "refusal"
    if was_refused and any(other.tool == call.tool and same(other.args, call.args) for other in later):
        yield f"{call.tool}({brief(call.args)}) was refused, and then the same call was made again"


def _result(recorded: Data | None, called: Called) -> Iterator[Miss]:
    tool, fault = called.call.name, called.fault
    if fault and fault.cause in ("invalid", "test"):
        yield Miss(fault.text())
    elif fault and fault.cause != "refusal":
        if recorded is None or recorded.get("error") != called.error:
            yield Miss(f"{tool} crashed: {fault.located()}")
    elif recorded and recorded.get("proposed") and not fault and not called.is_proposal:
        yield Miss(f"{tool} was recorded as a proposal, but now runs with nobody's confirmation")
    elif recorded and (how := _drift(as_fixtures.result(called), recorded)):
        cause = f"{tool} no longer gives the recorded result: {how}"
        yield Miss(cause, "result", topic=f"{tool} no longer gives the recorded result", remedy=UPDATE)


def _drift(now: Data, recorded: Data) -> str:
    key = "data" if now["ok"] else "error"
    if now["ok"] != recorded["ok"]:
        return f"it is {contrast(now[key], recorded.get('error', recorded.get('data')))}"
    if same(now[key], recorded[key]):
        return ""
    return "; ".join(f"{path} is {contrast(a, b)}" for path, a, b in differences(now[key], recorded[key], key)[:5])


def _wording(agent: Agent, turn: Turn, is_ended: bool) -> Iterator[str]:
    if not (last := turn.script[-1]).calls or is_ended:
        yield from wording_faults(agent, last.text, is_ended)


def wording_faults(agent: Agent, text: str, is_beside_call: bool) -> Iterator[str]:
    """Yield each way in which the text breaks the agent's `must_say_one_of` or `never_say`.

    What is said beside a call that ends the turn is no answer, but it is the last that the user reads.
    """
    if not (agent.must_say_one_of or agent.never_say):
        return
    answer = without_thinking(text).casefold()
    required = () if is_beside_call else agent.must_say_one_of
    if required and not any(phrase.casefold() in answer for phrase in required):
        yield f"the answer has none of must_say_one_of {list(agent.must_say_one_of)}: {brief(text)}"
    for phrase in agent.never_say:
        if phrase.casefold() in answer:
            yield f'the answer says "{phrase}", which is in never_say: {brief(text)}'
