import _thread
import json
import re
from contextlib import suppress

import pandas as pd
import pytest
from support import teaching
from support.answers import fails, prompt_of, says

import notebook_agent as na
from notebook_agent.base import extras, yaml_edit, yamldoc


class School:
    def __init__(self, folder, server):
        folder.write("config.yaml", teaching.CONFIG).write("skills/sort.yaml", teaching.SKILL)
        self.project, self.server, self.rewrite = folder.load(), server, teaching.rewritten
        server.otherwise = self.answer

    def answer(self, request):
        prompt = prompt_of(request)
        if prompt.startswith("Judge"):
            return says({"score": "billing" not in prompt, "why": "too lazy"})
        return says({"prompt": self.rewrite(prompt)} if "<template>" in prompt else {"topic": teaching.topic(prompt)})

    def improve(self, table=None, skill=None, **more):
        table = teaching.table(45) if table is None else table
        options = {"truth": "label", "live": True, "max_cost": 5} | more
        return na.improve(skill or self.project.skill("sort"), table, **options)

    @property
    def prompts(self):
        return [prompt_of(request) for request in self.server.requests]

    @property
    def lessons(self):
        return "".join(prompt for prompt in self.prompts if "<template>" in prompt)


@pytest.fixture
def school(folder, server):
    return School(folder, server)


def test_the_winner_is_judged_on_rows_that_nothing_else_saw_and_is_paid_for_once(school):
    table = pd.concat([teaching.table(45)] * 2, ignore_index=True).assign(id=range(90))
    result, asked = school.improve(table, key="id"), school.prompts
    held = set(result.evaluation.frame["text"])
    assert result.is_better
    assert list(result.evaluation.summary["n"]) == [18, 18]
    assert [any(text in prompt for text in held) for prompt in asked] == [False] * (len(asked) - 36) + [True] * 36
    assert "+ kind1 means delivery." in repr(result)
    assert repr(school.improve(table, key="id")) == repr(result)
    assert school.prompts == asked


def test_save_edits_only_the_prompt_and_the_result_replays(school, folder):
    result = school.improve()
    assert result.save() == result.save()
    new_lines = "".join(f"  {line}\n" for line in result.prompt.splitlines()[1:-1])
    assert folder.read("skills/sort.yaml") == teaching.SKILL.replace("  Message", f"{new_lines}  Message")
    assert folder.cli("eval").code == 0
    asked = school.prompts
    for live in (False, True):
        again = school.improve(live=live)
        assert (again.prompt, again.is_better, again.save()) == (result.prompt, True, [])
        assert again.evaluation.summary["mean"].equals(result.evaluation.summary["mean"])
    assert school.prompts == asked
    with pytest.raises(na.CheckFailed, match="no saved improvement"):
        school.improve(teaching.table(46), live=False)
    folder.edit("skills/sort.yaml", "Sort this", "File this")
    with pytest.raises(na.CheckFailed, match="no saved improvement"):
        school.improve(live=False)


def test_a_refused_save_leaves_the_file(school, folder):
    result = school.improve()
    with pytest.raises(na.UsageError, match="no metric"):
        result.save(at_least={"speed": 1})
    assert folder.read("skills/sort.yaml") == teaching.SKILL
    folder.edit("skills/sort.yaml", "the inbox", "the mail")
    with pytest.raises(na.ProjectError, match="has changed since"):
        result.save()
    assert folder.read("skills/sort.yaml") == teaching.SKILL.replace("the inbox", "the mail")


def test_a_gain_only_on_the_rows_of_the_search_is_not_saved(school):
    school.rewrite = lambda request: "kind1 means delivery.\n{{text}}"
    result = school.improve()
    assert "showed no gain beyond chance" in repr(result)
    with pytest.raises(na.CheckFailed, match="nothing was saved"):
        result.save()


