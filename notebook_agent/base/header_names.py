"""Matches a name to a table's header that has another letter case or spacing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection


def folded(name: object) -> str:
    """Return the name without its letter case and spacing, so that "Paid On" equals "paid_on"."""
    return re.sub(r"[\s_\-\u200b\ufeff]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def column_for(name: str, columns: Collection[str]) -> str | None:
    """Return the column of that name, or else the only one that fits it, or else None."""
    if name in columns:
        return name
    fitting = [column for column in columns if folded(column) == folded(name)]
    return fitting[0] if len(fitting) == 1 else None
