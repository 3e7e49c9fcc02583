"""Takes the README's pictures of the approval card, the review queue and the chat, in real JupyterLab."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.lab import Notebook, jupyter_lab
from support.shop import REPOSITORY, copy_example

SETUP = "%load_ext notebook_agent\nimport pandas as pd, notebook_agent as na"
PICTURES = {
    "card": "run = %pipeline run support",
    "queue": 'batch = na.load().pipeline("topics").map(pd.read_csv("messages.csv"))\nbatch.review()',
    "chat": "%pipeline chat orders",
}


def pose(nb: Notebook) -> None:
    nb.run(0, 1, 2, 3)
    nb.button(1, "Approve").wait_for()
    nb.output(2).get_by_role("button", name="Approve").first.click()
    nb.button(3, "The filter papers of A104 were torn. Please refund them.").click()
    nb.button(3, "Confirm").wait_for()
    nb.run(0)  # Takes the selection, and its toolbar, off the cells in the pictures.
    nb.page.mouse.move(0, 0)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, jupyter_lab(root := Path(scratch)) as lab:
        with lab.open(copy_example(root / "example"), [SETUP, *PICTURES.values()]) as nb:
            pose(nb)
            for theme in ("Light", "Dark"):
                nb.use_theme(theme)
                for at, name in enumerate(PICTURES, start=1):
                    path = REPOSITORY / f"docs/images/{name}-{theme.lower()}.png"
                    nb.page.locator(".jp-Cell").nth(at).screenshot(path=path)


if __name__ == "__main__":
    main()
