"""Cells that are no JSON values: arrays become lists, and anything else can at least be told from another."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.values import clean, digest, untyped

_ATOMS = frozenset({str, int, float, bool, type(None)})
_ADDRESS = re.compile(r"\b0x[0-9a-fA-F]+")
_OBJECT_LEVELS = 3  # Further in lies what objects share, such as a connection, and not what tells rows apart.


def listed(cell: Any, holders: tuple[int, ...] = ()) -> Any:
    """The cell with each array in it as a list. `holders` are the ids of the containers around it."""
    if type(cell) in _ATOMS or id(cell) in holders or len(holders) > limits.NESTING:
        return cell
    holders = (*holders, id(cell))
    if type(cell) is dict:
        return {key: listed(item, holders) for key, item in cell.items()}
    if isinstance(cell, np.ndarray) and cell.ndim == 0:
        return listed(cell[()], holders)
    items = _items(cell)
    return cell if items is None else [listed(item, holders) for item in items]


def _items(cell: Any) -> Any:
    """None for what is no array. A Series with labels is none, since a list would lose them."""
    if type(cell) in (list, tuple) or isinstance(cell, pd.Index | pd.api.extensions.ExtensionArray):
        return cell
    if isinstance(cell, np.ndarray):
        return cell.tolist() if isinstance(cell, np.matrix | np.ma.MaskedArray) else cell
    if isinstance(cell, pd.Series):
        return cell if cell.index.dtype.kind in "iu" and cell.index.name is None else None
    library, kind = type(cell).__module__.partition(".")[0], type(cell).__name__
    if library == "pyarrow" and kind.endswith("Array"):
        return cell.to_pylist()
    return cell.to_list() if (library, kind) == ("polars", "Series") else None


def fingerprint(value: Any) -> str:
    """A digest of any value, which is the same in every process. So it holds no address, and no order of a set."""
    return digest(_essence(value, (), _OBJECT_LEVELS))


def _essence(value: Any, holders: tuple[int, ...], levels: int) -> Any:
    if id(value) in holders or len(holders) > limits.NESTING:
        return None
    holders = (*holders, id(value))

    def of(part: Any) -> Any:
        return _essence(part, holders, levels)

    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": hashlib.sha256(bytes(value)).hexdigest()}
    if isinstance(value, set | frozenset):
        return {"set": sorted(digest(of(item)) for item in value)}
    if isinstance(value, Mapping):
        return {"dict": sorted(digest([of(key), of(item)]) for key, item in value.items())}
    if isinstance(value, pd.DataFrame | pd.Series):
        return {"table": [of(part) for part in (*value.axes, value.to_numpy())]}
    if isinstance(items := listed(value), list | tuple):
        return [of(item) for item in items]
    with suppress(Unfit):
        return untyped(clean(items))
    if isinstance(items, float | np.floating):
        return {"float": str(items)}
    return {type(value).__name__: _essence(_state(value), holders, levels - 1) if levels else None}


def _state(value: Any) -> Any:
    """What pickle would keep of an object. For one that it cannot keep, what that says of itself."""
    try:
        _, *parts = value.__reduce_ex__(2)
    except Exception:  # The method is the user's, and may raise anything.
        return _ADDRESS.sub("", repr(value))
    if len(parts) > 1 and isinstance(parts[1], dict):  # Looking at an object must not make its row a new job.
        cached = {name for name in parts[1] if isinstance(getattr(type(value), str(name), None), cached_property)}
        parts[1] = {name: item for name, item in parts[1].items() if name not in cached} or None
    arguments, *others = parts
    own = [argument for argument in arguments if not isinstance(argument, type)]  # A class's module may be __main__.
    return [own, *(list(part) if isinstance(part, Iterator) else part for part in others)]
