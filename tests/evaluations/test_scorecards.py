"""Scorecards: what makes them stale, how they are measured again, and what is never a pass."""

import json
import os
import sys
from xml.etree import ElementTree

import pandas as pd
import pytest
from support.model_server import fails, prompt_of, says
from support.sorting import SKILL, messages

import notebook_agent as na

CARD, ROWS, DEFINITION = (f"evals/sort/{name}" for name in ("scorecard.json", "rows.jsonl", "eval.json"))
SHOTS = "vars: {shots: [an example]}\n"


@pytest.fixture
def scored(sorting, monkeypatch):
    inbox = sorting.project.pipeline("inbox")
    inbox.run({"id": "m1", "text": "message 1"}, live=True).approve().save()
    sorting.folder.edit("config.yaml", sorting.folder.read("config.yaml").partition("  - name: morning")[2], "")
    sorting.folder.edit("config.yaml", "  - name: morning", "")
    ev = sorting.evaluate(inbox, rows=24, key="id", scorers=[sorting.scorer(), sorting.project.skill("kind")])
    assert ev.save("sort", at_least={"accuracy": 0.75}) == [DEFINITION, ROWS, CARD]
    return sorting


def keyless(scored, line="eval"):
    calls, ran = scored.calls, scored.folder.cli(line)
    assert scored.calls == calls
    return ran


STALE = {
    "prompt": ("skills/sort.yaml", "Sort this", "Label this", 'the prompt of step "sort" changed'),
    "system": ("skills/sort.yaml", "system: You sort messages.\n", "", 'step "sort" has lost its system prompt'),
    "model": ("config.yaml", "claude-sonnet-5-5", "claude-opus-5", "was claude-sonnet-5-5, and is now claude-opus-5"),
    "max_tokens": (
        "config.yaml",
        "max_tokens: 500",
        "max_tokens: 50",
        'max_tokens of step "sort" was 500, and is now 50',
    ),
    "effort": ("config.yaml", "max_tokens: 500", "max_tokens: 500, effort: low", "has gained effort: low"),
    "schema": ("skills/sort.yaml", "The main topic", "The topic", 'the schema of step "sort"'),
    "row": (ROWS, "message 7", "message seven", f"1 row has changed or is new: {ROWS}:8"),
    "label": (ROWS, '4", "label": "delivery', '4", "label": "billing', f"{ROWS}:5"),
    "fewer rows": (ROWS, '{"id": "m0", "text": "message 0", "label": "billing"}\n', "", "1 row is gone"),
    "scorer": ("scorers.py", "< MOST", "<= MOST", 'the code of scorer "short"'),
    "scorer's constant": ("scorers.py", "MOST = 5", "MOST = 6", 'the code of scorer "short"'),
    "judge": ("skills/kind.yaml", "Is this kind?", "Is it kind?", 'the prompt of step "kind" of judge "kind"'),
    "action's constant": ("actions.py", 'SIGNATURE = "--"', 'SIGNATURE = "__"', 'the code of step "tidy"'),
    "imported helper": ("helpers.py", "text.split()", "text.lower().split()", 'the code of step "tidy"'),
    "field": (DEFINITION, '"field": "topic"', '"field": "why"', "was topic, and is now why"),
}


@pytest.mark.parametrize(("file", "old", "new", "named"), STALE.values(), ids=STALE)
def test_it_turns_red_and_names_the_change_while_test_stays_green(scored, file, old, new, named):
    assert keyless(scored).code == 0
    scored.folder.edit(file, old, new)
    ran = keyless(scored)
    assert ran.code == 1 and named in ran.output and "eval sort --live" in ran.output
    assert keyless(scored, "test inbox --strict").code == 0


