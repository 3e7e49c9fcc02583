"""Checks the cells of a filled-in `pending` frame that can be no edit: step values, arrays and odd values."""

from __future__ import annotations

from typing import Any

from notebook_agent.base.values import Data, clean
from notebook_agent.errors import DecisionError
from notebook_agent.tables import result_frame, step_values
from notebook_agent.tables.cells import listed
from notebook_agent.tables.mapper import Mapper
from notebook_agent.tables.rows import Row
from notebook_agent.tables.spreadsheet_trip import could_become


class ReturnedCells:
    def __init__(self, mapper: Mapper) -> None:
        self._table = mapper.table
        self._row_places = {row: at for at, row in enumerate(mapper.rows)}
        self._column_places = {str(name): at for at, name in enumerate(mapper.table.columns)}
        self._value_names = {column: name for name, column in result_frame.value_columns(mapper).items()}

    def to_read(self, row: Row, inputs: Data, ours: Data) -> tuple[Data, Data]:
        """The input's cells and ours, without those that are settled here. A changed step value is refused."""
        values = step_values.of_row(row)
        for column, name in self._value_names.items():
            if column in ours and not could_become(values.get(name), clean(listed(ours[column]), column)):
                raise DecisionError(
                    f'its "{column}" was changed, and a decision cannot change what a step gave.',
                    next_step=f"Put it back. Only the {result_frame.OUTPUT} columns take an edit.",
                )
        return (
            {name: cell for name, cell in inputs.items() if name in row.data and not self._is_printed(row, name, cell)},
            {name: cell for name, cell in ours.items() if name not in self._value_names},
        )

    def _is_printed(self, row: Row, name: str, cell: Any) -> bool:
        """A CSV holds an array as it prints, which is not as its list would."""
        if not isinstance(cell, str) or isinstance(row.data[name], str):
            return False
        return cell.replace("\r\n", "\n") == str(self._table.iat[self._row_places[row], self._column_places[name]])
