"""Release 1 mapped in.csv through `keyless` and `keyed`, and dropped the spaces before its cells."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def kept(folder):
    shutil.copytree(Path(__file__).with_name("format-1-spaces"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
    return folder


@pytest.mark.parametrize("pipeline", ["keyless", "keyed"])
@pytest.mark.parametrize("title", ["", "Tickets\n"])
def test_a_row_that_is_read_differently_now_is_held_and_does_not_write_again(kept, pipeline, title):
    kept.write("in.csv", title + kept.read("in.csv") + "3,new,x\n")
    for _ in range(2):
        ran = kept.cli(f"map {pipeline} in.csv --key id --live --out out.csv")
        assert (ran.code, "2 completed, 1 held" in ran.output, kept.outbox()) == (3, True, ["new"])


def test_a_pipeline_that_it_never_ran_gets_the_cells_as_written(kept):
    for _ in range(2):
        kept.cli("map new in.csv --key id --live --out out.csv --concurrency 1")
        assert kept.outbox() == ["    indented()", ' "quoted"']
