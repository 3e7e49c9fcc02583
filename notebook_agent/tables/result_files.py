"""Remembers which files `map --out` has written, so that it replaces no other file, and none that was edited since."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from notebook_agent.base import files, limits
from notebook_agent.base.values import digest
from notebook_agent.errors import ProjectError
from notebook_agent.runtime import environment
from notebook_agent.runtime.context import Context
from notebook_agent.store import queries
from notebook_agent.store.location import FOLDER
from notebook_agent.tables.files import table_files


def _receipt(context: Context, path: Path) -> Path:
    return context.layout.root / FOLDER / "results" / digest(context.layout.label(path.resolve()))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum_of(path: Path) -> str:
    return _checksum(files.read_bytes(path, str(path), limits.TABLE_BYTES))


def is_ours(context: Context, path: Path) -> bool:
    if (receipt := _receipt(context, path)).exists():
        return _checksum_of(path) in receipt.read_text().split()
    return _predates_receipts(context, path)


def write(context: Context, path: Path, content: bytes, overwrite: bool) -> bool:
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
        (context.layout.root / FOLDER).mkdir(mode=0o700, exist_ok=True)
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
