"""Lets events hold a long prompt as pieces, of which equal ones are one object.

So the rows of a batch hold their common instructions once, whether their events are new or were read from the store.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")
_LONG = 1024
# A piece runs on to the next punctuation. So it begins at one of a few places, however long a row's own words were.
_PIECE = re.compile(r".{1,300}[^\n.,。]{0,700}", re.DOTALL)


def held_in_pieces(name: str) -> Callable[[type[T]], type[T]]:
    """Decorate a dataclass that has slots. Its field `name` is still given and read as a whole text."""

    def decorate(cls: type[T]) -> type[T]:
        slot = getattr(cls, name)

        def read(event: T) -> Any:
            held = slot.__get__(event)
            return "".join(held) if type(held) is tuple else held

        def write(event: T, text: Any) -> None:
            is_long = type(text) is str and len(text) >= _LONG
            slot.__set__(event, tuple(map(_one_copy, _PIECE.findall(text))) if is_long else text)

        setattr(cls, name, property(read, write))
        return cls

    return decorate


@lru_cache(maxsize=2048)
def _one_copy(piece: str) -> str:
    """Return an equal piece that was seen lately, or else this one. In Python 3.12, `sys.intern` never frees."""
    return piece
