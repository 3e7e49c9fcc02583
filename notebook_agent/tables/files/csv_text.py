"""The text of a CSV: its encoding, and the apostrophe that keeps a cell from being run as a formula."""

from __future__ import annotations

import codecs
import json
import re
from contextlib import suppress

from notebook_agent.base import files
from notebook_agent.base.wording import printable
from notebook_agent.errors import Place, ProjectError, UsageError

_CODE_PAGES = {
    "cp1252": "Western European",
    "cp1250": "Central European",
    "cp1251": "Cyrillic",
    "cp1253": "Greek",
    "cp1254": "Turkish",
    "cp1255": "Hebrew",
    "cp1256": "Arabic",
    "cp1257": "Baltic",
    "cp874": "Thai",
    "cp932": "Japanese",
    "gb18030": "Simplified Chinese",
    "cp950": "Traditional Chinese",
    "cp949": "Korean",
    "mac_roman": "Mac",
    "cp850": "DOS",
}
_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_UNLIKELY_BY_CHANCE = re.compile(r"[A-Za-z][À-ſ‐-€]|[À-ſ‐-€][A-Za-z]|[^\x00-\x7f]{4}")
# Text that has apostrophes before a formula gets one more, so that reading it back takes off just that one.
_FORMULA = re.compile(r"'*(?![-+][0-9][0-9.,]*\Z)([\t\r\n]|\s*[=+\-@])")


def guarded(text: str) -> str:
    """Return the text with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """Undo `guarded`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text, 1) else text


def decode(raw: bytes, shown: str, encoding: str | None) -> str:
    """Return the file's text, with plain line ends. Unless its encoding is given, it must be Unicode."""
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f'--encoding: "{encoding}" is not known.', next_step="Use a name such as cp1250.") from None
    if encoding is None or raw.startswith(_BYTE_ORDER_MARKS):
        encoding = json.detect_encoding(raw)
    elif not codecs.lookup(encoding).name.startswith("utf"):
        _refuse_utf_8(raw, shown)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise _undecodable(raw, shown, encoding, error.start) from None
    if "\0" in text:
        place = Place(shown, text.count("\n", 0, text.index("\0")) + 1)
        raise ProjectError("this holds a NUL, so it is not text.", place=place, next_step="Save it as CSV UTF-8.")
    return files.tidy(text, shown)


def _refuse_utf_8(raw: bytes, shown: str) -> None:
    """Raise if a line of a file that is to be read by a code page is UTF-8, since that line would be garbled."""
    for number, line in enumerate(raw.splitlines(), 1):
        with suppress(UnicodeDecodeError):
            if not line.isascii() and _UNLIKELY_BY_CHANCE.search(line.decode()):
                next_step = "If all of the file is, give no --encoding. If it joins two exports, save each as UTF-8."
                cause = "this line is UTF-8, which a code page would garble."
                raise ProjectError(cause, place=Place(shown, number), next_step=next_step)


def _undecodable(raw: bytes, shown: str, encoding: str, at: int) -> ProjectError:
    """Return the refusal, with the first bad cell as each code page that fits the file would read it."""
    _refuse_utf_8(raw, shown)
    start = max(raw.rfind(separator, 0, at) for separator in b',;\t"\r\n') + 1
    cell = re.split(rb'[,;\t"\r\n]', raw[start : at + 60])[0]
    readings = []
    for name, script in _CODE_PAGES.items():
        with suppress(UnicodeDecodeError):
            raw.decode(name)
            readings.append(f'\n  --encoding {name:<9}  "{printable(cell.decode(name, "ignore")[-80:])}"  ({script})')
    return ProjectError(
        f"this is not {encoding.removesuffix('-sig').upper()} text, and a file does not say which code page it has.",
        place=Place(shown, raw.count(b"\n", 0, at) + 1),
        next_step=f"Save it as CSV UTF-8, or add the flag beside the right reading:{''.join(readings)}",
    )
