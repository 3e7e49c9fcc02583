"""`enum_from` gives a schema its values from the run data or from vars."""

import pandas as pd
import pytest
from support.model_server import says

import notebook_agent as na
from notebook_agent.ui.cards.queue_rows import _label_question

MODELS = {"m": {"model": "claude-sonnet-5-5", "max_tokens": 100}}
THEME = {"theme": {"enum_from": "themes"}}
THEMES = ["price", "delivery"]
ROWS = pd.DataFrame({"id": [1, 2], "text": ["Too dear.", "Costs a lot."]})
GATED = {
    "name": "gated",
    "steps": [{"name": "assign", "type": "ai", "skill": "assign"}, {"name": "ok", "type": "approval"}],
}


@pytest.fixture
def define(folder, server):
    def define(schema=THEME, **more):
        server.otherwise = lambda request: says({"theme": "price"})
        folder.write("config.yaml", {"models": MODELS, "pipelines": [GATED]})
        skill = {"name": "assign", "prompt": "{{text}}", "output_schema": schema, **more}
        return folder.write("skills/assign.yaml", skill).load()

    return define


def with_themes(project, themes):
    return project.skill("assign").using(vars={"themes": themes})


def sent(server):
    return server.requests[-1]["output_config"]["format"]["schema"]["properties"]


@pytest.mark.parametrize("key", [None, "id"])
@pytest.mark.parametrize("source", ["vars", "column"])
def test_other_values_are_paid_for_and_another_order_is_not(define, server, key, source):
    project = define()

    def mapped(themes):
        if source == "vars":
            return with_themes(project, themes).map(ROWS, live=True, key=key).frame
        return project.skill("assign").map(ROWS.assign(themes=[themes] * 2), live=True, key=key).frame

    assert mapped(THEMES)["ai_output.theme"].tolist() == ["price"] * 2
    assert sent(server) == {"theme": {"enum": ["delivery", "price"]}}
    assert set(mapped(THEMES[::-1])["status"]) == {"completed"} and len(server.requests) == 2
    assert set(mapped(["delivery", "taste"])["status"]) == {"failed"} and len(server.requests) == 4


@pytest.mark.parametrize("themes", [pd.Series([*THEMES, None, "price"]), pd.Series(THEMES).unique(), tuple(THEMES)])
def test_a_column_gives_each_of_its_labels_once(define, server, themes):
    with_themes(define(), themes).map(ROWS, live=True)
    assert sent(server)["theme"]["enum"] == ["delivery", "price"]


def test_a_list_takes_its_items_from_a_field_of_mappings(define, server):
    skill = with_themes(
        define({"all": {"type": "list", "enum_from": "themes.title"}}), [{"title": "a"}, {"title": "b"}]
    )
    server.otherwise = lambda request: says({"all": ["A", "c"]})
    [error] = skill.map(ROWS.head(1), live=True).frame["error"]
    assert sent(server)["all"]["items"]["enum"] == ["a", "b"] and "'c'" in error and "'A'" not in error


@pytest.mark.parametrize(("themes", "words"), [([], "has none"), ("a, b", "Give a list"), ([{"a": 1}], "an item is")])
def test_a_source_with_no_labels_is_refused_before_spending(define, folder, server, themes, words):
    project = define(vars={"themes": themes})
    with pytest.raises(na.ProjectError, match=words):
        project.skill("assign").map(ROWS, live=True)
    with pytest.raises(na.ProjectError, match=words):
        project.pipeline("gated").run({"text": "x"}, live=True)
    assert words in folder.cli("validate").output
    frame = define().skill("assign").map(ROWS.assign(themes=[themes, THEMES]), live=True).frame
    assert words in frame["error"][0] and len(server.requests) == 1


def test_a_missing_source_is_named(define, folder, server):
    project = define()
    with pytest.raises(na.UsageError, match='enum_from needs "themes"'):
        project.skill("assign").map(ROWS, live=True)
    assert 'enum_from needs "themes"' in folder.cli("validate").output and not server.requests


def test_an_edit_outside_the_values_is_refused(define):
    run = define().pipeline("gated").run({"text": "x", "themes": THEMES}, live=True)
    with pytest.raises(na.DecisionError, match="does not fit"):
        run.approve(edit={"theme": "taste"})
    assert run.approve(edit={"theme": "delivery"}).status == "completed"


