import json

import pytest

import notebook_agent as na

CONTRACT = "fixtures/tickets/_contract.json"


@pytest.fixture
def pinned(tickets):
    tickets.remove("fixtures/**/_expect.json", "fixtures/tickets/review.json")
    tickets.load().pin()
    return tickets


@pytest.mark.parametrize(
    ("name", "old", "new", "sentence"),
    [
        ("config.yaml", "      - {name: review, type: approval}\n", "", "step review was removed"),
        ("skills/triage.yaml", "min: 1", "min: 0", "urgency: minimum 1 -> 0"),
        ("config.yaml", ">= 3", ">= 2", 'when "ai_output.urgency >= 3" -> "ai_output.urgency >= 2"'),
        ("config.yaml", '        once: "{{ticket_id}}"\n', "", "once was removed"),
        ("config.yaml", "modules:", "budgets: {per_day_cost: 5}\nmodules:", "per_day_cost was added"),
        ("actions.py", "email: str,", "email: str, text: str,", "step send: arguments"),
    ],
)
def test_drift_is_a_sentence_that_pin_accepts(pinned, name, old, new, sentence):
    pinned.edit(name, old, new)
    ran = pinned.cli("test")
    assert (ran.code, sentence in ran.output, "notebook-agent pin tickets" in ran.output) == (1, True, True), ran.output
    assert sentence in pinned.cli("pin").output
    assert pinned.cli("test").code == 0


def test_a_lowered_round_cap_that_still_suffices_is_drift(example):
    example.remove("fixtures/golden/orders/round-cap.json")
    example.edit("config.yaml", "max_rounds: 6", "max_rounds: 4")
    assert "max_rounds 6 -> 4" in example.cli("test orders").output


def test_prose_may_be_reworded_and_the_contract_is_sorted(example):
    example.edit("skills/draft-reply.yaml", "Be brief", "Be kind")
    example.edit("orders.py", "Look one order up", "Fetch an order")
    example.edit("config.yaml", "You help the staff", "You assist the staff")
    assert example.cli("test").code == 0
    text = example.read("fixtures/support/_contract.json")
    assert text == json.dumps(json.loads(text), indent=2, sort_keys=True) + "\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("{}", "not a contract"),
        ("null", "not a contract"),
        ('{"format": 3}', "from a newer"),
        ("<<<<<<< ours\n{}\n", "merge conflict"),
    ],
)
def test_a_contract_that_cannot_be_read_fails_and_is_not_replaced(pinned, content, message):
    pinned.write(CONTRACT, content)
    for command in ("test", "pin", "validate"):
        ran = pinned.cli(command)
        assert (ran.code, message in ran.output) == (1, True), ran.output
    assert pinned.read(CONTRACT) == content


def test_pin_refuses_a_case_that_fails_and_only_compares_in_ci(pinned, monkeypatch):
    pinned.edit("config.yaml", ">= 3", ">= 2")
    with monkeypatch.context() as patch:
        patch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
        assert "only compared" in pinned.cli("pin").output
    pinned.remove("fixtures/tickets/triage.json")
    assert "fails for another reason" in pinned.cli("pin").output
    assert ">= 3" in pinned.read(CONTRACT)


def test_coverage_names_and_draws_what_no_case_reaches(tickets):
    score = tickets.load().coverage()
    assert score.frame.query("cases == 0")[["step", "branch"]].values.tolist() == [
        ["review", "skip"],
        ["review", "adjust"],
    ]
    assert (score.percent, score._repr_html_().count(">not reached<")) == (75, 2)
    assert [tickets.cli(f"coverage --fail-under {n}").code for n in (75, 76)] == [0, 1]


def test_without_its_expectations_the_example_scores_less_and_its_gate_is_named(example):
    assert example.load().mutate().percent == 100
    example.remove("fixtures/**/_expect.json")
    before, score = example.contents(), example.load().mutate()
    assert score.percent < 100
    assert "support: survived: drop the gate review\n  to catch it, add" in repr(score)
    assert example.contents() == before
    with pytest.raises(na.CheckFailed, match="under 100"):
        example.load().mutate(fail_under=100)


def test_following_the_advice_of_mutate_catches_each_survivor(pinned):
    for _ in range(20):
        survivors = pinned.load().mutate().frame.query("result == 'survived'")
        if survivors.empty:
            break
        addition, _, file = survivors["detail"].iloc[0].removeprefix("add ").rpartition(" to ")
        expect = pinned.json(file) if (pinned.path / file).exists() else {}
        for key, value in json.loads(f"{{{addition}}}").items():
            expect[key] = expect.get(key, {}) | value if isinstance(value, dict) else value
        pinned.write(file, expect)
    assert survivors.empty and expect


def test_a_change_that_alters_nothing_does_not_count(folder):
    steps = [{"name": name, "type": "deterministic"} for name in "ab"]
    project = folder.load()
    project.define(pipelines=[{"name": "p", "steps": steps}])
    score = project.mutate()
    assert (score.frame["result"].tolist(), score.percent) == (["equivalent"], 0)


