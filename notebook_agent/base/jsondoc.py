"""Strict JSON: no NaN, no duplicate keys, and errors that name the line."""

from __future__ import annotations

import json
import math
from typing import Any

from notebook_agent.base import limits, values
from notebook_agent.errors import Place, ProjectError


def _pairs(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f'the key "{key}" appears twice')
            seen.add(key)
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:40]} is not a JSON number")
    return number


DECODER = json.JSONDecoder(object_pairs_hook=_pairs, parse_constant=_finite, parse_float=_finite)
TOO_DEEP = f"it is nested deeper than the limit of {limits.NESTING} levels"


def load(text: str, shown: str, line: int | None = None) -> Any:
    """Parse a file's text, or one `line` of it. Stored DataFrames come back as frames."""
    place = Place(shown, line)
    if not text.strip():
        raise ProjectError(f"{place} is empty.", file=shown, next_step="Put JSON in it, or remove it.")
    try:
        return values.revive(DECODER.decode(text))
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        fix = "JSON takes double quotes, and no comments or trailing commas."
        raise ProjectError(
            f"not valid JSON: {reason}.", place=Place(shown, line or error.lineno), next_step=fix
        ) from None
    except RecursionError:
        raise ProjectError(f"{TOO_DEEP}.", place=place, next_step="Flatten it.") from None
    except ValueError as error:
        raise ProjectError(f"not valid JSON: {error}.", place=place, next_step="Correct it.") from None
