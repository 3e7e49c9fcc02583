"""Reads and writes the table files of `map`."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from bs4 import UnicodeDammit

from notebook_agent.base import files, jsondoc, limits
from notebook_agent.base.values import as_text, clean, dumps, thaw
from notebook_agent.base.wording import storable
from notebook_agent.errors import Place, ProjectError, UsageError
from notebook_agent.runtime import environment

_KINDS = {".csv": "csv", ".tsv": "csv", ".txt": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
_WINDOWS = "windows-1252"
_DELIMITERS = ",;\t|"
# Only what would be written back in the same way, so that 00420, +4470 and 1e5 stay text.
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,15})?")
_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*")


class Read(NamedTuple):
    typed: pd.DataFrame
    as_written: pd.DataFrame  # What goes back out beside the results.


def kind_of(path: Path) -> str:
    if (kind := _KINDS.get(path.suffix.lower())) is None:
        raise UsageError(
            f"{path} is not a kind of table that map knows.", next_step="Use a .csv, .tsv, .jsonl or .parquet file."
        )
    if kind == "parquet":
        try:
            import pyarrow  # noqa: F401
        except ImportError:
            raise ProjectError(f"{path} needs the pyarrow package.", next_step="Run: pip install pyarrow") from None
    return kind


def read(path: Path, encoding: str | None = None) -> Read:
    kind, shown = kind_of(path), str(path)
    raw = files.read_bytes(path, shown, limits.TABLE_BYTES)
    if kind == "csv":
        return parse_csv(_text(raw, shown, encoding and _codec(encoding)), shown, path.suffix.lower() == ".tsv")
    if encoding:
        raise UsageError(f"--encoding is for a CSV, and would do nothing to {shown}.", next_step="Leave it out.")
    if kind == "jsonl":
        table = _lines(files.decode(raw, shown), shown)
    else:
        try:
            table = pd.read_parquet(io.BytesIO(raw))
        except (ValueError, OSError, TypeError, NotImplementedError) as error:
            raise ProjectError(f"{shown} cannot be read as Parquet: {error}", file=shown) from None
        table = table.reset_index() if any(table.index.names) else table
    return Read(table, table)


def _text(raw: bytes, shown: str, encoding: str | None) -> str:
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise ProjectError(
            f"{shown} is a workbook or an archive, not text.", file=shown, next_step="Save it as CSV UTF-8."
        )
    tried = [encoding] if encoding else [json.detect_encoding(raw), _WINDOWS]
    decoded = UnicodeDammit(raw, user_encodings=tried)
    text, used = decoded.unicode_markup or "", decoded.original_encoding or ""
    is_marked = decoded.detector.sniffed_encoding == used
    if raw and (not (is_marked or used in tried) or decoded.contains_replacement_characters or "\0" in text):
        raise ProjectError(
            f"{shown} is not {encoding or 'UTF-8 or Windows-1252'} text.",
            file=shown,
            next_step="Save it as CSV UTF-8, or name its encoding with --encoding.",
        )
    if (
        used == _WINDOWS
        and not encoding
        and (odd := re.search(r'[^,;\t\r\n"]{0,30}[^\x00-\x7f][^,;\t\r\n"]{0,30}', text))
    ):
        environment.say(
            f'{shown} is not UTF-8, so it is read as Windows-1252. One cell then has "{odd[0]}". '
            "If that is wrong, name the encoding, as in --encoding cp1250."
        )
    return files.tidy(text, shown)


def _codec(encoding: str) -> str:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise UsageError(
            f'--encoding: "{encoding}" is not known.', next_step="Use a name such as utf-8, cp1250 or shift_jis."
        ) from None
    return codecs.lookup(encoding).name


def _lines(text: str, shown: str) -> pd.DataFrame:
    records = []
    for n, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if not isinstance(record := jsondoc.load(line, shown, n), dict):
                raise ProjectError('each line must be one JSON object, such as {"text": "…"}.', place=Place(shown, n))
            records.append(thaw(record))
    names = list({name: None for record in records for name in record})
    return pd.DataFrame([[record.get(name) for name in names] for record in records], columns=names, dtype=object)


def _records(text: str, shown: str, delimiter: str, most: int | None = None) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.TEMPLATE_CHARS))
    is_padded = f"{delimiter} " in text.lstrip()[:10_000].partition("\n")[0]
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=most is None, skipinitialspace=is_padded)
    found = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                found.append((reader.line_num, cells))
            if len(found) == most:
                break
    except csv.Error as error:
        raise ProjectError(
            f"not valid CSV: {error}.",
            place=Place(shown, reader.line_num),
            next_step="Check the quotes up to that line.",
        ) from None
    return found


def _delimiter(text: str, shown: str) -> str:
    """The one that splits the header and fits most rows."""

    def fit(delimiter: str) -> tuple[bool, int, int]:
        widths = [len(cells) for _, cells in _records(text, shown, delimiter, 50)] or [0]
        return widths[0] > 1, widths.count(widths[0]), widths[0]

    best = max(_DELIMITERS, key=fit)
    if fit(best)[0]:
        return best
    for delimiter in _DELIMITERS:  # A header of one cell, over rows that all have the same several, is a title.
        widths = [len(cells) for _, cells in _records(text, shown, delimiter, 50)[1:]]
        if len(widths) > 1 and len(set(widths)) == 1 and widths[0] > 1:
            return delimiter
    return ","


def parse_csv(text: str, shown: str, is_tsv: bool) -> Read:
    if named := re.match(r'"?sep=(.)"?[ \t]*(?=\n)', text, re.IGNORECASE):
        text = text[named.end() :]
    records = _records(text, shown, named[1] if named else "\t" if is_tsv else _delimiter(text, shown))
    if not records:
        raise ProjectError(f"{shown} is empty. Its first line must name the columns.", file=shown)
    (first, header), body = records[0], records[1:]
    names = [name.strip() for name in header]
    while not names[-1]:
        names.pop()
    for line, cells in body:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ProjectError(
                f"this row has more cells than the {len(names)} named on line {first}.",
                place=Place(shown, line),
                next_step=f"If line {first} is a title row, remove it. Otherwise name every column, "
                "and quote text that holds a separator.",
            )
        if len(cells) < len(names):
            raise ProjectError(
                f"this row has {len(cells)} cells, but line {first} names {len(names)} columns.",
                place=Place(shown, line),
                next_step="Complete or remove it.",
            )
    names = [name or f"column {n}" for n, name in enumerate(names, 1)]
    if twice := next((name for name, n in Counter(names).items() if n > 1), None):
        raise ProjectError(f'two columns are called "{twice}".', place=Place(shown, first), next_step="Rename one.")
    written = {name: [cells[n] if cells[n].strip() else None for _, cells in body] for n, name in enumerate(names)}
    return Read(
        pd.DataFrame({name: _typed(cells) for name, cells in written.items()}, dtype=object),
        pd.DataFrame(written, dtype=object),
    )


def _typed(cells: list[str | None]) -> list[Any]:
    filled = [cell.strip() for cell in cells if cell]
    if all(cell.lower() in ("true", "false") for cell in filled):
        return [cell and cell.strip().lower() == "true" for cell in cells]
    if all(_WHOLE.fullmatch(cell) for cell in filled):
        return [cell and int(cell.strip()) for cell in cells]
    if all(_DECIMAL.fullmatch(cell) and len(cell) < 17 for cell in filled) and _are_amounts(filled):
        return [cell and float(cell.strip()) for cell in cells]
    return list(cells)


def _are_amounts(cells: list[str]) -> bool:
    """84.50 beside 12.00 is money, but 1.10 beside 1.9 is a version."""
    places = {len(cell.partition(".")[2]) for cell in cells}
    return len(places - {0}) == 1 or all(
        str(float(cell)).removesuffix(".0") == cell.removesuffix(".0") for cell in cells
    )


def _plain(cell: Any) -> Any:
    try:
        return clean(cell.tolist() if hasattr(cell, "tolist") else cell)
    except ValueError:
        return str(cell)


def _inert(cell: Any) -> str:
    """A spreadsheet would run text that starts like a formula. An apostrophe keeps it text."""
    text = "" if (value := _plain(cell)) is None else as_text(value)
    return f"'{text}" if isinstance(value, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def as_bytes(table: pd.DataFrame, path: Path) -> bytes:
    kind = kind_of(path)
    if kind == "parquet":
        return _parquet(table)
    table = table.reset_index() if any(table.index.names) else table
    rows, names = table.itertuples(index=False, name=None), [str(name) for name in table.columns]
    if kind == "jsonl":
        text = "".join(dumps(dict(zip(names, map(_plain, row), strict=True))) + "\n" for row in rows)
    else:
        writer = csv.writer(out := io.StringIO(), delimiter="\t" if path.suffix.lower() == ".tsv" else ",")
        writer.writerows(map(_inert, row) for row in (names, *rows))
        text = out.getvalue()
        text = text if text.isascii() else f"\ufeff{text}"  # Excel reads UTF-8 only with a byte order mark.
    return text.encode("utf-8", "backslashreplace")


def _parquet(table: pd.DataFrame) -> bytes:
    import pyarrow

    table = table.rename(columns=str)
    for name in table.columns:
        try:
            table[[name]].to_parquet()
        except (pyarrow.ArrowException, OverflowError, UnicodeError):  # Values of mixed kinds are kept as text.
            cells = map(_plain, table[name])
            table[name] = [None if cell is None else storable(as_text(cell)) for cell in cells]
    return table.to_parquet()
