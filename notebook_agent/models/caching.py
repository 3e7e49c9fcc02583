"""Marks the end of what requests share, so that the service caches it."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from notebook_agent.base.values import Data, as_text
from notebook_agent.engine.attachments import as_blocks
from notebook_agent.models import file_blocks
from notebook_agent.models.history import THINKING

# Below its minimum a prefix is not cached, and no error comes.
_MINIMUMS = {
    **dict.fromkeys(("sonnet-5-5", "haiku-5-5", "opus-5"), 512),
    **dict.fromkeys(("haiku-4-5", "opus-4-5", "opus-4-6"), 4096),
    **dict.fromkeys(("opus-4-7", "haiku"), 2048),
}
_USUAL_MINIMUM, _LONGEST_LINE_GIVEN_UP = 1024, 200


@dataclass(frozen=True, slots=True)
class Shared:
    """How the system prompt and the prompt of a step begin in every row of a table."""

    system: str
    prompt: str
    blocks: tuple[Data, ...] = ()  # What stands before `prompt`, up to the last file that the rows share.


def estimate_tokens(content: Any) -> int:
    """Estimate the tokens of some content and of its files.

    It takes three bytes to a token, which is high for English. The true count is known only after the call.
    """
    in_files = sum(map(file_blocks.tokens, file_blocks.attached(content)))
    return math.ceil(len(as_text(content).encode("utf-8", "replace")) / 3) + in_files


@lru_cache(maxsize=64)
def minimum(model_id: str) -> int:
    return next((least for name, least in _MINIMUMS.items() if name in model_id.replace(".", "-")), _USUAL_MINIMUM)


def with_shared_marked(params: Data, shared: Shared, mark: Data) -> tuple[Data, int]:
    """The request with a mark where the rows begin to differ, and about how many tokens stand before it.

    The service reads the tools, the system prompt and the messages in that order.
    """
    system, (first, *later) = params.get("system", ""), params["messages"]
    tools, is_system_shared = estimate_tokens(params.get("tools", "")), system.startswith(shared.system)
    start, rest = _split_prompt(first["content"], shared, mark)
    if is_system_shared and start:
        marked = params | {"messages": [first | {"content": start + rest}, *later]}
        tokens = tools + estimate_tokens(system) + sum(estimate_tokens(each.get("text", each)) for each in start)
    elif blocks := _split(system, shared.system, mark):
        marked, tokens = params | {"system": blocks}, tools + estimate_tokens(blocks[0]["text"])
    elif tools:
        *others, last = params["tools"]
        marked, tokens = params | {"tools": [*others, last | {"cache_control": mark}]}, tools
    else:
        return params, 0
    return (marked, tokens) if tokens >= minimum(params["model"]) else (params, 0)


def _split_prompt(content: str | list[Data], shared: Shared, mark: Data) -> tuple[list[Data], list[Data]]:
    """The blocks up to the marked one, if any are shared, and the rest."""
    blocks = as_blocks(content)
    start, rest = blocks[: len(shared.blocks)], blocks[len(shared.blocks) :]
    if tuple(start) != shared.blocks:
        return [], blocks
    if shared.prompt and rest and (halves := _split(rest[0].get("text", ""), shared.prompt, mark)):
        return start + halves[:1], halves[1:] + rest[1:]
    return [*start[:-1], start[-1] | {"cache_control": mark}] if start else [], rest


def _split(text: str, shared: str, mark: Data) -> list[Data]:
    """The text as a marked block and the rest. The cut falls between lines or words, and leaves no blank block."""
    head = shared if text.startswith(shared) else os.path.commonprefix([text, shared])
    if head != text:
        line, word = head.rfind("\n") + 1, head.rfind(" ")
        cut = next((at for at in (line, word) if at > 0 and len(head) - at <= _LONGEST_LINE_GIVEN_UP), len(head))
        head = head[:cut] if text[cut:].strip() else text
    rest = [{"type": "text", "text": text[len(head) :]}] if head != text else []
    return [{"type": "text", "text": head, "cache_control": mark}, *rest] if head.strip() else []


def with_history_marked(params: Data, mark: Data) -> Data:
    """Return the request with a cache mark on its last block, unless that is a thinking block.

    The next round and the next turn begin with all of this one.
    """
    *earlier, last = params["messages"]
    *blocks, end = as_blocks(last["content"])
    if end["type"] in THINKING:
        return params
    return params | {"messages": [*earlier, last | {"content": [*blocks, end | {"cache_control": mark}]}]}
