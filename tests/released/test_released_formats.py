"""What a release stored must open in every later one. Never regenerate the folders beside this file."""

import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def kept(folder):
    shutil.copytree(Path(__file__).with_name("format-1"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
    return folder


def test_its_fixtures_contracts_rows_and_traces_pass(kept):
    assert [f"{case['name']} {case['case']}" for case in kept.load().test(strict=True).results] == [
        "mail default", "mail skipped", "mail _contract", "desk two-turns", "desk _contract",
        "rate rows:1", "rate rows:2", "rate _contract",
    ]  # fmt: skip


def test_its_runs_and_decisions_open_whole(kept):
    project = kept.load()
    runs = project.runs().dropna(subset="key").set_index("key")
    assert runs["status"].tolist() == ["completed", "skipped", "waiting", "in_doubt", "completed", "completed"]
    done = project.open(runs.loc["done", "run_id"])
    assert (done.result["ai_output"], done.trace["cost"].sum()) == ({"score": 5}, pytest.approx(0.08))
    pd.testing.assert_frame_equal(done.data["table"], pd.DataFrame({"n": pd.array([1, None], "Int64")}))
    assert project.approvals()["decision"].tolist() == ["adjust", "approve", "skip", "approve", "approve"]


def test_its_work_goes_on_and_its_keys_and_replies_still_count(kept, server):
    project = kept.load()
    mail = project.pipeline("mail")
    assert mail.run({"id": "waiting"}, live=True, key="waiting").approve().status == "completed"
    assert mail.run({"id": "doubt"}, live=True, key="doubt").resolve(done=True).status == "completed"
    project.open("desk").turns[1].proposals[0].confirm()
    project.skill("rate").map(pd.DataFrame({"id": ["a", "b"], "added": 1}), live=True, key="id")
    assert server.requests == []
    assert mail.run({"id": "done"}, live=True).approve({"score": 5}).trace["status"].iloc[-1] == "deduplicated"
    assert kept.outbox() == ["waiting:  4", "refund B"]
