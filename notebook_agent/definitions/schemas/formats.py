"""The values of `format` that are checked. jsonschema's own checks vary with what else is installed."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import date, datetime, time
from ipaddress import IPv4Address, IPv6Address

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d(:\d\d(\.\d+)?)?([Zz]|[+-]\d\d:?\d\d)?"  # People and models often leave out the seconds or the zone.
_EMAIL = r'("[^"]*"|[^@\s]+)@[^@\s]+'
_LABEL = r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_URI = r"[a-zA-Z][a-zA-Z0-9+.-]*:\S*"

# The shape of each, and a parser that raises ValueError for an impossible value.
_FORMATS: dict[str, tuple[str, Callable[[str], object]]] = {
    "date": (_DATE, date.fromisoformat),
    "time": (_TIME, time.fromisoformat),
    "date-time": (f"{_DATE}[Tt ]{_TIME}", datetime.fromisoformat),
    "email": (_EMAIL, str),
    "hostname": (rf"{_LABEL}(\.{_LABEL})*\.?", str),
    "ipv4": (".+", IPv4Address),
    "ipv6": (".+", IPv6Address),
    "uri": (_URI, str),
    "uuid": (r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", str),
}


def fits(text: str, name: str) -> bool:
    if name not in _FORMATS:
        return True
    shape, parse = _FORMATS[name]
    try:
        parse(text.upper())
    except ValueError:
        return False
    return bool(re.fullmatch(shape, text))
