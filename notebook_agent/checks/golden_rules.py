"""The nine checks on one replayed turn. They judge the loop, the chat widget and HTTP alike."""

from __future__ import annotations

from typing import NamedTuple

from notebook_agent.base.values import Data, as_text, brief, contrast, differences, same
from notebook_agent.base.wording import count, suggest
from notebook_agent.checks.verdict import Drift
from notebook_agent.definitions.parts import Agent
from notebook_agent.engine.events import Event
from notebook_agent.offline import recording
from notebook_agent.offline.golden import Turn

Said = list[tuple[str, Data]]  # A conversation as (role, block), however it is cut into messages.


class Played(NamedTuple):
    stream: list[Data]  # What the surface gave its caller.
    sent: dict[int, list[Data]]  # What the model was sent in each round.
    events: list[Event]  # What reached the store.


def flatten(messages: list[Data]) -> Said:
    said: Said = []
    for message in messages:
        role, content = message["role"], message["content"]
        if type(content) is str:
            said.append((role, {"type": "text", "text": content}))
        else:
            for block in content:
                said.append((role, block))
    return said


def judge(agent: Agent, turn: Turn, played: Played, said: Said) -> list[str]:
    """`said` is the conversation before this turn. It is extended to the end of the turn."""
    calls = [call for each in turn.script for call in each.calls]
    stored = {event.body["id"]: event.body for event in played.events if event.kind == "called"}
    faults: list[str] = []
    _calls_fit(agent, calls, faults)
    _rounds(agent, turn, played, faults)
    _stream(turn, calls, played, stored, faults)
    _model_input(turn, played, stored, said, faults)
    for at, call in enumerate(calls):
        if result := stored.get(call["id"]):
            _told(agent, result, faults)
            _result(turn.results.get(call["id"]), result, faults)
            if not result["ok"]:
                _not_retried(call, result, calls[at + 1 :], faults)
            elif (tool := agent.tools.get(call["name"])) and tool.confirm:
                _proposal(result, played, faults)
    _wording(agent, turn, faults)
    return faults


def _calls_fit(agent: Agent, calls: list[Data], faults: list[str]) -> None:
    for call in calls:
        if tool := agent.tools.get(call["name"]):
            faults += tool.argument_faults(call["input"])
        else:
            faults.append(f'"{call["name"]}" is not one of the live tools.{suggest(call["name"], agent.tools)}')


def _rounds(agent: Agent, turn: Turn, played: Played, faults: list[str]) -> None:
    script, stream = turn.script, played.stream
    ends = [event for event in stream if event["type"] in ("done", "error")]
    capped = bool(script[-1].calls) and sum([bool(each.calls) for each in script]) == agent.max_rounds
    if len(ends) != 1 or stream[-1] is not ends[0]:
        faults.append(f"the turn must end in exactly one done or error, but has {[end['type'] for end in ends]}")
    elif capped and f"{agent.max_rounds}-round tool cap" not in ends[0].get("message", ""):
        faults.append(f"the turn ended in {brief(ends[0])}, expected the {agent.max_rounds}-round tool cap")
    elif not capped and ends[0]["type"] == "error":
        faults.append(f"the turn ended in an error, expected done: {ends[0]['message']}")
    if len(played.sent) < len(script):
        faults.append(f"{count(len(script), 'round')} recorded, but only {len(played.sent)} played")


def _stream(turn: Turn, calls: list[Data], played: Played, stored: Data, faults: list[str]) -> None:
    made: list[Data] = []
    deltas = []
    stream = played.stream
    for at, event in enumerate(stream):
        if event["type"] == "message_delta":
            deltas.append(event["text"])
        elif event["type"] == "tool_call":
            made.append(event)
            after, kept = stream[at + 1] if at + 1 < len(stream) else {}, stored.get(event["id"])
            if after.get("type") != "tool_result" or after["id"] != event["id"] or kept is None:
                faults.append(f"the call {event['id']} ({event['tool']}) is not followed by its own result")
            elif after["ok"] != kept["ok"] or after["error"] != kept["error"] or after["data"] != kept["data"]:
                faults.append(f"{event['tool']}: its result did not reach the event whole: {brief(after)}")
    if sum([event["type"] == "tool_result" for event in stream]) > len(made):
        faults.append("there are more results than calls")
    got = [[event["id"], event["tool"], event["args"]] for event in made]
    wanted = [[call["id"], call["name"], call["input"]] for call in calls]
    if not same(got, wanted):
        lines = [f"\n  - {name}({brief(args)})" for id_, name, args in wanted if not _among([id_, name, args], got)]
        lines += [f"\n  + {name}({brief(args)})" for id_, name, args in got if not _among([id_, name, args], wanted)]
        faults.append("the calls made (+) are not those recorded (-)" + ("".join(lines) or ": their order differs"))
    for call_id in turn.results:
        if not any(call["id"] == call_id for call in calls):
            faults.append(f"results records the call {call_id}, which was never made")
    recorded = [delta for each in turn.script[: len(played.sent)] for delta in each.deltas]
    if "".join(deltas) != "".join(recorded):
        faults.append(f"the streamed text is {contrast(''.join(deltas), ''.join(recorded))}")
    for n, each in enumerate(turn.script, 1):
        if "".join(each.deltas) != each.text:
            faults.append(
                f"round {n}: its deltas spell {contrast(''.join(each.deltas), each.text)} from its text blocks"
            )


