"""Translates between Anthropic's blocks, which are the stored form, and the messages of Chat Completions."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from notebook_agent.base.values import Data
from notebook_agent.models import history, structured_output
from notebook_agent.models.protocol import CLOSED_EARLY, Broken, Reception

_STOP_REASONS = {"tool_calls": "tool_use", "length": "max_tokens", "content_filter": "refusal"}
_STOP_REASONS |= dict.fromkeys(("stop", "eos", "eos_token", "stop_sequence"), "end_turn")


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
        strict = structured_output.strict_form(schema)
        described = {"name": "reply", "schema": strict or schema, "strict": bool(strict)}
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
        if block["type"] == "text" or is_file(block)
    ]
    if any(part["type"] != "text" or "cache_control" in part for part in parts):
        return parts
    return "\n\n".join(part["text"] for part in parts)


def is_file(block: Data) -> bool:
    return block["type"] in ("image", "document") and "data" in block.get("source", ())


def text_of(block: Data) -> str | None:
    """Return the text of a text block or a text file, or None for any other file."""
    if block["type"] == "text":
        return str(block["text"])
    if block["source"]["type"] == "text":
        return f"<document name={json.dumps(block.get('title', 'document'))}>\n{block['source']['data']}\n</document>"
    return None


def _part(block: Data) -> Data:
    if (text := text_of(block)) is not None:  # A file part takes only a PDF.
        return {"type": "text", "text": text}
    source, name = block["source"], block.get("title", "document")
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
            if isinstance(result, list) and (files := list(filter(is_file, result))):
                returned += [{"type": "text", "text": f"The call {block['tool_use_id']} returned:"}, *files]
                result = [each for each in result if not is_file(each)]
            told = _content(result)
            told = f"Error: {told}" if block.get("is_error") and isinstance(told, str) else told
            yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": told}
    text = _content(returned + blocks if returned else content)
    reasoning = history.kept_reasoning(blocks) or {}
    extras = reasoning.pop("tool_calls", [])
    if calls := [_call(block) for block in blocks if block["type"] == "tool_use"]:
        for call, extra in zip(calls, extras, strict=False):
            call |= extra
        yield {"role": role, "content": text or None, "tool_calls": calls} | reasoning
    elif text:
        yield {"role": role, "content": text} | reasoning


def _call(block: Data) -> Data:
    function = {"name": block["name"], "arguments": json.dumps(block["input"], ensure_ascii=False)}
    return {"id": block["id"], "type": "function", "function": function}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: str = ""
    extra: Data = field(default_factory=dict)  # Gemini's thought signature.


class Assembly:
    """Builds a message from chunks, or from one whole completion."""

    def __init__(self, reception: Reception, owner: str) -> None:
        self._reception, self._owner = reception, owner
        self._model = self._finish = self._refusal = ""
        self._reasoning: Data = {}  # In the fields that it came in, which is how it goes back.
        self._usage: Data = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}

    def add(self, chunk: Data) -> None:
        self._model, self._usage = chunk.get("model") or self._model, chunk.get("usage") or self._usage
        for choice in (chunk.get("choices") or [])[:1]:
            delta = choice.get("delta") or choice.get("message") or {}
            self._finish = choice.get("finish_reason") or self._finish
            self._refusal += delta.get("refusal") or ""
            self._add_reasoning(delta)
            if isinstance(content := delta.get("content"), list):
                content = "".join(part["text"] for part in content if part.get("type") == "text")
            self._reception.emit(content)
            for position, piece in enumerate(delta.get("tool_calls") or []):
                self._add_to_call(position if piece.get("index") is None else piece["index"], piece)

    def _add_reasoning(self, delta: Data) -> None:
        for name in ("reasoning", "reasoning_content"):
            if isinstance(piece := delta.get(name), str):
                self._reasoning[name] = self._reasoning.get(name, "") + piece
        for piece in delta.get("reasoning_details") or ():
            details = self._reasoning.setdefault("reasoning_details", [])
            words = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
            if words and details and all(details[-1].get(key) == piece.get(key) for key in ("type", "index")):
                joined = (details[-1].get(words) or "") + (piece.get(words) or "")
                details[-1] |= {key: value for key, value in piece.items() if value} | {words: joined}
            else:
                details.append(piece)

    def _add_to_call(self, index: int, piece: Data) -> None:
        call, function = self._by_index.get(index), piece.get("function") or {}
        if call is None or (function.get("name") and piece.get("id") not in (None, "", call.id)):
            call = self._by_index[index] = _Call()  # Some servers give every call the index 0.
            self._calls.append(call)
        call.id, call.name = call.id or piece.get("id") or "", call.name or function.get("name") or ""
        if extra := piece.get("extra_content"):
            call.extra["extra_content"] = extra
        arguments = function.get("arguments") or ""
        call.arguments += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def message(self) -> Data:
        if not self._finish:
            raise Broken(CLOSED_EARLY)
        stop = "refusal" if self._refusal else _STOP_REASONS.get(self._finish, self._finish)
        text = "".join(self._reception.deltas)
        content: list[Data] = [{"type": "text", "text": text}] if text else []
        extras = [call.extra for call in self._calls]
        reasoning = self._reasoning | ({"tool_calls": extras} if any(extras) else {})
        if any(reasoning.values()) or (reasoning and self._calls):  # DeepSeek wants even an empty one back.
            content.insert(0, history.reasoning_block(self._owner, reasoning))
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
            "usage": _usage(self._usage),
        }


def _usage(usage: Data) -> Data:
    """Translate the usage of Chat Completions into Anthropic's form.

    The count of the input includes what was cached. Some servers count thinking only in the total.
    """
    cache, output = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    read, written = cache.get("cached_tokens") or 0, cache.get("cache_write_tokens") or 0
    prompt, completion = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    if read + written > prompt:  # This gateway has left them out, as Anthropic does.
        prompt += read + written
    uncounted = max(0, (usage.get("total_tokens") or 0) - prompt - completion) if prompt else 0
    return {
        "input_tokens": prompt - read - written,
        "output_tokens": completion + uncounted,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens_details": {"thinking_tokens": output.get("reasoning_tokens") or uncounted},
        "cost": _charged(usage),
    }


def _charged(usage: Data) -> Any:
    """Return what OpenRouter says that the call has cost, or None.

    With the user's own key, `cost` is only OpenRouter's fee, and the provider bills the rest.
    """
    if not usage.get("is_byok"):
        return usage.get("cost")
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
    return upstream + (usage.get("cost") or 0) if upstream else None
