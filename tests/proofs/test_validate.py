"""`validate`: the names that steps supply, the file that it blames, and broken files."""

import json

import pytest

CONFIG = """
modules: [actions]
pipelines:
  - name: mail
    steps:
      - {name: clean, type: deterministic, action: mask}
      - {name: rate, type: ai, skill: rate, vars: {tone: dry}, save_as: rating}
      - name: review
        type: approval
        draft: |
          To {{email}}:
          {{ai_output.reply}}
"""
SKILL = """
name: rate
system: Be {{tone}}.
prompt: |
  Rate this.

  {{safe_text}}
output_schema:
  reply: {type: string}
"""
MASK = 'import notebook_agent as na\n@na.action(effect="{effect}")\ndef mask(text):\n    {body}\n'
C, S = "config.yaml", "skills/rate.yaml"


def mask(folder, body, effect="pure"):
    folder.write("actions.py", MASK.format(body=body, effect=effect))


@pytest.fixture
def mail(folder):
    folder.write(C, CONFIG).write(S, SKILL).write("fixtures/mail/_input.json", {"text": "Hi", "email": "a@b.example"})
    mask(folder, 'return {"safe_text": text}')
    assert findings(folder) == []
    return folder


def findings(folder, names=""):
    found = json.loads(folder.cli(f"validate --json {names}").output)["findings"]
    return [f"{each['file']}:{each['line']} {each['level']} {each['message']}" for each in found]


def places(folder, names=""):
    return [" ".join(finding.split()[:2]) for finding in findings(folder, names)]


@pytest.mark.parametrize(
    ("body", "fixture"),
    [
        ('return {"safe_text": text}', None),
        ('return {"safe_text": text, **globals()}', None),
        ("return dict(safe_text=text)", None),
        ('return {"safe_text": text} if text else {}', None),
        ('out = {}; out["safe_text"] = text; return out', None),
        ('out = {"safe_text": text}; return out', None),
        ("return elsewhere(text)", ("clean.json", {"safe_text": "Hi"})),
        ("return elsewhere(text)", ("_expect.json", {"data": {"safe_text": "Hi"}})),
        ("return elsewhere(text)", ("rows.jsonl", {"input": {}, "expect": {"data": {"safe_text": "Hi"}}})),
    ],
)
def test_single_braces_around_what_an_action_returns_are_found_at_their_line(mail, body, fixture):
    mask(mail, body)
    if fixture:
        mail.write(f"fixtures/mail/{fixture[0]}", fixture[1])
    mail.edit(S, "{{safe_text}}", "{safe_text} {unheard_of} {reply}")
    assert findings(mail) == [
        f'{S}:6 warning step "rate" of "mail": {{safe_text}} has single braces, so it is not filled in. '
        "Write {{safe_text}}."
    ]
    assert (mail.cli("validate").code, mail.cli("validate --strict").code) == (0, 1)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("{rating.reply}", "rating.reply"),
        ("{ai_output.reply}", "ai_output.reply"),
        ("{reply}", "ai_output.reply"),
        ("{ ai_raw }", "ai_raw"),
        ('{"to": {email}}', "email"),
    ],
)
def test_single_braces_around_a_reply_or_an_input_are_found(mail, written, meant):
    mail.edit(C, "{{ai_output.reply}}", written)
    [found] = findings(mail)
    assert found.startswith(f"{C}:11 warning") and found.endswith(f"Write {{{{{meant}}}}}.")


def test_a_name_that_only_a_later_step_supplies_is_prose(mail):
    mail.write("fixtures/mail/_expect.json", {"data": {"approved": True, "rating": {}}})
    mail.edit(S, "Rate this.", "Give a {rating}, to be {approved}.")
    assert findings(mail) == []


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
@pytest.mark.parametrize(("name", "line"), [("safe_text", 6), ("tone", 2)])
def test_a_missing_name_is_blamed_on_the_line_of_the_skill(mail, name, line, encode):
    mail.write(S, encode(mail.read(S).replace(name, name[:-1])))
    [found] = findings(mail)
    assert found.startswith(f"{S}:{line} warning") and found.endswith(f'Did you mean "{name}"?')


