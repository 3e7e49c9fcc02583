"""`model_policy` as users meet it. The hook itself is tested in tests/engine/test_screening.py."""

import pandas as pd
import pytest
from support import teaching
from support.documents import pdf
from support.model_server import says
from support.post_room import ROW

import notebook_agent as na
from notebook_agent.definitions.policy import Rule, matches


def with_rule(room, phase, action, pattern):
    room.config(
        "modules:",
        f"model_policy:\n  rules:\n    - {{id: r1, phase: {phase}, action: {action}, pattern: '{pattern}'}}\nmodules:",
    )


@pytest.mark.parametrize(
    "text",
    [
        "SeCrEt",
        "sec\u200bret",
        "se\u00adc\ufe0fret",
        "\uff53ecret",
        '"\\u0073ecret"',
        "sec\ud800ret",
        "\U000e0073ecret",
        "sec\U000e0020ret",
    ],
    ids=ascii,
)
def test_a_disguise_does_not_pass_a_plain_pattern(text):
    assert matches([Rule("r", "both", (), "secret", "deny")], text)


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert matches([Rule("r", "both", (), "(a+)+$", "deny")], "a" * 200_000 + "!") == []


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("'x'", "'['", "pattern: it cannot be read"),
        ("'x'", "'(?=x)'", "no lookaround"),
        ("'x'", r'"\bx"', "Use single quotes"),
        ("deny", "redact", 'unknown action "redact"'),
        ("input", "inputs", 'unknown phase "inputs"'),
        ("id: r1, ", "", '"id" is missing'),
        ("id: r1", "id: r1, enabled: false", 'unknown key "enabled"'),
        ("id: r1", "id: r1, roles: [drafter]", 'unknown role "drafter"'),
        ("'x'}", "'x'}\n    - {id: r1, phase: both, action: deny, pattern: y}", "two rules"),
    ],
)
def test_a_broken_rule_is_an_error_with_its_place(room, old, new, error):
    with_rule(room, "input", "deny", "x")
    room.config(old, new)
    with pytest.raises(na.ProjectError, match=f"config.yaml:[34].*{error}"):
        room.folder.load().pipeline("mail")


def test_denied_rows_fail_alone_and_go_on_once_the_rule_is_mended(room):
    with_rule(room, "input", "deny", "bad")
    rows = [ROW | {"id": f"bad{n}"} for n in range(12)] + [ROW]
    assert room.map(rows).frame["status"].tolist() == ["failed"] * 12 + ["waiting"]
    assert len(room.server.requests) == 1
    run = room.run(rows[0], key="one")
    assert run.trace["status"].tolist() == ["denied"] and 'rule "r1"' in run.trace["error"][0]
    room.config("'bad'", "'worse'")
    assert run.resume().status == "waiting"


def test_a_new_rule_holds_for_replies_that_are_reused(room):
    room.map()
    with_rule(room, "output", "deny", "sorry")
    assert room.map().frame["status"].tolist() == ["failed"] and len(room.server.requests) == 1


@pytest.mark.parametrize(("action", "status"), [("deny", "failed"), ("review", "waiting")])
def test_a_deferred_reply_is_checked(room, action, status):
    with_rule(room, "output", action, "sorry")
    room.map(rows := [ROW | {"id": n} for n in "ABC"], deferred=True)
    room.server.batches.end()
    assert room.map(rows, deferred=True).frame["status"].tolist() == [status] * 3


@pytest.mark.parametrize("phase", ["input", "output"])
@pytest.mark.parametrize("decision", ["approve", "skip"])
@pytest.mark.parametrize("pipeline", ["mail", "helped"])
def test_a_review_outlives_its_process_and_is_saved_and_replayed(room, phase, decision, pipeline):
    with_rule(room, phase, "review", "answer|sorry|help|done")
    run = room.run(pipeline=pipeline)
    run = run.approve() if pipeline == "helped" else run
    assert 'The rule "r1" asks you to review' in repr(run.pending)
    assert room.folder.cli(f"{decision} {run.pending.id}").code in (0, 3, 4)
    if run.pending:
        run.approve()
    assert run.status == ("completed" if decision == "approve" else "skipped")
    assert len(room.server.requests) == ((phase, decision) != ("input", "skip"))
    assert 'model_policy rule "r1"' in run.trace["output"].dropna().tolist()
    run.save()
    assert room.folder.load().test(pipeline, strict=True).ok
    room.config("answer|sorry|help|done", "other")
    room.folder.remove(f"fixtures/{pipeline}/_contract.json")
    assert room.folder.cli(f"test {pipeline}").code == 1


