"""What an `each` step can go through, what it can run, and what it refuses before it spends."""

import datetime
import json

import pandas as pd
import pytest
from support.model_server import prompt_of, says
from support.morning import EACH, decide, statuses
from support.post_room import GATE

import notebook_agent as na


def prompts(inbox):
    return sorted(map(prompt_of, inbox.server.requests))


def test_an_empty_list_goes_straight_on(inbox):
    run = inbox.morning("")
    assert (run.status, inbox.digests, len(run.children.frame), len(run.children.pending)) == ("completed", [[]], 0, 0)


@pytest.mark.parametrize("key", ["id", "amount", "on", ["id", "on"]])
def test_the_rows_of_a_frame_are_the_records_that_map_makes_of_them(inbox, key):
    inbox.config(", key: id", f", key: {json.dumps(key)}")
    days = pd.to_datetime(["2026-01-02", "2026-01-03"])
    table = pd.DataFrame(
        {"id": ["A", "B"], "amount": [1.0, 2.5], "on": days, "n": [1, None], "day": datetime.date(2026, 1, 2)}
    )
    run = inbox.run({"emails": table}, "today", "morning")
    decide(run, "approve", "approve")
    batch = inbox.folder.load().pipeline("mail").map(table, live=True, key=key)
    assert batch.frame["run_id"].tolist() == run.children.frame["run_id"].tolist()
    assert (inbox.mailed, len(inbox.server.requests)) == ("AB", 2)


def test_a_skill_gets_a_scalar_as_item_and_the_vars_but_nothing_else_of_the_parent(inbox):
    inbox.config("pipeline: mail, key: id", "skill: draft, vars: {tone: kind}")
    inbox.folder.edit("skills/draft.yaml", "{{id}}", "{{item}}, {{tone}}{{#secret}}!{{/secret}}")
    run = inbox.run({"emails": ["A", "B"], "secret": True}, "today", "morning")
    assert (run.status, prompts(inbox)) == ("completed", ["Answer A, kind", "Answer B, kind"])
    assert run.children.frame["ai_output.reply"].tolist() == ["Sorry."] * 2


def test_a_child_that_goes_on_alone_still_has_the_vars(inbox):
    inbox.config("key: id", "key: id, vars: {amount: 7}")
    child = inbox.run({"emails": [{"id": "A"}]}, "today", "morning").children.frame["run_id"][0]
    assert inbox.folder.cli(f"approve {child}").code == 0
    assert inbox.sent == [("A", 7, "Sorry."), ("digest", ["completed"])]


def test_each_proposal_of_an_agent_is_a_request_of_its_child(inbox):
    inbox.config("pipeline: mail", 'agent: desk, prompt: "Refund {{id}}"')

    def answer(request):
        is_first = len(request["messages"]) == 1
        return says("", ("t1", "refund", {"order": prompt_of(request)[-1]})) if is_first else says("Please confirm.")

    inbox.server.otherwise = answer
    run = inbox.morning("ABC")
    assert (run.status, inbox.sent) == ("waiting", [])
    assert inbox.folder.cli(f"approve {run.children.pending['request'].iloc[2]}").code == 0
    decide(run, "approve", "skip")
    assert inbox.sent == [("refund", "C"), ("refund", "A"), ("digest", ["completed", "skipped", "completed"])]


def test_an_agent_with_no_prompt_is_given_the_whole_item(inbox):
    inbox.config("pipeline: mail", "agent: desk")
    assert inbox.morning("A").status == "completed"
    assert json.loads(prompts(inbox)[0]) == {"id": "A", "amount": 1}


def test_a_child_may_have_children(inbox):
    run = inbox.run({"days": inbox.days("AB", "C")}, "w", "week")
    assert (run.status, run.children.pending["id"].tolist()) == ("waiting", ["A", "B", "C"])
    assert inbox.folder.load().runs()["status"].tolist() == ["waiting"] * 6
    decide(run, "approve", "skip", "")
    assert (run.status, statuses(run)) == ("waiting", ["completed", "waiting"])
    assert inbox.folder.cli(f"approve {run.children.pending['request'].iloc[0]}").code == 0
    assert (run.status, inbox.mailed, inbox.digests) == ("completed", "AC", [["completed", "skipped"], ["completed"]])
    assert run.trace["input_tokens"].sum() == inbox.folder.load().runs()["input_tokens"].sum() == 60


