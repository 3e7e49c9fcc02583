import re

import pytest
from support.answers import says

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
    assert output.startswith("[update] mail _contract: step lookup was added\n[update] mail default: route")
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