@pytest.mark.parametrize(("phase", "pipeline"), [("input", "mail"), ("output", "mail"), ("input", "helped")])
def test_a_denied_run_is_saved_and_replayed(room, phase, pipeline):
    with_rule(room, phase, "deny", "answer|sorry|help|done")
    run = room.run(pipeline=pipeline)
    run = run.approve() if pipeline == "helped" else run
    run.save()
    assert room.folder.load().test(pipeline, strict=True).ok


def test_a_stepped_run_and_an_item_go_on_after_a_review(room):
    with_rule(room, "output", "review", "sorry")
    run = room.folder.load().pipeline("mail").start(ROW, live=True).step("draft").approve()
    assert (run.status, run.data["ai_output"]) == ("ready", {"reply": "Sorry."})
    before = set(room.folder.sql("SELECT id FROM requests"))
    room.config("pipelines:", "pipelines:\n  - {name: all, steps: [{name: a, type: each, over: rows, skill: draft}]}")
    parent = room.run({"rows": [ROW]}, pipeline="all")
    ((request,),) = set(room.folder.sql("SELECT id FROM requests")) - before
    room.folder.cli(f"approve {request}")
    assert parent.status == "completed" and parent.save() and room.folder.load().test("all", strict=True).ok


def test_reviews_are_decided_by_table(room):
    with_rule(room, "output", "review", "sorry")
    batch = room.map([ROW, ROW | {"id": "B"}])
    batch.decide(batch.pending.assign(decision=["approve", "skip"]))
    assert batch.frame["status"].tolist() == ["waiting", "skipped"] and room.sent == []


@pytest.mark.parametrize(
    "change", [("deny", "review"), ("both", "input"), ("'zzz'", "'zzzz'"), ("model_policy", "notes")]
)
def test_loosening_a_rule_turns_test_red(room, change):
    with_rule(room, "both", "deny", "zzz")
    room.run().approve().save()
    assert room.folder.cli("pin mail").code == 0
    room.config(*change)
    ran = room.folder.cli("test mail")
    assert ran.code == 1 and "model_policy" in ran.output


def test_a_rule_holds_only_for_its_roles_and_a_change_of_role_turns_test_red(room):
    with_rule(room, "input", "deny", "answer b")
    room.config("id: r1", "id: r1, roles: [default]")
    room.config("modules:", "roles: {other: claude-sonnet-5-5}\nmodules:")
    room.run().approve().save()
    assert room.folder.cli("pin mail").code == 0 and room.run(ROW | {"id": "B"}, key="b").status == "failed"
    room.config("skill: draft", "skill: draft, role: other")
    assert room.folder.cli("test mail").code == 1 and room.run(ROW | {"id": "B"}, key="c").status == "waiting"


def test_a_replay_approves_no_review_by_itself_and_record_asks_nobody(room):
    room.run().approve().save()
    room.folder.remove("fixtures/mail/_contract.json")
    with_rule(room, "input", "review", "answer")
    assert "no decision is recorded" in room.folder.cli("test mail").output
    assert "nobody can be asked in a recording" in room.folder.cli("record mail --live").output
    assert len(room.server.requests) == 1


def test_a_pdf_and_examples_are_checked(room):
    with_rule(room, "input", "deny", "secret")
    assert 'rule "r1"' in room.run(ROW | {"id": na.File(pdf("A secret"), name="a.pdf")}).error
    room.folder.write("shown.csv", "id,reply\nsecret,Hello\n")
    room.folder.edit("skills/draft.yaml", 'prompt: "', 'examples: {file: shown.csv}\nprompt: "{{examples}} ')
    assert 'rule "r1"' in room.run(key="other").error and room.server.requests == []


