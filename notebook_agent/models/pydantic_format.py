"""Translates between Anthropic's blocks, which are the stored form, and the messages of Pydantic AI."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as theirs
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from notebook_agent.base.values import Data
from notebook_agent.engine.attachments import as_blocks
from notebook_agent.models import chat_format, history, structured_output
from notebook_agent.models.protocol import CLOSED_EARLY, Broken

_Part = theirs.TextPart | theirs.ThinkingPart | theirs.ToolCallPart
_RESPONSE = TypeAdapter(theirs.ModelResponse)
_STOP_REASONS = {"stop": "end_turn", "tool_call": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


def parameters(params: Data) -> ModelRequestParameters:
    """Return the tools and the output schema of a request."""
    tools = [
        ToolDefinition(
            name=tool["name"],
            description=tool["description"],
            parameters_json_schema=tool["input_schema"],
            strict=False,
        )
        for tool in params.get("tools", ())
    ]
    if not (wanted := params.get("output_config", {}).get("format")):
        return ModelRequestParameters(function_tools=tools)
    strict = structured_output.strict_form(wanted["schema"])
    output = OutputObjectDefinition(json_schema=strict or wanted["schema"], name="reply", strict=bool(strict))
    return ModelRequestParameters(function_tools=tools, output_mode="native", output_object=output)


def conversation(params: Data) -> list[theirs.ModelMessage]:
    found: list[theirs.ModelMessage] = []
    tool_names: dict[str, str] = {}
    for message in params["messages"]:
        blocks = as_blocks(message["content"])
        if message["role"] == "assistant":
            tool_names |= {block["id"]: block["name"] for block in blocks if block["type"] == "tool_use"}
            found.append(_response(blocks))
        else:
            system = [theirs.SystemPromptPart(params["system"])] if "system" in params and not found else []
            found.append(theirs.ModelRequest([*system, *_request_parts(blocks, tool_names)]))
    return found


def _request_parts(blocks: list[Data], tool_names: dict[str, str]) -> Iterator[theirs.ModelRequestPart]:
    for block in blocks:
        if block["type"] == "tool_result":
            call = block["tool_use_id"]
            result = _content(as_blocks(block.get("content", "")))
            yield theirs.ToolReturnPart(
                tool_names[call], result, call, outcome="failed" if block.get("is_error") else "success"
            )
    if content := _content(blocks):
        yield theirs.UserPromptPart(content)


def _content(blocks: list[Data]) -> str | list[str | theirs.BinaryContent]:
    items = [_item(block) for block in blocks if block["type"] == "text" or chat_format.is_file(block)]
    texts = [item for item in items if isinstance(item, str)]
    return "\n\n".join(texts) if len(texts) == len(items) else items


def _item(block: Data) -> str | theirs.BinaryContent:
    if (text := chat_format.text_of(block)) is not None:
        return text
    return theirs.BinaryContent(base64.b64decode(block["source"]["data"]), media_type=block["source"]["media_type"])


def _response(blocks: list[Data]) -> theirs.ModelResponse:
    """Return an earlier reply: as it came if its reasoning was kept, and else from its text and its calls."""
    calls = [block for block in blocks if block["type"] == "tool_use"]
    if kept := history.kept_reasoning(blocks):
        response, ids = _RESPONSE.validate_python(kept), (call["id"] for call in calls)  # The engine may renumber.
        parts = [
            replace(part, tool_call_id=next(ids)) if isinstance(part, theirs.ToolCallPart) else part
            for part in response.parts
        ]
        return replace(response, parts=parts)
    texts = [theirs.TextPart(block["text"]) for block in blocks if block["type"] == "text"]
    return theirs.ModelResponse([*texts, *(theirs.ToolCallPart(c["name"], c["input"], c["id"]) for c in calls)])


def text_in(event: object) -> str:
    """Return what an event of a stream adds to the reply's text."""
    if isinstance(event, theirs.PartStartEvent) and isinstance(event.part, theirs.TextPart):
        return event.part.content
    if isinstance(event, theirs.PartDeltaEvent) and isinstance(event.delta, theirs.TextPartDelta):
        return event.delta.content_delta
    return ""


def message(response: theirs.ModelResponse, owner: str) -> Data:
    """Return a reply in the stored form. `owner` is from `history.reasoning_owner`. Raises Broken."""
    details = response.provider_details or {}
    if response.state != "complete" or not (finish := response.finish_reason or details.get("finish_reason")):
        raise Broken(CLOSED_EARLY)
    stop = _STOP_REASONS.get(finish) or details.get("finish_reason") or finish
    parts = [part for part in response.parts if isinstance(part, _Part)]
    content: list[Data] = []
    if any(isinstance(part, theirs.ThinkingPart) or part.provider_details for part in parts):
        content.append(history.reasoning_block(owner, _to_keep(response, parts)))
    if text := "".join(part.content for part in parts if isinstance(part, theirs.TextPart)):
        content.append({"type": "text", "text": text})
    if response.tool_calls and stop in ("end_turn", "tool_use"):
        stop = "tool_use"
        for call in response.tool_calls:
            given = json.loads(call.args or "{}") if isinstance(call.args, str) else call.args or {}
            content.append({"type": "tool_use", "id": call.tool_call_id, "name": call.tool_name, "input": given})
    usage = response.usage
    return {
        "model": response.model_name,
        "content": content,
        "stop_reason": stop,
        "stop_details": {"explanation": details.get("refusal") or details.get("block_reason")},
        "request_id": response.provider_response_id,
        "usage": {
            "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
            "output_tokens": usage.output_tokens,
            "cache_read_input_tokens": usage.cache_read_tokens,
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "output_tokens_details": {
                "thinking_tokens": usage.details.get("reasoning_tokens") or usage.details.get("thoughts_tokens")
            },
        },
    }


def _to_keep(response: theirs.ModelResponse, parts: list[_Part]) -> Any:
    wanted = {"parts", "model_name", "provider_name"}
    return _RESPONSE.dump_python(replace(response, parts=parts), mode="json", include=wanted, exclude_none=True)
