"""The words that went and came between two texts."""

from __future__ import annotations

import difflib
import re
from typing import Literal

Words = tuple[Literal["span", "del", "ins"], str]
_MOST_WORDS_MATCHED_EXACTLY = 2000


def between(old: str, new: str) -> list[Words]:
    """Runs of words, each with the HTML tag that shows it: `del`, `ins`, or `span` for those that stay."""
    a, b = (re.findall(r"\S+\s*|\s+", text) for text in (old, new))
    runs: list[Words] = []
    for how, i, j, k, n in difflib.SequenceMatcher(None, a, b, len(a) > _MOST_WORDS_MATCHED_EXACTLY).get_opcodes():
        if how != "equal" and i < j:
            runs.append(("del", "".join(a[i:j])))
        if k < n:
            runs.append(("span" if how == "equal" else "ins", "".join(b[k:n])))
    return runs