def test_what_no_model_is_sent_leaves_it_green(scored):
    for file, old, new in [
        ("skills/sort.yaml", "name: sort", "# A comment.\nname: sort\ndescription: Sorts."),
        ("skills/sort.yaml", "\n  ", "\n      "),
        ("skills/sort.yaml", "{{text}}", "{{! the customer's }}{{ text }}"),
        ("config.yaml", "cost_per_1k_input: 1,", "cost_per_1k_input: 3,"),
        ("actions.py", "def tidy(text):", "def tidy(text):  # A comment."),
    ]:
        scored.folder.edit(file, old, new)
        assert keyless(scored).code == 0, new
    assert keyless(scored, "rename inbox sort label").code == keyless(scored).code == 0
    lines = scored.folder.read(ROWS).splitlines()
    scored.folder.write(ROWS, ("\ufeff" + "\r\n".join(lines[::-1])).encode())
    scored.folder.write(CARD, json.dumps(scored.folder.json(CARD), indent=4, sort_keys=True).encode("utf-16"))
    assert keyless(scored).code == 0


def test_the_order_of_a_schemas_fields_counts(scored):
    *head, topic, why = scored.folder.read("skills/sort.yaml").splitlines(keepends=True)
    scored.folder.write("skills/sort.yaml", "".join([*head, why, topic]))
    assert "the schema of" in keyless(scored).output


BROKEN = {
    "score": (CARD, '"accuracy": false', '"accuracy": true', "has been edited"),
    "summary": (CARD, '"accuracy": 0.75', '"accuracy": 0.95', "has been edited"),
    "cut off": (CARD, '"seal"', "", "not valid JSON"),
    "merge": (CARD, '  "scores"', '<<<<<<< ours\n  "scores"', "merge conflict"),
    "newer": (CARD, '"format": 2', '"format": 3', "from a newer notebook_agent"),
    "newer definition": (DEFINITION, '"format": 2', '"format": 3', "from a newer notebook_agent"),
    "floor": (DEFINITION, "0.75", "0.76", "accuracy is 0.75, which is below at_least 0.76"),
    "misspelt floor": (DEFINITION, '"accuracy"', '"acuracy"', 'Did you mean "accuracy"'),
    "misspelt key": (DEFINITION, "at_least", "atleast", 'Did you mean "at_least"'),
    "text floor": (DEFINITION, "0.75", '"0.75"', "must be a number"),
    "no labels": (ROWS, '"label"', '"labels"', "no labelled row"),
    "bad line": (ROWS, '"message 2",', '"message 2"', f"{ROWS}:3"),
    "twin": (ROWS, '"m3"', '"m2"', "not unique"),
    "lost scorer": ("scorers.py", "def short", "def brief", 'has no scorer "short"'),
    "lost judge": ("skills/kind.yaml", "name: kind", "name: nice", "kind"),
}


@pytest.mark.parametrize(("file", "old", "new", "named"), BROKEN.values(), ids=BROKEN)
def test_a_broken_file_is_never_a_pass(scored, file, old, new, named):
    scored.folder.edit(file, old, new)
    assert (ran := keyless(scored)).code == 1 and named in ran.output


@pytest.mark.parametrize("file", [CARD, ROWS, DEFINITION])
@pytest.mark.parametrize("content", [None, "", "[]", "{}"])
def test_a_missing_or_empty_file_is_never_a_pass(scored, file, content):
    scored.folder.remove(file) if content is None else scored.folder.write(file, content)
    assert (ran := keyless(scored)).code == 1 and "evals/sort/" in ran.output


def test_no_scorecard_is_no_pass(sorting):
    assert (ran := sorting.folder.cli("eval")).code == 1 and "there is no scorecard" in ran.output
    with pytest.raises(na.CheckFailed, match='no scorecard "sort"'):
        sorting.project.check_evals("sort")


def test_live_compares_row_by_row_and_save_accepts_that_very_result(scored):
    before = scored.folder.read(CARD)
    assert keyless(scored, "eval --save").code == 2
    scored.folder.edit("skills/sort.yaml", "Sort this", "Guess at this")
    scored.folder.edit(DEFINITION, "0.75", "0")
    ran = scored.folder.cli("eval --live")
    assert ran.code == 1 and "worse in 18" in ran.output and f"{ROWS}:2" in ran.output
    assert scored.folder.read(CARD) == before and keyless(scored).code == 1
    assert keyless(scored, "eval --save").code == 1 and scored.folder.read(CARD) == before
    assert keyless(scored, "eval --save --accept-failures").code == keyless(scored).code == 0
    assert scored.folder.json(CARD)["scores"]["accuracy"] == 0


