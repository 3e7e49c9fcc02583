"""Finds the one JSON value in a model's reply."""

from __future__ import annotations

import json
import re
from typing import Any

from notebook_agent.base import jsondoc
from notebook_agent.base.faults import Unfit
from notebook_agent.base.jsondoc import TOO_DEEP
from notebook_agent.base.values import MISSING, clean

_OPENER = re.compile(r"[{\[]")
_LOOKS_LIKE_JSON = re.compile(r'\{\s*"|\[\s*[{\["]')
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\]]', re.DOTALL)
_OPEN_STRING = re.compile(r'\s*(?:```[\w-]*\s*)?"(?:[^"\\]|\\.)*+\\?', re.DOTALL)
_FENCE = re.compile(r"```[\w-]*[ \t]*\n")
_INTERVAL = re.compile(r"\[[-\d., ]+\)")  # As in: scores lie in [1, 5).
_CUT_OFF = "the JSON in the reply is cut off before its end"
_THINKING = re.compile(r"\s*<(think|thinking)>(?:.*?</\1>\s*|.*)", re.DOTALL | re.IGNORECASE)
_LONE_CLOSE = re.compile(r"""(?<![`'"])</think>\s*|</think>(?![`'"])\s*""")  # Not one that is being quoted.
_IN_STRING = re.compile(r'\s*(?:```[\w-]*\s*)?[{\[](?:[^"]|"(?:[^"\\]|\\.)*+")*+"(?:[^"\\]|\\.)*+', re.DOTALL)
# Models write a line break inside a string as it is.
_DECODER = json.JSONDecoder(
    object_pairs_hook=jsondoc.DECODER.object_pairs_hook,
    parse_constant=jsondoc.DECODER.parse_constant,
    parse_float=jsondoc.DECODER.parse_float,
    strict=False,
)


def without_thinking(text: str) -> str:
    """The text after its leading <think> or <thinking> blocks. Nothing follows a block that never closes.

    A chat template may open the first block, so that the reply has only its closing tag.
    """
    start = 0
    if "</think>" in text and (close := _LONE_CLOSE.search(text)):
        before = text[: close.start()]
        if "<think>" not in before and not _THINKING.match(before) and not _IN_STRING.fullmatch(before):
            start = close.end()
    while block := _THINKING.match(text, start):
        start = block.end()
    return text[start:]


def extract(text: str, wants_object: bool = False) -> Any:
    """The reply as a whole, or the only value in its code fence or its prose."""
    text = without_thinking(text)
    try:
        found = [whole] if (whole := _whole(text)) is not MISSING else _fenced(text) or _scan(text)
    except RecursionError:
        raise Unfit(f"the reply is refused: {TOO_DEEP}") from None
    except Unfit:
        raise
    except ValueError as error:
        raise Unfit(f"the reply is not valid JSON: {error}") from None
    if wants_object and len(found) > 1:  # A citation such as [1] is no rival to the object that was asked for.
        found = [value for value in found if not _is_citation(value)] or found
    if not found:
        raise Unfit("the reply holds no JSON value")
    if len(found) > 1:
        raise Unfit(f"the reply holds {len(found)} JSON values, and there must be exactly one")
    return clean(found[0])


def _is_citation(value: Any) -> bool:
    return isinstance(value, list) and all(type(item) is int for item in value)


def _whole(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError:
        return MISSING


def _fenced(text: str) -> list[Any]:
    """Return the JSON values of a reply that has one in a code fence, or else none.

    It reads up to the last fence, since a string in the value may hold another one.
    """
    opening, closing = _FENCE.search(text), text.rfind("```")
    if not opening or closing < opening.end() or (value := _whole(text[opening.end() : closing])) is MISSING:
        return []
    return [*_scan(text[: opening.start()]), value, *_scan(text[closing:])]


def _scan(text: str) -> list[Any]:
    if _OPEN_STRING.fullmatch(text):
        raise Unfit(_CUT_OFF)
    found, at = [], 0
    while opener := _OPENER.search(text, at):
        start = opener.start()
        if _INTERVAL.match(text, start):
            at = start + 1
            continue
        # The whole bracketed span is judged at once, so a part of a broken value is never taken for the value.
        at = _span_end(text, start)
        try:
            found.append(_DECODER.decode(text[start:at]))
        except json.JSONDecodeError as error:
            if _LOOKS_LIKE_JSON.search(text, start, at):
                raise Unfit(f"the reply is not valid JSON: {error.msg.removesuffix(' at')}") from None
    return found


def _span_end(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += {"{": 1, "[": 1, "}": -1, "]": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    raise Unfit(_CUT_OFF)
