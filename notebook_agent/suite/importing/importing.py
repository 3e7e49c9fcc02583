"""Plays transcripts to the agent, and saves those that pass as golden traces."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from notebook_agent.base.values import Data, as_text, brief, digest, same
from notebook_agent.base.wording import as_sentence, count, printable
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine.events import Called, Closed, of_type
from notebook_agent.errors import CheckFailed
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.runtime.offline import as_fixtures, golden, golden_rules
from notebook_agent.runtime.offline.folders import folder_of
from notebook_agent.runtime.offline.history import ExpectedHistory
from notebook_agent.runtime.offline.playback import CUT_SHORT
from notebook_agent.suite.importing import transcripts
from notebook_agent.suite.importing.transcripts import Exchange, Failed, Reply, ToolCall, ToolResult, Transcript
from notebook_agent.suite.redact import redacted_traces, redaction
from notebook_agent.suite.replay.replay import LoopChat, replay
from notebook_agent.suite.save import saving

_MOST_EXPLAINED = 30
_PARAGRAPH = "\n\n"  # Between messages of one speaker, which a trace holds as one.


class _Played(NamedTuple):
    transcript: Transcript
    turns: list[Data]
    faults: list[str]  # Each with its place.


def import_traces(context: Context, name: str, paths: Any, options: saving.SaveOptions) -> list[str]:
    """Save each transcript that passes as a golden trace, with the agent's contract, and return the paths.

    Raise afterwards if any did not, so that none is left out unnoticed.
    """
    agent, read = context.agent(name), transcripts.read_all(paths)
    played = [_play(agent, each) for each in read if isinstance(each, Transcript)]
    failed = [each for each in read if isinstance(each, Failed)]
    failed += [Failed(each.transcript.place, each.faults) for each in played if each.faults]
    if len(failed) == len(read):
        raise _left_out(agent, failed, len(read), saved=0)
    sources = [_sources(each) for each in played]  # Those that fail too, since another may quote their values.
    redaction.refuse_unknown(options.redact, sources, "the arguments or the results of these transcripts' tool calls")
    redactor = redaction.Redactor(options.redact, sources)
    traces, passed = [], []
    for each, own in zip(played, sources, strict=True):
        if each.faults:
            continue
        place = str(each.transcript.place)
        redactor.refuse_ambiguous(own, place)
        trace = redacted_traces.redacted(agent, each.turns, place, options.redact, shared=redactor, what=place)
        if errors := replay(agent, trace).errors:
            failed.append(Failed(each.transcript.place, errors))
        else:
            traces.append(trace._replace(name=redactor.text(each.transcript.name)))
            passed.append(each)
    folder = folder_of(context.layout, agent)
    named = _named(traces, context.shelf.folder(agent).traces)
    by_path = {folder / f"{name}.json": trace for name, trace in named.items()}
    saved = saving.write_traces(context, agent, by_path, options.overwrite) if by_path else []
    for note in _notes(passed, repeats=len(traces) - len(named)):
        environment.say(note)
    if failed:
        raise _left_out(agent, failed, len(read), len(named))
    return saved


def _play(agent: Agent, transcript: Transcript) -> _Played:
    """Return the transcript as turns, with what the agent's gates and pure tools give, and the rules that it breaks.

    No decision is recorded, because no message says that a person approved.
    """
    turns = list(map(_turn, transcript.exchanges))
    if transcript.greeting:
        turns[0]["history"] = [{"role": "assistant", "content": _PARAGRAPH.join(transcript.greeting)}]
    faults = list(_misfits(agent, transcript))
    trace = redacted_traces.as_trace(turns, str(transcript.place))
    chat, said = LoopChat(agent, trace), ExpectedHistory(trace.turns[0].history)
    for exchange, turn, parsed in zip(transcript.exchanges, turns, trace.turns, strict=True):
        if faults:  # What follows would only fail because of them.
            break
        played = chat.send(parsed)
        outcomes = {called.call.id: called for called in of_type(Called, played.events)}
        faults += filter(None, (_disagreement(it, outcomes[it.id]) for it in exchange.calls if it.id in outcomes))
        results = {call_id: as_fixtures.result(called) for call_id, called in outcomes.items()}
        if not faults:
            misses = golden_rules.judge(agent, parsed._replace(results=results), played, said)
            faults += [f"message {exchange.replies[-1].message}: {miss}" for miss in misses]
        del turn["results"], turn["cut_short"]
        if results:
            turn["results"] = results
        if any(end.fault and end.fault.message == CUT_SHORT for end in of_type(Closed, played.events)):
            turn["cut_short"] = True
    return _Played(transcript, turns, [f"{transcript.place}: {fault}" for fault in faults])


def _turn(exchange: Exchange) -> Data:
    """Return the turn as the transcript has it. Playing it settles `results` and `cut_short`."""
    return {
        "message": _PARAGRAPH.join(exchange.texts),
        "history": [],
        "script": list(map(_round, exchange.replies)),
        "results": {call.id: _recorded(call.result) for call in exchange.calls if call.result},
        "cut_short": True,
    }


def _round(reply: Reply) -> Data:
    texts = [_PARAGRAPH.join(reply.texts)] if reply.texts else []
    blocks: list[Data] = [{"type": "text", "text": text} for text in texts]
    blocks += [{"type": "tool_use", "id": it.id, "name": it.name, "input": it.arguments} for it in reply.calls]
    return {"deltas": texts, "blocks": blocks}


def _recorded(result: ToolResult) -> Data:
    if result.is_error:
        return {"ok": False, "error": result.text.strip() or "The tool failed."}
    return {"ok": True, "data": result.data}


def _misfits(agent: Agent, transcript: Transcript) -> Iterator[str]:
    for call in (call for exchange in transcript.exchanges for call in exchange.calls):
        for fault in golden_rules.misfits(agent, call.name, call.arguments):
            yield f"message {call.message}: {fault}"


def _disagreement(call: ToolCall, called: Called) -> str:
    """Return how a gate or a pure tool contradicts the transcript's result, or "" if it does not.

    Every program words a tool's errors in its own way, so any two errors agree.
    """
    logged = call.result
    assert logged is not None
    if called.is_proposal:
        return ""
    if called.fault:
        agrees = logged.is_error or bool(called.error and called.error in logged.text)
        now = f"{'is refused' if called.fault.cause == 'refusal' else 'fails'} here ({called.error})"
    else:
        spellings = (called.content, as_text(called.data), str(called.data))
        agrees = same(called.data, logged.data) or logged.text in spellings
        now = f"gives {brief(called.data)} here"
    return "" if agrees else f"message {logged.message}: {call.name} {now}, but the transcript has {brief(logged.data)}"


def _left_out(agent: Agent, failed: list[Failed], total: int, saved: int) -> CheckFailed:
    """Return an error that names each of them, and says of the first ones why."""
    head = f'{len(failed):,} of {count(total, "transcript")} could not be imported for "{agent.name}":'
    lines = [f"  {as_sentence(fault)}" for each in failed[:_MOST_EXPLAINED] for fault in each.faults]
    if others := [str(each.place) for each in failed[_MOST_EXPLAINED:]]:
        lines.append(f"  And {len(others):,} more: {', '.join(others)}.")
    return CheckFailed(
        printable("\n".join([head, *lines, f"Saved: {count(saved, 'trace')}."])),
        next_step="Go on without those, or change the agent if they show what it should do, and import again.",
    )


def _sources(played: _Played) -> list[Any]:
    """Return the values in which to look for redacted fields.

    A proposal's trace lacks the result that was logged, but a reply may quote it.
    """
    calls = (call for exchange in played.transcript.exchanges for call in exchange.calls)
    return [*redaction.payloads(played.turns), *(call.result.data for call in calls if call.result)]


def _named(traces: list[golden.Trace], saved: list[golden.Trace]) -> dict[str, golden.Trace]:
    """Return each distinct trace by its name. One that is saved already keeps its name, which no other then takes."""

    def content(trace: golden.Trace) -> str:
        return digest(saving.trace_meaning(trace.raw, trace.label))

    saved_as = {content(trace): trace.name for trace in saved}
    spelt = {trace.name.casefold(): trace.name for trace in saved}  # Some disks ignore letter case.
    distinct: dict[str, golden.Trace] = {}
    for trace in traces:
        distinct.setdefault(content(trace), trace)
    named = {saved_as[key]: trace for key, trace in distinct.items() if key in saved_as}
    taken = {name.casefold() for name in named}
    for trace in (trace for key, trace in distinct.items() if key not in saved_as):
        stem = re.sub(r"[^\w-]+", "-", trace.name).strip("_-") or "trace"
        choices = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        name = next(name for name in choices if name.casefold() not in taken)
        taken.add(name.casefold())
        named[spelt.get(name.casefold(), name)] = trace
    return named


def _notes(played: list[_Played], repeats: int) -> Iterator[str]:
    """Yield a line on each way in which the traces hold less than the transcripts."""
    turns = [turn for each in played for turn in each.turns]
    if proposals := sum("proposed" in result for turn in turns for result in turn.get("results", {}).values()):
        yield f"Saved with no decision, since a transcript shows no person's approval: {count(proposals, 'proposal')}."
    if cut := sum("cut_short" in turn for turn in turns):
        yield f"Saved as cut short, since no reply follows the last result: {count(cut, 'turn')}."
    if unanswered := sum(each.transcript.unanswered is not None for each in played):
        yield f"Left out, since no reply follows: the last message of {count(unanswered, 'transcript')}."
    if repeats:
        yield f"Left out, as the same as another: {count(repeats, 'transcript')}."
