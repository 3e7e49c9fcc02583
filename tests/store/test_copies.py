"""Every stored copy goes with its record, and nobody else's goes with it."""

import json
import re
import time
from email.message import EmailMessage

import pandas as pd
import pytest
from support.documents import image, pdf
from support.model_server import says
from support.post_room import approve

import notebook_agent as na
from notebook_agent.base.values import digest
from notebook_agent.store import kept_files, staged, sweeping
from notebook_agent.store.erasing import erasing
from notebook_agent.store.erasing.searching import Search

ANN, BOB = ({"id": name, "amount": 1, "email": f"{name.lower()}@example.com"} for name in ("Ann", "Bob"))
STORE = ".notebook-agent/state.db"
FILING = """pipelines:
  - {name: file, steps: [{name: each, type: each, over: notes, skill: draft}]}
"""


@pytest.fixture
def project(room):
    room.config("pipelines:\n", FILING)
    room.config("action: send}", 'action: send, once: "{{email}}"}')
    room.server.otherwise = lambda request: says({"reply": "Dear " + re.search(r"Answer (\w+)", str(request))[1]})
    return room.folder.load()


def test_the_preview_names_each_record_and_each_near_match(room, project):
    ann = room.run(ANN | {"email": "Ann@example.com"}, "T-1").approve()
    joann = room.run(BOB | {"email": "joann@example.com"}, "T-2").approve()
    assert room.folder.cli("forget --containing ann@example.com").output.splitlines()[:4] == [
        "Would erase 1 run: 1 of mail.",
        f'  {ann.id}  mail, key "T-1": "Ann@example.com"',
        "Passed over 1 near match. If one is the same customer, forget that too:",
        f'  {joann.id}  mail, key "T-2": "joann@example.com"',
    ]
    assert project.forget(key="t-2").passed_over == {joann.id: "T-2"}
    done = project.forget(containing="ann@example.com", yes=True)
    assert (done.runs, done.passed_over) == ([ann.id], {joann.id: "joann@example.com"})
    assert STORE in room.folder.holding("Dear Bob") and room.folder.holding("Dear Ann") == ["sent.jsonl"]


@pytest.mark.parametrize(
    ("parent", "first_note", "other_item_stays"),
    [
        ({"customer": {"email": ANN["email"]}}, ANN, False),
        ({"letter": f"I am ill.\n{ANN['email']}"}, {"id": "asthma"}, False),
        ({}, ANN, True),
        ({"digest": f"{ANN['email']} wrote.\nSo did Bob."}, ANN, True),
        ({"spam": [ANN]}, {"id": "Cyd"}, True),
    ],
    ids=["her own run", "her own letter", "a day's list", "a day's digest", "another list"],
)
def test_a_parent_takes_its_items_only_if_it_is_the_customers(room, project, parent, first_note, other_item_stays):
    project.pipeline("file").run(parent | {"notes": [first_note, {"id": "gout"}]}, live=True)
    assert ("Would keep" in repr(project.forget(containing=ANN["email"]))) == other_item_stays
    project.forget(containing=ANN["email"], yes=True)
    assert (room.folder.holding(ANN["email"]), bool(room.folder.holding("Dear gout"))) == ([], other_item_stays)


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("by", [{"key": "Ann"}, {"containing": ANN["email"]}], ids=["key", "address"])
def test_scorecards_are_erased_or_listed(room, project, by, key):
    rows = pd.DataFrame([ANN, BOB]).assign(reply="Hello")
    na.evaluate(project.skill("draft"), rows, truth="reply", key=key, live=True).save("draft", at_least={})
    room.folder.cli("eval --live")
    assert project.forget(containing="cyd@example.com", yes=True).fixtures == []
    assert ".notebook-agent/scorecards/draft.json" in room.folder.holding("Dear Ann")
    listed = project.forget(**by, yes=True).fixtures
    assert listed == ["evals/draft/rows.jsonl", "evals/draft/scorecard.json"]
    assert not (room.folder.path / ".notebook-agent/scorecards/draft.json").exists()


def test_a_scorecard_is_found_by_its_rows_key_once_the_row_has_been_taken_out(room, project):
    rows = pd.DataFrame([ANN, BOB]).assign(reply="Hello")
    na.evaluate(project.skill("draft"), rows, truth="reply", key="id", live=True).save("draft", at_least={})
    room.folder.write("evals/draft/rows.jsonl", BOB)
    assert project.forget(containing=ANN["email"], yes=True).fixtures == room.folder.holding("Dear Ann") != []


def test_a_cases_replies_and_files_are_listed_with_its_input(room, project):
    room.run(ANN | {"scan": na.File(b"A passport.", name="scan.txt")}).approve().save()
    listed = project.forget(containing=ANN["email"], yes=True).fixtures
    assert {*room.folder.holding("Dear Ann"), *room.folder.holding("A passport.")} < {*listed, "sent.jsonl"}