@pytest.mark.parametrize(
    ("name", "old", "new", "level", "line", "message"),
    [
        ("config.yaml", "skill: triage", "skill: triag", "error", 6, 'Did you mean "triage"'),
        ("config.yaml", "action: send_reply", "action: send", "warning", 8, "unknown action"),
        (
            "config.yaml",
            "type: approval",
            "type: approval, when: ai_output.urgency > 4",
            "warning",
            8,
            "may be bypassed",
        ),
        ("config.yaml", "type: approval", "type: deterministic", "warning", 8, "there is no gate"),
        ("config.yaml", "ai_output.urgency", "ai_output.urgncy", "warning", 8, 'Did you mean "urgency"'),
        ("config.yaml", '"{{ticket_id}}"', "ticket_id", "warning", 8, "the same for every run"),
        (
            "config.yaml",
            "action: send_reply",
            "action: send_reply\n        vars: {emial: a}",
            "warning",
            8,
            'no argument "emial"',
        ),
    ],
)
def test_validate_gives_the_file_and_the_line(tickets, name, old, new, level, line, message):
    assert tickets.cli("validate --strict").code == 0
    tickets.edit(name, old, new)
    finding = json.loads(tickets.cli("validate --json").output)["findings"][0]
    assert (finding["level"], finding["file"], finding["line"], message in finding["message"]) == (
        level,
        "config.yaml",
        line,
        True,
    )
    assert (tickets.cli("validate").code, tickets.cli("validate --strict").code) == (level == "error", 1)


@pytest.mark.parametrize(
    ("name", "between", "warns"),
    [
        ("ai_output.score", [], True),
        ("ai_raw.score", [], True),
        ("rating.score", [], True),
        ("ai_output", [], False),
        ("ai_output.score", [{"name": "parse", "type": "deterministic", "action": "elsewhere"}], False),
    ],
)
def test_validate_knows_that_a_reply_with_no_schema_has_no_fields(folder, name, between, warns):
    rate = {"name": "rate", "type": "ai", "prompt": "Rate it.", "save_as": "rating"}
    review = {"name": "review", "type": "approval", "draft": "{{" + name + "}}"}
    folder.write("config.yaml", {"pipelines": [{"name": "p", "steps": [rate, *between, review]}]})
    findings = json.loads(folder.cli("validate --json").output)["findings"]
    assert [" is text" in each["message"] for each in findings if '"review"' in each["message"]] == [True] * warns


def test_validate_warns_of_a_write_tool_without_confirm(example):
    example.edit("orders.py", "confirm=True, ", "")
    assert 'the write tool "refund" unconfirmed' in example.cli("validate").output


def test_the_pytest_plugin_collects_only_when_asked_and_shows_our_diff(example):
    example.write(
        "tests/test_own.py",
        "import sys\ndef test_light(): assert not {'pandas', 'yaml', 'notebook_agent.definitions'} & set(sys.modules)",
    )
    assert (
        "1 passed" in example.python("-m", "pytest", "-q", "--disable-plugin-autoload", "-p", "notebook_agent").output
    )
    example.write("pytest.ini", "[pytest]\nnotebook_agent = true\ntestpaths = tests")
    example.edit("orders.csv", "28.0", "29.0")
    output = example.python("-m", "pytest", "-q", "-n", "2", "-k", "orders and not cap and not eval").output
    assert (
        "1 failed, 3 passed" in output and "orders[lookup]" in output and "data.total is 29.0, expected 28.0" in output
    )


def test_a_flipped_default_is_drift_but_a_renamed_model_or_a_reordered_union_is_not(folder):
    code = """
        import pydantic, notebook_agent as na
        class Old(pydantic.BaseModel):
            n: int | str
            inner: "Old | None" = None
        @na.tool(effect="pure")
        def look(what: Old): pass
        @na.action
        def pay(sandbox=True): pass
    """
    config = {"modules": ["drifting"], "agents": [{"name": "a", "tools": ["look"]}]}
    config["pipelines"] = [{"name": "p", "steps": [{"name": "s", "type": "deterministic", "action": "pay"}]}]
    folder.write("drifting.py", code).write("config.yaml", config)
    folder.write("fixtures/golden/a/t.json", {"message": "m", "script": [{"blocks": []}]}).load().pin()
    folder.edit("drifting.py", "Old", "New")
    folder.edit("drifting.py", "int | str", "str | int")
    assert folder.load().test().ok
    folder.edit("drifting.py", "True", "False")
    assert '"sandbox=True" -> "sandbox=False"' in folder.cli("test").output


def test_coverage_sees_a_refusal_in_a_helper(example):
    example.edit("orders.py", "raise na.Refusal(", "refuse(")
    example.edit("orders.py", "@cache", "def refuse(why):\n    raise na.Refusal(why)\n\n@cache")
    example.remove("fixtures/golden/orders/refusal.json")
    assert "not reached: tool refund refuses" in example.cli("coverage orders").output
