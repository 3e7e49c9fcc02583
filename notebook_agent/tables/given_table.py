"""The tables that analysts have, as the pandas frame that holds the same values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from notebook_agent.base.wording import storable
from notebook_agent.errors import UsageError

_EXACT_IN_A_FLOAT = 2**53


def as_frame(table: Any, taker: str = "map") -> pd.DataFrame:
    """Return the table as a pandas frame.

    A pandas frame comes back as it is. `taker` is the function to name in an error.
    """
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, list | tuple):
        return _from_records(table, taker)
    if (frame := from_other_library(table)) is None:
        raise UsageError(
            f"{taker} takes a DataFrame, an Arrow table or a list of dicts, not a {type(table).__name__}.",
            next_step="For one row, put it in a list. For columns, call pd.DataFrame() on it."
            if isinstance(table, Mapping)
            else "For a Series, call to_frame(). Read a file with pandas first.",
        )
    return frame


def _from_records(records: Sequence[Any], taker: str) -> pd.DataFrame:
    for at, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise UsageError(
                f"{taker} takes a dict for each row, but the item at position {at} is a {type(record).__name__}.",
                next_step='Give each value a name, as in [{"text": text} for text in texts].',
            )
    names = dict.fromkeys(name for record in records for name in record)
    columns = {storable(name): _column([record.get(name) for record in records]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(records)))


def from_other_library(table: Any) -> pd.DataFrame | None:
    """Convert another library's table to pandas, or return None if narwhals does not know it.

    A lazy one is collected.
    """
    import narwhals as nw

    try:
        frame = nw.from_native(table, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise UsageError(f"two columns have the same name. {error}", next_step="Rename or drop one.") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, nw.DataFrame):
        return None
    if isinstance(native := frame.to_native(), pd.DataFrame):
        return native
    # Not to_pandas(), which needs pyarrow, and makes floats of whole numbers that have a null among them.
    columns: dict[str, pd.Series] = {}
    for column in frame.iter_columns():
        if isinstance(column.dtype, nw.Datetime):  # Python's own times would lose the nanoseconds.
            times, zone = pd.DatetimeIndex(column.to_numpy()), column.dtype.time_zone
            columns[column.name] = pd.Series(times.tz_localize("UTC").tz_convert(zone) if zone else times)
        else:
            columns[column.name] = _column(column.to_list())
    return pd.DataFrame(columns, index=pd.RangeIndex(len(frame)))


def _column(values: list[Any]) -> pd.Series:
    """Return the values as a Series, with the dtype that pandas would give it unless that changes a whole number."""
    cells = pd.Series(np.fromiter(values, dtype=object, count=len(values)), dtype=object)
    if pd.api.types.infer_dtype(cells) == "integer" and cells.hasnans and cells.dropna().abs().max() < 2**63:
        return cells.astype("Int64")
    if any(isinstance(value, str) and storable(value) != value for value in values):
        return cells  # pandas' own text type cannot hold half a surrogate pair.
    if any(isinstance(value, int | np.integer) and abs(int(value)) > _EXACT_IN_A_FLOAT for value in values):
        return exact if (exact := cells.infer_objects()).dtype.kind in "iu" else cells
    return cells.infer_objects()
