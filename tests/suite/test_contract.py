import json

import pytest

import notebook_agent as na
from notebook_agent.base.values import alike
from notebook_agent.definitions.expressions.condition_meaning import meaning

C, S = "config.yaml", "skills/answer.yaml"


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ((S, "{{tidy_text}}", ""), "step draft: its prompt no longer uses {{tidy_text}}"),
        ((S, "{{tidy_text}}", "{{tidy_text}} {{email}}"), "step draft: its prompt now uses {{email}}"),
        ((S, "{{#history}}", "{{^history}}"), "no longer uses {{#history}}, {{history}} in {{#history}}"),
        ((S, "{{tidy_text}} {{#history}}", "{{#history}}{{tidy_text}}"), "now uses {{tidy_text}} in {{#history}}"),
        ((C, "most: 50", "most: 5000"), "step draft: vars: most 50 -> 5000"),
        ((C, "{{ai_output.reply}}", "{{text}}"), "step review: its draft now uses {{text}}"),
        ((C, "4h", "400h"), "approval_timeout 14400.0 -> 1440000.0"),
        ((C, '"{{id}}"', '"{{id}} "'), "step send: once"),
    ],
)
def test_a_change_of_behaviour_is_named(mail, edit, said):
    mail.edit(*edit)
    code, output = mail.cli("test")
    assert code == 1 and said in output


@pytest.mark.parametrize(
    "edit",
    [
        (S, "Promise at most {{most}}. {{tidy_text}}", "{{ tidy_text }} and again {{{tidy_text}}}, within {{most}}"),
        (C, "{{ai_output.reply}}", "{{ai_output['reply']}}{{! a note }}"),
        (C, '"{{id}}"', '"{{ id }}"'),
        (C, "ai_output.score >= 3", "\"3.0 <= (ai_output['score'])\""),
        ("actions.py", "0.1 + 0.2 + 0.3", "0.3 + 0.2 + 0.1"),
    ],
)
def test_another_spelling_passes_and_saves_nothing_new(mail, edit):
    before = mail.read("fixtures/mail/_contract.json")
    mail.edit(*edit)
    assert mail.cli("test --strict").code == 0
    mail.load().pipeline("mail").run().approve().save()
    assert mail.read("fixtures/mail/_contract.json") == before


@pytest.mark.parametrize(
    ("a", "b", "is_same"),
    [
        ("a.b == null", "a['b'] is None", True),
        ("not (a == 'x')", '"x" != a', True),
        ("a in ('x', 'y')", "a in ['y', 'x']", True),
        ("a and (b and true)", "(a and b) and True", True),
        ("a >= 3", "3 >= a", False),
        ("a > b", "b > a", False),
        ("a is True", "a == True", False),
        ("a and (b or c)", "a and b or c", False),
        ("a in b", "b in a", False),
        ("a == 3", "a == '3'", False),
    ],
)
def test_conditions_are_compared_by_meaning(a, b, is_same):
    assert (meaning(a) == meaning(b)) == is_same


@pytest.mark.parametrize(
    ("a", "b", "is_alike"),
    [
        (0.1 + 0.2, 0.3, True),
        (3, 3.0000000000000004, True),
        (1.000000000005, 1.0000000000049998, True),
        (1.00000000001, 1.0, False),
        (1e-30, 2e-30, False),
        (1234567890123456.0, 1234567890123457.0, False),
        (10**20, 10**20 + 1, False),
        (10**400, 1.0, False),
        (True, 1.0, False),
    ],
)
def test_floats_count_to_twelve_digits(a, b, is_alike):
    assert alike({"x": [a]}, {"x": [b]}) == is_alike


def test_a_large_var_is_pinned_by_its_digest(mail):
    mail.edit(C, "most: 50", f"most: {'x' * 2000}a")
    assert mail.cli("pin").code == 0
    assert "xxx" not in mail.read("fixtures/mail/_contract.json")
    mail.edit(C, "xa", "xb")
    assert "vars: most" in mail.cli("test").output


@pytest.mark.parametrize("line", ["test", "test -v"])
def test_a_removed_step_is_the_first_thing_said(mail, line):
    mail.edit(C, '      - {name: review, type: approval, draft: "To {{email}}: {{ai_output.reply}}"}\n', "")
    output = mail.cli(line).output
    assert output.splitlines()[0] == "[contract] FAIL step review was removed"
    assert "review.json matches no step" in output
    with pytest.raises(na.CheckFailed, match=r"^FAILED  mail\n  \[contract\] FAIL step review was removed"):
        mail.load().test()


@pytest.fixture
def older(mail):
    pinned = mail.json("fixtures/mail/_contract.json")
    del pinned["approval_timeout"]
    steps = [
        {key: value for key, value in step.items() if key not in ("templates", "vars")} for step in pinned["steps"]
    ]
    return mail.write("fixtures/mail/_contract.json", pinned | {"format": 1, "steps": steps})


def test_format_1_is_judged_on_what_it_holds(older, monkeypatch):
    before = older.contents()
    code, output = older.cli("test --strict")
    assert code == 0 and "Run `pin mail`" in output
    older.load().pipeline("mail").run().approve().save()
    with monkeypatch.context() as patch:
        patch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
        assert older.cli("pin").code == 0
    assert older.contents() == before
    older.edit(C, ">= 3", ">= 2")
    assert "step send: when" in older.cli("test").output


def test_pin_upgrades_format_1(older):
    assert older.cli("pin").code == 0
    assert json.loads(older.read("fixtures/mail/_contract.json"))["format"] == 2
    assert "pin" not in older.cli("test").output
