"""The model server's Chat Completions dialect: what it refuses, and how it words a scripted answer."""

from __future__ import annotations

import json
from collections.abc import Iterator

from support import file_rules
from support.answers import Answer, Json, halves, in_one_piece
from support.schema_rules import strict_faults
from support.service_rules import TOOL_NAME, cacheable, encoding_faults

PATH = "/v1/chat/completions"
_FINISH_REASONS = {"end_turn": "stop", "tool_use": "tool_calls", "max_tokens": "length", "refusal": "content_filter"}


def faults(request: Json) -> Iterator[str]:
    yield from encoding_faults(request)
    for name in sorted(request.keys() & {"system", "output_config", "thinking", "cache_control"}):
        yield f"{name}: there is no such parameter"
    if "stream_options" in request and not request.get("stream"):
        yield "stream_options: it needs stream"
    if request.get("tools") == []:
        yield "tools: the list is empty"
    yield from file_rules.chat_faults(request)
    yield from _message_faults(request["messages"])
    for block in cacheable({"messages": [message for message in request["messages"] if message.get("content")]}):
        if block["type"] not in ("text", "image_url", "input_audio", "file", "refusal"):
            yield f"messages: there is no content of the type {block['type']}"
    named = [(f"tools.{at}.function", tool["function"]) for at, tool in enumerate(request.get("tools", []))]
    if wanted := request.get("response_format", {}).get("json_schema"):
        named.append(("response_format.json_schema", wanted))
    for place, holder in named:
        if not TOOL_NAME.fullmatch(holder.get("name", "")):
            yield f"{place}.name: it must match {TOOL_NAME.pattern}"
        if holder.get("strict"):
            yield from (f"{place}: {fault}" for fault in strict_faults(holder.get("schema") or holder["parameters"]))


def _message_faults(messages: list[Json]) -> Iterator[str]:
    unanswered: list[str] = []
    for at, message in enumerate(messages):
        if message.get("content") is None and not message.get("tool_calls"):
            yield f"messages.{at}: it has no content"
        if message["role"] != "tool":
            if unanswered:
                break
            calls = message.get("tool_calls") or []
            if not all(isinstance(call["function"]["arguments"], str) for call in calls):
                yield f"messages.{at}: the arguments of a call must be a string"
            unanswered = [call["id"] for call in calls]
        elif message["tool_call_id"] in unanswered:
            unanswered.remove(message["tool_call_id"])
        else:
            yield f"messages.{at}: a tool message must follow its call"
    if unanswered:
        yield f"messages: no tool message follows the call {unanswered[0]}"


def render(answer: Answer, request: Json) -> Answer:
    """Anything that `says` or `fails` did not make is sent as it is."""
    headers = tuple(("x-request-id" if name == "request-id" else name, value) for name, value in answer.headers)
    if answer.message and not request.get("stream"):
        return in_one_piece(answer._replace(headers=headers), _completion(answer.message))
    if answer.message:
        body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in _chunks(answer.message, request))
        return answer._replace(body=body + "data: [DONE]\n\n", headers=headers)
    if answer.body.startswith('{"type": "error"'):
        error = json.loads(answer.body)["error"]
        code = error.pop("details", {}).get("error_code")
        return answer._replace(body=json.dumps({"error": error | {"param": None, "code": code}}), headers=headers)
    return answer


def _finish_reason(message: Json) -> str:
    """A model that gives its reason for refusing ends as usual."""
    stop = "end_turn" if "stop_details" in message else message["stop_reason"]
    return _FINISH_REASONS.get(stop, stop)


def _completion(message: Json) -> Json:
    said: Json = {"role": "assistant", "content": None}
    if details := message.get("stop_details"):
        said["refusal"] = details["explanation"]
    for block in message["content"]:
        if block["type"] == "text":
            said["content"] = block["text"]
        elif block["type"] == "thinking":
            said["reasoning_content"] = block["thinking"]
        else:
            function = {"name": block["name"], "arguments": json.dumps(block["input"])}
            said.setdefault("tool_calls", []).append({"id": block["id"], "type": "function", "function": function})
    choice = {"index": 0, "message": said, "finish_reason": _finish_reason(message)}
    completion = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1, "model": message["model"]}
    return completion | {"choices": [choice], "usage": _usage(message)}


def _chunks(message: Json, request: Json) -> Iterator[Json]:
    chunk = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": message["model"]}
    for delta in _deltas(message):
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": _finish_reason(message)}]}
    if request.get("stream_options", {}).get("include_usage"):
        yield chunk | {"choices": [], "usage": _usage(message)}


def _deltas(message: Json) -> Iterator[Json]:
    yield {"role": "assistant", "content": ""}
    if details := message.get("stop_details"):
        yield from ({"refusal": part} for part in halves(details["explanation"]))
    for block in message["content"]:
        if block["type"] == "text":
            yield from ({"content": part} for part in halves(block["text"]))
        elif block["type"] == "thinking":
            yield from ({"reasoning_content": part} for part in halves(block["thinking"]))
    for index, call in enumerate(block for block in message["content"] if block["type"] == "tool_use"):
        function = {"name": call["name"], "arguments": ""}
        yield {"tool_calls": [{"index": index, "id": call["id"], "type": "function", "function": function}]}
        for part in halves(json.dumps(call["input"])):
            yield {"tool_calls": [{"index": index, "function": {"arguments": part}}]}


def _usage(message: Json) -> Json:
    cached, output = message["usage"].get("cache_read_input_tokens", 0), message["usage"]["output_tokens"]
    prompt = message["usage"]["input_tokens"] + cached
    has_thought = any(block["type"] == "thinking" for block in message["content"])
    return {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": prompt + output,
        "prompt_tokens_details": {"cached_tokens": cached},
        "completion_tokens_details": {"reasoning_tokens": output - 1 if has_thought else 0},
    }
