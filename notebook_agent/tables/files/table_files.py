"""Reads and writes the table files of `map`."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from importlib.util import find_spec
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from bs4 import UnicodeDammit

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.file_value import File
from notebook_agent.base.values import as_text, clean, dumps, thaw
from notebook_agent.base.wording import storable
from notebook_agent.errors import Place, ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.tables.files import table_cells, workbooks
from notebook_agent.tables.files.table_cells import Line

FIRST_SHEET = "Sheet"
_KINDS = {"tsv": "csv", "txt": "csv", "ndjson": "jsonl"} | {kind: kind for kind in ("csv", "xlsx", "jsonl", "parquet")}
_FLAGS = {"csv": ("encoding", "delimiter", "skip_rows"), "xlsx": ("sheet", "skip_rows")}
_WINDOWS = "windows-1252"
_FORMULA = re.compile(r"(?![-+][0-9][0-9.,]*\Z)([\t\r]|\s*[=+\-@])")


class Flags(NamedTuple):
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    skip_rows: int | None = None

    def check(self, kind: str, shown: str) -> None:
        for name, value in self._asdict().items():
            if value is not None and name not in _FLAGS.get(kind, ()):
                raise UsageError(f"--{name.replace('_', '-')} would do nothing to {shown}.", next_step="Leave it out.")
        if not 0 <= (self.skip_rows or 0) < 2**31:
            raise UsageError(f"--skip-rows takes a number of rows, not {self.skip_rows}.")
        if self.delimiter is not None and not re.fullmatch(r'tab|\\t|[^"\r\n]', self.delimiter):
            raise UsageError(f'--delimiter takes one character or the word tab, not "{self.delimiter}".')


class Read(NamedTuple):
    typed: pd.DataFrame
    as_written: pd.DataFrame  # What goes back out beside the results, in a file of this kind:
    kind: str | None = None
    hidden_rows: tuple[int, ...] = ()  # Of a sheet. They are in the table like any other.

    def with_keys_as_spelt(self, key_columns: Iterable[str]) -> Read:
        """Return the table with the decimal key columns of a CSV as they were written.

        A key such as 2026.10 stays text, since as a number it would be 2026.1.
        """
        names = [name for name in key_columns if name in self.typed.columns and self.kind == "csv"]
        decimals = [name for name in names if any(isinstance(cell, float) for cell in self.typed[name])]
        return self._replace(typed=self.typed.assign(**{name: self.as_written[name] for name in decimals}))


def kind_of(path: Path) -> str:
    if (kind := _KINDS.get(path.suffix.lower()[1:])) is None:
        next_step = "Use a .csv, .tsv, .xlsx, .jsonl or .parquet file. A spreadsheet can save it as .xlsx."
        raise UsageError(f"{path} is not a kind of table that map knows.", next_step=next_step)
    if kind == "parquet" and not find_spec("pyarrow"):
        raise ProjectError(f"{path} needs the pyarrow package.", next_step="Run: pip install pyarrow")
    return kind


def read(path: Path, flags: Flags) -> Read:
    flags.check(kind := kind_of(path), shown := str(path))
    raw = files.read_bytes(path, shown, limits.TABLE_BYTES)
    if kind == "csv":
        is_tabbed = flags.delimiter in ("tab", r"\t") or (not flags.delimiter and path.suffix.lower() == ".tsv")
        flags = flags._replace(delimiter="\t") if is_tabbed else flags
        return parse_csv(_text(raw, shown, flags.encoding), shown, flags)
    if kind == "xlsx":
        lines = workbooks.read(raw, shown, flags.sheet, flags.skip_rows or 0)
        return _typed(lines, shown, flags, kind)._replace(hidden_rows=tuple(it.number for it in lines if it.is_hidden))
    try:
        table = _json_lines(files.decode(raw, shown), shown) if kind == "jsonl" else pd.read_parquet(io.BytesIO(raw))
    except (ValueError, OSError, TypeError, NotImplementedError) as error:
        raise ProjectError(f"{shown} cannot be read as {kind}: {error}", file=shown) from None
    return Read(table := table.reset_index() if any(table.index.names) else table, table)


def _typed(lines: list[Line], shown: str, flags: Flags, kind: str) -> Read:
    table = table_cells.as_table(lines, table_cells.header_position(lines) if flags.skip_rows is None else 0, shown)
    typed = workbooks.typed if kind == "xlsx" else table_cells.typed
    values = pd.DataFrame({name: typed(list(cells)) for name, cells in table.items()}, dtype=object)
    table_cells.note_doubtful_columns(values, shown)
    return Read(values, table, kind)


def _json_lines(text: str, shown: str) -> pd.DataFrame:
    records = {n: jsondoc.load(line, shown, n) for n, line in enumerate(text.split("\n"), 1) if line.strip()}
    if odd := next((n for n, record in records.items() if not isinstance(record, dict)), None):
        raise ProjectError('each line must be one JSON object, such as {"text": "…"}.', place=Place(shown, odd))
    return pd.DataFrame(thaw(list(records.values())), dtype=object)


def _text(raw: bytes, shown: str, encoding: str | None) -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ProjectError(f"{shown} is a workbook or an archive. Save it as .xlsx or as CSV UTF-8.", file=shown)
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise UsageError(f'--encoding: "{encoding}" is not known.', next_step="Use a name such as cp1250.") from None
    tried = [codecs.lookup(encoding).name] if encoding else [json.detect_encoding(raw), _WINDOWS]
    decoded = UnicodeDammit(raw, user_encodings=tried)
    text, used = decoded.unicode_markup or "", decoded.original_encoding or ""
    is_known = used in (*tried, decoded.detector.sniffed_encoding)
    if raw and (not is_known or decoded.contains_replacement_characters or "\0" in text):
        cause = f"{shown} is not {encoding or 'UTF-8 or Windows-1252'} text, or it holds a NUL."
        raise ProjectError(cause, file=shown, next_step="Save it as CSV UTF-8, or name its encoding with --encoding.")
    if used == _WINDOWS and (odd := re.search(r'[^,;\t\r\n"]{0,30}[^\x00-\x7f][^,;\t\r\n"]{0,30}', text)):
        said = f'{shown} is not UTF-8, so it is read as Windows-1252. One cell then has "{odd[0]}".'
        environment.say(f"{said} If that is wrong, name the encoding, as in --encoding cp1250.")
    return files.tidy(text, shown)


def _lines(text: str, shown: str, delimiter: str, is_padded: bool, most: int | None = None) -> list[Line]:
    """Parse the text as CSV, and return the rows that are not empty, with their line numbers.

    `pandas.read_csv` would fill up a short row in silence, and knows no line numbers.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEMPLATE_CHARS))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=most is None, skipinitialspace=is_padded)
    try:
        return list(islice((Line(reader.line_num, cells) for cells in reader if "".join(cells).strip()), most))
    except csv.Error as error:
        next_step = "Check the quotes up to that line, or name the separator with --delimiter."
        place = Place(shown, reader.line_num)
        raise ProjectError(f"not valid CSV: {error}.", place=place, next_step=next_step) from None


