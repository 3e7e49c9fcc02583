import pytest

import notebook_agent as na

GATED = """
@na.tool(confirm=True)
def heat(degrees: int): ...

@heat.gate
def _(degrees):
    return {"degrees": degrees}
"""
CALL = {"type": "tool_use", "id": "c1", "name": "heat", "input": {"degrees": 900}}
TRACE = {
    "message": "Heat",
    "script": [{"blocks": [CALL]}, {"deltas": ["Ok"], "blocks": [{"type": "text", "text": "Ok"}]}],
}


def results(folder, *names):
    with pytest.raises(na.CheckFailed) as failed:
        folder.load().test(*names)
    return {result["case"]: result for result in failed.value.report.results}


@pytest.fixture
def oven(mail):
    mail.write("actions.py", mail.read("actions.py") + GATED)
    mail.edit("config.yaml", "pipelines:", "agents: [{name: oven, tools: [heat]}]\npipelines:")
    return mail.write("fixtures/golden/oven/hot.json", TRACE)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("mail/rows.ndjson", "rows.ndjson is not read"),
        ("mail/_contract.json.txt", "_contract.json.txt is not read"),
        ("mail/_expct.jsn", "_expct.jsn is not read"),
        ("mail/emptied/.gitkeep", "emptied has no fixture"),
        ("mail/emptied/README.md", "emptied has no fixture"),
        ("mail/a/b/c/review.json", "nothing in fixtures/mail/a/b is read"),
        ("rows.ndjson", "fixtures/rows.ndjson matches no pipeline"),
    ],
)
def test_what_nothing_reads_is_a_warning(mail, name, said):
    mail.write(f"fixtures/{name}", "{}")
    code, output = mail.cli("test")
    assert code == 0 and said in output
    assert mail.cli("test --strict").code == 1


def test_notes_and_litter_are_no_warning(mail):
    for name in ("README.md", "notes.txt", ".DS_Store", ".ipynb_checkpoints/draft-checkpoint.json"):
        mail.write(f"fixtures/mail/{name}", "Hello")
    assert mail.cli("test --strict").code == 0


def test_a_scenarios_fixture_that_its_run_never_reaches_is_a_warning(mail):
    mail.write("fixtures/mail/low/draft.json", {"text": '{"score": 1, "reply": "No"}'})
    mail.write("fixtures/mail/low/send.json", {"data": {"sent": True}})
    assert mail.cli("test").code == 0
    assert "fixtures/mail/low/send.json is not read" in mail.cli("test --strict").output


def test_a_gate_that_a_trace_does_not_record_is_a_warning_until_it_is_pinned(oven):
    assert oven.cli("test oven").code == 0
    code, output = oven.cli("test oven --strict")
    assert code == 1 and "does not record what the gate of heat said" in output
    assert oven.cli("pin oven").code == oven.cli("test oven --strict").code == 0


def test_so_is_one_in_an_agent_step(oven):
    oven.write(
        "config.yaml",
        oven.read("config.yaml") + "  - {name: bake, steps: [{name: go, type: agent, agent: oven, prompt: Heat}]}",
    )
    oven.write("fixtures/bake/go.json", TRACE | {"decisions": {"c1": "confirm"}})
    assert "does not record what the gate of heat said" in oven.cli("test bake").output
    assert oven.cli("test bake --update --strict").code == 0


def test_one_broken_file_hides_no_other_case(mail):
    mail.write("fixtures/mail/torn/review.json", "{").write("fixtures/mail/torn/draft.json", {"txet": "Hi"})
    mail.write("fixtures/mail/wrong/_expect.json", {"outcome": "skipped"})
    mail.write("fixtures/mail/rows.jsonl", '{"input": 1\n{"fixtures": {}}\n').write("fixtures/mail/none.jsonl", "\n")
    found = results(mail)
    assert {case for case, result in found.items() if result["ok"]} == {"default", "_contract"}
    assert set(found) == {"default", "_contract", "torn", "wrong", "rows:1", "rows:2", "none"}
    assert len(found["torn"]["errors"]) == 2
    assert mail.cli("test mail --scenario default").code == 0


def test_a_broken_default_fixture_fails_only_the_scenarios_that_inherit_it(mail):
    mail.write("fixtures/mail/own/draft.json", mail.json("fixtures/mail/draft.json"))
    mail.write("fixtures/mail/inherits/review.json", {"action": "skip"}).write("fixtures/mail/draft.json", "{")
    found = results(mail)
    assert found["own"]["ok"] and "draft.json" in found["inherits"]["errors"][0]
    with pytest.raises(na.ProjectError, match="draft.json"):
        mail.load().pipeline("mail").run()


def test_a_broken_contract_fails_beside_the_cases_and_with_a_scenario(mail):
    mail.write("fixtures/mail/_contract.json", "<<<<<<< ours")
    assert {case: result["ok"] for case, result in results(mail).items()} == {"default": True, "_contract": False}
    assert mail.cli("test mail --scenario default").code == 1


def test_every_broken_trace_is_named(oven):
    for n in range(30):
        oven.write(f"fixtures/golden/oven/bad-{n}.json", {"script": n})
    output = oven.cli("test oven").output
    assert all(f"bad-{n}.json" in output for n in range(30)) and "1 of 31 cases passed" in output


def test_an_empty_expectation_is_a_warning(mail):
    mail.write("fixtures/mail/_expect.json", {})
    assert mail.cli("test").code == 0 and "_expect.json checks nothing" in mail.cli("test --strict").output
