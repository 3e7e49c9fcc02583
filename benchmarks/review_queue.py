"""How long a review queue takes to open in real JupyterLab, beside a static table of the same rows."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.folder import Folder
from support.lab import Notebook, jupyter_lab
from support.model_server import ModelServer
from support.post_room import PostRoom

ROWS, ROUNDS = 5000, 5
MAPPING = f"""table = pd.DataFrame({{"id": [f"T{{n}}" for n in range({ROWS})], "amount": 1}})
batch = na.load().pipeline("mail").map(table, live=True, key="id", concurrency=16)"""
OPENINGS = {
    "batch.review()": ("batch.review()", ".nq .nc-request"),
    "pandas' table of every row": ("HTML(batch.frame.to_html())", "table.dataframe"),
}


def seconds_to_open(nb: Notebook, cell: int, selector: str) -> float:
    """From running the cell until the first row is on the screen."""
    nb.command("notebook:clear-all-cell-outputs")
    started = time.perf_counter()
    nb.start(cell)
    nb.output(cell).locator(selector).wait_for()
    taken = time.perf_counter() - started
    nb.wait_until_idle()
    return taken


def main() -> None:
    server = ModelServer()
    setup = "import os, pandas as pd, notebook_agent as na\nfrom IPython.display import HTML\n"
    setup += f"os.environ.update({server.environment()!r})"
    with tempfile.TemporaryDirectory() as scratch, jupyter_lab(root := Path(scratch)) as lab:
        (root / "project").mkdir()
        room = PostRoom(Folder(root / "project"), server)
        with lab.open(room.folder.path, [setup, MAPPING, *(code for code, _ in OPENINGS.values())]) as nb:
            nb.run(0, 1)
            for cell, (name, (_, selector)) in enumerate(OPENINGS.items(), start=2):
                first, *later = (seconds_to_open(nb, cell, selector) for _ in range(ROUNDS))
                print(f"{name}, {ROWS:,} rows: {first:.2f} s at first, then {statistics.median(later):.2f} s")


if __name__ == "__main__":
    main()
