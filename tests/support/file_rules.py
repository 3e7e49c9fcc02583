"""The shapes that documents and images must have in each dialect, as the SDKs' types give them."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator

from support.answers import Json, blocks_of

_PDF = "application/pdf"
_OPENINGS = {
    _PDF: b"%PDF-",
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}
_KEYS = {"document": {"title", "context", "citations"}, "image": set()}
_DATA_URL = re.compile(r"data:([\w/]+);base64,(.*)", re.DOTALL)


def _nested(content: str | list[Json] | None) -> Iterator[Json]:
    for block in blocks_of(content):
        yield from _nested(block.get("content")) if block["type"] == "tool_result" else [block]


def _holds(data: str, media_type: str, is_pdf: bool) -> bool:
    try:
        raw = base64.b64decode(data, validate=True)
    except ValueError:
        return False
    return media_type in _OPENINGS and (media_type == _PDF) == is_pdf and _OPENINGS[media_type] in raw[:1024]


def messages_faults(request: Json) -> Iterator[str]:
    if any(block["type"] != "text" for block in blocks_of(request.get("system"))):
        yield "system: it takes only text"
    for at, message in enumerate(request["messages"]):
        for block in _nested(message["content"]):
            if (kind := block["type"]) in ("file", "image_url"):
                yield f"messages.{at}: there is no block of the type {kind}"
            elif kind in _KEYS and (message["role"] != "user" or not _is_whole(block)):
                yield f"messages.{at}: this {kind} block is malformed, or is not the user's"


def _is_whole(block: Json) -> bool:
    source, is_document = block.get("source", {}), block["type"] == "document"
    if block.keys() - {"type", "source", "cache_control"} - _KEYS[block["type"]]:
        return False
    if source.keys() != {"type", "media_type", "data"}:
        return False
    if source["type"] == "text":
        return is_document and source["media_type"] == "text/plain" and bool(source["data"])
    return source["type"] == "base64" and _holds(source["data"], source["media_type"], is_document)


def chat_faults(request: Json) -> Iterator[str]:
    for at, message in enumerate(request["messages"]):
        for part in blocks_of(message.get("content")):
            if (kind := part["type"]) not in ("file", "image_url"):
                continue
            found = _DATA_URL.fullmatch(part.get(kind, {}).get("file_data" if kind == "file" else "url", ""))
            if message["role"] != "user":
                yield f"messages.{at}: only the user's message takes a part of the type {kind}"
            elif not found or not _holds(found[2], found[1], kind == "file"):
                yield f"messages.{at}: this {kind} part has no data URL of its type"
            elif kind == "file" and not part["file"].get("filename"):
                yield f"messages.{at}: a file part needs a filename"


def sent(request: Json) -> list[str | bytes]:
    """What the user and the tools said, in either dialect: texts, and the bytes of files."""
    said = [message.get("content") for message in request["messages"] if message["role"] in ("user", "tool")]
    return [_payload(block) for content in said for block in _nested(content)]


def _payload(block: Json) -> str | bytes:
    if source := block.get("source"):
        return source["data"].encode() if source["type"] == "text" else base64.b64decode(source["data"])
    if block["type"] == "text":
        return str(block["text"])
    holder = block[block["type"]]
    return base64.b64decode((holder.get("url") or holder["file_data"]).partition(",")[2])