def test_a_deferred_reply_that_comes_later_is_not_stored(room, project):
    batch = project.skill("draft").map([{"id": "Probe"}, ANN, BOB], live=True, key="id", deferred=True, concurrency=1)
    project.open(batch.frame["run_id"][1]).skip()
    project.forget(key="Ann", yes=True)
    room.server.batches.end()
    project.open(batch.frame["run_id"][2]).resume()
    assert room.folder.holding("Dear Bob") and not room.folder.holding("Dear Ann")


def test_a_trial_goes_by_its_key(room, project):
    project.pipeline("mail").run(ANN, live=True, key="T-1", trial=True)
    project.pipeline("mail").map([ANN | {"n": "T-1"}], live=True, key="n", trial=True)
    assert len(project.forget(key="T-1", yes=True).runs) == 2 and room.folder.holding("Dear Ann") == []


def test_a_staged_edit_goes_and_cannot_come_back(room, project):
    ann, bob = room.run(ANN, "T-1").approve(), room.run(BOB, "T-2")
    database, edit = bob._session.context.database, {"request": "r", "text": f"Ask\n{ANN['email']}"}
    staged.write(database, {ann.id: edit, bob.id: edit}, "me")
    assert 'Would erase a staged edit with "ann@example.com".' in repr(project.forget(containing=ANN["email"]))
    project.forget(containing=ANN["email"], yes=True)
    staged.write(database, {ann.id: edit}, "me")
    assert room.folder.holding(ANN["email"]) == [] and bob.approve().status == "completed"


def test_a_once_value_leaves_no_unsalted_hash_and_stays_spent(room, project):
    room.run(ANN, "T-1").approve()
    (hashes,) = room.folder.sql("SELECT claim, args FROM claims")
    assert hashes[0] == digest(["mail", "send", ANN["email"]])
    for _ in range(2):  # A second erasure must not salt it again.
        project.forget(key="T-1", yes=True)
    assert [room.folder.holding(each) for each in hashes] == [[], []]
    assert approve(room.run(ANN, "T-2")).trace["status"].tolist()[-1] == "deduplicated"
    assert "different arguments" in approve(room.run(ANN | {"amount": 2}, "T-3")).error
    room.config("name: send,", "name: post,")
    assert ("was: [send]" in approve(room.run(ANN, "T-4")).error, len(room.sent)) == (True, 1)


@pytest.mark.parametrize("stops_at", [1, 2])
def test_a_second_forget_finishes_one_that_stopped_inside_a_family(room, project, monkeypatch, stops_at):
    project.pipeline("file").run({"email": ANN["email"], "notes": [{"id": "asthma"}, {"id": "gout"}]}, live=True)
    deleted, delete_run = [], sweeping.delete_run

    def delete_or_stop(transaction, run):
        if len(deleted) == stops_at:
            raise KeyboardInterrupt
        deleted.append(delete_run(transaction, run))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(erasing, "_RUNS_AT_ONCE", 1)
        patch.setattr(sweeping, "delete_run", delete_or_stop)
        project.forget(containing=ANN["email"], yes=True)
    project.forget(containing=ANN["email"], yes=True)
    assert room.folder.holding("gout") == []


@pytest.mark.parametrize("erase", [{"key": "T-1"}, {"older_than": "0.001s"}], ids=["forget", "prune"])
def test_a_file_that_a_run_takes_up_during_an_erasure_is_kept(room, monkeypatch, erase):
    project, terms = room.folder.load(), pdf("Our terms")
    room.run(ANN | {"terms": na.File(terms, name="terms.pdf")}, "T-1").approve()
    database = project._context.database
    write, taken = database.write, []
    time.sleep(0.01)  # So that the run is old enough to be pruned.

    def write_and_start_a_run(work, *more):
        result = write(work, *more)
        if not taken and not database.read("SELECT 1 FROM runs UNION ALL SELECT 1 FROM replies"):  # It is swept.
            taken.append(None)
            taken.append(room.run(BOB | {"terms": na.File(terms, name="terms.pdf")}, "T-2").id)
        return result

    monkeypatch.setattr(database, "write", write_and_start_a_run)
    (project.forget if "key" in erase else project.prune)(**erase, yes=True)
    assert taken[1] and [kept_files.read(database, file.name) for file in kept_files.every(database)] == [terms]


def mail_with(body, **kind):
    mail = EmailMessage()
    mail.set_content("See below.")
    mail.add_attachment(body, cte="base64", **kind)
    return mail.as_string()


LETTER = "Dear all,\n" * 9 + "please call Se\u00e1n Lee."
MAILS = {
    "utf-8": mail_with(LETTER),
    "latin-1": mail_with(LETTER, charset="latin-1"),
    "crlf in json": json.dumps({"raw": mail_with(LETTER).replace("\n", "\r\n")}),
    "forwarded": mail_with(mail_with(LETTER)),
    "html": mail_with("<b>Se&aacute;n</b> Lee", subtype="html"),
    "pdf": mail_with(pdf("Se\u00e1n Lee"), maintype="application", subtype="octet-stream"),
}


@pytest.mark.parametrize("kind", MAILS)
def test_the_base64_parts_of_a_mail_are_searched(kind):
    assert Search("Se\u00e1n Lee").in_value(MAILS[kind]) == ("Se\u00e1n Lee", True)
    assert Search("Bob Lee").in_value(MAILS[kind]) is None


