"""A DataFrame as JSON and back, with its dtypes and its index."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from notebook_agent.base.faults import Unfit

Data = dict[str, Any]
Clean = Callable[[Any, str], Any]  # Makes JSON of cells, which may hold frames in their turn.
_FAULTS = (TypeError, ValueError, KeyError, IndexError, AttributeError, NotImplementedError, OverflowError)


def encode(table: pd.DataFrame, path: str, clean: Clean) -> Data:
    return {
        "columns": _encode_axis(table.columns, f"the columns of {path}", clean),
        "index": _encode_axis(table.index, f"the index of {path}", clean),
        "data": [
            _checked(table.iloc[:, n], f'column "{name}" of {path}', clean) for n, name in enumerate(table.columns)
        ],
    }


def decode(body: Data) -> pd.DataFrame:
    try:
        index = _decode_axis(body["index"])
        columns = {n: _decode(column) for n, column in enumerate(body["data"])}
        table = pd.DataFrame(columns) if columns else pd.DataFrame(index=range(len(index)))
        table.index, table.columns = index, _decode_axis(body["columns"])
    except _FAULTS as error:
        raise Unfit(f"a stored DataFrame is damaged ({type(error).__name__}: {error})") from None
    return table


def _encode_axis(axis: Any, path: str, clean: Clean) -> Data:
    names = clean(list(axis.names), path)
    if isinstance(axis, pd.RangeIndex):
        return {"names": names, "range": [axis.start, axis.stop, axis.step]}
    levels = [axis.get_level_values(n) for n in range(axis.nlevels)]
    encoded = {
        "names": names,
        "levels": [_checked(pd.Series(level, dtype=level.dtype), path, clean) for level in levels],
    }
    return encoded | ({"freq": axis.freqstr} if isinstance(axis, pd.DatetimeIndex) and axis.freq else {})


def _decode_axis(axis: Data) -> Any:
    if "range" in axis:
        start, stop, step = axis["range"]
        return pd.RangeIndex(start, stop, step, name=axis["names"][0])
    levels = [_decode(level) for level in axis["levels"]]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=axis["names"])
    index = pd.Index(levels[0], dtype=levels[0].dtype, name=axis["names"][0], tupleize_cols=False)
    return pd.DatetimeIndex(index, freq=axis["freq"]) if "freq" in axis else index


def _checked(column: Any, path: str, clean: Clean) -> Data:
    """Encode a column, and refuse it now if it could not be read back later."""
    try:
        encoded = _encode(column, path, clean)
        _decode(encoded)
    except Unfit:
        raise
    except _FAULTS:
        raise Unfit(f"{path} has the dtype {column.dtype}, which cannot be stored. Convert it with astype") from None
    return encoded


def _encode(column: Any, path: str, clean: Clean) -> Data:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _encode(pd.Series(dtype.categories, dtype=dtype.categories.dtype), path, clean)
        codes = column.cat.codes.tolist()
        return {"dtype": "category", "categories": categories, "ordered": bool(dtype.ordered), "values": codes}
    if isinstance(dtype, pd.IntervalDtype):
        left, right = (_encode(pd.Series(side), path, clean) for side in (column.array.left, column.array.right))
        return {"dtype": "interval", "closed": column.array.closed, "left": left, "right": right}
    cells = column.tolist()
    if dtype.kind == "f":
        cells = [str(cell) if isinstance(cell, float) and math.isinf(cell) else cell for cell in cells]
    return {"dtype": str(dtype), "values": clean(cells, path)}


def _decode(column: Data) -> Any:
    name, cells = column["dtype"], column.get("values", [])
    if name == "category":
        categories = pd.Index(_decode(column["categories"]))
        return pd.Series(pd.Categorical.from_codes(cells, categories, column["ordered"]))
    if name == "interval":
        left, right = _decode(column["left"]), _decode(column["right"])
        return pd.Series(pd.arrays.IntervalArray.from_arrays(left, right, column["closed"]))
    if name == "str" and pd.__version__.startswith("2."):  # Before pandas 3, "str" would turn None into "None".
        name = "object"
    dtype: Any = pd.api.types.pandas_dtype(name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return pd.Series(pd.to_datetime(cells, utc=True, format="ISO8601")).dt.tz_convert(dtype.tz).astype(dtype)
    if dtype.kind == "f":
        cells = [float(cell) if isinstance(cell, str) else cell for cell in cells]
    return pd.Series(cells, dtype=dtype)


def cells(column: pd.Series) -> list[Any]:
    """Return the column's cells, with ints and None where empty cells have made floats of whole numbers.

    One empty cell turns such a column into floats, and the other rows must not change with it.
    """
    found = column.tolist()
    if column.dtype == "float64" and column.hasnans and all(cell.is_integer() for cell in column.dropna().tolist()):
        return [None if pd.isna(cell) else int(cell) for cell in found]
    return found


def records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """A dict for each row, with the levels of the index that have a name."""
    if named := [name for name in table.index.names if name is not None and name not in table.columns]:
        table = table.reset_index(named)
    if not table.columns.is_unique:
        raise Unfit(f'two columns are called "{table.columns[table.columns.duplicated()][0]}". Rename or drop one')
    columns = {name: cells(table[name]) for name in table.columns}
    return [{name: column[at] for name, column in columns.items()} for at in range(len(table))]
