"""Runs the quickstart through papermill, and prints what each of its cells showed."""

import tempfile
from pathlib import Path

import nbformat
import papermill


def main() -> None:
    notebooks = Path(__file__).parent.parent / "notebooks"
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "quickstart.ipynb")
        papermill.execute_notebook(notebooks / result.name, result, cwd=notebooks, progress_bar=False)
        for cell in nbformat.read(result, as_version=4).cells:
            if cell.get("outputs"):
                print(f"\n>>> {cell.source}")
                for output in cell.outputs:
                    print(output.get("text") or output["data"]["text/plain"])


if __name__ == "__main__":
    main()