@pytest.mark.parametrize("body", ["", "A", "=", "/w=="])
def test_a_broken_base64_part_stops_no_search(body):
    mail = f"Content-Type: text/plain; charset=odd\nContent-Transfer-Encoding: base64\n\n{body}\n--\nAnn Lee"
    assert Search("Bob Lee").in_value(mail) is None


def test_a_customer_who_is_named_only_in_base64_is_erased(room, project):
    mail = MAILS["utf-8"]
    runs = [
        room.run(BOB | {"mail": it}, f"T-{n}").skip().id
        for n, it in enumerate([mail, na.File(mail.encode(), name="a.txt")])
    ]
    assert sorted(project.forget(containing="Se\u00e1n Lee", yes=True).runs) == sorted(runs)


UNREADABLE = {
    "a picture": lambda: na.File(image(), name="card.png"),
    "a scan": lambda: na.File(image(kind="PDF"), name="card.pdf"),
    "a picture in a mail": lambda: mail_with(image(), maintype="image", subtype="png"),
    "a broken PDF in a mail": lambda: mail_with(b"%PDF-1.4\n", maintype="application", subtype="pdf"),
}


@pytest.mark.parametrize("kind", UNREADABLE)
def test_what_cannot_be_searched_is_never_reported_as_clean(room, project, kind):
    room.run(ANN | {"card": UNREADABLE[kind]()}, "T-1").skip()
    room.run(BOB | {"card": na.File(pdf("Our terms"), name="terms.pdf")}, "T-2").skip()
    unknown = room.run({"id": "C", "amount": 1, "email": "c", "card": UNREADABLE[kind]()}, "T-3").skip()
    done = room.folder.cli("forget --containing ann@example.com --yes")
    assert done.code == 1 and "Erased 1 run" in done.output and "Could not search 1 picture" in done.output
    with pytest.raises(na.CheckFailed, match="not all could be searched") as failure:
        project.forget(containing=ANN["email"], yes=True)
    assert list(failure.value.report.passed_over) == [unknown.id]
    assert room.folder.cli("forget --key T-3 --yes").code == 0
    assert room.folder.cli("forget --containing ann@example.com --yes").code == 0


def test_a_picture_in_a_label_or_a_fixture_is_named_too(room, project):
    run = room.run(BOB | {"card": UNREADABLE["a picture"]()}, "T-2")
    run.approve(edit={"reply": "Hello"}).save()
    time.sleep(0.01)
    project.prune("0.001s", yes=True)
    done = room.folder.cli("forget --containing ann@example.com --yes")
    assert done.code == 1 and 'a label of mail, key "T-2": "card.png"' in done.output
    assert "  fixtures/_files/" in done.output


def test_only_a_file_that_has_the_text_is_said_to_have_it(room, project):
    room.run(ANN).approve().save()
    said = re.findall(r"Still in (\S+)\. ", repr(project.forget(containing=ANN["email"])))
    assert said == [path for path in room.folder.holding(ANN["email"]) if path.startswith("fixtures")] != []


def test_a_renamed_pipeline_goes_by_its_new_name(room, project):
    ann = room.run(ANN, "T-1").approve()
    assert room.folder.cli("rename mail post").code == 0
    lines = room.folder.cli("forget --key T-1").output.splitlines()
    assert lines[:2] == ["Would erase 1 run: 1 of post.", f'  {ann.id}  post, key "T-1"']


def test_forget_fails_in_a_checkout_whose_records_are_elsewhere(room, project):
    room.folder.write("notebook-agent-stores.txt", "another\n")
    done = room.folder.cli("forget --key T-1 --yes")
    assert done.code == 1 and "in another store" in done.output


def test_a_file_that_no_case_uses_leaves_the_fixtures(room, project):
    def save(text, scenario=None):
        room.run(ANN | {"scan": na.File(text, name="a.txt")}, f"{text} {scenario}").skip().save(
            scenario, overwrite=True
        )
        return sorted(path.read_bytes() for path in room.folder.path.glob("fixtures/_files/*.txt"))

    rows = pd.DataFrame([ANN, BOB]).assign(reply="Hello", scan=[na.File(b"Scored", name="b.txt")] * 2)
    na.evaluate(project.pipeline("mail"), rows, truth="reply", key="id", live=True).save("mail", at_least={})
    save(b"First")
    assert save(b"Second") == [b"Scored", b"Second"]
    assert save(b"Third", "other") == [b"Scored", b"Second", b"Third"]
    other, elsewhere = room.folder.path / "fixtures/mail/other", room.folder.path / "elsewhere"
    other.symlink_to(other.rename(elsewhere))
    assert room.folder.cli("pin mail").code == 0 and len(save(b"Second!")) == 3
    other.unlink()
    assert "which no case uses" in room.folder.cli("pin mail").output
    assert [path for path in room.folder.holding("Third") if "_files" in path] == []
    assert (room.folder.path / "fixtures/_files/.gitattributes").exists()