def test_live_asks_afresh_and_save_refuses_a_result_that_has_gone_stale(scored):
    calls = scored.calls
    assert scored.folder.cli("eval --live").code == 0 and scored.calls == calls + 48
    scored.folder.edit("skills/sort.yaml", "Sort this", "Label this")
    assert "since --live the prompt" in keyless(scored, "eval --save").output


def test_live_save_mends_a_broken_scorecard_but_leaves_a_newer_one(scored):
    scored.folder.write(CARD, '{"format": 3}')
    assert keyless(scored, "eval --live --save").code == 1 and scored.folder.json(CARD) == {"format": 3}
    scored.folder.write(CARD, "{")
    assert scored.folder.cli("eval --live --save").code == keyless(scored).code == 0


def test_json_junit_and_pytest_report_it_without_scipy(scored):
    (result,) = json.loads(keyless(scored, "eval --json").output)["results"]
    assert (result["ok"], result["scores"]) == (True, {"accuracy": 0.75, "short": 0.5, "kind": 0.5})
    assert scored.project.check_evals().results == [result]
    scored.folder.edit("skills/sort.yaml", "Sort this", "Label this")
    assert keyless(scored, "eval --junit out.xml").code == 1
    assert "the prompt" in ElementTree.parse(scored.folder.path / "out.xml").find(".//failure").get("message")
    scored.folder.write("conftest.py", "import sys\nsys.modules.update(scipy=None, matplotlib=None)")
    ran = scored.folder.python("-m", "pytest", "--notebook-agent", "-k", "eval", env={"ANTHROPIC_API_KEY": ""})
    assert "1 failed" in ran.output and 'stale: the prompt of step "sort"' in ran.output


def test_offline_it_answers_from_a_scorecard_with_the_same_digest_or_fails(sorting, monkeypatch):
    sorting.folder.write("skills/guided.yaml", SKILL.replace("name: sort", "name: guided") + SHOTS)
    variants = {"plain": sorting.skill, "guided": sorting.project.skill("guided")}
    live = sorting.evaluate(variants)
    live.save("plain", "plain"), live.save("guided", "guided")
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    files, recalled = sorting.folder.contents(), sorting.evaluate(variants)
    pd.testing.assert_frame_equal(recalled.summary, live.summary, atol=0.01)
    assert recalled.compare("plain", "guided").frame.equals(live.compare("plain", "guided").frame)
    recalled.save("guided", "guided")
    assert sorting.folder.contents() == files and "No model was asked" in repr(recalled)
    for changed, named in [
        ({"variants": sorting.skill.using(system="Other.")}, "system prompt"),
        ({"variants": sorting.skill.using(vars={"shots": ["another"]})}, "vars"),
        ({"rows": messages(13)}, "row 12"),
        ({"repeats": 2}, "repeats"),
        ({"scorers": [sorting.scorer()]}, 'scorer "short" is new'),
    ]:
        with pytest.raises(na.CheckFailed, match=named):
            sorting.evaluate(**changed)
    assert sorting.calls == 24


def test_save_refuses_any_change_until_it_is_in_the_project(sorting):
    ev = sorting.evaluate({"guided": sorting.guided, "other": sorting.skill.using(system="Other.")})
    with pytest.raises(na.UsageError, match='step "sort" has gained its vars'):
        ev.save("guided", "guided")
    with pytest.raises(na.UsageError, match='the system prompt of step "sort" changed'):
        ev.save("other", "other")
    assert not (sorting.folder.path / "evals").exists()
    sorting.folder.write("skills/sort.yaml", SKILL + SHOTS)
    ev.save("sort", "guided")
    assert sorting.project.check_evals().results[0]["scores"] == {"accuracy": 1}