def test_two_each_steps_wait_in_turn(inbox):
    inbox.config(EACH, EACH + EACH.replace("replies", "more").replace("emails", "later"))
    run = inbox.run({"emails": inbox.emails("A"), "later": inbox.emails("BC")}, "today", "morning")
    decide(run, "approve")
    assert (run.status, run.children.pending["id"].tolist()) == ("waiting", ["B", "C"])
    decide(run, "skip", "approve")
    assert (run.status, inbox.mailed) == ("completed", "AC")


def test_another_model_reaches_the_children_also_when_they_go_on_alone(inbox):
    run = (
        inbox.folder.load()
        .pipeline("morning")
        .using(step="replies", model="claude-sonnet-5-5")
        .run({"emails": inbox.emails("A")}, live=True)
    )
    assert inbox.folder.cli(f"adjust {run.children.frame['run_id'][0]} shorter").code == 3
    inbox.folder.write("in.json", {"emails": inbox.emails("B")})
    assert inbox.folder.cli("run morning --live --data in.json --model claude-sonnet-5-5").code == 3
    assert [request["model"] for request in inbox.server.requests] == ["claude-sonnet-5-5"] * 3


@pytest.mark.parametrize(
    ("emails", "error"),
    [
        ([{"id": "A"}, {"id": "A"}], 'items 1 and 2 have the same "id"'),
        ([{"id": "A"}, {}], 'item 2 has no "id"'),
        (pd.DataFrame({"id": [1, None]}), '"id" of item 2'),
        ([{"id": n} for n in range(10_001)], "the limit is 10,000"),
        ("A", "must be a list"),
    ],
    ids=["twice", "missing", "empty cell", "too many", "text"],
)
def test_bad_items_fail_the_step_before_anything_is_spent(inbox, emails, error):
    run = inbox.run({"emails": emails}, "today", "morning")
    assert error in run.error
    assert (inbox.server.requests, len(inbox.folder.load().runs())) == ([], 1)


@pytest.mark.parametrize(("child", "circle"), [("morning", "morning → morning"), ("week", "morning → week → morning")])
def test_a_pipeline_that_reaches_itself_is_refused(inbox, child, circle):
    inbox.config("pipeline: mail", f"pipeline: {child}")
    with pytest.raises(na.ProjectError, match=circle):
        inbox.morning()


@pytest.mark.parametrize(("child", "advice"), [("pipeline: mail", 'before "send"'), ("agent: desk", "confirm=True")])
@pytest.mark.parametrize("name", ["morning", "week"])
def test_a_gate_before_children_that_write_with_no_gate_is_refused(inbox, child, advice, name):
    inbox.config(GATE, "")
    inbox.config("pipeline: mail", child)
    first = f"      - {{name: {'replies' if name == 'morning' else 'mornings'}"
    inbox.config(first, GATE + first)
    with pytest.raises(na.ProjectError, match=f"does not cover the items(.|\n)*{advice}"):
        inbox.run({"days": inbox.days("A"), "emails": inbox.emails("A")}, "k", name)
    assert (inbox.server.requests, inbox.sent) == ([], [])


def test_a_child_that_could_not_finish_is_refused_before_anything_is_spent(inbox):
    inbox.config("action: send}", "action: send}\n      - {name: log, type: deterministic, action: log}")
    with pytest.raises(na.ProjectError, match='"log" has no function'):
        inbox.morning()
    assert inbox.server.requests == []


def test_deferring_children_that_call_a_model_is_refused_and_its_advice_works(inbox):
    with pytest.raises(na.ProjectError, match='Map "mail" over the items'):
        inbox.folder.load().pipeline("morning").map(inbox.days("AB"), live=True, key="day", deferred=True)
    batch = inbox.map(inbox.emails("AB"), deferred=True)
    queued = batch.frame.query("status == 'queued'")["id"]
    run = inbox.morning("".join(queued))
    assert (run.status, f"resume {run.id}" in repr(run)) == ("queued", True)
    inbox.server.batches.end()
    decide(run.resume(), "approve")
    assert (run.status, len(inbox.server.requests), len(inbox.server.batches.requests)) == ("completed", 1, 1)
