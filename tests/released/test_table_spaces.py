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


@pytest.mark.parametrize("words", ["keyless", "keyed --key id"])
@pytest.mark.parametrize("title", ["", "Tickets\n"])
def test_a_row_that_is_read_differently_now_does_not_write_again(kept, words, title):
    kept.write("in.csv", title + kept.read("in.csv") + "3,new,x\n")
    for _ in range(2):
        ran = kept.cli(f"map {words} in.csv --live --out out.csv")
        assert (ran.code, "as the earlier release did" in ran.output, kept.outbox()) == (0, True, ["new"])


def test_a_pipeline_that_it_never_ran_gets_the_cells_as_written(kept):
    for _ in range(2):
        kept.cli("map new in.csv --live --out out.csv --concurrency 1")
        assert kept.outbox() == ["    indented()", ' "quoted"']


def test_a_file_that_it_read_as_one_column_is_not_split_unasked(kept):
    kept.write("in.csv", "text\nHello\ntext;b\nc;d\n")
    ran = kept.cli("map keyless in.csv --live --out out.csv")
    assert (ran.code, "--skip-rows" in ran.output, kept.outbox()) == (1, True, [])
