"""Replies in the forms of the Responses API, Gemini and Mistral, written as examples from their documentation.

Each has 20 tokens of input, and 30 of output with its thinking. A tool call comes with the reasoning "KEEP-ME".
"""

import json

from support.answers import Answer, as_json


def events(*chunks):
    return Answer("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))


def responses(text, streams=False, is_whole=True):
    part = {"type": "output_text", "text": text, "annotations": []}
    items = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}]
    if text is None:
        items = [
            {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "KEEP-ME"},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"},
        ]
    usage = {"input_tokens": 20, "output_tokens": 30, "total_tokens": 50}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 20}}
    begun = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5.4", "status": "in_progress"}
    whole = begun | {"status": "completed", "output": items, "usage": usage}
    if not streams:
        return as_json(whole)
    chunks = [{"type": "response.created", "response": begun | {"output": []}}]
    for at, item in enumerate(items):
        place = {"output_index": at, "content_index": 0, "item_id": item["id"]}
        chunks.append({"type": "response.output_item.added", "item": item | {"content": []}} | place)
        if text:
            chunks.append({"type": "response.output_text.delta", "delta": text, "logprobs": []} | place)
        chunks.append({"type": "response.output_item.done", "item": item} | place)
    chunks += [{"type": "response.completed", "response": whole}] if is_whole else []
    return events(*(chunk | {"sequence_number": n} for n, chunk in enumerate(chunks)))


def google(text, streams=False, is_whole=True):
    call = {"functionCall": {"name": "look", "args": {}}, "thoughtSignature": "KEEP-ME0"}
    candidate = {"content": {"role": "model", "parts": [call if text is None else {"text": text}]}}
    usage = {"promptTokenCount": 20, "candidatesTokenCount": 10, "thoughtsTokenCount": 20, "totalTokenCount": 50}
    candidate |= {"finishReason": "STOP"} if is_whole else {}
    body = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.5-flash"}
    return events(body) if streams else as_json(body)


def mistral(text, streams=False, is_whole=True):
    said = {"role": "assistant", "content": text}
    if text is None:
        said["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": "KEEP-ME"}]}]
        said["tool_calls"] = [{"id": "abcdefghi", "index": 0, "function": {"name": "look", "arguments": "{}"}}]
    finish = ("tool_calls" if text is None else "stop") if is_whole else None
    choice = {"index": 0, "delta" if streams else "message": said, "finish_reason": finish}
    usage = {"prompt_tokens": 20, "completion_tokens": 30, "total_tokens": 50}
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return events(body) if streams else as_json(body)
