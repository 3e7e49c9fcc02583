"""The Messages requests that Anthropic's documentation says are refused. None was tried against the service."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from support import file_rules, schema_rules
from support.answers import Answer, Json, blocks_of, schema_of

MOST_MARKS, LEAST_THINKING = 4, 1024
TOOL_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_ARGUMENT_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)


class Rules:
    """Remembers the conversation in which each thinking block was sent."""

    def __init__(self) -> None:
        self._signed: dict[str, set[str]] = defaultdict(set)

    def note_signatures(self, request: Json, answer: Answer) -> None:
        for signature in re.findall(r'"signature":\s*"([^"]+)"', answer.body):
            self._signed[signature].add(_conversation(request, request["messages"]))

    def faults(self, request: Json) -> Iterator[str]:
        yield from encoding_faults(request)
        yield from _setting_faults(request)
        yield from _tool_faults(request)
        yield from _content_faults(request)
        yield from file_rules.messages_faults(request)
        yield from _pairing_faults(request["messages"])
        yield from _mark_faults(request)
        yield from self._thinking_faults(request)
        if (schema := schema_of(request)) is not None:
            yield from (f"output_config.format.schema: {fault}" for fault in schema_rules.anthropic_faults(schema))

    def _thinking_faults(self, request: Json) -> Iterator[str]:
        """A signature that came from elsewhere, as in a recorded sample, is taken on trust."""
        for at, message in enumerate(request["messages"]):
            for block in blocks_of(message["content"]):
                known = self._signed.get(block.get("signature", ""))
                if known and _conversation(request, request["messages"][:at]) not in known:
                    yield f"messages.{at}: the system prompt, tools or messages before this thinking block have changed"


def unmarked(block: Json) -> Json:
    return {name: value for name, value in block.items() if name != "cache_control"}


def cacheable(request: Json) -> list[Json]:
    """The blocks of a request, in the order in which they make up a prefix."""
    said = [block for message in request["messages"] for block in blocks_of(message["content"])]
    return [*request.get("tools", []), *blocks_of(request.get("system")), *said]


def encoding_faults(request: Json) -> Iterator[str]:
    try:
        json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        yield "the body is not valid JSON: a string holds a lone surrogate"
    except ValueError:
        yield "the body is not valid JSON: a number is not finite"


def _conversation(request: Json, messages: list[Json]) -> str:
    parts = [request.get("tools"), request.get("system"), *(message["content"] for message in messages)]
    return json.dumps([[unmarked(block) for block in blocks_of(part)] for part in parts], sort_keys=True)


def _setting_faults(request: Json) -> Iterator[str]:
    if "temperature" in request:
        yield "temperature: it is not supported"
    if effort := request.get("output_config", {}).get("effort"):
        if "haiku-4-5" in request["model"]:
            yield "output_config.effort: this model does not support it"
        if effort not in ("low", "medium", "high", "xhigh", "max"):
            yield f"output_config.effort: there is no level {effort}"
    budget = request.get("thinking", {}).get("budget_tokens")
    if budget is not None and not LEAST_THINKING <= budget < request["max_tokens"]:
        yield f"thinking.budget_tokens: it must be at least {LEAST_THINKING}, and below max_tokens"


def _tool_faults(request: Json) -> Iterator[str]:
    for at, tool in enumerate(request.get("tools", [])):
        schema = tool["input_schema"]
        if not TOOL_NAME.fullmatch(tool["name"]):
            yield f"tools.{at}.name: it must match {TOOL_NAME.pattern}"
        if not all(map(_ARGUMENT_NAME.fullmatch, schema.get("properties", {}))):
            yield f"tools.{at}.input_schema.properties: each key must match {_ARGUMENT_NAME.pattern}"
        if schema.get("type") != "object" or any(keyword in schema for keyword in ("allOf", "anyOf", "oneOf")):
            yield f"tools.{at}.input_schema: the top level must be one object"


def _content_faults(request: Json) -> Iterator[str]:
    if not request["messages"]:
        yield "messages: there are none"
    if isinstance(system := request.get("system"), list) and any(map(_is_blank, system)):
        yield "system: a text block is blank"
    for at, message in enumerate(request["messages"]):
        if not (blocks := blocks_of(message["content"])):
            yield f"messages.{at}: it has no content"
        for block in blocks:
            if _is_blank(block):
                yield f"messages.{at}: a text block is blank"
            if block.get("is_error") and all(map(_is_blank, blocks_of(block.get("content")))):
                yield f"messages.{at}: a tool_result with is_error has no content"


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def _pairing_faults(messages: list[Json]) -> Iterator[str]:
    asked: list[str] = []
    for at, message in enumerate(messages):
        blocks = blocks_of(message["content"])
        answered = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if stray := set(answered) - set(asked):
            yield f"messages.{at}: the tool_result {min(stray)} has no tool_use in the message before"
        elif sorted(answered) != sorted(asked):
            yield f"messages.{at}: each tool_use of the message before needs one tool_result"
        asked = [block["id"] for block in blocks if block["type"] == "tool_use"]


def _mark_faults(request: Json) -> Iterator[str]:
    marked = [holder for holder in (*cacheable(request), request) if holder.get("cache_control")]
    if len(marked) > MOST_MARKS:
        yield f"cache_control: there are {len(marked)} marks, and the limit is {MOST_MARKS}"
    if any(holder.get("type") in ("thinking", "redacted_thinking") for holder in marked):
        yield "cache_control: a thinking block cannot be marked"