def _among(call: list[object], calls: list[list[object]]) -> bool:
    return any(same(call, other) for other in calls)


def _model_input(turn: Turn, played: Played, stored: Data, said: Said, faults: list[str]) -> None:
    for event in played.events:
        if event.kind == "heard" and event.body.get("news"):
            said.append(("user", {"type": "text", "text": event.body["news"]}))
    said.append(("user", {"type": "text", "text": turn.message}))
    whole = True
    for n, each in enumerate(turn.script):
        if whole and n in played.sent and (sent := flatten(played.sent[n])) != said:
            whole = False
            at = next((k for k, pair in enumerate(zip(sent, said, strict=False)) if pair[0] != pair[1]), None)
            how = f"{len(sent)} blocks, expected {len(said)}" if at is None else contrast(sent[at], said[at])
            faults.append(f"round {n + 1}: what the model was sent is not whole: {how}")
        for block in each.blocks:
            said.append(("assistant", block))
        for call in each.calls:
            if result := stored.get(call["id"]):
                block = {"type": "tool_result", "tool_use_id": call["id"], "content": result["content"]}
                said.append(("user", block if result["ok"] else block | {"is_error": True}))


def _told(agent: Agent, result: Data, faults: list[str]) -> None:
    content, most = result["content"], agent.tool_result_max_chars
    if result.get("proposal"):
        return
    if result.get("cause") == "refusal":
        if content != result["error"]:
            faults.append(f"{result['tool']}: the model was told {contrast(content, result['error'])}, word for word")
        return
    whole = as_text(result["data"]) if result["ok"] else result["error"]
    wanted = whole if len(whole) <= most else f"{whole[:most]}…[truncated {len(whole) - most} chars]"
    if content != wanted:
        faults.append(
            f"{result['tool']}: with a cap of {most} characters, the model was sent {contrast(content, wanted)}"
        )


def _proposal(result: Data, played: Played, faults: list[str]) -> None:
    tool = result["tool"]
    kept = [e.body for e in played.events if e.kind == "proposed" and e.body["id"] == result["id"]]
    if len(kept) != 1:
        faults.append(f"{tool}: its proposal did not reach the store")
        return
    shown = [e for e in played.stream if e["type"] == "action_proposed" and e["action_id"] == kept[0]["action_id"]]
    if len(shown) != 1 or any(shown[0][key] != kept[0][key] for key in ("tool", "args", "preview")):
        faults.append(f"{tool}: its proposal did not reach the event stream as it was stored")
    if "nothing is applied yet" not in result["content"]:
        faults.append(f'{tool}: the model was not told "nothing is applied yet", but {brief(result["content"])}')
    preview = kept[0]["preview"]
    if preview and len(payload := as_text(preview)) > 10 and payload in result["content"]:
        faults.append(f"{tool}: the model saw the apply payload, which is for the person alone")


def _not_retried(call: Data, result: Data, later: list[Data], faults: list[str]) -> None:
    if result["cause"] == "refusal" and any(
        c["name"] == call["name"] and same(c["input"], call["input"]) for c in later
    ):
        faults.append(f"{call['name']}({brief(call['input'])}) was refused, and then the same call was made again")


def _result(recorded: Data | None, result: Data, faults: list[str]) -> None:
    tool, cause = result["tool"], result.get("cause")
    if cause in ("invalid", "test"):
        # A call that does not fit its tool is already reported, in the same words.
        if not any(fault in result["error"] for fault in faults) and not result["error"].startswith("unknown tool"):
            faults.append(result["error"])
    elif cause not in (None, "refusal"):
        if recorded is None or recorded.get("error") != result["error"]:
            faults.append(f"{tool} crashed: {result['error']}" + (f" ({result['where']})" if result["where"] else ""))
    elif recorded is not None:
        if recorded.get("proposed") and result["ok"] and not result.get("proposal"):
            faults.append(f"{tool} was recorded as a proposal, but now runs with nobody's confirmation")
            return
        now = recording.result(result)
        key = "data" if now["ok"] else "error"
        if now["ok"] != recorded["ok"]:
            faults.append(_drift(tool, f"it is {contrast(now[key], recorded.get('error', recorded.get('data')))}"))
        elif not same(now[key], recorded[key]):
            found = differences(now[key], recorded[key], key)[:5]
            faults.append(_drift(tool, "; ".join(f"{path} is {contrast(a, b)}" for path, a, b in found)))


def _drift(tool: str, how: str) -> Drift:
    return Drift(f"{tool} no longer gives the recorded result: {how}. If that is intended, accept it with `pin`")


def _wording(agent: Agent, turn: Turn, faults: list[str]) -> None:
    last = turn.script[-1]
    if last.calls:
        return
    answer = last.text.casefold()
    if agent.must_say_one_of and not any(phrase.casefold() in answer for phrase in agent.must_say_one_of):
        faults.append(f"the answer has none of must_say_one_of {list(agent.must_say_one_of)}: {brief(last.text)}")
    for phrase in agent.never_say:
        if phrase.casefold() in answer:
            faults.append(f'the answer says "{phrase}", which is in never_say: {brief(last.text)}')