def test_vars_that_only_an_old_scorecard_kept_are_red_until_the_project_has_them(sorting):
    sorting.folder.write("skills/sort.yaml", SKILL + SHOTS)
    sorting.evaluate().save("sort")
    sorting.folder.edit(DEFINITION, '"format": 2', '"format": 1, "vars": {"sort": {"shots": ["an example"]}}')
    assert sorting.folder.cli("eval").code == 0
    sorting.folder.write("skills/sort.yaml", SKILL)
    assert (ran := sorting.folder.cli("eval")).code == 1 and "Move them into the skill" in ran.output


def test_a_skills_vars_are_sent_and_a_steps_own_win(sorting):
    sorting.folder.write("skills/sort.yaml", SKILL + SHOTS)
    sorting.folder.edit("config.yaml", "skill: sort}", "skill: sort, vars: {shots: [its own]}}")
    for subject, sent in [(sorting.skill, "like an example"), (sorting.project.pipeline("inbox"), "like its own")]:
        subject.run({"id": "m1", "text": "message 1"}, live=True)
        assert sent in str(sorting.server.requests[-1])


def test_save_says_what_ci_could_not_find(sorting, capsys):
    with pytest.raises(na.UsageError, match='could not find the scorer "mine"'):
        sorting.evaluate(scorers={"mine": lambda: 1}).save("sort")
    sorting.project.define(
        skills=[{"name": "cell", "prompt": "{{text}}", "output_schema": {"topic": {"type": "string"}}}]
    )
    assert not (sorting.folder.path / "evals").exists()
    sorting.evaluate(sorting.project.skill("cell")).save("sort")
    assert 'would fail in CI: no file defines "cell"' in capsys.readouterr().err
    assert sorting.folder.cli("eval").code == 1
    sorting.project.export("cell")
    assert sorting.folder.cli("eval").code == 0


def test_saving_again_keeps_the_floors_and_loses_no_edit(sorting):
    with pytest.raises(na.UsageError, match="write 0.85"):
        (ev := sorting.evaluate()).save("sort", at_least={"accuracy": 85})
    ev.save("sort", at_least={"accuracy": 0.7})
    sorting.evaluate(rows=8).save("sort")
    assert sorting.folder.json(DEFINITION)["at_least"] == {"accuracy": 0.7}
    with pytest.raises(na.ProjectError, match='it evaluates "sort"'):
        sorting.evaluate(sorting.project.pipeline("inbox")).save("sort")
    sorting.folder.edit(ROWS, "message 7", "message 77")
    with pytest.raises(na.ProjectError, match="rows.jsonl:8 has been edited"):
        ev.save("sort")
    ev.save("sort", overwrite=True)
    assert sorting.project.check_evals().ok


def test_rows_with_files_and_gaps_are_asked_again_as_they_were(sorting):
    notes = [na.File(f"message {n}".encode(), name="note.txt") for n in range(4)]
    table = messages(4).assign(doc=notes, amount=[1, None, 3, 4], price=[1.0, 2.5, 3.0, 4.0])
    sorting.folder.edit("skills/sort.yaml", "{{text}}", "{{doc.text}} {{price}} {{#amount}}{{amount}}{{/amount}}")
    sorting.evaluate(rows=table).save("sort")
    assert sorting.folder.python("-m", "notebook_agent", "eval", "--live", "--concurrency", "1").code == 0
    asked = [json.dumps(each["messages"]) for each in sorting.server.requests]
    assert sorted(asked[:4]) == asked[4:]
    os.remove(next((sorting.folder.path / "fixtures/_files").glob("*.txt")))
    assert "is missing" in sorting.folder.cli("eval").output


def test_a_cells_scorer_is_saved_once_exported_and_the_notebook_then_runs_offline(sorting):
    sorting.folder.notebook(
        "%load_ext notebook_agent\nimport re, pandas as pd, notebook_agent as na",
        'WORD = re.compile("ok")\n\n'
        '@na.action(effect="pure")\ndef fine(ai_output):\n    return bool(WORD.match(ai_output["why"]))',
        "%pipeline export fine",
        f"df = pd.DataFrame({messages().to_dict('records')})",
        'na.evaluate(na.load().skill("sort"), df, "label", scorers=[fine], live=True).save("sort")',
        "%pipeline eval",
    )
    assert (ran := sorting.folder.papermill()).code == 0, ran.output
    assert (ran := sorting.folder.papermill(env={"NOTEBOOK_AGENT_OFFLINE": "1"})).code == 0, ran.output
    assert sorting.calls == 12 and sorting.folder.cli("eval").code == 0