def test_labels_are_chosen_from_the_rows_own_values(define):
    batch = define().skill("assign").map(ROWS.assign(themes=[THEMES, ["price", "taste"]]), live=True, key="id")
    offered = [_label_question(row.session.state).drafted.schema for row in batch._mapper.rows]
    assert [it["properties"]["theme"]["enum"] for it in offered] == [["delivery", "price"], ["price", "taste"]]
    labelled = batch.frame.assign(**{"ai_output.theme": "taste"})
    with pytest.raises(na.DecisionError, match="does not fit"):
        batch.label(labelled.head(1))
    batch.label(labelled.tail(1))


def test_an_evaluation_refuses_truth_outside_the_values(define, server):
    with pytest.raises(na.UsageError, match="can never be"):
        na.evaluate(with_themes(define(), THEMES), ROWS.assign(theme="taste"), truth="theme", live=True)
    assert not server.requests


def test_agree_needs_one_list_for_all_rows(define):
    project = define()
    with pytest.raises(na.UsageError, match="may differ by row"):
        project.skill("assign").map(ROWS.assign(themes=[THEMES] * 2), live=True, agree=0.9)
    with pytest.raises(na.UsageError, match="usable rows"):
        with_themes(project, THEMES).map(ROWS, live=True, agree=0.9)


def test_a_saved_batch_stays_green_in_another_order_and_turns_red_with_other_values(define):
    define(vars={"themes": THEMES}).skill("assign").map(ROWS, live=True).save("all")
    assert define(vars={"themes": THEMES[::-1]}).test("assign").ok
    with pytest.raises(na.CheckFailed, match="vars.themes"):
        define(vars={"themes": ["price", "taste"]}).test("assign")


@pytest.mark.parametrize("rule", [{"enum_from": ["a"]}, {"enum_from": "{{a}}"}, {"enum_from": "a", "enum": ["b"]}])
def test_a_malformed_enum_from_is_refused(define, rule):
    with pytest.raises(na.ProjectError, match="enum_from"):
        define({"theme": rule}).skill("assign").map(ROWS)


@pytest.mark.parametrize("options", [{}, {"columns": "used"}, {"redact": ["text"]}])
def test_a_batch_that_got_its_values_from_using_is_saved_with_them(define, server, options):
    project = define()
    with_themes(project, THEMES).map(ROWS, live=True).save("all", **options)
    assert project.test("assign").ok
    assert set(with_themes(project, THEMES).map(ROWS).frame["status"]) == {"completed"}
    assert set(with_themes(project, ["taste"]).map(ROWS).frame["status"]) == {"failed"} and len(server.requests) == 2


def test_an_earlier_step_gives_the_values_and_a_rewrite_of_it_asks_again(folder, server):
    steps = [
        {
            "name": "find",
            "type": "ai",
            "prompt": "Find",
            "output_schema": {"themes": {"type": "list"}},
            "save_as": "found",
        },
        {"name": "assign", "type": "ai", "prompt": "Assign", "output_schema": {"theme": {"enum_from": "found.themes"}}},
        {"name": "ok", "type": "approval", "draft": "{{found.themes}}"},
    ]
    project = folder.write("config.yaml", {"models": MODELS, "pipelines": [{"name": "both", "steps": steps}]}).load()
    replies = iter([{"themes": THEMES}, {"theme": "price"}, {"themes": ["cost"]}, {"theme": "cost"}])
    server.otherwise = lambda request: says(next(replies))
    run = project.pipeline("both").run({}, live=True).adjust("Fewer.")
    assert run.data["ai_output"] == {"theme": "cost"} and sent(server)["theme"]["enum"] == ["cost"]


def test_the_order_of_a_list_counts_where_a_section_shows_it_with_root(define):
    prompt = "{{#text}}{{.}} {{@root.themes}}{{/text}}"
    define(vars={"themes": THEMES}, prompt=prompt).skill("assign").map(ROWS, live=True).save("all")
    with pytest.raises(na.CheckFailed, match="vars.themes"):
        define(vars={"themes": THEMES[::-1]}, prompt=prompt).test("assign")
