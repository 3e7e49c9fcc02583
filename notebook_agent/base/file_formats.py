"""The kinds of file that a model can be sent, and how some bytes are found to be one of them."""

from __future__ import annotations

import json
import os
import re
from typing import Literal, NamedTuple

from notebook_agent.base import limits, pdf, pictures
from notebook_agent.base.faults import Unfit

Kind = Literal["pdf", "image", "text"]


class Format(NamedTuple):
    kind: Kind
    called: str
    suffix: str
    most_bytes: int
    opening: bytes = b""  # A pattern.


PDF, TEXT = "application/pdf", "text/plain"
FORMATS = {
    PDF: Format("pdf", "a PDF", ".pdf", limits.PDF_BYTES, rb"%PDF-"),
    "image/png": Format("image", "a PNG image", ".png", limits.IMAGE_BYTES, rb"\x89PNG\r\n"),
    "image/jpeg": Format("image", "a JPEG image", ".jpg", limits.IMAGE_BYTES, rb"\xff\xd8\xff"),
    "image/gif": Format("image", "a GIF image", ".gif", limits.IMAGE_BYTES, rb"GIF8[79]a"),
    "image/webp": Format("image", "a WebP image", ".webp", limits.IMAGE_BYTES, rb"(?s)RIFF....WEBP"),
    TEXT: Format("text", "text", ".txt", limits.TEXT_FILE_BYTES),
}
MOST_BYTES = max(each.most_bytes for each in FORMATS.values())
_CONVERT = "Convert it to a PDF, a PNG, JPEG, GIF or WebP image, or UTF-8 text"
_BINARY = f"holds binary data of a kind that a model cannot be sent, such as Word, Excel, TIFF or HEIC. {_CONVERT}"
_CONTROL = re.compile("[\x00-\x08\x0e-\x19\x1c-\x1f]")


class FileFacts(NamedTuple):
    """What is known of a file without its bytes. The store and the fixtures keep it under these names."""

    sha256: str
    media_type: str
    size: int
    pages: int = 1
    width: int = 0
    height: int = 0

    @property
    def format(self) -> Format:
        return FORMATS[self.media_type]

    @property
    def stored_name(self) -> str:
        return self.sha256 + self.format.suffix


def sha256(raw: bytes) -> str:
    import hashlib

    return hashlib.sha256(raw).hexdigest()


def too_large(size: int, most: int) -> Unfit:
    return Unfit(f"has {size:,} bytes, more than the limit of {most // limits.MIB} MiB. Split it or make it smaller")


def examine(raw: bytes, name: str) -> FileFacts:
    """Check that the bytes are a file that a model can be sent, and return its facts.

    Raises Unfit, with words that follow the file's name.
    """
    if not raw:
        raise Unfit("is empty. Download or export it again")
    media_type = _media_type(raw)
    found = FORMATS[media_type]
    if len(raw) > found.most_bytes:
        raise too_large(len(raw), found.most_bytes)
    facts = FileFacts(sha256(raw), media_type, len(raw))
    if found.kind == "pdf":
        return facts._replace(pages=pdf.count_pages(raw))
    if found.kind == "image":
        width, height = pictures.measure(raw)
        return facts._replace(width=width, height=height)
    if not decoded(raw).strip():
        raise Unfit("is empty but for white space. Download or export it again")
    _refuse_failed_download(name)
    return facts


def _media_type(raw: bytes) -> str:
    held = next(key for key, each in FORMATS.items() if re.match(each.opening, raw))
    if held == TEXT and b"%PDF-" in raw[:1024] and pdf.has_its_end(raw):  # Other bytes may come before its header.
        return PDF
    if held == TEXT and json.detect_encoding(raw).startswith("utf-8") and b"\0" in raw[:1024]:
        raise Unfit(_BINARY)
    return held


def _refuse_failed_download(name: str) -> None:
    """Refuse text under the name of a PDF or an image. It is a server's error or its sign-in page."""
    suffix = os.path.splitext(name)[1].lower().replace(".jpeg", ".jpg")
    for named in FORMATS.values():
        if named.suffix == suffix and named.kind != "text":
            raise Unfit(f"is not {named.called}, although its name says so. Download or export it again")


def decoded(raw: bytes) -> str:
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise Unfit(f"is not UTF-8 text, from line {line} on. {_CONVERT}") from None
    if _CONTROL.search(text):
        raise Unfit(_BINARY)
    return text.replace("\r\n", "\n").replace("\r", "\n")
