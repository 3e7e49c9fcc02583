"""Which list a record is in, what a search finds, and what the inbox keeps of a record that is erased."""

import socket
import time
from contextlib import suppress

import pytest
from starlette.applications import Starlette
from support.model_server import says
from support.morning import Inbox
from support.post_room import approve

import notebook_agent as na
from notebook_agent.api.internals import context_of
from notebook_agent.ui.cards.shown_values import Layout
from notebook_agent.ui.http.inbox import lists, record, screens
from notebook_agent.ui.http.inbox.desk import Desk
from notebook_agent.ui.http.inbox.standing import without_commands
from notebook_agent.ui.http.server import Server


def desk(folder, who="ann"):
    return Desk(context_of(folder.load()), who)


def rows(folder, words="", who="ann"):
    return {page.name: page.rows for page in lists.show(desk(folder, who), lists.ListQuery(None, "", words, 0)).pages}


def listed(folder, words="", who="ann"):
    found = rows(folder, words, who).items()
    said = {
        name: [(it.key, it.status.text, *(write.text for write in it.writes)) for it in some] for name, some in found
    }
    return {name: some for name, some in said.items() if some}


def history(folder, reference):
    return [[it.text for it in run.happenings] for run in record.page(desk(folder), reference, Layout()).runs]


def test_what_a_person_can_decide_comes_first(room):
    room.config("review, type: approval", "review, type: approval, approvers: [ann, bob], quorum: 2")
    first, _ = room.run(key="first"), room.run(key="second")
    assert [row[0] for row in listed(room.folder)["waiting"]] == ["first", "second"]
    desk(room.folder).decide(first.pending.id, "approve", "", None)
    assert [row[:2] for row in listed(room.folder)["waiting"]] == [
        ("second", "waits for you (0 of 2)"),
        ("first", "waits for bob (1 of 2)"),
    ]
    assert [row[0] for row in listed(room.folder, who="bob")["waiting"]] == ["first", "second"]


def test_a_record_is_one_row_and_one_page_whatever_its_runs(room):
    sent = approve(room.run())
    again = room.run({"id": "A", "amount": 99})
    assert listed(room.folder) == {"waiting": [("k", "waits for you", "send done in another run")]}
    again.skip(request=(request := again.pending.id))
    assert listed(room.folder) == {"done": [("k", "skipped", "send done in another run")]}
    assert history(room.folder, sent.id) == history(room.folder, request)
    assert history(room.folder, sent.id)[1][-1] == "send done"


def test_an_expiry_needs_attention_whether_or_not_it_is_stored_and_a_skip_does_not(room, monkeypatch):
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    seen, _, skipped = (room.run({"id": "A", "amount": {"action": "expire"}}, key=key) for key in "abc")
    skipped.skip(request=skipped.pending.id)
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3601)
    assert seen.status == "skipped"
    assert listed(room.folder) == {
        "attention": [("a", "expired", "nothing sent"), ("b", "expired", "nothing sent")],
        "done": [("c", "skipped", "nothing sent")],
    }


def test_an_approval_that_only_a_notebook_can_carry_out_needs_attention_until_it_has(room):
    project = room.folder.load()
    steps = [{"name": "ask", "type": "approval"}, {"name": "send", "type": "deterministic", "action": "send"}]
    project.define(pipelines=[{"name": "cell", "steps": steps}])
    run = project.pipeline("cell").run({"id": "A", "amount": 1, "ai_output": {"reply": "Hi"}}, live=True, key="k")
    desk(room.folder).decide(run.pending.id, "approve", "", None)
    assert listed(room.folder) == {"attention": [("k", "approved, not carried out", "nothing sent")]}
    run.resume()
    assert listed(room.folder) == {"done": [("k", "completed", "send done")]}


def test_a_rewrite_that_failed_is_not_told_as_a_decision(room):
    run = room.run()
    room.server.otherwise = lambda _: says("not JSON")
    with pytest.raises(na.Error):
        desk(room.folder).decide(run.pending.id, "adjust", "Shorter.", None)
    assert [(row.status.text, row.answer) for row in rows(room.folder)["waiting"]] == [("waits for you", "")]
    told = "\n".join(history(room.folder, run.id)[0])
    assert "ann asked for a rewrite: Shorter." in told and "that decision was not taken" in told
    assert "adjusted" not in told


def test_a_reviewer_who_opens_an_expired_request_is_given_no_command(room, monkeypatch):
    room.config("pipelines:\n", "timeouts: {operator_approval: 1h}\npipelines:\n")
    request = room.run().pending.id
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 1e8)
    for opening in (lambda it: screens.card(it, request), lambda it: it.file(request, 0)):
        with pytest.raises(na.DecisionError, match="because it expired, so nothing was done.$"):
            opening(desk(room.folder))


