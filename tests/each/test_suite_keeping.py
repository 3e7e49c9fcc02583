"""`test --update`, `record`, `rename`, `export`, `coverage` and `mutate` look into the items of an `each` step."""

import json
import re

import pytest
from support.desk import ANN, ASK, BOB, SORT, WEEK, Desk
from support.model_server import says


@pytest.fixture
def desk(folder, server):
    return Desk(folder, server)


@pytest.fixture
def saved(desk):
    return desk.save("morning", bob="skip")


@pytest.fixture
def week(desk):
    desk.add(WEEK)
    return desk.save("week", {"mornings": [{"day": 1, "emails": [ANN]}, {"day": 2, "emails": [BOB]}]})


def test_update_accepts_a_pure_result_and_a_removed_step_of_a_grandchild(week):
    week.folder.edit("actions.py", '"length": len', '"length": 1 + len')
    week.config("      - {name: review, type: approval}\n", "")
    assert "data.length: 7, expected 6" in week.says_of("test --update")
    (line,) = week.lines("week/days")[0]["fixtures"]["replies"]["items"]
    assert (list(line["fixtures"]), line["expect"]["data"]["length"]) == (["draft", "send"], 7)
    week.says_of("test --strict")


def test_update_follows_changed_items_and_refuses_a_new_one(saved):
    saved.folder.write("fixtures/morning/_input.json", {"emails": [BOB | {"sender": "rob@shop.example"}]})
    saved.says_of("test --update")
    assert [(line["key"], line["input"]["sender"]) for line in saved.lines()] == [("ticket-bob", "rob@shop.example")]
    saved.folder.write("fixtures/morning/_input.json", {"emails": [ANN, BOB]})
    assert "record morning --live --overwrite" in saved.says_of("test --update", 1)
    saved.says_of("record morning --live --overwrite")
    assert [line["expect"]["outcome"] for line in saved.lines()] == ["completed", "skipped"]


def test_update_gives_a_scenario_its_own_lines_only_if_they_differ(saved):
    saved.folder.write("fixtures/morning/same/_expect.json", {"outcome": "completed"})
    saved.folder.write("fixtures/morning/other/_input.json", {"emails": [BOB | {"sender": "rob@shop.example"}]})
    saved.says_of("test --update")
    assert [path.parent.name for path in saved.folder.path.glob("fixtures/morning/*/replies.json")] == ["other"]


def test_record_asks_again_for_each_item_and_pays_once(week):
    week.folder.write("fixtures/week/heir/_expect.json", {"outcome": "completed"})
    week.folder.edit("skills/draft.yaml", "string}", "string}, mood: {type: string}")
    week.says({"reply": "Very sorry.", "mood": "low"})
    assert "record week --live --overwrite" in week.says_of("test", 1)
    asked = len(week.server.requests)
    assert "days/replies/draft.reply" in week.says_of("record week --live")
    week.says_of("record week --live --overwrite")
    assert len(week.server.requests) == asked + 2
    assert not (week.folder.path / "fixtures/week/heir/days.json").exists()
    week.says_of("test --strict")
    week.says_of("record week --live --overwrite")
    assert len(week.server.requests) == asked + 4


def test_record_keeps_the_items_within_their_parents_budget_and_never_accepts_that_failure(saved):
    saved.server.otherwise = lambda request: says({"reply": "Sorry."}, tokens=(20, 900))
    saved.config(
        "modules:",
        "models: {m: {model: claude-sonnet-5-5, max_tokens: 1000}}\nbudgets: {per_pipeline_tokens: 1400}\nmodules:",
    )
    before = saved.lines()
    output = saved.says_of("record morning --live --overwrite --accept-failures", 1)
    assert 'item "ticket-bob": budgets.per_pipeline_tokens' in output and saved.lines() == before


def test_record_asks_an_agent_child_and_leaves_alone_a_case_with_an_edit(saved):
    saved.add(ASK)
    saved.save("ask")
    saved.server.otherwise = lambda request: says("Three.")
    saved.says_of("record ask --live --overwrite")
    assert saved.lines("ask/answers")[1]["expect"]["data"]["ai_output"] == "Three."
    saved.folder.edit("fixtures/morning/replies.json", '"action": "approve"', '"action": "approve", "edit": {}')
    assert "for staging an edit" in saved.says_of("record morning --live")


def test_a_renamed_each_step_keeps_the_name_of_its_list(week):
    week.says_of("rename morning replies answers")
    assert "name: answers, save_as: replies" in week.folder.read("config.yaml")
    week.says_of("test --strict")


