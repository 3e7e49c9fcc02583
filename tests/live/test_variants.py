"""`using` and `--model`."""

import pandas as pd
import pytest
from support.model_server import prompt_of, system_of
from support.post_room import GATE, ROW, approve

import notebook_agent as na

SECOND_STEP = "      - {name: polish, type: ai, skill: draft}\n"


def test_a_variant_changes_the_request_and_leaves_the_pipeline_alone(room, server):
    mail = room.folder.load().pipeline("mail")
    variant = mail.using(model="other", effort="low", prompt="{{tone}} {{id}}", system="Be brief.")
    variant.using(vars={"tone": "Kindly"}).run(ROW, live=True)
    mail.run(ROW, live=True)
    sent = [(r["model"], r["output_config"].get("effort"), system_of(r), prompt_of(r)) for r in server.requests]
    assert sent == [("other", "low", "Be brief.", "Kindly A"), ("claude-sonnet-5-5", None, "", "Answer A")]
    assert variant.name == "mail" and "Using model other, effort low" in repr(variant)


def test_a_run_keeps_its_variant_in_another_project_and_in_a_fork(room, server):
    run = room.folder.load().pipeline("mail").using(model="other").run(ROW, live=True)
    again = room.folder.load().open(run.id).adjust("Shorter")
    again.fork("draft").resume()
    assert [request["model"] for request in server.requests] == ["other"] * 3
    assert approve(again).status == "completed"


def test_a_variant_is_a_new_run_of_the_same_record(room, server):
    mail = room.folder.load().pipeline("mail")
    first = approve(mail.run(ROW, live=True, key="k"))
    second = approve(mail.using(effort="low").run(ROW, live=True, key="k"))
    assert (first.id != second.id, second.status, len(room.sent)) == (True, "completed", 1)
    assert mail.using(effort="low").run(ROW, live=True, key="k").id == second.id


def test_each_variant_of_a_map_has_its_own_replies(room, server):
    draft, table = room.folder.load().skill("draft"), pd.DataFrame([ROW])
    for variant in (draft, draft.using(effort="low"), draft.using(model="other"), draft.using(effort="low"), draft):
        variant.map(table, live=True)
    assert len(server.requests) == 3


def test_with_several_model_steps_one_must_be_named_but_the_flag_changes_all(room, server):
    room.config(GATE, SECOND_STEP + GATE)
    mail = room.folder.load().pipeline("mail")
    with pytest.raises(na.UsageError, match="step=: draft, polish"):
        mail.using(model="other")
    mail.using(model="other", step="polish").run(ROW, live=True)
    room.folder.write("row.json", ROW).cli("run mail --live --data row.json --model flagged")
    assert [request["model"] for request in server.requests] == ["claude-sonnet-5-5", "other", "flagged", "flagged"]


def test_a_chat_keeps_its_variant(room, server):
    chat = room.folder.load().agent("desk").using(model="other", system="Be brief.").chat(live=True)
    chat.send("Hello")
    room.folder.load().open(chat.id).send("Again")
    assert [(request["model"], system_of(request)) for request in server.requests] == [("other", "Be brief.")] * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"effort": "lwo"}, 'Did you mean "low"'),
        ({"model": ""}, "model must be text"),
        ({"prompt": "{{#open}}"}, "never closed"),
        ({"vars": [1]}, "must map names"),
        ({"step": "send"}, 'no model step "send"'),
    ],
)
def test_a_mistake_shows_at_once(room, change, message):
    with pytest.raises(na.UsageError, match=message):
        room.folder.load().pipeline("mail").using(**change)


def test_a_variant_cannot_pass_a_test_that_would_ignore_it(room):
    approve(room.run()).save()
    with pytest.raises(na.UsageError, match="says nothing about a variant"):
        room.folder.load().pipeline("mail").using(prompt="Other").test()


def test_offline_a_variant_says_that_it_makes_no_difference(room, capsys):
    approve(room.run()).save()
    room.folder.load().pipeline("mail").using(model="other").run(ROW)
    assert "recorded replies answer" in capsys.readouterr().err
