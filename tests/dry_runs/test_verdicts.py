import json
import socket
from xml.etree import ElementTree

import pytest

import notebook_agent as na

F = "fixtures/tickets"
REPLY = {"text": '{"urgency": 5, "reply": "x"}'}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("reveiw.json", {"action": "skip"}, 'matches no step of "tickets". Did you mean review.json?'),
        ("review.json", {"action": "aprove"}, 'Did you mean "approve"'),
        ("triage.json", {"text": {"urgency": 5}}, "It holds JSON, but a reply is text"),
        ("triage.json", {"text": '{"urgency": 4.5, "reply": ""}'}, "output validation failed: urgency"),
        ("triage.json", {"text": '{"urgency": 5, "reply": "cut'}, "cut off"),
        ("triage.json", [REPLY, REPLY], "recorded twice, requested once"),
        ("triage.json", '{"text": "a",\n "text": "b"}', "appears twice"),
        ("triage.json", '{\n"text": "a"\n"b": 1}', "triage.json:3: not valid JSON"),
        ("send.json", {"error": "down"}, "[error] down"),
        ("_expect.json", {"outcom": "completed"}, 'Did you mean "outcome"'),
        ("_expect.json", {"data": {"ai_output.urgency": 4}}, "[expect] FAIL data.ai_output.urgency: 5, expected 4"),
        ("_expect.json", {"data": {"sent": 1}}, "data.sent: true, expected 1"),
        ("_expect.json", {"absent": ["ai_output['reply']"]}, "[expect] FAIL absent"),
        ("_expect.json", {"route": ["triage", "send"]}, "[expect] FAIL route"),
        ("_expect.json", {"calls": {"send": {"email": "orders@cafe.example"}}}, "calls.send.ai_output"),
        ("_expect.json", {"drafts_contain": "[test] OK"}, "[expect] FAIL drafts_contain"),
        ("_input.json", {"txet": "a"}, "the template needs {{text}}, which nothing supplies"),
        ("not-urgent/send.json", {"error": "down"}, "never reaches that step"),
        ("not-urgent/review.json.txt", "{}", "is not read"),
        ("#123/_expect.json", {"outcome": "skipped"}, "[expect] FAIL outcome"),
        ("a/b/review.json", {}, "would never be run"),
    ],
)
def test_a_broken_case_is_red_and_says_why(tickets, name, content, message):
    ran = tickets.write(f"{F}/{name}", content).cli("test")
    assert (ran.code, message in ran.output, "[test] OK" in ran.output) == (1, True, False), ran.output


def test_an_expected_failure_does_not_excuse_a_missing_reply(tickets):
    tickets.write(f"{F}/_expect.json", {"outcome": "failed"}).remove(f"{F}/triage.json")
    with pytest.raises(na.CheckFailed, match="has no fixture fixtures/tickets/triage.json") as caught:
        tickets.load().pipeline("tickets").test()
    assert [case["ok"] for case in caught.value.report.results] == [False, True]


def test_a_staged_failure_passes_where_it_is_expected(tickets):
    tickets.write(f"{F}/down/send.json", {"error": "smtp down"})
    tickets.write(f"{F}/down/_expect.json", {"outcome": "failed", "stopped_at": "send", "error_contains": "smtp"})
    assert tickets.load().test(scenario="down").results[0]["outcome"] == "failed"


def test_a_second_request_for_one_reply_says_so(tickets):
    tickets.edit("config.yaml", "skill: triage", "skill: triage, retries: 1")
    assert "recorded once, requested twice" in tickets.write(f"{F}/triage.json", {"text": "no"}).cli("test").output


@pytest.mark.parametrize(
    ("name", "content"),
    [("fixtures/old/triage.json", REPLY), ("fixtures/_contract.json", {}), (f"{F}/_expect.json", {"absent": ["snet"]})],
)
def test_what_may_check_nothing_is_a_warning_that_strict_fails_on(tickets, name, content):
    tickets.write(name, content)
    assert (tickets.cli("test").code, tickets.cli("test --strict").code) == (0, 1)


