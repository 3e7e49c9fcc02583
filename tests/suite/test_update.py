import re

import pandas as pd
import pytest
from support.answers import prompt_of, says

import notebook_agent as na

C, S = "config.yaml", "skills/answer.yaml"
REVIEW = "      - {name: review"
GATE = REVIEW + ', type: approval, draft: "To {{email}}: {{ai_output.reply}}"}\n'
NEW_STEP = (C, REVIEW, "      - {name: lookup, type: deterministic, action: measure}\n" + REVIEW)
NEW_HELPER = ("actions.py", '" ".join', '"_".join')


@pytest.mark.parametrize(
    ("edit", "said", "command"),
    [
        (NEW_STEP, "201 cases: step lookup is not in the expected route", "test mail --update"),
        (NEW_HELPER, "201 cases: data.tidy_text differs", "test mail --update"),
        ((C, "name: send,", "name: deliver,"), "step send was removed", "rename mail send deliver"),
        ((S, "  reply:", "  language: {type: string}\n  reply:"), "language", "record mail --live --overwrite"),
    ],
    ids=["add a step", "change a helper", "rename a step", "add a field"],
)
def test_200_rows_fail_briefly_and_one_command_mends_them(rows, server, edit, said, command):
    server.otherwise = lambda _: says('{"score": 4, "reply": "Hello", "language": "en"}')
    rows.edit(*edit)
    code, output = rows.cli("test")
    assert code == 1 and said in output and len(output.splitlines()) <= 40
    with pytest.raises(na.CheckFailed) as failed:
        rows.load().test()
    assert len(str(failed.value).splitlines()) <= 40 and said.split(": ")[-1] in failed.value.report._repr_html_()
    assert len(rows.cli("test -v").output.splitlines()) > 2000
    assert re.findall("run: notebook-agent (.*)", output) == [command]
    code, output = rows.cli(command)
    assert code == 0 and len(output.splitlines()) <= 40
    assert rows.cli("test --strict").code == 0
    assert len(rows.outbox()) == 200


def test_it_sums_up_first_and_a_second_update_writes_nothing(mail):
    mail.edit(*NEW_STEP)
    output = mail.cli("test --update").output
    assert "expected:\n  mail _contract: step lookup was added\n  mail default: route" in output.partition("[test]")[0]
    assert mail.json("fixtures/mail/_expect.json")["data"]["length"] == 12
    before = mail.contents()
    assert mail.cli("test --update").output.startswith("[update] No expectation changes.")
    assert mail.contents() == before


def test_an_expectation_that_a_person_wrote_keeps_its_shape(mail):
    expect = {"_comment": "Why", "data": {"tidy_text": "Is it late?", "ai_output.score": 4}, "absent": ["length", "x"]}
    mail.write("fixtures/mail/short/_expect.json", expect)
    mail.edit(*NEW_STEP), mail.edit(*NEW_HELPER)
    assert mail.load().pipeline("mail").test(update=True).ok
    assert mail.json("fixtures/mail/short/_expect.json") == {
        "_comment": "Why",
        "data": {"tidy_text": "Is_it_late?", "ai_output.score": 4, "length": 12},
        "absent": ["x"],
    }


def test_a_pure_steps_fixture_is_rewritten_for_each_case_that_differs(mail):
    mail.write("fixtures/mail/clean.json", {"tidy_text": "Is it late?", "share": 0.6})
    mail.write("fixtures/mail/same/review.json", {"action": "skip"})
    mail.write("fixtures/mail/other/_input.json", {"id": "b", "email": "e", "text": "Is it   late?"})
    mail.edit("actions.py", '" ".join(text.split())', "text.upper()")
    assert "test mail --update" in mail.cli("test").output
    assert mail.cli("test --update --strict").code == 0
    assert mail.json("fixtures/mail/other/clean.json")["data"]["tidy_text"] == "IS IT   LATE?"
    assert not (mail.path / "fixtures/mail/same/clean.json").exists()


def test_the_fixtures_of_a_removed_step_go_and_a_misspelt_one_stays(mail):
    mail.edit(C, GATE, "")
    mail.write("fixtures/mail/typo/darft.json", {"text": "Hi"})
    before = mail.contents()
    assert "darft.json matches no step" in mail.cli("test --update").output and mail.contents() == before
    mail.remove("fixtures/mail/typo/darft.json")
    assert "the fixture of review is removed" in mail.cli("test --update").output
    assert not (mail.path / "fixtures/mail/review.json").exists() and mail.cli("test").code == 0


def test_a_passing_case_becomes_an_expected_failure_only_when_asked(mail):
    mail.edit("actions.py", '" ".join', "None.join")
    before = mail.contents()
    code, output = mail.cli("test --update")
    assert code == 1 and "--accept-failures" in output and mail.contents() == before
    assert mail.cli("test --update --accept-failures").code == 0
    assert mail.json("fixtures/mail/_expect.json")["outcome"] == "failed"
    mail.edit("actions.py", "None.join", '" ".join')
    assert mail.cli("test --update").code == 0
    assert mail.json("fixtures/mail/_expect.json").keys() == {"outcome", "route", "calls", "data"}


