"""Knows a number or a date that is spelt for people, as "1.200,25" and "3/4/2026" are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from notebook_agent.base.values import brief

UNIT = r"[%‰$€£¥₹₽]|°[CF]?|EUR|USD|GBP|CHF|JPY|CNY|INR|CAD|AUD|PLN|SEK|kr|zł|[kmµ]?g|[kcm]?m[²³]?|m?l|lbs?|oz|pcs|kWh"
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")
_DIGITS = r"(?!0\d)(\d{1,3}(([.,'’\xa0\u202f]\d{2,3})*[.,'’\xa0\u202f]\d{3}|( \d{3})+(?=[.,]))|\d+)([.,．]\d+)?"
_NUMBER = re.compile(rf"[-−–(]?(({UNIT})\s?)?[-−–]?(?P<digits>{_DIGITS})([eE][-+]\d\d)?(\s?({UNIT}))?[-)]?")
_PLAIN_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d\d?/\d\d?/(\d\d)?\d\d|\d\d?[.-]\d\d?[.-](19|20)\d\d|\d\d\.\d\d\.\d\d|(19|20)\d\d[/.]\d\d?[/.]\d\d?"
    rf"|\d\d?[ -]{_MONTH}[ -](\d\d)?\d\d|{_MONTH} \d\d?, \d{{4}})(,? \d\d?:\d\d(:\d\d)?( [ap]m)?)?",
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?<![a-z])(date|day)(?![a-z])|[_ ](at|on)$", re.IGNORECASE)
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def size_of(text: str) -> float | None:
    """Return the number that the text most likely spells, or None. It serves to check a sum, and is never data."""
    if not (found := _NUMBER.fullmatch(text)):
        return None
    parts = re.split(r"[.,．]", found["digits"])
    fraction = parts.pop() if len(parts) > 1 and len(parts[-1]) != 3 else "0"
    size = float(re.sub(r"\D", "", "".join(parts)) + "." + re.sub(r"\D", "", fraction))
    return -size if re.search(r"[(−–]|(?<![eE])-", text) else size


def is_number_or_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_PLAIN_NUMBER, _NUMBER, _PLAIN_DATE, _DATE))


def doubt_about(name: str, cells: Sequence[Any], delimiter: str | None) -> str | None:
    """Return why a column of numbers or dates cannot be read as such, or None if there is no doubt."""
    texts = [str(cell).strip() for cell in cells if cell is not None]
    spelt = [text for text in texts if is_number_or_date(text)]
    if 2 * len(spelt) <= len(texts):
        return None
    if all(isinstance(cell, int | float | None) for cell in cells):
        odd = []  # A workbook's numbers have no spelling.
    else:
        odd = [text for text in spelt if not (_PLAIN_NUMBER.fullmatch(text) or _PLAIN_DATE.fullmatch(text))]
    if odd:
        plain = "date such as 2026-01-31" if _DATE.fullmatch(odd[0]) else "number such as -1200.25"
        return f"has {brief(odd[0], 40)}, which is not a plain {plain}, so the column would be text"
    if _DATE_NAME.search(name) and all(_PLAIN_NUMBER.fullmatch(it) and 20_000 < float(it) < 80_000 for it in spelt):
        return f"has {spelt[0]}, which may be a date that has lost its format"
    pointed = [text for text in spelt if "." in text]
    if delimiter == ";" and pointed and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, pointed)):
        return f'has "{pointed[0]}", whose point may mark thousands, but would be read as a decimal point'
    return None
