"""Checks in a project: live, in batches, on every way of editing, and in a suite."""

import json
import re

import pytest
from support.model_server import prompt_of, says

import notebook_agent as na
from notebook_agent.api.internals import control_of, static_bundle
from notebook_agent.ui.cards.run_card import RunCard

CHECK = """
@na.action(effect="pure")
def polite(ai_output):
    if ai_output["reply"] in ("Go away", "No"):
        raise na.Refusal("be polite")
"""
ROWS = [{"id": name, "amount": 1} for name in "AB"]


@pytest.fixture
def checked(room):
    room.add_code(CHECK)
    room.folder.edit("skills/draft.yaml", "name: draft", "name: draft\ncheck: polite\nretries: 1")
    return room


def replies(*texts):
    return [says({"reply": text}) for text in texts]


def test_a_refusal_is_traced_saved_and_replayed(checked):
    checked.server.script = replies("Go away")
    run = checked.run()
    tries = run.trace[run.trace.step == "draft"]
    assert list(tries.status) == ["refused", "completed"] and list(tries.attempt) == [1, 2]
    assert "polite: be polite" in tries.error.iloc[0] and (tries.input_tokens > 0).all()
    run.approve()
    run.save()
    assert "[refused] polite: be polite" in checked.folder.cli("test mail").output
    assert checked.folder.cli("test mail").code == 0
    checked.code('"No"', '"Sorry."')
    red = checked.folder.cli("test mail")
    assert red.code == 1 and "refused by polite" in red.output


def test_a_steps_retries_win_over_its_skills(checked):
    checked.config("skill: draft", "skill: draft, retries: 0")
    checked.server.script = replies("Go away")
    assert checked.run().status == "failed"


@pytest.mark.parametrize(
    ("old", "new", "said"), [('"pure"', '"read"', "a check must be pure"), ("def polite", "def other", "unknown check")]
)
def test_a_check_that_is_not_there_or_not_pure_is_refused(checked, old, new, said):
    checked.code(old, new)
    with pytest.raises(na.ProjectError, match=said):
        checked.run()
    assert said in checked.folder.cli("validate").output


def test_validate_knows_a_checks_arguments(checked):
    checked.folder.write("fixtures/mail/_input.json", ROWS[0])
    checked.code("def polite(ai_output)", "def polite(amuont)")
    said = checked.folder.cli("validate").output
    assert 'its check polite needs the argument "amuont"' in said and "never sees the reply" in said


def test_stored_replies_meet_a_new_check_and_only_the_refused_are_paid_for(checked):
    checked.server.otherwise = lambda r: replies(
        "Meh" if len(r["messages"]) == 1 and "A" == prompt_of(r)[-1] else "Hi"
    )[0]
    assert "0 replies reused" in str(checked.map(ROWS))
    checked.code('"No"', '"Meh"')
    batch = checked.map(ROWS)
    assert list(batch.frame["ai_output.reply"]) == ["Hi", "Hi"] and len(checked.server.requests) == 3


def test_a_row_that_used_up_its_retries_is_asked_afresh(checked):
    checked.drafts("No")
    checked.map()
    checked.drafts("Hi")
    batch = checked.map()
    assert list(batch.frame.status) == ["failed"]
    batch.resume()
    assert list(batch.frame.status) == ["waiting"] and len(checked.server.requests) == 3


def test_a_deferred_reply_is_checked_and_its_retry_is_deferred(checked):
    checked.server.otherwise = lambda request: replies("No" if len(request["messages"]) == 1 else "Hi")[0]
    seen = []
    for _ in range(3):
        frame = checked.map(ROWS, deferred=True, concurrency=1).frame  # The first row is the one that is sent at once.
        seen.append(frame.status.iloc[1])
        checked.server.batches.end()
    assert seen == ["queued", "queued", "waiting"] and list(frame["ai_output.reply"]) == ["Hi", "Hi"]


def test_a_refused_edit_leaves_the_request_waiting(checked):
    run = checked.run()
    request = run.pending.id
    with pytest.raises(na.DecisionError, match="refused by polite: be polite"):
        run.approve(edit={"reply": "No"})
    assert "be polite" in checked.folder.cli(f"""approve {request} --edit '{{"reply": "No"}}'""").output
    assert (run.pending.id, checked.sent) == (request, [])
    run.approve(edit={"reply": "Yes"})
    assert checked.sent == [("A", 12.5, "Yes")]


