"""Files as a service takes them, and what they add to a request. Bytes are read only when a request is sent."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterator
from contextlib import suppress

from notebook_agent.base import file_formats, limits, pdf, pictures
from notebook_agent.base.faults import Fault, Unfit
from notebook_agent.base.file_value import File, facts, reading
from notebook_agent.base.values import Data
from notebook_agent.engine.attachments import file_of
from notebook_agent.models.history import well_formed

# A page is read as up to 3,000 tokens of text, and as an image too.
_PAGE_TOKENS = 4_600
# A larger image is scaled down by the service.
_PATCH_PIXELS, _MOST_IMAGE_TOKENS = 28, 4_800
_LONGEST_TITLE = 200


def tokens(file: File) -> int:
    known = facts(file)
    if known.format.kind == "pdf":
        return known.pages * _PAGE_TOKENS
    if known.format.kind == "image":
        patches = math.ceil(known.width / _PATCH_PIXELS) * math.ceil(known.height / _PATCH_PIXELS)
        return min(patches, _MOST_IMAGE_TOKENS)
    return math.ceil(known.size / 3)


def attached(content: object) -> Iterator[File]:
    """The files in messages or blocks, each as often as it is sent."""
    if isinstance(content, list):
        for each in content:
            yield from attached(each)
    elif file := file_of(content):
        yield file
    elif isinstance(content, dict):
        yield from attached(content.get("messages") or content.get("content"))


def _size_when_sent(file: File) -> int:
    known = facts(file)
    return (
        pictures.size_when_sent(known.size, known.width, known.height) if known.format.kind == "image" else known.size
    )


def too_large(messages: list[Data]) -> Fault | None:
    if (size := sum(map(_size_when_sent, attached(messages)))) <= limits.REQUEST_FILE_BYTES:
        return None
    most = limits.REQUEST_FILE_BYTES // limits.MIB
    cause = f"the files of this request have {size:,} bytes, more than the limit of {most} MiB"
    return Fault(cause, "request", next_step="Send fewer at once")


def filled_in(holder: Data) -> Data:
    """A message or a block, with the bytes of its files. Raises Unfit."""
    if file := file_of(holder):
        return _block(file) | {key: value for key, value in holder.items() if key == "cache_control"}
    if isinstance(content := holder.get("content"), list):
        return holder | {"content": [filled_in(each) if isinstance(each, dict) else each for each in content]}
    return holder


def plain_text(block: Data) -> str:
    """Return what a block's file says if it is a text file that can be read, and else ""."""
    with suppress(Unfit):
        if (file := file_of(block)) and facts(file).format.kind == "text":
            return str(_block(file)["source"]["data"])
    return ""


def _block(file: File) -> Data:
    with reading(file) as content:
        raw, known = content.read(), content.facts
        if known.format.kind == "image":
            return {"type": "image", "source": _encoded(*pictures.for_model(raw, known.media_type))}
        if known.format.kind == "pdf":
            source = _encoded(pdf.unlocked(raw), known.media_type)
        else:
            source = {"type": "text", "media_type": known.media_type, "data": file_formats.decoded(raw)}
    return {"type": "document", "source": source, "title": well_formed(file.name[:_LONGEST_TITLE])}


def _encoded(raw: bytes, media_type: str) -> Data:
    return {"type": "base64", "media_type": media_type, "data": base64.b64encode(raw).decode()}
