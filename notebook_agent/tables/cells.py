"""Cells that are no JSON values: arrays become lists, and other plain values can at least be told apart."""

from __future__ import annotations

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from notebook_agent.base import limits
from notebook_agent.base.faults import Unfit
from notebook_agent.base.file_value import File
from notebook_agent.base.values import clean, digest, untyped

_ATOMS = frozenset({str, int, float, bool, type(None)})
# Excel's own, those of Google Sheets and LibreOffice, and the commonest as other languages' Excel exports them.
_SPREADSHEET_ERROR = re.compile(
    r"#(N/[ADB]|NV|Н/Д|GETTING_DATA|#{4,})|Err:5\d\d|#¿?(NAME|NOM|NOMBRE|NOME|NAAM|ИМЯ)\?"
    r"|#¡?(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|BLOCKED|UNKNOWN|FIELD|CONNECT|BUSY|PYTHON|ERROR"
    r"|WERT|BEZUG|ZAHL|VALEUR|NOMBRE|VALOR|VALORE|RIF|WAARDE|VERW|DEEL/0|ЗНАЧ|ССЫЛКА|ДЕЛ/0|ЧИСЛО)!"
)


class OddCell(NamedTuple):
    """A cell that run data cannot hold."""

    fingerprint: str  # The same in every process. An object counts only by the name of its class.
    file_error: str | None  # Of the first file in it that cannot be used.


def is_spreadsheet_error(cell: Any) -> bool:
    return isinstance(cell, str) and _SPREADSHEET_ERROR.fullmatch(cell.strip()) is not None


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
    """Return the items of a cell that is an array, or None for any other cell.

    A Series with labels is no array, since a list would lose them.
    """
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


def odd_cell(cell: Any) -> OddCell:
    unread: list[Any] = []
    fingerprint = digest(_essence(cell, (), unread))
    errors = (part.error for part in unread if isinstance(part, File))
    return OddCell(fingerprint, next(errors, None))


def _essence(value: Any, holders: tuple[int, ...], unread: list[Any]) -> Any:
    """The value as JSON, with no address and no order of a set. Objects and bad files are added to `unread`."""
    if id(value) in holders or len(holders) > limits.NESTING:
        return None
    holders = (*holders, id(value))

    def of(part: Any) -> Any:
        return _essence(part, holders, unread)

    if isinstance(value, bytes | bytearray | memoryview):
        return {"bytes": hashlib.sha256(bytes(value)).hexdigest()}
    if isinstance(value, set | frozenset):
        return {"set": sorted(digest(of(item)) for item in value)}
    if isinstance(value, Mapping):
        return {"dict": sorted(digest([of(key), of(item)]) for key, item in value.items())}
    if isinstance(value, pd.DataFrame | pd.Series):
        return {"table": [of(part) for part in (*value.axes, value.to_numpy())]}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: of(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(items := listed(value), list | tuple):
        return [of(item) for item in items]
    with suppress(Unfit):
        return untyped(clean(items))
    if isinstance(items, float | complex | np.inexact):
        return {"number": str(items)}
    unread.append(items)
    return {"object": type(items).__name__}
