"""Rows of a batch's frame wrote under earlier releases, with and without a key. Today's frame has more columns."""

import shutil
from pathlib import Path

import pytest
from support.model_server import says


@pytest.mark.parametrize("release", [1, 2])
def test_a_chained_row_that_wrote_under_an_earlier_release_does_not_write_again(folder, server, release):
    shutil.copytree(Path(__file__).with_name("chained"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / f"release-{release}.db").rename(folder.path / ".notebook-agent/state.db")
    server.otherwise, project = lambda _: says("Fine."), folder.load()
    frame, before = project.pipeline("rate").map([{"id": "a"}, {"id": "b"}], live=True).frame, len(project.runs())
    assert frame[["rating", "decision"]].values.tolist() == [["Fine.", "approve"]] * 2

    mailed = project.pipeline("mail").map(frame.assign(via="key"), live=True, key=["id", "via"])
    for via in ("whole", "dropped", "csv"):
        project.pipeline("mail").map(frame.assign(via=via), live=True, key=["id", "via"])
    assert "2 were finished earlier" in repr(mailed)
    assert (server.requests, len(project.runs()), folder.outbox()) == ([], before, [])
    project.pipeline("mail").map(frame.assign(via="post"), live=True, key=["id", "via"])
    assert len(folder.outbox()) == 2