def _delimiter(text: str, shown: str, may_have_title: bool) -> str:
    """Return the delimiter that splits the first row and fits most others.

    Failing that, it is one that fits all rows below a title.
    """
    fits = {}
    for delimiter in ",;\t|":
        widths = [len(line.cells) for line in _lines(text, shown, delimiter, True, 50)]
        below = list(dropwhile(lambda width: width == 1, widths))
        is_titled = may_have_title and len(below) >= max(2, len(widths) - table_cells.TITLE_ROWS)
        if below and (below == widths or (is_titled and len(set(below)) == 1)):
            fits[delimiter] = (below == widths, below.count(below[0]), below[0])
    best = [delimiter for delimiter, fit in fits.items() if fit == max(fits.values())] or [","]
    if len(best) > 1:
        cause = f"the cells of {shown} could be separated by {best[0]!r} or by {best[1]!r}."
        raise ProjectError(cause, file=shown, next_step="Say which with --delimiter.")
    return best[0]


def _may_be_one_column(top: list[Line], header_at: int) -> bool:
    """Whether the file may be a table of one column, rather than a table under a title.

    A title is shorter than its table, or stands apart: by an empty row, or by separators that pad it.
    """
    stands_apart = top[header_at].number - top[0].number > header_at or len(top[0].cells) > 1
    return not stands_apart and len(top) <= 2 * header_at