def test_reduce_and_match_are_checked(room):
    with_rule(room, "input", "deny", "secret")
    schema = {"why": {"type": "string"}}
    room.folder.write("skills/sum.yaml", {"name": "sum", "prompt": "{{#rows}}{{name}}{{/rows}}"})
    room.folder.write(
        "skills/same.yaml", {"name": "same", "prompt": "{{name}} {{candidates}}", "output_schema": schema}
    )
    project, table = room.folder.load(), pd.DataFrame({"name": ["a secret"]})
    for batch in (
        project.skill("sum").reduce(table, live=True),
        project.skill("same").match(pd.DataFrame({"name": ["a secre"]}), table, "name", live=True),
    ):
        assert 'rule "r1"' in batch.frame["error"][0]
    assert room.server.requests == []


@pytest.mark.parametrize("action", ["deny", "review"])
def test_a_judge_is_checked(room, action):
    with_rule(room, "input", action, "grade")
    room.folder.write(
        "skills/fair.yaml",
        {"name": "fair", "prompt": "Grade {{ai_output}}", "output_schema": {"score": {"type": "bool"}}},
    )
    project = room.folder.load()
    table = pd.DataFrame([ROW, ROW | {"id": "B"}])
    with pytest.raises(na.RunFailed, match=r'judge "fair" failed.*rule "r1"'):
        na.evaluate(project.skill("draft"), table, scorers=[project.skill("fair")], live=True)
    assert len(room.server.requests) == 2


@pytest.mark.parametrize("action", ["deny", "review"])
def test_the_teacher_of_improve_is_checked(folder, server, action):
    rules = f"model_policy: {{rules: [{{id: r1, phase: input, action: {action}, pattern: <template>}}]}}"
    folder.write("config.yaml", teaching.CONFIG + rules).write("skills/sort.yaml", teaching.SKILL)
    server.otherwise = lambda request: says({"topic": "billing"})
    result = na.improve(folder.load().skill("sort"), teaching.table(30), truth="label", live=True, max_cost=5)
    assert 'rule "r1"' in repr(result) and "<template>" not in repr(server.requests)


def test_a_replayed_agent_meets_a_new_rule(room):
    room.run(pipeline="helped").approve().save()
    room.folder.remove("fixtures/helped/_contract.json")
    with_rule(room, "output", "deny", "done")
    ran = room.folder.cli("test helped")
    assert ran.code == 1 and 'rule "r1" denies' in ran.output


@pytest.mark.parametrize("surface", ["loop", "http"])
def test_a_chat_with_a_denied_tool_result_is_saved_as_a_test_of_the_rule(room, surface):
    with_rule(room, "input", "deny", "secret")
    room.code('note("tag", order)', 'return "a secret"')
    chat = room.chat()
    chat.send("Hello")
    room.calls(("tag", {"order": "A"}))
    assert 'rule "r1"' in chat.send("Tag it").events[-1]["message"]
    chat.send("Thanks")
    chat.save("denied")
    test = "test desk --strict" + " --surface http" * (surface == "http")
    ran = room.folder.cli(test)
    assert ran.code == 0, ran.output
    room.folder.remove("fixtures/golden/desk/_contract.json")
    room.config("'secret'", "'other'")
    ran = room.folder.cli(test)
    assert ran.code == 1 and "expected the model_policy to deny" in ran.output


@pytest.mark.parametrize("change", [("deny", "review"), ("'sorry'", "'sorrier'"), ("model_policy", "notes")])
def test_a_case_saved_from_a_denied_reply_fails_once_its_rule_is_loosened(room, change):
    with_rule(room, "output", "deny", "sorry")
    room.run().save()
    assert room.folder.cli("test mail").code == 0
    room.config(*change)
    assert (ran := room.folder.cli("test mail")).code == 1 and "model_policy" in ran.output


@pytest.mark.parametrize(("phase", "saved_as"), [("input", "denied"), ("output", "cut_short")])
@pytest.mark.parametrize("name", ["pii: cards", "the model's reply"])
def test_a_rules_name_does_not_decide_how_a_denied_turn_is_saved(room, phase, saved_as, name):
    with_rule(room, phase, "deny", "secret")
    room.config("id: r1", f'id: "{name}"')
    room.code('note("tag", order)', 'return "a secret"')
    room.server.script = [says("", ("t", "tag", {"order": "A"})), says("A secret")]
    chat = room.chat()
    chat.send("Tag it")
    assert f'"{saved_as}": true' in room.folder.read(chat.save("stopped")[0])
    assert room.folder.cli("test desk").code == 0