def test_an_expected_failure_does_not_become_another_one_unasked(mail):
    mail.write("fixtures/mail/down/send.json", {"error": "no mail server"})
    mail.write("fixtures/mail/down/_expect.json", {"error_contains": "no mail server"})
    mail.edit("actions.py", '" ".join', "None.join")
    assert mail.cli("test mail --scenario down --update").code == 1


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ((C, "name: send,", "name: deliver,"), "rename mail send deliver"),
        ((C, REVIEW, "      - {name: check, type: ai, prompt: Check}\n" + REVIEW), "record mail --live --overwrite"),
        (("fixtures/mail/draft.json", "{", "["), "draft.json"),
    ],
)
def test_what_a_replay_cannot_mend_is_refused(mail, edit, said):
    mail.edit(*edit)
    before = mail.contents()
    code, output = mail.cli("test --update --accept-failures")
    assert code == 1 and said in output and mail.contents() == before


def test_ci_cannot_update(mail, monkeypatch):
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    mail.edit(*NEW_STEP)
    before = mail.contents()
    assert mail.cli("test --update").code == 1 and mail.contents() == before


@pytest.mark.parametrize("flags", ["--accept-failures", "--update --reject"])
def test_flags_that_would_do_nothing_are_refused(mail, flags):
    assert mail.cli(f"test {flags}").code == 2


def test_a_write_that_is_renamed_with_its_action_is_taken_for_a_rename(mail):
    mail.edit(C, "name: send, type: deterministic, action: send", "name: post, type: deterministic, action: post")
    mail.edit("actions.py", "def send", "def post")
    assert "rename mail send post" in mail.cli("test").output
    assert mail.cli("test --update").code == 1


def test_only_pin_lets_a_write_forget_its_former_name(mail):
    assert mail.cli("rename mail send post").code == 0
    mail.write(C, re.sub(r", was: \[send\]|was: \[send\], ", "", mail.read(C)))
    code, output = mail.cli("test")
    assert code == 1 and "Keep `was: [send]`" in output and "notebook-agent pin" not in output
    assert mail.cli("test --update").code == 1
    with pytest.raises(na.ProjectError, match="could repeat"):
        mail.load().pipeline("mail").run().approve().save(overwrite=True)
    assert "could repeat" in mail.cli("pin").output and mail.cli("test").code == 0


def test_a_check_on_what_no_longer_happens_becomes_a_check_that_it_does_not(mail):
    mail.write("fixtures/mail/mine/_expect.json", {"drafts_contain": "Hello", "data": {"approved": True}})
    mail.edit(C, GATE, "")
    assert mail.cli("test --update").code == 0
    expect = mail.json("fixtures/mail/mine/_expect.json")
    assert (expect["route"], expect["absent"]) == (["clean", "draft", "send"], ["approved"])


def test_updating_one_scenario_leaves_the_others_able_to_follow(mail):
    mail.write("fixtures/mail/no/review.json", {"action": "skip"}).write(
        "fixtures/mail/no/_expect.json", {"outcome": "skipped"}
    )
    mail.edit(C, GATE, "")
    mail.cli("test mail --scenario no --update")
    assert mail.cli("test --update --strict").code == 0


def test_a_stand_in_that_is_another_rows_value_finds_no_recording(mail, server):
    server.otherwise = lambda request: says(f"Read: {prompt_of(request).startswith('41')}")
    project = mail.load()
    project.define(skills=[{"name": "age", "prompt": "{{age}}"}])
    project.skill("age").map(pd.DataFrame({"age": [41, 35]}), live=True).save("rows", redact=["age"])
    frame = project.skill("age").map(pd.DataFrame({"age": [35, 15]})).frame
    assert frame["status"].tolist() == ["completed", "failed"] and frame["ai_output"][0] == "Read: False"


def test_the_values_of_rows_that_are_not_saved_are_redacted_too(mail, server):
    server.otherwise = lambda _: says('{"score": 1, "reply": "Hello"}')
    table = pd.DataFrame({"id": [1, 2], "email": ["a@b.example", "zelda@c.example"], "text": "cc zelda@c.example"})
    batch = mail.load().pipeline("mail").map(table, live=True, key="id")
    batch.decide(batch.pending.assign(decision="approve")).save("one", rows=[0], redact=["email"])
    assert "zelda" not in mail.read("fixtures/mail/one.jsonl")


def test_record_is_not_advised_for_a_case_that_it_leaves_alone(mail):
    mail.write("fixtures/mail/review.json", {"action": "approve", "edit": {"reply": "Hello"}})
    mail.edit(S, "  reply:", "  language: {type: string}\n  reply:")
    output = mail.cli("test").output
    assert "stages an edit" in output and "is intended, run" not in output
