"""A conversation in the form that a service takes. What is stored stays as it was said."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from notebook_agent.base.values import Data, digest
from notebook_agent.engine.attachments import as_blocks

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_REASON = "The tool refused, and gave no reason."
_KEPT = "kept:"
THINKING = ("thinking", "redacted_thinking")


def well_formed(value: Any) -> Any:
    """Return the value with each lone surrogate in its text replaced.

    Half of an emoji, as text that was cut leaves it, cannot be written in UTF-8.
    """
    if isinstance(value, str):
        is_whole = value.isascii() or not _SURROGATE.search(value)
        return value if is_whole else value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if isinstance(value, dict):
        return {well_formed(key): well_formed(item) for key, item in value.items()}
    return list(map(well_formed, value)) if isinstance(value, list) else value


def signature(block: Data) -> str:
    return str(block.get("signature") or block.get("data"))


def reasoning_owner(service: str, model_id: str) -> str:
    """Return the start of the signature under which this model's reasoning is kept."""
    return f"{_KEPT}{digest([service, model_id])[:12]}:"


def reasoning_block(owner: str, reasoning: Data) -> Data:
    """Return a thinking block that keeps the reasoning of another provider than Anthropic, in its own form.

    It is all in the signature, which nothing else reads, and which redacting a fixture removes.
    """
    return {"type": "thinking", "thinking": "", "signature": owner + json.dumps(reasoning, ensure_ascii=False)}


def kept_reasoning(blocks: list[Data]) -> Data | None:
    """Return what `reasoning_block` was given, if one of these blocks is its."""
    for block in blocks:
        if block["type"] == "thinking" and signature(block).startswith(_KEPT):
            return dict(json.loads(signature(block).split(":", 2)[2]))
    return None


def sendable(
    messages: list[Data], opening: str, bindings: Mapping[str, str | None], owner: str
) -> tuple[list[Data], str]:
    """The messages to send, and a digest of them that goes on from `opening`, the digest of model, system and tools.

    A thinking block is bound to all that its request held. `bindings` has that request's digest for each signature,
    or None where it must be sent regardless. A block whose request is no longer the start of this one is left out.
    Another provider's reasoning is bound only to its `owner`.
    """
    sent: list[Data] = []
    so_far, starts = opening, set[str | None]([None])

    def is_stale(signed: str) -> bool:
        return not signed.startswith(owner) if signed.startswith(_KEPT) else bindings.get(signed, "") not in starts

    for message in messages:
        kept = []
        for block in as_blocks(message["content"]):
            if _is_blank(block) or (block["type"] in THINKING and is_stale(signature(block))):
                continue
            kept.append(block | {"content": _NO_REASON} if _is_bare_error(block) else block)
            starts.add(so_far := digest([so_far, message["role"], block]))
        if kept:
            sent.append(message if isinstance(message["content"], str) else message | {"content": kept})
    return sent, so_far


def _is_blank(block: Data) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def _is_bare_error(block: Data) -> bool:
    return (
        block["type"] == "tool_result" and bool(block.get("is_error")) and not str(block.get("content") or "").strip()
    )