def parse_csv(text: str, shown: str, flags: Flags) -> Read:
    named = re.match(r'"?sep=([^"\n])"?[ \t]*(?=\n)', text, re.IGNORECASE)
    *skipped, text = text[named.end() if named else 0 :].split("\n", flags.skip_rows or 0)
    text = "\n" * len(skipped) + (text if len(skipped) == (flags.skip_rows or 0) else "")
    delimiter = named[1] if named else flags.delimiter or _delimiter(text, shown, flags.skip_rows is None)
    top = _lines(text, shown, delimiter, False, 50)
    at = table_cells.header_position(top) if flags.skip_rows is None else 0
    if at > 1 and delimiter != "," and _may_be_one_column(top, at):
        cause = f"{shown} may have a title, or be one column."
        raise ProjectError(cause, file=shown, next_step="Say how many rows are above the header with --skip-rows.")
    is_padded = bool(top) and {name[0] for name in top[at].cells[1:] if name} == {" "}  # As in "id, text".
    return _typed(_lines(text, shown, delimiter, is_padded), shown, flags, "csv")


def _plain(cell: Any) -> Any:
    if isinstance(cell, File):
        return cell.name
    try:
        return clean(cell.tolist() if hasattr(cell, "tolist") else cell)
    except ValueError:
        return str(cell)


def _for_csv(cell: Any) -> str:
    """Return the cell as text for a CSV file.

    A spreadsheet would run text that starts like a formula. An apostrophe keeps it text.
    """
    text = "" if (value := _plain(cell)) is None else as_text(value)
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) else text


def _for_workbook(cell: Any) -> Any:
    """Return the cell as a value that a workbook can hold.

    A workbook's dates begin in 1900, and have no zone and no more than milliseconds. Its numbers have 15 digits.
    Others become text.
    """
    if isinstance(cell, Decimal) and cell.is_finite() and abs(cell.adjusted()) < 15:
        return cell if len(cell.as_tuple().digits) <= 15 else str(cell)
    is_lost = getattr(cell, "tzinfo", None) or getattr(cell, "microsecond", 0) % 1000 or getattr(cell, "nanosecond", 0)
    is_held = isinstance(cell, date | time) and not is_lost and getattr(cell, "year", 1901) > 1900
    return cell if is_held else _plain(cell)


def _header_and_rows(table: pd.DataFrame) -> list[Iterable[Any]]:
    table = table.reset_index() if any(table.index.names) else table
    return [[str(name) for name in table.columns], *table.itertuples(index=False, name=None)]


def as_bytes(table: pd.DataFrame, path: Path, sheets: Mapping[str, pd.DataFrame] | None = None) -> bytes:
    """Return the table as a file of the kind that `path` names. In a workbook, `sheets` follow it."""
    if (kind := kind_of(path)) == "parquet":
        return _parquet(table.rename(columns=str))
    if kind == "xlsx":
        tables = {FIRST_SHEET: table, **(sheets or {})}
        cells = {name: (map(_for_workbook, row) for row in _header_and_rows(it)) for name, it in tables.items()}
        return workbooks.as_bytes(cells, str(path))
    names, *rows = _header_and_rows(table)
    if kind == "jsonl":
        text = "".join(dumps(dict(zip(names, map(_plain, row), strict=True))) + "\n" for row in rows)
    else:
        writer = csv.writer(out := io.StringIO(), delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows(map(_for_csv, row) for row in (names, *rows))
        text = out.getvalue()
        text = text if text.isascii() else f"\ufeff{text}"  # Excel reads UTF-8 only with a byte order mark.
    return text.encode("utf-8", "backslashreplace")


def _parquet(table: pd.DataFrame) -> bytes:
    import pyarrow

    for name in table.columns:
        try:
            table[[name]].to_parquet()
        except (pyarrow.ArrowException, OverflowError, UnicodeError):  # Values of mixed kinds are kept as text.
            table[name] = [None if cell is None else storable(as_text(cell)) for cell in map(_plain, table[name])]
    return table.to_parquet()
