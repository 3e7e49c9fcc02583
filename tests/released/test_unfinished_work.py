"""Work that release 1 left unfinished goes on with no new model call, question or write."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.model_server import says


class Kept:
    def __init__(self, folder):
        shutil.copytree(Path(__file__).with_name("format-1-unfinished"), folder.path, dirs_exist_ok=True)
        (folder.path / ".notebook-agent").mkdir()
        (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
        self.folder, self.project, self.ids = folder, folder.load(), folder.json("ids.json")

    def by_key(self, key, pipeline="mail"):
        run = self.project.pipeline(pipeline).run({"id": key}, live=True, key=key)
        assert run.id == self.ids[key]
        return run

    def rows(self, **more):
        return self.project.pipeline("mail").map(pd.DataFrame({"id": list("abcd")}), live=True, key="id", **more)


@pytest.fixture
def kept(folder, server):
    return Kept(folder)


def test_every_run_opens_with_its_status_and_trace(kept):
    runs = kept.project.runs()
    assert " ".join(runs["status"]) == (
        "waiting completed skipped waiting waiting in_doubt failed ready completed waiting completed waiting waiting "
        "failed waiting waiting in_doubt waiting completed completed"
    )
    opened = [kept.project.open(run_id) for run_id in runs.query("kind == 'pipeline'")["run_id"]]
    assert [run.status for run in opened] == runs.query("kind == 'pipeline'")["status"].tolist()
    assert {run.id: json.loads(run.trace.to_json(orient="values")) for run in opened} == kept.folder.json("traces.json")
    assert (len(kept.project.approvals()), runs["key"].isna().sum()) == (11, 4)


def test_a_waiting_run_keeps_its_request(kept, server):
    run = kept.by_key("waiting")
    assert run.pending.id == kept.ids["waiting request"]
    assert run.approve({"score": 1}).status == "completed"
    assert (kept.folder.outbox(), server.requests) == (["send waiting 1"], [])


def test_a_half_decided_batch_takes_the_answers_that_were_exported_then(kept, server):
    batch = kept.rows()
    batch.decide(pd.read_csv(kept.folder.path / "pending.csv").assign(decision=["approve", "skip"]))
    assert batch.frame["status"].tolist() == ["completed", "skipped", "completed", "skipped"]
    assert (kept.folder.outbox(), server.requests) == (["send c 4"], [])


def test_its_replies_and_writes_count_for_new_runs_of_the_same_rows(kept, server):
    kept.folder.edit("config.yaml", "name: send,", "name: post, was: [send],")
    batch = kept.rows(redo=True)
    batch.decide(batch.pending.assign(decision=["approve", None, None, None]))
    assert (batch.frame["status"][0], kept.folder.outbox(), server.requests) == ("completed", [], [])


@pytest.mark.parametrize(("done", "sent"), [(True, []), (False, ["send doubt 4"])])
def test_a_write_in_doubt_waits_for_a_persons_word(kept, server, done, sent):
    assert kept.by_key("doubt").resume(again=True).status == "in_doubt"
    assert kept.by_key("doubt").resolve(done=done).status == "completed"
    assert (kept.folder.outbox(), server.requests) == (sent, [])


def test_a_write_that_raised_repeats_only_with_again(kept, server):
    run = kept.by_key("raised")
    assert ("OSError: down (unfinished.py" in run.resume().error, kept.folder.outbox()) == (True, [])
    assert (run.resume(again=True).status, kept.folder.outbox(), server.requests) == (
        "completed",
        ["send raised 4"],
        [],
    )


def test_a_stepped_run_sends_what_was_approved(kept, server):
    assert kept.project.open(kept.ids["stepped"]).step("send").status == "completed"
    assert (kept.folder.outbox(), server.requests) == (["send stepped 4"], [])


def test_a_fork_without_a_key_is_a_record_of_its_own(kept, server):
    assert kept.project.open(kept.ids["plain fork"]).approve().resume().status == "completed"
    assert (kept.folder.outbox(), server.requests) == (["send plain 4"], [])


def test_a_fork_of_a_keyed_run_joins_its_record(kept, server):
    fork = kept.project.open(kept.ids["fork"])
    assert "already ran with this key" in repr(fork.pending)
    assert fork.approve().resume().trace["status"].iloc[-1] == "deduplicated"
    assert (kept.folder.outbox(), server.requests) == ([], [])


def test_a_row_that_was_skipped_then_still_asks_once_its_gate_is_gone(kept):
    kept.folder.edit("config.yaml", "      - {name: review, type: approval}\n", "")
    assert kept.rows().frame["status"].tolist()[:2] == ["completed", "skipped"]
    batch = kept.rows(redo=True)
    assert (batch.frame["status"].tolist(), kept.folder.outbox()) == (["completed", *["waiting"] * 3], [])
    assert "was skipped by analyst" in batch.pending["warning"][1]


def test_an_edit_that_passed_an_earlier_gate_goes_on(kept, server):
    run = kept.by_key("edited", "twice")
    assert run.approve(request=run.pending.id).status == "completed"
    assert (kept.folder.outbox(), server.requests) == (["send edited 2"], [])
    assert run.save() and kept.project.test("twice", strict=True).ok


def test_a_failed_call_is_made_again(kept, server):
    assert (kept.by_key("no reply").status, len(server.requests)) == ("waiting", 1)


def test_a_gate_before_an_agent_still_covers_its_tools(kept, server):
    server.script = [says("", ("t", "tag", {"order": "G"}))]
    assert kept.by_key("gated agent", "helped").approve().status == "completed"
    assert kept.folder.outbox() == ["tag G"]


def test_proposals_of_a_step_and_of_a_chat_are_confirmed(kept, server):
    run = kept.by_key("proposing", "helped")
    assert run.approve(request=run.pending.id).status == "completed"
    assert kept.folder.cli(f"approve {kept.ids['proposal']}").code == 0
    assert (kept.folder.outbox(), server.requests) == (["refund P", "refund C"], [])


def test_a_tool_in_doubt_is_resolved(kept, server):
    assert kept.by_key("tool in doubt", "helped").resolve(done=True).status == "completed"
    assert (kept.folder.outbox(), len(server.requests)) == ([], 1)


def test_its_once_keys_hold(kept):
    run = kept.project.pipeline("twice").run({"id": "edited"}, live=True).approve()
    assert (run.trace["status"].tolist()[2], kept.folder.outbox()) == ("deduplicated", [])


def test_map_replaces_the_result_that_it_wrote_then(kept, server):
    assert (kept.folder.cli("map rate in.csv --out out.csv --key id --live").code, server.requests) == (0, [])
