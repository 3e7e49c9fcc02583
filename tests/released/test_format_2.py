"""A store of format 2 opens whole, and its work goes on with no new model call or repeated write."""

import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def kept(folder):
    shutil.copytree(Path(__file__).with_name("format-2"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
    return folder


def test_its_runs_and_decisions_open(kept):
    project = kept.load()
    assert " ".join(project.runs()["status"]) == "completed skipped waiting completed waiting completed completed"
    assert project.approvals()["decision"].tolist() == ["approve", "skip", "approve"]


def test_its_work_goes_on(kept, server):
    project = kept.load()
    mail, before = project.pipeline("mail"), len(project.runs())
    assert mail.run({"id": "done"}, live=True, key="done").result["ai_output"] == {"score": 5}
    assert mail.run({"id": "waiting"}, live=True, key="waiting").approve().status == "completed"
    batch = mail.map(pd.DataFrame({"id": ["a", "b"], "n": [1, 2]}), live=True, key="id")
    batch.decide(batch.pending.assign(decision="approve"))
    assert len(project.runs()) == before
    project.skill("rate").map(pd.DataFrame({"id": ["x", "y"], "added": 1}), live=True, key="id")
    assert server.requests == []
    assert kept.outbox() == ["waiting:  4", "b:  4"]
