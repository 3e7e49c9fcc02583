"""`forget` and `prune`: the text leaves the disk, and the safety rules stay."""

import time
from itertools import product

import pandas as pd
import pytest
from support.model_server import says
from support.morning import Inbox
from support.post_room import GATE, approve

import notebook_agent as na
from notebook_agent.base.values import clean
from notebook_agent.engine.safety.equality import same_value
from notebook_agent.engine.safety.seals import seal

NAME = "Zoë Quarrington"
ROW = {"id": "A", "amount": 12.5, "from": NAME, "letter": f"Dear shop. I am {NAME}. " + "I like tea. " * 200}


def on_disk(folder, text):
    spellings = {text.encode(), text.encode("unicode_escape").replace(b"\\x", b"\\u00"), text.split()[-1].encode()}
    found = (path for path in (folder.path / ".notebook-agent").rglob("*") if path.is_file())
    return [path.name for path in found if any(each in path.read_bytes() for each in spellings)]


def again(room, row=ROW, key="k"):
    run = room.run(row, key)
    return approve(run) if run.status == "waiting" else run


@pytest.fixture
def sent(room):
    room.drafts(f"Sorry, {NAME}.")
    room.run(ROW).approve(note=f"{NAME} rang.")
    return room


@pytest.mark.parametrize("what", ["forget --key k", "forget --containing 'zoë quarrington'", "prune --older-than 1s"])
def test_the_text_is_in_no_byte_and_the_record_sends_nothing_again(sent, what, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 2)
    assert "Would erase 1 run" in sent.folder.cli(what).output and on_disk(sent.folder, NAME)
    assert sent.folder.cli(f"{what} --yes") == (0, "Erased 1 run: 1 of mail.\n")
    assert on_disk(sent.folder, NAME) == [] and sent.folder.load().runs().empty
    assert "send already ran with this key" in repr(sent.run(ROW))
    assert again(sent, ROW | {"amount": "12.50", "added": 1}).status == "completed"
    sent.drafts("Other words."), sent.reword()
    assert again(sent).status == "failed" and len(sent.sent) == 1


def test_changed_input_under_an_erased_key_is_held(sent):
    sent.folder.load().forget(key="k", yes=True)
    assert (again(sent, ROW | {"amount": 99}).status, len(sent.sent)) == ("failed", 1)


def test_what_was_skipped_is_still_not_sent_unasked(room):
    room.run(ROW).skip(f"{NAME} said no.")
    room.folder.load().forget(containing=NAME, yes=True)
    assert on_disk(room.folder, NAME) == []
    room.config(GATE, "")
    assert "was skipped by a person" in repr(run := room.run(ROW)) and (run.status, room.sent) == ("waiting", [])


def test_rows_keys_frames_files_results_and_replies_go_and_the_others_stay_whole(room):
    room.config("action: send}", 'action: send, once: "{{id}}"}')
    room.code('ai_output["reply"])', 'ai_output["reply"])\n    return {"to": id}')
    shared = na.File(b"Our terms.", name="terms.txt")
    rows = [
        {
            "id": who,
            "amount": 1,
            "own": na.File(f"By {who}".encode(), name="a.txt"),
            "terms": shared,
            "letter": ROW["letter"][40:],
        }
        for who in (NAME, "Somebody Else")
    ]
    batch = room.map(rows)
    batch.decide(batch.pending.assign(decision="approve"))
    room.run({"id": "C", "amount": 1, "table": pd.DataFrame({"who": [NAME]})}, key=None).skip()
    project = room.folder.load()
    assert len(project.forget(containing=NAME, yes=True).runs) == 2 and on_disk(room.folder, NAME) == []
    kept = project.open("mail").data
    assert (kept["own"].text, kept["terms"].text, kept["letter"]) == (
        "By Somebody Else",
        "Our terms.",
        ROW["letter"][40:],
    )
    batch = room.map(rows)
    batch.decide(batch.pending.assign(decision="approve"))
    assert len(room.sent) == 2


def test_a_parent_goes_with_its_item_and_an_unfinished_one_keeps_its_items(folder, server):
    inbox, project = Inbox(folder, server), folder.load()
    run = project.pipeline("morning").run({"emails": inbox.emails(["Quarrington", "B"])}, live=True, key="day")
    run.children.decide(run.children.pending[:1].assign(decision="approve"))
    ran = folder.cli("forget --key Quarrington --yes")
    assert ran.code == 1 and f"an item of run {run.id}" in ran.output
    run.children.decide(run.children.pending.assign(decision="approve"))
    assert folder.cli("forget --key Quarrington --yes").code == 0 and on_disk(folder, "Quarrington") == []
    assert project.runs(status="completed", name="morning").empty and len(project.runs(status="completed")) == 1


