"""Takes the README's pictures of the approval card, in real JupyterLab."""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.lab import jupyter_lab
from support.shop import REPOSITORY, copy_example


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, jupyter_lab(root := Path(scratch)) as lab:
        with lab.open(
            copy_example(root / "example"), ["%load_ext notebook_agent", "run = %pipeline run support"]
        ) as nb:
            nb.run(0, 1)
            nb.button(1, "Approve").wait_for()
            nb.run(0)  # Takes the selection, and its toolbar, off the cell in the picture.
            for theme in ("Light", "Dark"):
                nb.use_theme(theme)
                nb.page.locator(".jp-Cell").nth(1).screenshot(path=REPOSITORY / f"docs/images/card-{theme.lower()}.png")


if __name__ == "__main__":
    main()