@pytest.mark.parametrize(("effect", "found"), [("read", [f"{S}:6 warning"]), ("pure", [])])
def test_a_fixture_says_all_that_a_read_supplies_but_not_all_that_a_pure_action_does(mail, effect, found):
    mask(mail, "return elsewhere(text)", effect)
    assert findings(mail) == []
    mail.write("fixtures/mail/clean.json", {"other": "Hi"})
    assert places(mail) == found


def test_a_role_is_blamed_where_it_is_wrong(mail):
    mail.edit(C, "pipelines:", "models: {fast: {model: m}}\nroles:\n  rater: fast\npipelines:")
    mail.edit(S, "system:", "role: ratr\nsystem:")
    assert places(mail) == [f"{S}:2 error"]
    mail.edit(S, "ratr", "rater")
    mail.edit(C, "rater: fast", "rater: fst")
    assert places(mail) == [f"{C}:4 error"]


@pytest.mark.parametrize(
    ("edit", "error"),
    [
        ((S, "output_schema:", "output_shema:"), f"{S}:7"),
        ((S, "system: Be", "system: a: Be"), f"{S}:2"),
        (("actions.py", "def mask", "def def"), "actions.py:3"),
        ((C, "modules: [actions]", "modules: [1]"), f"{C}:1"),
        ((C, "skill: rate", "skill: gone"), f"{C}:6"),
        (("fixtures/mail/_input.json", "}", ","), "fixtures/mail/_input.json:1"),
    ],
)
def test_a_broken_file_hides_no_other_finding_and_causes_none(mail, edit, error):
    mail.edit(C, "To {{email}}", "To {ai_raw}")
    mail.edit(*edit)
    assert places(mail) == [f"{error} error", f"{C}:10 warning"]


def test_every_broken_section_pipeline_and_skill_is_reported(mail):
    mail.edit(C, "type: approval", "type: aproval")
    mail.write(C, mail.read(C) + "  - {name: second}\nbudgets: {per_day: 1}\ntimeouts: {ai_call: soon}\n")
    mail.write("skills/a.yaml", "name: a").write("skills/b.yaml", "name: b")
    broken = [f"{C}:13", f"{C}:14", f"{C}:8", f"{C}:12", "skills/a.yaml:1", "skills/b.yaml:1"]
    assert places(mail) == places(mail, "mail") == [f"{place} error" for place in broken]


def test_an_unknown_name_hides_no_other_finding(mail):
    mail.edit(S, "{{tone}}", "{tone}")
    assert places(mail, "nothing mail") == [f"{C}:None error", f"{S}:2 warning"]


def test_a_skill_with_fixtures_of_its_own_is_checked(mail):
    mail.write("fixtures/rate/_input.json", {"safe_text": "Hi"})
    assert places(mail) == [f"{S}:2 warning"]


def test_every_broken_fixture_is_reported_and_hides_no_missing_name(mail):
    mail.write("fixtures/mail/rate.json", {"txt": ""}).write("fixtures/mail/reveiw.json", {"action": "approve"})
    mail.write("fixtures/mail/late/review.json", "{").write("fixtures/mail/rows.jsonl", '{"fixtures": {"x": {}}}\n' * 3)
    mail.edit(C, "{{email}}", "{{emial}}")
    found = findings(mail)
    parts = ("late/review.json", "rate.json", "reveiw.json", "rows.jsonl", "{{emial}}")
    assert len(found) == len(parts) and all(part in finding for part, finding in zip(parts, found, strict=True))


def test_an_agent_with_fixtures_as_a_pipeline_is_checked(mail):
    mail.edit(C, "pipelines:", "agents: [{name: helper, tools: [nothing]}]\npipelines:")
    mail.write("fixtures/helper.agent/_input.json", {"text": "Hi"})
    assert 'unknown tool "nothing"' in findings(mail)[0]
    mail.edit(C, ", tools: [nothing]", "")
    mail.write("fixtures/helper.agent/hepler.json", {})
    assert ["hepler.json" in finding for finding in findings(mail)] == [True]


def test_a_policy_rule_may_name_a_role_of_the_config(mail):
    rule = "{id: card, phase: output, roles: [drafter], pattern: visa, action: deny}"
    mail.write(C, f"model_policy: {{rules: [{rule}]}}\nroles: {{drafter: small}}{CONFIG}")
    assert findings(mail) == []
    mail.edit(C, "[drafter]", "[draftr]")
    assert ['unknown role "draftr". Did you mean "drafter"?' in finding for finding in findings(mail)] == [True]
