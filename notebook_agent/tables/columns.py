"""The names of the columns that a batch adds to its table."""

from __future__ import annotations

import re

SPENT = {  # With their dtypes. They differ from one map of the same rows to the next.
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cached_tokens": "Int64",
    "cost": "Float64",
    "run_id": "string",
}
_OUTPUT = re.compile(r"(ai_output|model_output)(\..*)?|edited", re.DOTALL)


def plain(name: str) -> str:
    """Our own name for a column that has had to give way to the input's."""
    return re.sub(r"^(run\.)+", "", name)


def is_output(name: str) -> bool:
    return bool(_OUTPUT.fullmatch(plain(name)))


def is_spending(name: str) -> bool:
    return plain(name) in SPENT