@pytest.mark.parametrize(("prompt", "why"), [("NEW", 'drops "text"'), ("NEW {{text}} {{label}}", 'adds "label"')])
def test_a_prompt_with_other_names_is_never_run(school, prompt, why):
    school.rewrite = lambda request: prompt
    result = school.improve()
    assert why in repr(result)
    assert not result.is_better
    assert not any("NEW" in each for each in school.prompts)


def test_money_is_kept_back_for_the_judgement(school):
    school.server.start_billing()
    table = teaching.table(60, kinds=30)
    result = school.improve(table, max_cost=0.2)
    assert "ended at max_cost" in repr(result)
    assert result.cost <= 0.2
    assert list(result.evaluation.summary["n"]) == [24, 24]
    asked = school.prompts
    assert school.improve(table, max_cost=0.2).prompt == result.prompt
    assert school.prompts == asked


def spent(billing):
    """At the prices in the project's config."""
    return sum(it.usage["input_tokens"] * 0.01 + it.usage["output_tokens"] * 0.02 for it in billing.charges) / 1000


def test_a_search_that_max_cost_ended_keeps_its_sum_when_rows_are_added(school):
    billing = school.server.start_billing()
    for rows in (60, 61):
        with suppress(na.UsageError):
            assert "ended at max_cost" in repr(school.improve(teaching.table(rows, kinds=30), max_cost=0.2))
    assert 0.1 < spent(billing) <= 0.2
    assert school.improve(teaching.table(61, kinds=30), max_cost=0.4).cost == pytest.approx(spent(billing))


def test_a_search_that_has_finished_leaves_a_new_sum_to_other_rows(school):
    billing = school.server.start_billing()
    first = school.improve().cost
    assert school.improve(teaching.table(50)).cost == pytest.approx(spent(billing) - first)


@pytest.mark.parametrize("victim", ["<template>", "kind1 means"])
@pytest.mark.parametrize("trouble", [na.RunFailed, KeyboardInterrupt])
def test_it_goes_on_after_an_outage_or_an_interrupt(school, victim, trouble):
    answered = []

    def troubled(request):
        if victim in prompt_of(request):
            if trouble is na.RunFailed:
                return fails(500)._replace(headers=(("x-should-retry", "false"),))
            school.server.otherwise = recording
            _thread.interrupt_main()
        return recording(request)._replace(delay=0.3 * (victim in prompt_of(request)))

    def recording(request):
        answered.append(prompt_of(request))
        return school.answer(request)

    school.server.otherwise = troubled
    with pytest.raises(trouble, match="again to go on"):
        school.improve()
    school.server.otherwise = recording
    assert school.improve().is_better
    assert len(answered) == len(set(answered))


def test_the_teacher_reads_reasons_and_notes(school):
    judge = {"name": "judge", "prompt": "Judge {{ai_output.topic}}"}
    school.project.define(skills=[judge | {"output_schema": {"score": {"type": "boolean"}, "why": {"type": "string"}}}])
    table = teaching.table(30)
    labels = table.rename(columns={"label": "ai_output.topic"}).assign(note="mind the kind")
    school.improve(table[["text"]], truth=labels, scorers=[school.project.skill("judge")], teacher="main")
    assert "too lazy" in school.lessons
    assert "mind the kind" in school.lessons


def test_what_cannot_work_is_refused_before_anything_is_spent(school, monkeypatch):
    for options, message in [
        ({"table": pd.concat([teaching.table(20)] * 3)}, "30 different labelled rows, and has 20"),
        ({"skill": "sort"}, "one skill or pipeline"),
        ({"step": "sotr"}, "no model step"),
        ({"max_cost": None}, "what it may spend"),
        ({"max_cost": 0}, "too little"),
        ({"teacher": "unpriced"}, "price"),
    ]:
        with pytest.raises(na.Error, match=message):
            school.improve(**options)
    monkeypatch.setattr(extras, "find_spec", lambda name: name != "gepa")
    with pytest.raises(na.ProjectError, match="learn extra"):
        school.improve()
    assert school.prompts == []


