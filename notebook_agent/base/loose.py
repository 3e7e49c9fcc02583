"""Any Python value as JSON, for what has to be shown or kept even though run data cannot hold it."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Mapping
from typing import Any

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import FRAME_KEY, clean, dumps


def loosely(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Return any value as JSON.

    What JSON cannot say becomes the name of its type, as in "<SMTP>". A model gives every field as it holds it.
    """
    stand_in = f"<{type(value).__name__}>"
    if id(value) in within or len(within) >= limits.NESTING:
        return stand_in
    within = (*within, id(value))
    if (fields := _fields(value)) is not None:
        return {str(key): loosely(item, within) for key, item in fields.items() if key != FRAME_KEY}
    if isinstance(value, list | tuple | set | frozenset):
        items = [loosely(item, within) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=dumps)
    try:
        return clean(value)
    except Unfit:
        return _as_pydantic_writes_it(value, stand_in)


def _fields(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if (pydantic := sys.modules.get("pydantic")) and isinstance(value, pydantic.BaseModel):
        aliases = {name: field.alias for name, field in type(value).model_fields.items()}
        return {aliases.get(name) or name: item for name, item in value}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _as_pydantic_writes_it(value: Any, stand_in: str) -> Any:
    """Return the value as pydantic writes it in JSON, or else `stand_in`.

    It is for URLs, addresses, patterns and bytes, which a tool's hints can ask for.
    """
    if isinstance(value, float):
        return str(value)
    if hasattr(value, "__next__"):  # Writing an iterator would use it up.
        return stand_in
    from pydantic_core import to_jsonable_python

    try:
        return clean(to_jsonable_python(value))
    except ValueError:
        return stand_in
