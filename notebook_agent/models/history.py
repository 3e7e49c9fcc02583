"""A conversation in the form that a service takes. What is stored stays as it was said."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from notebook_agent.base.values import Data, digest
from notebook_agent.engine.attachments import as_blocks

_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_REASON = "The tool refused, and gave no reason."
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


def sendable(messages: list[Data], opening: str, bindings: Mapping[str, str | None]) -> tuple[list[Data], str]:
    """The messages to send, and a digest of them that goes on from `opening`, the digest of model, system and tools.

    A thinking block is bound to all that its request held. `bindings` has that request's digest for each signature,
    or None where it must be sent regardless. A block whose request is no longer the start of this one is left out.
    """
    sent: list[Data] = []
    so_far, starts = opening, set[str | None]([None])
    for message in messages:
        kept = []
        for block in as_blocks(message["content"]):
            if _is_blank(block) or (block["type"] in THINKING and bindings.get(signature(block), "") not in starts):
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