def test_the_command_saves_and_a_notebook_replays_it(school, folder):
    teaching.table(45).to_csv(folder.path / "rows.csv", index=False)
    ran = folder.cli("improve sort rows.csv --truth label --live --max-cost 5 --save")
    assert (ran.code, "wrote skills/sort.yaml" in ran.output) == (0, True), ran.output
    asked = school.prompts
    folder.notebook("%load_ext notebook_agent", "%pipeline improve sort rows.csv --truth label --max-cost 5 --save")
    assert (ran := folder.papermill()).code == 0, ran.output
    assert re.search("It found a better prompt", folder.read("out.ipynb"))
    assert (ran := folder.nbval(name="out.ipynb")).code == 0, ran.output
    assert school.prompts == asked


@pytest.mark.parametrize("value", ["a: {{b}}\n\n  # c\n", "one\ntwo", " x \n", "yes"])
@pytest.mark.parametrize(
    "text",
    ["p: old  # c\nq: 1\n", "{p: old, q: 1}", "q: 1\np: >\n  old", "p: |\r\n    old\r\n\r\nq: 1\r\n", "p: 'o'\nq: 1"],
)
def test_any_text_can_be_put_into_any_layout(text, value):
    edited = yaml_edit.with_text(text, yaml_edit.parse(text), "p", value)
    assert dict(yamldoc.load(edited.replace("\r\n", "\n"), "file")) == {"p": value, "q": 1}


@pytest.mark.parametrize("source", ["file: rows.csv", "labels: true"])
def test_the_search_is_shown_no_held_out_row_as_an_example(school, folder, source):
    table = teaching.table(45)
    table.to_csv(folder.path / "rows.csv", index=False)
    batch = school.project.skill("sort").map(table[["text"]], live=True)
    batch.label(batch.frame.assign(**{"ai_output.topic": table["label"]}))
    shows = "  {{#examples}}Like {{text}} {{/examples}}\n"
    folder.write(
        "skills/sort.yaml", teaching.SKILL.replace("  Message", f"{shows}  Message") + f"examples: {{{source}}}"
    )
    school.rewrite = lambda request: shows + teaching.rewritten(request)
    result = school.improve(table, folder.load().skill("sort"))
    search, held = school.prompts[45:-36], set(result.evaluation.frame["text"])
    assert "Like message" in search[0]
    assert not [text for text in held if text in "".join(search)]
    result.save()
    assert folder.cli("eval").code == 0


@pytest.mark.parametrize("reply", ["no JSON", {"prompt": "It drops the text"}])
def test_a_search_that_found_nothing_asks_again_for_the_unusable_prompts(school, reply):
    school.server.otherwise = lambda it: says(reply) if "<template>" in prompt_of(it) else school.answer(it)
    assert "Run improve again" in repr(school.improve())
    assert len(school.prompts) == len(set(school.prompts))
    school.server.otherwise = school.answer
    result, asked = school.improve(), school.prompts
    assert result.is_better
    assert (school.improve().prompt, school.prompts) == (result.prompt, asked)
    result.save()
    with pytest.raises(na.CheckFailed, match="seed=1"):
        school.improve(live=False, seed=1)


def test_forget_lists_every_file_of_a_saved_improvement_that_has_the_row(school, folder):
    saved = school.improve().save()
    text = json.loads(folder.read(next(path for path in saved if path.endswith("rows.jsonl"))).splitlines()[0])["text"]
    listed = [path.rpartition("/")[2] for path in folder.load().forget(containing=text).fixtures]
    assert listed == ["improvement.json", "rows.jsonl", "scorecard.json"]


def test_asking_again_for_unusable_prompts_goes_on_with_the_same_sum(school):
    billing, unusable = school.server.start_billing(), {"prompt": "It drops the text" * 150}
    school.server.otherwise = lambda it: says(unusable) if "<template>" in prompt_of(it) else school.answer(it)
    rows = teaching.table(45).assign(id=range(45))
    assert "ended at max_cost" in repr(school.improve(rows, key="id", max_cost=0.15))
    assert school.improve(rows.assign(note="x"), key="id", max_cost=0.3).cost == pytest.approx(spent(billing))
