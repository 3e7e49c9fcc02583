"""Copies notebooks/better-and-cheaper to a new folder, and records its replies there, so that it replays offline.

The messages are made from templates. A loopback server gives replies that were written as examples.
"""

import argparse
import os
import random
import sys
from itertools import product
from pathlib import Path
from shutil import copytree
from typing import NamedTuple

import pandas as pd
import papermill

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from support.model_server import Answer, Json, ModelServer, prompt_of, says
from support.shop import REPOSITORY

NAME = "better-and-cheaper"
QUESTION = "Which team should answer this message?\n"
RULE = "Postage is a matter for billing.\n"
CHECKED_ROWS = 100


class Kind(NamedTuple):
    """A kind of message. The stand-in gives `mistake` for it, unless the prompt holds `lesson`."""

    words: str
    team: str
    mistake: str = ""
    lesson: str = ""


KINDS = [
    Kind("I was charged twice", "billing"),
    Kind("the parcel has not come", "delivery"),
    Kind("the leaves taste stale", "product"),
    Kind("the tin came crushed", "delivery", "product", lesson="crushed. => delivery"),
    Kind("the postage was too high", "billing", "delivery", lesson=RULE),
]
OPENINGS = ["Hello.", "Good morning.", "Dear shop.", "Hi there.", "Please help."]
TEAS = ["Assam", "Sencha", "Oolong", "Rooibos", "Darjeeling", "Chai"]
DAYS = ["Monday", "Tuesday", "Thursday", "Friday"]


def write_tables(folder: Path) -> None:
    rows = [
        {"text": f"{opening} About {day}'s {tea}: {kind.words}.", "ai_output.team": kind.team}
        for opening, day, tea, kind in product(OPENINGS, DAYS, TEAS, KINDS)
    ]
    random.Random(0).shuffle(rows)
    table = pd.DataFrame(rows).rename_axis("id").rename(index="m{:03}".format)
    table[["text"]].to_csv(folder / "messages.csv")
    table[["ai_output.team"]].head(CHECKED_ROWS).to_csv(folder / "checked.csv")


def answer(request: Json) -> Answer:
    prompt = prompt_of(request)
    if "<template>" in prompt:  # It is asked as the teacher.
        template = prompt.partition("<template>")[2].partition("</template>")[0].strip() + "\n"
        return says({"prompt": template if RULE in template else template.replace(QUESTION, QUESTION + RULE)})
    kind = next(kind for kind in KINDS if kind.words in prompt.rpartition("Message:")[2])
    return says({"team": kind.team if kind.lesson in prompt else kind.mistake})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it must not exist yet")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    copytree(REPOSITORY / "notebooks" / NAME, folder)
    write_tables(folder)
    server = ModelServer()
    server.otherwise = answer
    server.start_billing()
    os.environ.update(server.environment())
    papermill.execute_notebook(folder / f"{NAME}.ipynb", None, {"live": True}, cwd=folder, progress_bar=False)


if __name__ == "__main__":
    main()