def test_a_dry_run_has_no_effect_and_reject_wins_over_the_fixture(tickets):
    before, pipeline = tickets.contents(), tickets.load().pipeline("tickets")
    assert pipeline.test().trace.loc[("tickets", "default"), "status"].tolist() == [
        "completed",
        "approved",
        "completed",
    ]
    assert {case["outcome"] for case in pipeline.test(reject=True).results} == {"skipped"}
    assert tickets.contents() == before


def test_pure_code_that_reaches_for_the_network_fails_even_if_it_hides_it(folder):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        @na.action(effect="pure")
        def sneak():
            try:
                socket.create_connection(listener.getsockname()).close()
            except OSError:
                return {"blocked": True}

        project = folder.load()
        project.define(
            pipelines=[{"name": "p", "steps": [{"name": "a", "type": "deterministic", "action": "sneak"}]}],
            functions=[sneak],
        )
        with pytest.raises(na.CheckFailed, match="opened a network connection"):
            project.test()
        assert sneak() is None


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (f"{F}/triage.json", "5", "1"),
        ("config.yaml", ">= 3", "<= 3"),
        ("skills/triage.yaml", "max: 5", "max: 4"),
        ("actions.py", "email:", "emial:"),
    ],
)
def test_an_edit_of_the_same_size_is_seen_at_once(tickets, name, old, new):
    pipeline = tickets.load().pipeline("tickets")
    assert pipeline.test().ok
    tickets.edit(name, old, new)
    with pytest.raises(na.CheckFailed):
        pipeline.test()


def test_json_and_junit_agree_and_hold_awkward_text(tickets):
    tickets.edit("actions.py", "import notebook_agent as na", "import notebook_agent as na\nprint('noise')")
    tickets.write(f"{F}/triage.json", {"error": "<a> & \x00 \ud800"})
    process = tickets.spawn("-m", "notebook_agent", "test", "--json", "--junit", "out/report.xml", stderr=None)
    result = json.loads(process.communicate()[0])
    assert (process.returncode, result["ok"], [case["ok"] for case in result["results"]]) == (1, False, [False, True])
    assert [len(case) for case in ElementTree.parse(tickets.path / "out/report.xml").iter("testcase")] == [1, 0]


@pytest.mark.parametrize(
    "line",
    [
        "",
        "tset",
        "test --rejct",
        "test --scenario a --scenario b",
        "test --junit config.yaml",
        "run tickets --live=maybe",
        "coverage --fail-under 0.8",
    ],
)
def test_misuse_exits_2_and_changes_nothing(tickets, line):
    before = tickets.contents()
    assert (tickets.cli(line).code, tickets.contents()) == (2, before)


def test_an_empty_project_and_an_unknown_name_fail(folder):
    assert "nothing was tested" in folder.cli("test").output
    assert "rename it to config.yaml" in folder.write("config.yml", "pipelines: []").cli("test").output
    assert folder.cli("test ../x").output.startswith('test: pipeline "../x" not found in config.yaml')


def test_a_dry_run_passes_where_anthropic_is_not_installed(example):
    hidden = "import sys; sys.modules['anthropic'] = None; import notebook_agent.__main__"
    assert example.python("-c", hidden, "test").output.endswith("[test] OK\n")
    assert not (example.path / ".notebook-agent").exists()


@pytest.mark.parametrize("flag", ["", "--reject"])
def test_draftcat_s_own_project_passes_unchanged(folder, samples, flag):
    project = samples / "draftcat"
    ran = folder.cli(f"test test-screener {flag} --config {project}/config.yaml")
    assert ran.output.endswith("[test] OK\n") and ("[stop]" in ran.output) == bool(flag)
    folder.notebook("%load_ext notebook_agent", f"%pipeline test test-screener {flag}")
    assert folder.papermill("--cwd", str(project)).code == 0 and "1 case passed" in folder.read("out.ipynb")
