import json

import pandas as pd
import pytest
from support.model_server import says
from support.post_room import ROW, approve

import notebook_agent as na
from notebook_agent.base import limits


def lines(room, name="draft"):
    return [json.loads(line) for line in room.folder.read(f"fixtures/{name}/rows.jsonl").splitlines()]


def drafts(room, table, **more):
    return room.folder.load().skill("draft").map(table, **more)


def add_field(room):
    room.folder.edit("skills/draft.yaml", "{reply:", "{language: {type: string}, reply:")


def test_used_columns_are_those_that_any_step_can_read(room):
    room.folder.edit("skills/draft.yaml", "{{id}}", "{{id}} {{#items}}{{inner}}{{/items}} {{a.b}}")
    room.config("action: send}", 'action: send, once: "{{ref}}", when: "flags[\'on\']"}')
    used = ROW | {"items": [], "inner": 1, "a.b": 2, "ref": "r", "flags": {"on": True}}
    batch = room.map([used | {"label": "x"}])
    batch.decide(batch.pending.assign(decision="approve"))
    batch.save("rows", columns="used")
    assert lines(room, "mail")[0]["input"] == used and "label" not in room.folder.read("fixtures/mail/rows.jsonl")
    assert room.folder.cli("test mail --strict").code == 0
    room.code("ai_output):", "ai_output, **rest):")
    batch = room.folder.load().pipeline("mail").map(pd.DataFrame([used | {"label": "y"}]))
    batch.decide(batch.pending.assign(decision="approve"))
    batch.save("rows", columns="used", overwrite=True)
    assert lines(room, "mail")[0]["input"]["label"] == "y" and "match" not in lines(room, "mail")[0]
    with pytest.raises(na.UsageError, match="columns takes"):
        batch.save("rows", columns="some")


@pytest.mark.parametrize("header", ["note", "Note"])
def test_a_column_that_a_section_reads_with_root_is_used(room, header):
    room.folder.edit("skills/draft.yaml", "{{id}}", "{{id}} {{#items}}{{@root.note}}{{/items}}")
    for note in ("first note", "second note"):
        batch = drafts(room, pd.DataFrame([{"id": "A", "items": [1], header: note}]), live=True, key="id")
        assert note in json.dumps(room.server.requests[-1])
    batch.save("rows", columns="used")
    assert lines(room)[0]["input"]["note"] == "second note"


def test_rows_that_differ_only_in_unused_columns_keep_their_own_replies(room, monkeypatch):
    table = pd.DataFrame({"id": "A", "seen": [1, 2]})
    room.server.script = [says({"reply": "one"}), says({"reply": "two"})]
    drafts(room, table, live=True, concurrency=1).save("rows", columns="used")
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    again = drafts(room, table.assign(seen=[7, 8]))
    assert list(again.frame["ai_output.reply"]) == ["one", "two"]
    again.save("rows", columns="used")


def test_passing_rows_become_expected_failures_only_on_request(room, capsys):
    table = pd.DataFrame({"id": range(200)})
    drafts(room, table, live=True).save("rows")
    add_field(room)
    batch, before = drafts(room, table), lines(room)
    with pytest.raises(na.CheckFailed, match=r"200 rows: .*language") as refused:
        batch.save("rows", overwrite=True)
    assert len(str(refused.value).splitlines()) == 3 and lines(room) == before
    with pytest.raises(na.ProjectError, match="200 rows changed") as refused:
        batch.save("rows", accept_failures=True)
    assert len(str(refused.value).splitlines()) <= 40
    batch.save("rows", overwrite=True, accept_failures=True)
    assert {line["expect"]["outcome"] for line in lines(room)} == {"failed"}
    batch.save("rows")


def test_a_passing_scenario_becomes_an_expected_failure_only_on_request(room):
    approve(room.run()).save("one")
    add_field(room)
    failed = room.run(key="other")
    assert failed.status == "failed"
    ran = room.folder.cli(f"save {failed.id} --scenario one --overwrite")
    assert ran.code == 1 and "language" in ran.output and "--accept-failures" in ran.output
    assert room.folder.cli(f"save {failed.id} --scenario one --overwrite --accept-failures").code == 0


@pytest.mark.parametrize("name", ["rows", "Rows", "ONE", "Default", "_contract", ".x", "a/b"])
def test_a_scenario_cannot_take_a_name_that_means_something_else(room, name):
    batch = drafts(room, pd.DataFrame([ROW]), live=True)
    run = room.folder.load().skill("draft").run(ROW, live=True)
    batch.save("rows"), run.save("one")
    before = sorted((room.folder.path / "fixtures").rglob("*"))
    with pytest.raises(na.UsageError):
        run.save(name)
    with pytest.raises(na.UsageError):
        batch.save("one" if name == "rows" else name)
    assert sorted((room.folder.path / "fixtures").rglob("*")) == before


@pytest.mark.parametrize(
    "file, content",
    [("gone.json", {}), ("one/gone.json", {}), ("one/send.json.txt", {}), ("one/send.json", {"error": "down"})],
)
def test_a_left_over_fixture_that_would_fail_the_test_is_named(room, file, content):
    room.folder.write(f"fixtures/mail/{file}", content)
    run = room.run()
    with pytest.raises(na.Error, match=f"fixtures/mail/{file}"):
        run.skip(request=run.pending.id).save("one")
    assert not (room.folder.path / "fixtures/mail/one/_expect.json").exists()


def test_the_default_case_is_not_saved_over_what_a_scenario_inherits(room):
    approve(room.run()).save()
    room.folder.write("fixtures/mail/heir/_expect.json", {"data": {"ai_output.reply": "Sorry."}})
    room.drafts("Thanks.")
    with pytest.raises(na.CheckFailed, match="would then fail: heir"):
        approve(room.run(key="other")).save(overwrite=True)
    assert room.folder.cli("test mail").code == 0


def test_a_file_past_the_size_limit_is_not_written(room, monkeypatch):
    run = approve(room.run(ROW | {"text": "x" * 5000}))
    monkeypatch.setattr(limits, "JSON_BYTES", 4000)
    with pytest.raises(na.ProjectError, match="larger than the limit"):
        run.save("one")
    assert not (room.folder.path / "fixtures").exists()


def test_a_file_is_not_written_beside_its_twin(room):
    room.folder.write("fixtures/mail/one/review.JSON", {"action": "approve"})
    with pytest.raises(na.ProjectError, match=r"review\.JSON"):
        approve(room.run()).save("one")
