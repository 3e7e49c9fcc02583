"""Writes a batch's results to a file. A receipt tells that file from any other, and from one that was edited since."""

from __future__ import annotations

import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from notebook_agent.base import files, limits
from notebook_agent.base.values import digest
from notebook_agent.errors import ProjectError, UsageError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store import queries
from notebook_agent.store.location import FOLDER
from notebook_agent.tables import list_sheets, result_frame, typed_outputs
from notebook_agent.tables.files import table_files
from notebook_agent.tables.mapper import Mapper

_SHEET_ROWS = 2**20


class Destination(NamedTuple):
    path: Path
    sheets: Mapping[str, str]  # The list that each further sheet holds, by the sheet's name.
    overwrite: bool
    is_flag: bool = False  # It was given as --out, and so messages name flags.

    def __str__(self) -> str:
        return f"--out {self.path}" if self.is_flag else str(self.path)

    def check(self) -> None:
        """Raise if no batch could be written here."""
        kind = table_files.kind_of(self.path)
        list_sheets.refuse_bad_names(self.sheets)
        if self.sheets and kind != "xlsx":
            raise UsageError(f"{self} cannot hold sheets.", next_step="Write an .xlsx file.")
        folder = next(parent for parent in self.path.absolute().parents if parent.exists())
        if self.path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
            raise UsageError(f"{self} cannot be written.", next_step="Check the folder and its permissions.")

    def check_length(self, rows: int) -> None:
        if table_files.kind_of(self.path) == "xlsx" and rows >= _SHEET_ROWS:
            raise UsageError(f"{self} holds at most {_SHEET_ROWS - 1:,} rows.", next_step="Write a .csv file.")

    def not_ours(self) -> UsageError:
        cause = f"{self} exists, and map did not write it, or it has been changed since."
        return UsageError(
            cause, next_step=f"Choose another file, or add {'--overwrite' if self.is_flag else 'overwrite=True'}."
        )


def write(mapper: Mapper, to: Destination, as_written: Mapping[Any, Any] | None = None) -> None:
    """Write the batch's frame, and a sheet for each named list. `as_written` replaces columns of the input."""
    to.check()
    list_sheets.refuse_bad_paths(to.sheets, mapper.pipeline, mapper.table)
    frame = result_frame.build(mapper)
    if table_files.kind_of(to.path) == "xlsx":  # A JSON Schema's dates are text in a frame.
        for column, schema in result_frame.output_schemas(mapper).items():
            if column in frame:
                frame[column] = typed_outputs.typed_column(frame[column], schema)
    for name, cells in (as_written or {}).items():
        frame[name] = cells
    sheets = list_sheets.build(to.sheets, frame, mapper)
    to.check_length(max(map(len, (frame, *sheets.values()))))
    if not _replace(mapper.context, to.path, table_files.as_bytes(frame, to.path, sheets), to.overwrite):
        raise to.not_ours()


def _receipt(context: Context, path: Path) -> Path:
    """Return the place of the file's receipt: in the project, or with a temporary folder that has the file.

    So a notebook that writes only into such a folder leaves nothing behind.
    """
    path, root = path.resolve(), context.layout.root
    is_temporary = Path(tempfile.gettempdir()).resolve() in path.parent.parents and root.resolve() not in path.parents
    return (path.parent if is_temporary else root) / FOLDER / "results" / digest(context.layout.label(path))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum_of(path: Path) -> str:
    return _checksum(files.read_bytes(path, str(path), limits.TABLE_BYTES))


def is_ours(context: Context, path: Path) -> bool:
    if (receipt := _receipt(context, path)).exists():
        return _checksum_of(path) in receipt.read_text().split()
    return _predates_receipts(context, path)


def _replace(context: Context, path: Path, content: bytes, overwrite: bool) -> bool:
    """Write the result file and its receipt. Return False if a file that is not ours is in the way.

    It may have been put there, or edited, while the rows ran.
    """
    checksum = _checksum(content)
    before = [_checksum_of(path)] if path.exists() and not overwrite else []
    if before not in ([], [checksum]) and not is_ours(context, path):
        return False
    _keep_receipt(context, path, [*before, checksum])  # So that a kill before the file is in place stops no later map.
    files.write_atomically(path, content, str(path))
    _keep_receipt(context, path, [checksum])
    return True


def _keep_receipt(context: Context, path: Path, checksums: list[str]) -> None:
    receipt = _receipt(context, path)
    with suppress(OSError, ProjectError):  # In a read-only project, the next map asks for --overwrite.
        receipt.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.write_atomically(receipt.with_name(".gitignore"), "*\n", FOLDER)
        files.write_atomically(receipt, " ".join(checksums), FOLDER)


def _predates_receipts(context: Context, path: Path) -> bool:
    """Whether these are results from before receipts: by their last columns, and by the runs that they name."""
    if table_files.kind_of(path) == "xlsx":  # Those have always had receipts.
        return False
    try:
        table = table_files.read(path, table_files.Flags()).typed
    except ProjectError:
        return False
    names = [str(name).removeprefix("run.") for name in table.columns]
    if names[-4:] != ["input_tokens", "output_tokens", "cost", "run_id"]:
        return False
    runs = set(map(str, table.iloc[:, -1].dropna()))
    if runs and all(re.fullmatch(r"offline-\d+", run) for run in runs):
        return True
    return bool(runs) and not environment.is_forced_offline() and runs <= queries.runs_before_receipts(context.database)
