"""Makes the stand-in for a value. Saved cases hold these, so the same value must give the same one in every release."""

from __future__ import annotations

import hashlib
import itertools
import re
import string
from datetime import date, timedelta

from notebook_agent.definitions.schemas import formats

NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_CODE = re.compile(r"[a-z0-9._/#-]*[0-9][a-z0-9._/#-]*|[0-9 ()+./-]+")  # An id, an account or a phone number.
_SHORTEST_CODE = 5  # Below that, too many codes would share one stand-in.


def stand_in(text: str) -> str:
    """Return a stand-in for `text`, which is in lower case.

    It has the same format, and no character that JSON or CSV would escape.
    """
    attempts = (_shaped(text, attempt) for attempt in itertools.count())
    return next(made for made in attempts if made != text)


def _shaped(text: str, attempt: int) -> str:
    noise = hashlib.shake_256(f"{attempt}:{text}".encode(errors="replace")).digest(len(text) + 16)
    word = noise.hex()
    if NUMBER.fullmatch(text):
        return _number(text, noise)
    if re.fullmatch(r"[a-z][a-z0-9+.-]*://\S+", text):
        return f"https://redacted.example/{word[:10]}"
    if formats.fits(text, "email"):
        return f"{word[:10]}@redacted.example"
    if formats.fits(text, "uuid"):
        return f"{word[:8]}-{word[8:12]}-4{word[13:16]}-8{word[17:20]}-{word[20:32]}"
    if formats.fits(text, "ipv4"):
        return f"10.{noise[0]}.{noise[1]}.{noise[2]}"
    if formats.fits(text, "ipv6"):
        return f"2001:db8::{word[:4]}:{word[4:8]}"
    day = date(1950, 1, 1) + timedelta(int.from_bytes(noise[:4]) % 18_262)
    clock = f"{noise[4] % 24:02}:{noise[5] % 60:02}:{noise[6] % 60:02}"
    zone = "Z" if re.search(r":\d\d(\.\d+)?(z|[+-]\d\d:?\d\d)$", text) else ""
    for name, made in (("date", f"{day}"), ("date-time", f"{day}T{clock}{zone}"), ("time", clock + zone)):
        if formats.fits(text, name):
            return made
    if _CODE.fullmatch(text) and sum(map(str.isalnum, text)) >= _SHORTEST_CODE:
        return "".join(map(_like, text, noise))
    return f"redacted-{word[:10]}"


def _like(character: str, noise: int) -> str:
    kind = next((each for each in (string.digits, string.ascii_lowercase) if character in each), character)
    return kind[noise % len(kind)]


def _number(text: str, noise: bytes) -> str:
    """Return a stand-in for a number: as many digits, with no zero at an end, where a number would lose it."""
    ends = {int(text.startswith("-")), len(text) - 1}
    return "".join(str(1 + noise[n] % 9) if n in ends else _like(each, noise[n]) for n, each in enumerate(text))
