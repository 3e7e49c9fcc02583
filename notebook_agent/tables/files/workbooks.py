"""Reads a sheet of an .xlsx workbook, and writes one."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import openpyxl

from notebook_agent.base import limits
from notebook_agent.base.values import as_text
from notebook_agent.base.wording import count
from notebook_agent.errors import Error, ProjectError
from notebook_agent.runtime import environment
from notebook_agent.tables import spreadsheet_trip
from notebook_agent.tables.files import table_cells
from notebook_agent.tables.files.table_cells import Line


def read(raw: bytes, shown: str, sheet: str | None, skip_rows: int) -> list[Line]:
    try:
        archive = ZipFile(io.BytesIO(raw))
        if sum(part.file_size for part in archive.infolist()) > limits.TABLE_BYTES:
            raise ValueError(f"unpacked, it is over the limit of {limits.TABLE_BYTES // limits.MIB} MiB")
        # A program that cannot work out its formulas leaves 0 in them, and this mark.
        is_stale = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of styles and features that we ignore.
            values, formulas = (openpyxl.load_workbook(io.BytesIO(raw), True, data_only=it) for it in (True, False))
            name = _chosen(values, sheet, shown)
            rows = islice(enumerate(zip(_rows(values[name]), _rows(formulas[name]), strict=True), 1), skip_rows, None)
            lines = [Line(n, [_value(*both, is_stale, shown) for both in zip(*row, strict=True)]) for n, row in rows]
            hidden = _hidden_rows(raw, archive, name)
    except Error:
        raise
    except Exception as error:  # openpyxl has no exception of its own for a damaged part.
        next_step = "Save it as .xlsx, with no password."
        raise ProjectError(f"{shown} cannot be read as a workbook: {error}.", file=shown, next_step=next_step) from None
    lines = [line for line in lines if line.filled()]
    left = min((line.filled()[0] for line in lines), default=0)
    right = max((line.filled()[-1] + 1 for line in lines), default=0)
    return [Line(n, cells[left:right] + [""] * (right - len(cells)), n in hidden) for n, cells, _ in lines]


def _hidden_rows(raw: bytes, archive: ZipFile, sheet: str) -> set[int]:
    """Return the numbers of the sheet's hidden rows.

    openpyxl tells only if it loads the whole workbook, which is slow, so that is done only where one may be.
    """
    sheets = (archive.read(name) for name in archive.namelist() if name.startswith("xl/worksheets/"))
    if not any(re.search(rb"hidden=.(1|true)", xml) for xml in sheets):
        return set()
    return {n for n, row in openpyxl.load_workbook(io.BytesIO(raw))[sheet].row_dimensions.items() if row.hidden}


def _rows(sheet: Any) -> Any:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    return sheet.rows


def _chosen(book: openpyxl.Workbook, given: str | None, shown: str) -> str:
    names = [sheet.title for sheet in book.worksheets]
    if given is None:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        filled = [it.title for it in visible if any(cell.value is not None for row in _rows(it) for cell in row)]
        if len(filled) < 2:
            return str((filled or names)[0])
    elif found := ({str(n): name for n, name in enumerate(names, 1)} | {name: name for name in names}).get(given):
        return str(found)
    cause = f"{shown} has several sheets with data." if given is None else f'{shown} has no sheet "{given}".'
    raise ProjectError(cause, file=shown, next_step=f"Name one with --sheet: {', '.join(names)}.")


def _value(cell: Any, source: Any, is_stale: bool, shown: str) -> Any:
    value = cell.value
    if source.data_type == "f" and cell.data_type != "str" and (value is None or (is_stale and value == 0)):
        cause = f"{shown}: the formula in {source.coordinate} has no saved value."
        raise ProjectError(cause, file=shown, next_step="Open the workbook in a spreadsheet, and save it.")
    if isinstance(value, str | None):
        return re.sub(r"\r\n?", "\n", spreadsheet_trip.unescaped(value or ""))
    if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
        return value.date()
    is_padded = type(value) is int and re.fullmatch("00+", cell.number_format)  # As a postcode is.
    return str(value).zfill(len(cell.number_format)) if is_padded else value


def typed(cells: list[Any]) -> list[Any]:
    """Return a column's cells with the types that they would have if read from a CSV.

    That is not done where it would respell a text cell or make text of numbers.
    """
    if (kinds := {type(cell) for cell in cells if cell is not None}) <= {int, float}:
        return [cell if cell is None or float not in kinds else float(cell) for cell in cells]
    values = table_cells.typed(texts := [None if cell is None else str(cell) for cell in cells])
    is_respelt = any(type(cell) is str and as_text(value) != cell for cell, value in zip(cells, values, strict=True))
    return texts if is_respelt else values


def _fill(sheet: Any, rows: Iterable[Iterable[Any]]) -> list[str]:
    """Put the rows into the sheet, and return the places of the cells whose text had to be cut."""
    cut = []
    for n, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = sheet.cell(n, column)
            if isinstance(value, Decimal):
                places = len(format(value, "f").partition(".")[2])
                cell.value, cell.number_format = float(value), f"0.{'0' * places}".rstrip(".")
                continue
            if isinstance(value, float | date | time | None) or (isinstance(value, int) and abs(value) < 10**15):
                cell.value = value
                continue
            cell.value, is_cut = spreadsheet_trip.in_workbook(text := as_text(value))
            cell.data_type = "s"  # Never a formula or an error, and by its prefix not even once it is edited.
            if text.startswith(spreadsheet_trip.FORMULA_STARTS):
                cell.quotePrefix = True
            cut += [cell.coordinate] * is_cut
    return cut


def as_bytes(sheets: Mapping[str, Iterable[Iterable[Any]]], shown: str) -> bytes:
    """Return the bytes of a workbook that has the rows of each sheet under its name.

    The cells are JSON values, or decimals, dates and times that a workbook can hold.
    """
    book, cut = openpyxl.Workbook(), []
    book.remove(book.worksheets[0])
    for name, rows in sheets.items():
        cut += [f"{name}!{place}" if len(sheets) > 1 else place for place in _fill(book.create_sheet(name), rows)]
    if cut:
        what = f"{count(len(cut), 'cell')} cut to what a workbook holds, first {cut[0]}"
        environment.say(f"{shown} has {what}. For the whole text, write a .jsonl or a .csv file.")
    book.save(saved := io.BytesIO())
    # With no time in it, the same result is the same file, as it is in every other format.
    with ZipFile(saved) as dated, ZipFile(out := io.BytesIO(), "w") as undated:
        for name in dated.namelist():
            part = re.sub(rb"<dcterms:(created|modified)\b.*?</dcterms:\1>", b"", dated.read(name))
            undated.writestr(ZipInfo(name), part, ZIP_DEFLATED)
    return out.getvalue()
