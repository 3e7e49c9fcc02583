"""The store, contract and scorecard of version 2.0.0 open whole, and the work goes on with no repeated write."""

import shutil
from pathlib import Path

import pytest
from support.model_server import says
from support.post_room import approve


@pytest.fixture
def kept(folder):
    shutil.copytree(Path(__file__).with_name("format-3"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    for name in ("state.db", "files"):
        (folder.path / name).rename(folder.path / ".notebook-agent" / name)
    return folder


@pytest.fixture
def approve_as(monkeypatch):
    def decide(run, *names):
        for name in names:
            monkeypatch.setenv("LOGNAME", name)
            approve(run)
        return run

    return decide


def test_its_contract_and_scorecard_pass_and_still_notice_a_change(kept):
    assert kept.cli("test mail --strict").code == kept.cli("eval").code == 0
    kept.edit("skills/rate.yaml", "Rate {{id}}", "Rate it")
    assert kept.cli("test mail").code == kept.cli("eval").code == 1


def test_a_quorum_and_an_each_go_on_where_they_were(kept, server, approve_as):
    project = kept.load()
    half = project.open(project.runs(status="waiting", name="mail").query("key == 'half'")["run_id"].item())
    assert half.data["note"].text == "Our terms." and approve_as(half, "bob").status == "completed"
    day = project.pipeline("day").run({"letters": [{"id": "a"}, {"id": "b"}]}, live=True, key="monday")
    approve_as(project.open(day.children.pending["run_id"].item()), "ann", "bob")
    assert (day.status, kept.outbox(), server.requests) == ("completed", ["half: 4", "b: 4"], [])
    assert kept.cli("reviewers list").output.startswith("ann ")


def test_its_erased_record_does_not_write_again(kept, server, approve_as):
    server.script = [says({"score": 4})]
    run = kept.load().pipeline("mail").run({"id": "erased"}, live=True, key="erased")
    assert (approve_as(run, "ann", "bob").status, kept.outbox()) == ("completed", [])
