"""A frame has more columns than it had in earlier releases. Its rows are still the jobs that wrote under them."""

import io
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.model_server import says

OURS = ["status", "error", "input_tokens", "output_tokens", "cost", "run_id"]


@pytest.mark.parametrize("release", [1, 2])
def test_a_chained_row_that_wrote_under_an_earlier_release_does_not_write_again(folder, server, release):
    shutil.copytree(Path(__file__).with_name("chained"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / f"release-{release}.db").rename(folder.path / ".notebook-agent/state.db")
    server.otherwise, project = lambda _: says("Fine."), folder.load()
    frame, before = project.pipeline("rate").map([{"id": "a"}, {"id": "b"}], live=True).frame, len(project.runs())
    assert frame[["rating", "decision"]].values.tolist() == [["Fine.", "approve"]] * 2

    def mail_all():
        mail = folder.load().pipeline("mail")
        batches = [
            mail.map(frame.assign(via="whole"), live=True),
            mail.map(frame.drop(columns=OURS).assign(via="dropped"), live=True),
            mail.map(pd.read_csv(io.StringIO(frame.assign(via="csv").to_csv(index=False))), live=True),
            mail.map(frame.assign(via="key"), live=True, key="id"),
        ]
        return {status for batch in batches for status in batch.frame.filter(like="status").iloc[:, -1]}

    assert (mail_all(), server.requests, len(project.runs()), folder.outbox()) == ({"completed"}, [], before, [])
    folder.edit("config.yaml", "Answer", "Reply to")
    assert (mail_all(), len(server.requests), folder.outbox()) == ({"completed"}, 8, [])
    project.pipeline("mail").map(frame.assign(via="another job"), live=True)
    assert len(folder.outbox()) == 2
