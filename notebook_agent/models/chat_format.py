"""Translates between Anthropic's blocks, which are the stored form, and the messages of Chat Completions."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass

from notebook_agent.base.values import Data
from notebook_agent.models import structured_output
from notebook_agent.models.protocol import CLOSED_EARLY, Broken, Reception

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}


def request(params: Data, length_field: str) -> Data:
    system = [{"role": "system", "content": _content(params["system"])}] if "system" in params else []
    messages = [translated for message in params["messages"] for translated in _messages(message)]
    found = {"model": params["model"], "messages": system + messages, length_field: params["max_tokens"]}
    if tools := params.get("tools"):
        found["tools"] = [_tool(tool) for tool in tools]
    output = params.get("output_config", {})
    if "effort" in output:
        found["reasoning_effort"] = output["effort"]
    if "format" in output:
        schema = output["format"]["schema"]
        described = {"name": "reply", "schema": schema, "strict": structured_output.can_be_strict(schema)}
        found["response_format"] = {"type": "json_schema", "json_schema": described}
    return found


def _tool(tool: Data) -> Data:
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}
    return {"type": "function", "function": function}


def _content(content: str | list[Data]) -> str | list[Data]:
    """Plain text, which every server takes, unless a file or a cache mark needs parts."""
    if isinstance(content, str):
        return content
    parts = [
        _part(block) | {key: block[key] for key in block.keys() & {"cache_control"}}
        for block in content
        if block["type"] == "text" or _is_file(block)
    ]
    if any(part["type"] != "text" or "cache_control" in part for part in parts):
        return parts
    return "\n\n".join(part["text"] for part in parts)


def _is_file(block: Data) -> bool:
    return block["type"] in ("image", "document") and "data" in block.get("source", ())


def _part(block: Data) -> Data:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    source, name = block["source"], block.get("title", "document")
    if source["type"] == "text":  # A file part takes only a PDF.
        return {"type": "text", "text": f"<document name={json.dumps(name)}>\n{source['data']}\n</document>"}
    address = f"data:{source['media_type']};base64,{source['data']}"
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": address}}
    return {"type": "file", "file": {"filename": name, "file_data": address}}


def _messages(message: Data) -> Iterator[Data]:
    role, content = message["role"], message["content"]
    blocks = [] if isinstance(content, str) else content
    returned: list[Data] = []  # A tool's message takes only text, so its files follow in one from the user.
    for block in blocks:
        if block["type"] == "tool_result":
            result = block.get("content", "")
            if isinstance(result, list) and (files := list(filter(_is_file, result))):
                returned += [{"type": "text", "text": f"The call {block['tool_use_id']} returned:"}, *files]
                result = [each for each in result if not _is_file(each)]
            told = _content(result)
            told = f"Error: {told}" if block.get("is_error") and isinstance(told, str) else told
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": told}
    text = _content(returned + blocks if returned else content)
    if calls := [_call(block) for block in blocks if block["type"] == "tool_use"]:
        yield {"role": role, "content": text or None, "tool_calls": calls}
    elif text:
        yield {"role": role, "content": text}


def _call(block: Data) -> Data:
    function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
    return {"id": block["id"], "type": "function", "function": function}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


class Assembly:
    """Builds a message from chunks, or from one whole completion."""

    def __init__(self, reception: Reception) -> None:
        self._reception = reception
        self._model = self._finish = self._refusal = ""
        self._has_reasoned = False
        self._usage: Data = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, chunk: Data) -> None:
        self._model, self._usage = chunk.get("model") or self._model, chunk.get("usage") or self._usage
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            self._finish = choice.get("finish_reason") or self._finish
            self._refusal += delta.get("refusal") or ""
            self._has_reasoned |= bool(delta.get("reasoning") or delta.get("reasoning_content"))
            self._reception.emit(delta.get("content"))
            for position, piece in enumerate(delta.get("tool_calls") or []):
                self._add_to_call(position if piece.get("index") is None else piece["index"], piece)

    def _add_to_call(self, index: int, piece: Data) -> None:
        call, function = self._by_index.get(index), piece.get("function") or {}
        if call is None or (function.get("name") and piece.get("id") not in (None, "", call.id)):
            call = self._by_index[index] = _Call()  # Some servers give every call the index 0.
            self._calls.append(call)
        call.id, call.name = call.id or piece.get("id") or "", call.name or function.get("name") or ""
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def message(self) -> Data:
        if not self._finish:
            raise Broken(CLOSED_EARLY)
        stop = "refusal" if self._refusal else _STOP_REASONS.get(self._finish, self._finish)
        text = "".join(self._reception.deltas)
        content: list[Data] = [{"type": "text", "text": text}] if text else []
        if self._calls and stop in ("end_turn", "tool_use"):
            stop = "tool_use"
            for n, call in enumerate(self._calls):
                given = json.loads(call.arguments) if call.arguments.strip() else {}
                content.append({"type": "tool_use", "id": call.id or f"call_{n}", "name": call.name, "input": given})
        return {
            "model": self._model,
            "content": content,
            "stop_reason": stop,
            "stop_details": {"explanation": self._refusal},
            "has_reasoned": self._has_reasoned,
            "usage": _usage(self._usage),
        }


def _usage(usage: Data) -> Data:
    """Translate the usage of Chat Completions into Anthropic's form.

    In Chat Completions, the count of the input includes what was cached.
    """
    cache, output = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    read, written = cache.get("cached_tokens") or 0, cache.get("cache_write_tokens") or 0
    return {
        "input_tokens": (usage.get("prompt_tokens") or 0) - read - written,
        "output_tokens": usage.get("completion_tokens"),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens_details": {"thinking_tokens": output.get("reasoning_tokens")},
        "cost": usage.get("cost"),  # OpenRouter says what it has charged.
    }