RULES = "RULES = []\n\n\ndef rule(check):\n    RULES.append(check)\n\n\n@rule\ndef first(text):\n    return 1\n"
DISPATCH = "import functools\nsize = functools.singledispatch(len)\n@size.register\ndef _(x: str):\n    return 1\n"
REACHED = {
    "branch": (
        "STRICT = 1\nif STRICT:\n    MOST = 5\nelse:\n    MOST = 0\nshort = lambda: MOST",
        "STRICT = 1",
        "STRICT = 0",
    ),
    "loop": ("WORDS = set()\nfor w in ['ok']:\n    WORDS.add(w)\ndef short():\n    return len(WORDS)", "'ok'", "'no'"),
    "closure": ("def among(words):\n    return lambda: len(words)\nshort = among(['ok'])", "'ok'", "'no'"),
    "partial": (
        "from functools import partial\ndef f(words):\n    return 1\nshort = partial(f, words=['ok'])",
        "'ok'",
        "'no'",
    ),
    "registry": (RULES + "def short(text):\n    return sum(it(text) for it in RULES)", "return 1", "return 2"),
    "dispatch": (DISPATCH + "def short(text):\n    return size(text)", "return 1", "return 2"),
    "inner import": (
        "def short(text):\n    from helpers import squeeze as s\n    return len(s(text))",
        "as s",
        "as s, squeeze as t",
    ),
}


@pytest.mark.parametrize(("source", "old", "new"), REACHED.values(), ids=REACHED)
def test_whatever_a_scorer_reaches_counts(sorting, source, old, new):
    sorting.folder.write("scorers.py", source)
    sorting.evaluate(rows=2, scorers={"short": sorting.scorer()}).save("sort")
    assert sorting.folder.cli("eval").code == 0
    sorting.folder.edit("scorers.py", old, new)
    assert 'the code of scorer "short"' in sorting.folder.cli("eval").output


def test_a_constant_that_was_set_at_run_time_does_not_pass_for_the_one_in_the_file(sorting):
    inbox = sorting.project.pipeline("inbox")
    sys.modules["actions"].SIGNATURE = "__"
    with pytest.raises(na.UsageError, match="set on a module"):
        sorting.evaluate(inbox).save("sort")
    assert not (sorting.folder.path / "evals/sort").exists()


def test_the_type_of_a_var_counts(sorting):
    sorting.folder.write("skills/sort.yaml", SKILL + "vars: {shots: false}")
    sorting.evaluate().save("sort")
    sorting.folder.edit("skills/sort.yaml", "false", '"false"')
    assert "the vars of" in sorting.folder.cli("eval").output


def test_the_order_of_keys_inside_a_cell_counts(sorting):
    sorting.evaluate(rows=messages(2).assign(guide=[{"z": 1, "a": 2}] * 2)).save("sort")
    sorting.folder.edit(ROWS, '"z": 1, "a": 2', '"a": 2, "z": 1')
    assert "2 rows have changed" in sorting.folder.cli("eval").output


def test_a_result_in_which_every_row_failed_replaces_no_scorecard(sorting):
    sorting.evaluate(rows=2).save("sort")
    before, sorting.server.otherwise = sorting.folder.read(CARD), lambda _: fails(400, "no")
    assert sorting.folder.cli("eval --live --save").code == 1 and sorting.folder.read(CARD) == before


def test_it_says_how_few_rows_have_a_label(sorting):
    table = messages(12)
    table.loc[4:, "label"] = None
    sorting.evaluate(rows=table).save("few")
    assert "from 4 scored, on 12 rows" in sorting.folder.cli("eval").output