def test_a_waiting_run_and_a_write_that_raised_are_spared(room):
    waiting = room.run(ROW)
    room.folder.write("down", "")
    failed = room.run(ROW, key="other").approve()
    with pytest.raises(na.CheckFailed, match="a write may have happened") as failure:
        room.folder.load().forget(containing=NAME, yes=True)
    assert list(failure.value.report.spared) == [waiting.id, failed.id]
    room.folder.remove("down")
    assert waiting.approve().status == "completed"


def test_an_agents_writes_and_proposals_are_remembered(room):
    def ask(*calls):
        room.calls(*calls)
        run = room.run(ROW, pipeline="helped")
        while run.status == "waiting":
            approve(run)

    ask(("tag", {"order": NAME}), ("refund", {"order": NAME}))
    room.server.script = [says(f"Hello {NAME}.")]
    room.chat().send("Hello")
    assert len(room.folder.load().forget(containing=NAME, yes=True).runs) == 2 and on_disk(room.folder, NAME) == []
    ask(("tag", {"order": NAME}), ("refund", {"order": NAME}))
    assert room.sent == [("tag", NAME), ("refund", NAME)]


def test_a_run_that_neither_wrote_nor_asked_leaves_nothing_and_is_simply_run_again(room):
    skill = room.folder.load().skill("draft")
    skill.map([ROW], live=True)
    assert room.folder.load().prune("1d", yes=True).runs == []
    room.folder.load().forget(containing=NAME, yes=True)
    assert skill.map([ROW], live=True).frame["status"].tolist() == ["completed"] and len(room.server.requests) == 2


def test_the_fixtures_that_hold_it_are_listed(sent):
    sent.folder.load().open("mail").save()
    assert "fixtures/mail/draft.json" in sent.folder.load().forget(containing=NAME).fixtures


@pytest.mark.parametrize(
    "line", ["forget", "forget --key k --containing abc", "forget --containing a", "prune --older-than 30"]
)
def test_a_vague_order_erases_nothing(sent, line):
    assert sent.folder.cli(f"{line} --yes").code == 2 and len(sent.folder.load().runs()) == 1


def test_a_seal_matches_just_what_its_value_would():
    def table(**columns):
        return clean(pd.DataFrame(columns))

    cells = [
        0.1,
        0.10000000149011612,
        "0.1",
        "0.2",
        7,
        7.0,
        "007",
        2**24,
        2**24 + 1,
        10**22 + 1,
        1e22,
        "7/1",
        None,
        "",
        "a",
    ]
    cells += [True, "true", "2026-01-01", "2026-01-01 00:00", "2026-01-01T01:00+01:00", "2026-01-01T00:00Z"]
    values = [*cells, *([it] for it in cells[:5]), [], {}, {"a": 0.1}, {"a": cells[1]}, {"b": 0.1}, {"a": 0.1, "b": 1}]
    values += [table(x=[1]), table(x=["1.0"], y=[2]), table(y=[2]), table(x=[2]), table()]
    for a, b in product(values, repeat=2):
        assert same_value(seal(a, "salt"), b) == same_value(b, seal(a, "salt")) == same_value(a, b), (a, b)


def test_a_column_that_is_named_for_the_person_goes_too(room):
    room.run(row := {"id": "A", "amount": 1, NAME: 1}).approve()
    room.folder.load().forget(containing=NAME, yes=True)
    assert on_disk(room.folder, NAME) == [] and again(room, row).status == "completed" and len(room.sent) == 1


def test_an_item_never_goes_before_its_parent(folder, server, monkeypatch):
    inbox, project, now = Inbox(folder, server), folder.load(), time.time
    run = project.pipeline("morning").run({"emails": inbox.emails("AB")}, live=True, key="day")
    first, second = run.children.frame["run_id"]
    project.open(first).skip("Quarrington rang.")
    monkeypatch.setattr(time, "time", lambda: now() + 100)
    project.open(second).approve()
    assert list(project.prune("50s", yes=True).spared) == [first] and len(project.open(run.id).children.frame) == 2
    assert set(project.forget(containing="Quarrington", yes=True).runs) == {run.id, first}
    assert "completed" in repr(folder.load().open(second))


def test_an_erased_run_cannot_be_forked_back_onto_the_disk(room):
    run = room.run(ROW).approve()
    room.folder.load().forget(key="k", yes=True)
    with pytest.raises(na.Error, match="no longer in the state store"):
        run.fork("draft")
    assert on_disk(room.folder, NAME) == []


def test_two_seals_match_only_if_they_are_the_same():
    assert not same_value(seal("a", "salt"), seal("b", "salt"))
    assert same_value(seal("a", "salt"), seal("a", "salt"))
