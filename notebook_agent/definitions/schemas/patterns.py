"""Matches a schema's regular expressions: with Python's engine, or with pydantic's for what Python cannot read."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from notebook_agent.base.faults import Unfit

_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]")  # Python compiles [[:alpha:]], but to something else.


@lru_cache(maxsize=512)
def is_python(pattern: str) -> bool:
    with suppress(re.error):
        return not _POSIX_CLASS.search(pattern) and bool(re.compile(pattern))
    return False


@lru_cache(maxsize=512)
def matcher(pattern: str) -> Callable[[str], object]:
    """A test of whether the pattern occurs in a text."""
    if is_python(pattern):
        return re.compile(pattern).search
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError as error:
        reason = str(error).splitlines()[-1].strip().removeprefix("error: ")
        raise Unfit(f'the pattern "{pattern}" cannot be read ({reason}). Correct it, or simplify it') from None