def test_one_refused_correction_leaves_the_batch_undecided(checked):
    batch = checked.map(ROWS)
    pending = batch.pending.assign(decision="approve", **{"ai_output.reply": ["Yes", "No"]})
    with pytest.raises(na.DecisionError, match=r"row 1.*be polite"):
        batch.decide(pending)
    assert len(batch.pending) == 2
    batch.decide(pending.assign(**{"ai_output.reply": ["Yes", "Gladly"]}))
    assert sorted(sent[2] for sent in checked.sent) == ["Gladly", "Yes"]


def test_an_edit_from_a_process_without_the_check_is_checked_on_resume(room):
    @na.action(effect="pure")
    def polite(ai_output):
        if ai_output["reply"] == "No":
            raise na.Refusal("be polite")

    room.config("skill: draft", "skill: draft, check: polite")
    project = room.folder.load()
    project.define(functions=[polite])
    run = project.pipeline("mail").run(ROWS[0], live=True)
    for reply, status in (("No", "waiting"), ("Yes", "completed")):
        edit = json.dumps({"reply": reply})
        assert "is recorded" in room.folder.cli(f"approve {run.pending.id} --edit '{edit}'").output
        run.resume()
        assert run.status == status
        if reply == "No":
            assert "be polite" in repr(run.pending) and "be polite" in run.trace.error.dropna().iloc[0]
    assert room.sent == [("A", 1, "Yes")]


@pytest.mark.parametrize("retries", [0, 1])
def test_the_case_that_coverage_proposes_catches_a_dropped_check(checked, retries):
    checked.config("skill: draft", f"skill: draft, retries: {retries}")
    folder = checked.folder
    folder.write("fixtures/mail/_input.json", ROWS[0]).write("fixtures/mail/draft.json", {"text": '{"reply": "Hi"}'})

    def dropped():
        frame = folder.load().mutate("mail").frame
        return frame[frame.kind == "check"].iloc[0]

    assert dropped().result == "survived" and "a reply that polite refuses" in dropped().detail
    files = re.findall(r"(fixtures/mail/draft_polite_refuses/\S+): (.*)", folder.cli("coverage mail").output)
    for path, content in files:
        folder.write(path, content)
    assert dropped().result == "caught"


def test_a_column_that_only_a_check_reads_is_saved(checked):
    checked.code("def polite(ai_output)", "def polite(ai_output, tone)")
    batch = checked.map([ROWS[0] | {"tone": "warm", "spare": 1}])
    batch.decide(batch.pending.assign(decision="approve"))
    batch.save("rows", columns="used")
    assert set(checked.folder.json("fixtures/mail/rows.jsonl")["input"]) == {
        "id",
        "amount",
        "tone",
    }


def test_a_card_says_why_it_refuses_an_edit_and_stays_open(checked):
    card = RunCard(control_of(run := checked.run()))
    approval = {"type": "decide", "request": run.pending.id, "action": "approve"}
    card.receive(approval | {"fields": {"reply": "No"}})
    assert "be polite" in card.error and run.status == "waiting"
    card.receive(approval | {"fields": {"reply": "Yes"}})
    assert checked.sent == [("A", 12.5, "Yes")]


def test_record_mends_a_case_whose_reply_is_now_refused(checked):
    checked.run().approve().save()
    checked.code('"No"', '"Sorry."')
    checked.server.script = replies("Sorry.", "Hi")
    checked.folder.cli("record mail --live --overwrite")
    assert "Hi" in checked.folder.read("fixtures/mail/draft.json") and checked.folder.cli("test mail").code == 0


def test_a_checked_reply_keeps_its_warnings_and_shows_its_cost(checked):
    checked.folder.edit("skills/draft.yaml", "{{id}}", "{{#shots}}{{id}}{{/shots}}")
    run = checked.run(ROWS[0] | {"shots": [{"text": "Hi"}]})
    page = static_bundle(run)["text/html"]
    assert "tokens" in page and "has no {{id}}" in page
    run.approve().save()
    assert "has no {{id}}" in checked.folder.cli("test mail --strict").output
