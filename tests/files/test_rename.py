"""`rename` changes a step's name everywhere and nothing else, or changes nothing."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.model_server import says
from support.post_room import ROW, approve

import notebook_agent as na
from notebook_agent.api.internals import context_of
from notebook_agent.suite.rename.renaming import rename

SEND = "name: send, type: deterministic, action: send"
HEAD = "# Café ☕ 😀\npipelines:\n- name: p\n  steps:\n"
WRITE = "type: deterministic, action: go"
BLOCK = "    type: deterministic\n    action: go\n"


def kept(folder):
    return {path: raw for path, raw in folder.contents().items() if ".notebook-agent" not in path.parts}


@pytest.fixture
def suite(room):
    """Two scenarios, saved rows and a contract."""
    room.run().approve().save()
    room.run(ROW | {"id": "B"}, key="b").skip().save("no")
    rows = pd.DataFrame({"id": ["send", "review", "draft"], "amount": 1})
    batch = room.folder.load().pipeline("mail").map(rows, key="id", live=True)
    batch = batch.decide(batch.pending.assign(decision="approve"))
    batch.save("rows")
    assert room.folder.cli("test mail --strict").code == 0
    return room.folder


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("step", ["draft", "review", "send"])
def test_one_command_leaves_the_suite_green(suite, step, by_hand):
    if by_hand:
        suite.edit("config.yaml", f"name: {step},", "name: next,")
        assert suite.cli("test mail").code != 0
    assert suite.cli(f"rename mail {step} next").code == 0
    assert suite.cli("test mail --strict").code == 0
    assert ("was: [send]" in suite.read("config.yaml")) == (step == "send")
    after = kept(suite)
    assert "No file changed" in suite.cli(f"rename mail {step} next").output and kept(suite) == after


def test_there_and_back_restores_every_byte(suite):
    for path in [suite.path / "config.yaml", *(suite.path / "fixtures").rglob("*.json*")]:
        encoding = "utf-16" if path.stem == "_expect" else "utf-8-sig"
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    before = kept(suite)
    for old, new in [("review", "Review"), ("Review", "é [1]"), ("é [1]", "review")]:
        assert suite.cli(f"rename mail '{old}' '{new}'").code == suite.cli("test mail --strict").code == 0
    suite.write("config.yaml", (suite.path / "config.yaml").read_bytes().replace(b'"review"', b"review"))
    assert kept(suite) == before


def test_former_names_add_up_and_one_can_be_taken_back(suite):
    for old, new, was in [("send", "b", "send"), ("b", "B", "send, b"), ("B", "send", "B, b")]:
        assert suite.cli(f"rename mail {old} {new}").code == suite.cli("test mail --strict").code == 0
        assert f"name: {new}, was: [{was}]," in suite.read("config.yaml")


def test_no_other_drift_is_accepted(suite):
    suite.edit("config.yaml", SEND, SEND + ', once: "{{id}}"')
    assert suite.cli("rename mail send post").code == 0
    ran = suite.cli("test mail")
    assert ran.code == 1 and "once" in ran.output


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mail draft Review", 'already has a step "review"'),
        ("mail draft send", "former name"),
        ("mail send other", 'now called "post"'),
        ("mail send draft", "former name"),
        ("mail sned post", "nor any of its cases"),
        ("mail draft ../x", "cannot be a file name"),
        ("mail draft _input", "reserved"),
        ("mail _input draft", "has no step"),
        ("mail draft draft", "are both"),
        ("draft draft x", "is a skill"),
        ("desk a b", "is an agent"),
    ],
)
def test_a_name_that_cannot_be_used_changes_nothing(suite, words, message):
    suite.cli("rename mail send post")
    before, ran = kept(suite), suite.cli(f"rename {words}")
    assert ran.code != 0 and message in ran.output and kept(suite) == before


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("no/next.json", {"text": "x"}, "has both draft.json and next.json"),
        ("no/_expect.json", {"route": ["draft", "next"]}, "has both"),
        ("more.jsonl", '{"input": {}}\n{"input"\n', "more.jsonl:2"),
        ("no/next.json/in_the_way.txt", "x", "cannot be renamed"),
        ("_contract.json", {"format": 99}, "newer"),
    ],
)
def test_a_file_in_the_way_changes_nothing(suite, name, content, message):
    before, ran = kept(suite.write(f"fixtures/mail/{name}", content)), suite.cli("rename mail draft next")
    assert ran.code != 0 and message in ran.output and kept(suite) == before


def test_a_link_that_would_break_is_refused(suite):
    suite.remove("fixtures/mail/no/draft.json")
    (suite.path / "fixtures/mail/no/draft.json").symlink_to("../draft.json")
    assert "is a link" in suite.cli("rename mail draft next").output


def test_forced_offline_only_compares(suite, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    before = kept(suite)
    assert suite.cli("rename mail draft next").code == 1 and kept(suite) == before


def test_an_expected_error_follows_the_name_unless_a_fixture_stages_it(folder):
    folder.write("config.yaml", HEAD + '  - {name: a, type: ai, prompt: "{{a}}"}\n')
    folder.write("fixtures/p/empty/_input.json", {"a": " "}).write("fixtures/p/staged/_input.json", {"a": "a"})
    folder.write("fixtures/p/empty/_expect.json", {"error_contains": 'step "a": the prompt', "stopped_at": "a"})
    folder.write("fixtures/p/staged/a.json", {"error": 'step "a" broke'})
    folder.write("fixtures/p/staged/_expect.json", {"error_contains": ['step "a" broke'], "data": {"a": "a"}})
    assert folder.cli("test").code == folder.cli("rename p a b").code == folder.cli("test").code == 0


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"  - name: 'a'  # a\n{BLOCK}", f"  - name: 'b'  # a\n    was: [a]\n{BLOCK}"),
        (f'  -\n{BLOCK}    name: "a"', f'  -\n{BLOCK}    name: "b"\n    was: [a]'),
        (f"  - {{{WRITE}, name: a}}\n", f"  - {{{WRITE}, name: b, was: [a]}}\n"),
        (f"  - {{name: a, was: z, {WRITE}}}\n", f"  - {{name: b, was: [z, a], {WRITE}}}\n"),
        (f"  - {{name: a, was: [], {WRITE}}}\n", f"  - {{name: b, was: [a], {WRITE}}}\n"),
        (f"  - name: a\n    was:\n{BLOCK}", f"  - name: b\n    was: [a]\n{BLOCK}"),
        (f"  - name: a\n    was:\n    - z # z\n{BLOCK}", f"  - name: b\n    was:\n    - z # z\n    - a\n{BLOCK}"),
        (f"  - name: a\n    was:\n    - a\n    - b\n{BLOCK}", f"  - name: b\n    was:\n      [a]\n{BLOCK}"),
        (f"  - name: &n a\n{BLOCK}", f"  - name: &n b\n    was: [a]\n{BLOCK}"),
        (f"  - {{name: &n a, {WRITE}, save_as: *n}}\n", f"  - {{name: b, was: [a], {WRITE}, save_as: &n a}}\n"),
        (
            f"  - &s {{name: a, {WRITE}}}\n  - {{<<: *s, name: c}}\n- {{name: q, steps: [*s]}}\n",
            f"  - &s {{name: b, was: [a], {WRITE}}}\n  - {{<<: *s, name: c, was: []}}\n"
            "- {name: q, steps: [{<<: *s, name: a, was: []}]}\n",
        ),
    ],
)
def test_the_config_keeps_its_layout(folder, before, after, line_end):
    folder.write("config.yaml", (HEAD + before).replace("\n", line_end).encode())
    assert folder.cli("rename p a b").code == 0
    assert (folder.path / "config.yaml").read_bytes().decode() == (HEAD + after).replace("\n", line_end)


def test_a_shared_list_of_steps_is_left_to_a_person(folder):
    text = f"pipelines:\n- {{name: p, steps: &all [{{name: a, {WRITE}}}]}}\n- {{name: q, steps: *all}}\n"
    ran = folder.write("config.yaml", text).cli("rename p a b")
    assert 'change `name: a` to `name: b`, and give step "b" `was: [a]`' in ran.output
    assert ran.code != 0 and folder.read("config.yaml") == text


def test_a_cell_is_told_what_to_change(folder, capsys):
    project = folder.write("fixtures/p/a.json", {"data": {}}).load()
    project.define(pipelines=[{"name": "p", "steps": [{"name": "a", "type": "deterministic", "action": "go"}]}])
    assert rename(context_of(project), "p", "a", "b") == ["fixtures/p/b.json"]
    assert 'change `name: a` to `name: b`, and give step "b" `was: [a]`' in "".join(capsys.readouterr())


def test_an_agent_step_with_write_tools_gets_was(room):
    assert room.folder.cli("rename helped act assist").code == 0
    assert "name: assist, was: [act]," in room.folder.read("config.yaml")


@pytest.mark.parametrize("order", [1, -1])
def test_a_once_key_holds_between_checkouts_with_the_old_and_the_new_name(room, order):
    room.config(SEND, SEND + ', once: "{{id}}"')
    old = room.folder.read("config.yaml")
    room.folder.cli("rename mail send post")
    for config in [old, room.folder.read("config.yaml")][::order]:
        room.folder.write("config.yaml", config)
        last = room.run(key=None).approve()
    assert (last.trace["status"].iloc[-1], len(room.sent)) == ("deduplicated", 1)


def test_the_store_and_the_contract_of_release_1_follow_a_rename(folder, server):
    shutil.copytree(Path(__file__).parents[1] / "released/format-1", folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
    assert folder.cli("rename mail send post").code == folder.cli("test --strict").code == 0
    assert folder.json("fixtures/mail/_contract.json")["format"] == 1
    server.otherwise = lambda request: says({"score": 5})
    mail = folder.load().pipeline("mail")
    assert mail.run({"id": "done"}, live=True).approve().trace["status"].iloc[-1] == "deduplicated"
    assert "is in doubt" in mail.run({"id": "doubt"}, live=True).approve().error
    assert folder.outbox() == []


def test_resolving_a_write_frees_every_name(room):
    room.config(SEND, SEND + ', once: "{{id}}"')
    room.folder.cli("rename mail send post")
    room.folder.write("down", "")
    room.folder.cli(f"approve {(run := room.run(key=None)).id}")
    room.folder.remove("down")
    assert room.folder.cli(f"resolve {run.id} --retry").code == 0
    assert (room.run(key=None).approve().trace["status"].iloc[-1], len(room.sent)) == ("deduplicated", 2)


def test_a_run_that_waits_through_a_rename_sends_once_after_a_new_approval(room):
    waiting = room.run()
    room.folder.cli("rename mail send post")
    with pytest.raises(na.ProjectError, match="has changed since it asked"):
        approve(waiting)
    again = room.run()
    assert (again.status, room.sent) == ("waiting", [])
    approve(again)
    room.folder.cli("rename mail post send")
    waiting.resume()
    assert len(room.sent) == 1