def test_a_step_of_a_child_is_renamed_in_every_parent(week):
    week.run(data={"emails": [{"id": "ticket-bad", "sender": "bad@x.example"}]}).save()
    for old, new in (("send", "post"), ("size", "measure"), ("review", "replies")):
        week.says_of(f"rename mail {old} {new}")
        week.says_of("test --strict")
    week.says_of("rename morning replies answers")
    week.says_of("test --strict")
    week.config("was: [send], ", "")
    assert "step days/answers/post could repeat what it sent" in week.says_of("test week", 1)
    week.says_of("test week --update", 1)


@pytest.mark.parametrize(
    ("name", "old", "new", "command"),
    [
        ("morning", "name: send", "name: post", "rename mail send post"),
        ("sort", "skill: draft, vars", "skill: write, vars", "rename write draft write"),
    ],
)
def test_a_child_step_that_was_changed_by_hand_is_mended_as_advised(desk, name, old, new, command):
    desk.add(SORT)
    desk.folder.write("skills/write.yaml", desk.folder.read("skills/draft.yaml").replace("draft", "write"))
    desk.save(name)
    desk.config(old, new)
    assert command in desk.says_of(f"test {name} --update", 1)
    desk.says_of(command)
    desk.says_of(f"test {name} --update")


def test_export_takes_the_children_along(folder):
    project = folder.load()
    project.define(
        skills=[{"name": "draft", "prompt": "Answer {{item}}"}, {"name": "unused", "prompt": "No"}],
        pipelines=[
            {"name": "inner", "steps": [{"name": "drafts", "type": "each", "over": "xs", "pipeline": "draft"}]},
            {"name": "outer", "steps": [{"name": "all", "type": "each", "over": "xss", "pipeline": "inner"}]},
        ],
    )
    assert sorted(project.export("outer")) == ["config.yaml", "skills/draft.yaml"]
    assert "name: inner" in folder.read("config.yaml")


def follow(desk, output):
    files = re.findall(r"^ +(fixtures/\S+): (.*)$", output, re.MULTILINE)
    assert files and "change its values" not in output
    for path, content in files:
        desk.folder.write(path, json.loads(content))


def test_items_count_toward_the_childs_coverage_and_the_advice_works(week):
    frame = week.folder.load().coverage("week").frame
    assert frame.query("cases == 0")[["name", "step", "branch"]].values.tolist() == [
        ["mail", "review", "skip"],
        ["mail", "review", "adjust"],
    ]
    follow(week, week.says_of("coverage mail"))
    week.says_of("test --strict")
    week.says_of("coverage week --fail-under 100")


def test_coverage_supplies_the_lines_of_a_step_that_no_case_reaches(desk):
    desk.config("key: id,", "key: id, when: is_open,")
    desk.config("      - {name: tally, type: deterministic, action: tally}\n", "")
    desk.folder.write("fixtures/morning/_input.json", {"emails": [ANN], "is_open": False})
    follow(desk, desk.says_of("coverage morning").partition("\nmail:")[0])
    desk.says_of("test morning --strict")
    assert desk.folder.load().coverage("morning").frame.query("step == 'send'")["cases"].tolist() == [1]


def test_the_parents_items_catch_the_mutants_of_the_child(week):
    frame = week.folder.load().mutate("week").frame
    results = dict(zip(frame["name"] + ": " + frame["change"], frame["result"], strict=True))
    assert len(results) == len(frame) and "survived" not in results.values()
    for change in ("mail: drop the gate review", "mail: swap review and send", "morning: drop the key of replies"):
        assert results[change] == "caught"
    assert any(change.endswith("item 1 (review), change approve to skip") for change in results)


def test_the_advice_on_a_mutant_of_a_child_catches_it(desk):
    desk.save("morning")
    desk.folder.remove("fixtures/morning/_expect.json")
    desk.change_lines(lambda line: {"fixtures": {"draft": line["fixtures"]["draft"]}})

    def gate():
        return desk.folder.load().mutate("mail").frame.set_index("change").loc["drop the gate review"]

    wanted = re.fullmatch(r'add (.*) to the "expect" of fixtures/morning/replies.json, item 1', gate()["detail"])
    desk.change_lines(lambda line: line | {"expect": json.loads(f"{{{wanted[1]}}}")})
    assert gate()["result"] == "caught"


def test_a_mutant_that_the_childs_own_case_catches_counts_once(saved):
    saved.folder.load().pipeline("mail").run(ANN | {"tone": "dry"}, live=True).approve().save()
    saved.folder.remove("fixtures/morning/_contract.json")
    frame = saved.folder.load().mutate().frame.query("change == 'drop {{sender}} from the prompt of draft'")
    assert frame[["name", "result"]].values.tolist() == [["mail", "caught"]]


def test_the_tools_of_an_agent_child_are_covered_and_mutated(desk):
    desk.add(ASK)
    desk.save("ask")
    project = desk.folder.load()
    assert project.coverage("desk").frame.query("kind == 'tool'")["cases"].tolist() == [2]
    assert project.mutate("ask").frame.set_index("change").loc["change what price returns", "result"] == "caught"
