"""The `refresh` command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from notebook_agent.base import files, limits
from notebook_agent.errors import CheckFailed, ProjectError
from notebook_agent.runtime import environment
from notebook_agent.ui.cli.invocation import Invocation


def refresh(call: Invocation) -> Any:
    for name in call.options.notebooks:
        _refresh(Path(name))
        call.print(f"refreshed {name}")


def _refresh(path: Path) -> None:
    try:
        import nbformat
        from jupyter_client.kernelspec import NoSuchKernel, find_kernel_specs
        from nbclient import NotebookClient
        from nbclient.exceptions import CellExecutionError, DeadKernelError
    except ModuleNotFoundError:
        raise ProjectError(
            "refresh needs nbclient and ipykernel.", next_step="Run: pip install nbclient ipykernel"
        ) from None
    text = files.decode(files.read_bytes(path, str(path), limits.CASES_BYTES), str(path))
    try:
        notebook = nbformat.reads(text, as_version=4)
    except (ValueError, AttributeError, TypeError, KeyError, nbformat.ValidationError):
        raise ProjectError(f"{path} is not a Jupyter notebook.", next_step="Name an .ipynb file.") from None
    for cell in notebook.cells:
        if cell.cell_type == "code":  # An emptied cell is not run, and would keep what it once showed.
            cell.outputs, cell.execution_count = [], None
    client = NotebookClient(notebook, record_timing=False, store_widget_state=False, coalesce_streams=True)
    if notebook.metadata.get("kernelspec", {}).get("name") not in find_kernel_specs():
        client.kernel_name = "python3"  # It names a kernel of its author's machine.
    try:
        client.execute(cwd=str(path.parent), env=os.environ | {environment.OFFLINE: "1", environment.INTERACTIVE: "0"})
    except CellExecutionError as error:
        at = next(
            n for n, cell in enumerate(notebook.cells, 1) if cell.get("execution_count") == client.code_cells_executed
        )
        raise CheckFailed(
            f"{path} is left as it was, because its cell {at} failed: {error.ename}: {error.evalue}"
        ) from None
    except (NoSuchKernel, DeadKernelError, RuntimeError) as error:
        raise ProjectError(
            f"{path} is left as it was, because its kernel failed ({error}).",
            next_step="Check that ipykernel is installed.",
        ) from None
    notebook.metadata.pop("widgets", None)
    files.write_atomically(path, nbformat.writes(notebook) + "\n", str(path))