@pytest.mark.parametrize(
    ("rows", "at_least", "column"),
    [(3, None, ""), (12, None, '"source": "mail", '), (12, {"accuracy": 0}, '"source": "mail", ')],
    ids=["three rows", "a new column", "a new column and a low floor"],
)
def test_a_fall_is_red_and_is_saved_only_when_accepted(sorting, rows, at_least, column):
    sorting.evaluate(rows=rows).save("sort", at_least=at_least)
    before = sorting.folder.read(CARD)
    sorting.folder.write(ROWS, sorting.folder.read(ROWS).replace('"text"', column + '"text"'))
    sorting.folder.edit("skills/sort.yaml", "Sort this", "Guess at this")
    for line in ("eval --live", "eval --live --save"):
        assert (ran := sorting.folder.cli(line)).code == 1 and "eval sort --save --accept-failures" in ran.output
    ev = sorting.evaluate(rows=rows)
    with pytest.raises(na.CheckFailed, match="accept_failures=True"):
        ev.save("sort", overwrite=True)
    assert sorting.folder.read(CARD) == before and sorting.folder.cli("eval --accept-failures").code == 2
    ev.save("sort", overwrite=True, accept_failures=True)
    assert sorting.project.check_evals().results[0]["scores"] == {"accuracy": 0}


@pytest.mark.parametrize("key", ["email", None])
def test_redacted_values_are_in_no_file_and_the_scorecard_still_counts(sorting, monkeypatch, key):
    table = messages(4).assign(email=[f"person{n}@shop.example" for n in range(4)])
    table["text"] += " from " + table["email"]
    sorting.server.otherwise = lambda asked: says({"topic": "billing", "why": prompt_of(asked)})
    ev = sorting.evaluate(rows=table, key=key)
    with pytest.raises(na.UsageError, match='Did you mean "email"'):
        ev.save("sort", redact=["emial"])
    for save in (lambda: ev.save("sort", redact=["email"]), lambda: ev.save("sort")):
        save()
        assert "person" not in sorting.folder.read(ROWS) + sorting.folder.read(CARD)
    assert sorting.folder.cli("eval").code == sorting.folder.cli("eval --live --save").code == 0
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    assert sorting.evaluate(rows=table, key=key).frame["accuracy"].tolist() == ev.frame["accuracy"].tolist()


def test_rows_that_only_got_worse_are_a_fall_although_the_intervals_overlap(sorting):
    def answer(asked):
        is_worse = int(prompt_of(asked).split()[-1]) in (1, 2, 5, 7, 10, 11)
        return says({"topic": "billing", "why": "ok"}) if is_worse else sorting.answer(asked)

    sorting.evaluate(rows=24).save("sort", at_least={"accuracy": 0})
    sorting.server.otherwise = answer
    assert (ran := sorting.folder.cli("eval --live")).code == 1 and "by more than chance" in ran.output


def test_live_keeps_a_value_that_was_looked_up_out_of_the_scorecard_and_the_log(sorting):
    def answer(asked):
        prompt = prompt_of(asked)
        is_judge = prompt.startswith("Is this kind?")
        return says({"why": prompt} | ({"score": is_kind} if is_judge else {"topic": "billing"}))

    sorting.folder.edit("actions.py", 'return {"text":', 'return {"email": "ann@" + "shop.example", "text":')
    sorting.folder.edit("skills/sort.yaml", "{{text}}", "{{text}} {{email}}")
    sorting.folder.edit("skills/kind.yaml", "{score:", "{why: {type: string}, score:")
    project, sorting.server.otherwise, is_kind = sorting.folder.load(), answer, True
    ev = sorting.evaluate(project.pipeline("inbox"), 2, key="id", scorers=[project.skill("kind")])
    ev.save("sort", redact=["email"])
    is_kind = False
    ran = sorting.folder.cli("eval --live --save --accept-failures")
    assert ran.code == 0 and "Is this kind?" in ran.output
    assert "ann@" not in sorting.folder.read(CARD)
    assert "ann@" not in ran.output