def test_a_chat_is_listed_by_its_proposals_and_a_pipeline_that_neither_asks_nor_writes_is_not(room):
    room.folder.load().pipeline("draft").run({"id": "private"}, live=True)
    room.chat().send("Hello")
    for order in ("A1", "B2", "C3"):
        room.calls(("refund", {"order": order}))
        (proposal,) = room.chat().send("Refund").proposals
        if order == "B2":
            room.folder.write("down", "")
        if order != "C3":
            with suppress(na.RunFailed):
                desk(room.folder).decide(proposal.id, "approve", "", None)
    assert listed(room.folder) == {
        "waiting": [("", "waits for you", "nothing sent")],
        "attention": [("", "failed", "refund failed")],
        "done": [("", "decided", "refund done")],
    }
    (row,) = rows(room.folder, "a1")["done"]
    assert row.title == "refund: A1"
    assert history(room.folder, row.run_id) == [
        ["Started", "The agent proposed refund", "The proposal was approved by ann (via inbox)", "refund done"]
    ]


def test_items_are_records_and_their_parent_waits_behind_them(folder, server):
    run = Inbox(folder, server).morning("AB")
    assert [row[1] for row in listed(folder)["waiting"]] == ["waits for you", "waits for you", "waits for its items"]
    items = record.page(desk(folder), run.id, Layout()).items
    assert [(key, record.page(desk(folder), item, Layout()).parent) for key, item in items] == [
        ("A", run.id),
        ("B", run.id),
    ]


def test_a_search_finds_values_however_they_are_stored_and_no_names_of_fields(room):
    long = " ".join(f"Sentence {n} is about tea." for n in range(80))
    room.run({"id": "Seán O\u2019Brien", "amount": 4711, "text": f"{long} Ask for Анна. {long}"}, key="one")
    room.server.script = [says({"reply": "Dear 山田, 100% of it"})]
    room.run({"id": 'say "hi" a\\b', "amount": 1, "scan": na.File(b"x", name="receipt.txt")}, key="two")

    def keys(words):
        return [row.key for row in rows(room.folder, words)["waiting"]]

    for words in ("SEÁN", "o'brien", "4711", "анна", "анна brien", "ONE"):
        assert keys(words) == ["one"], words
    for words in ("山田", "100%", '"hi"', "a\\b", "receipt"):
        assert keys(words) == ["two"], words
    for words in ("amount", "_", "1%1", "анна 山田", "\x1f\x00", "\ud800"):
        assert keys(words) == [], words


def test_a_title_is_the_setting_or_a_used_column_and_changing_it_strands_no_run(room):
    run = room.run({"id": "Ada", "amount": 1, "headers": "Received: from a host with a very long name"})
    assert rows(room.folder)["waiting"][0].title == "Ada"
    room.config("  - name: mail\n", '  - name: mail\n    title: "{{id}}: {{ai_output.reply}}"\n')
    room.code("import json", "import json(")
    assert rows(room.folder)["waiting"][0].title == "Ada: Sorry."
    room.code("import json(", "import json")
    assert approve(run).status == "completed"
    room.config("{{id}}:", "{{#id}}:")
    with pytest.raises(na.ProjectError, match=r"config.yaml:\d+.*title"):
        room.folder.load().pipeline("mail")


@pytest.mark.parametrize("command", ["forget --key Okafor --yes", "prune --older-than 1ms --yes"])
def test_nothing_of_an_erased_record_is_served_from_memory(room, serve, command):
    room.map([{"id": name, "amount": 1} for name in ("Okafor", "Other")], concurrency=1)
    inbox = serve(room.folder)
    request = inbox.requests()[0]["id"]
    opened = [inbox.call("POST", "/inbox/screens", json=it) for it in ({"request": request}, {"queue": "mail"})]
    paths = ["lists", "lists?search=okafor", f"records/{request}", *(f"screens/{it.json()['screen']}" for it in opened)]
    inbox.decide(request)
    assert all("Okafor" in inbox.call("GET", f"/inbox/{path}").text for path in paths)
    assert room.folder.cli(command).code == 0
    assert not any("Okafor" in inbox.call("GET", f"/inbox/{path}").text for path in paths)


def test_a_message_loses_only_its_commands():
    assert (
        without_commands("It expired. Ask it again with `reopen 12`.") == "It expired. Ask whoever runs this pipeline."
    )
    assert without_commands("amount is too large.\nRead it first.") == "amount is too large.\nRead it first."


def test_an_answer_is_not_held_back_until_its_headers_are_acknowledged():
    with Server(Starlette(), 0)._socket as listening, socket.create_connection(listening.getsockname()):
        with listening.accept()[0] as accepted:
            assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
