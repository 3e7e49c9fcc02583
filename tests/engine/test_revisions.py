"""Edits and rewrites of a draft: what is checked, what is redone, and which approvals still stand."""

import pytest
from support.engine import act, agent, agent_step, ai, gate, send

from notebook_agent import DecisionError, action
from notebook_agent.engine import edits
from notebook_agent.engine.event_fields import Draft
from notebook_agent.engine.events import Bypassed, Kept, ReadBegan

MAIL = ai(), gate(), act(send)
TRIAGE = {"score": {"type": "int", "max": 5}, "reply": {"type": "string"}}


@action(effect="pure")
def shout(ai_output):
    return {"loud": ai_output.upper()}


@action(effect="read")
def look_up(to):
    return {"found": to}


@action
def post(loud):
    return {}


@action
def log(to):
    return {"logged": True}


@action
def post_letter(letter):
    return {}


def test_an_edit_reaches_the_write_with_no_second_request_or_model_call(bench):
    run = bench.run(ai(save_as="letter"), gate(), act(send)).approve(edit="Hi")
    assert (run.status, run.state.requests, len(bench.model_calls)) == ("completed", 1, 1)
    assert bench.written == [("send", {"to": "bo", "ai_output": "Hi"})]
    assert (run.state.data["ai_raw"], run.state.data["letter"]) == ("Hi", "Hi")


def test_an_edit_does_not_reach_a_var(bench):
    run = bench.run(ai(), gate(), act(send, vars={"ai_output": "Fixed"})).approve(edit="Hi")
    assert (run.status, bench.written[0][1]["ai_output"]) == ("completed", "Fixed")


def test_an_edit_of_some_fields_keeps_the_others(bench):
    bench.replies = [{"score": 1, "reply": "Hello", "extra": 1}]
    run = bench.run(ai(output_schema=TRIAGE), gate()).approve(edit={"score": 4, "extra": 2})
    assert run.state.data["ai_output"] == {"score": 4, "reply": "Hello", "extra": 2}


def test_a_schema_that_names_no_fields_takes_any_and_a_list_is_replaced_whole():
    assert edits.checked(Draft("draft", {"a": 1}, {"type": "object"}), {"b": 2}).value == {"a": 1, "b": 2}
    assert edits.checked(Draft("draft", [1, 2], {"type": "array"}), [3]).value == [3]


def test_an_edit_that_changes_nothing_voids_nothing(bench):
    run = bench.run(ai(), gate("first"), gate(), act(send)).approve().approve(edit="Hello")
    assert (run.status, run.state.approvals[-1].edit) == ("completed", None)


@pytest.mark.parametrize(
    ("schema", "edit", "message"),
    [
        (None, " ", "the edit must be text, and not empty"),
        (None, {"score": 2}, "the edit must be text"),
        (TRIAGE, {"score": 9}, "the edit does not fit the schema"),
        (TRIAGE, "text", "the edit does not fit the schema"),
        (TRIAGE, {"score": 2, "replly": "Hi"}, 'the draft has no field "replly". Did you mean "reply"?'),
    ],
)
def test_an_edit_that_does_not_fit_is_refused_and_the_request_stays_open(bench, schema, edit, message):
    bench.replies = [{"score": 1, "reply": "Hello"}]
    run = bench.run(ai(output_schema=schema) if schema else ai(), gate())
    asked = run.state.pending
    with pytest.raises(DecisionError) as refusal:
        run.approve(edit=edit)
    assert message in str(refusal.value)
    assert run.state.pending is asked


@pytest.mark.parametrize("before", [[], [ai(), agent_step(agent())]], ids=["no model step", "an agent's text"])
def test_only_what_an_ai_step_wrote_can_be_revised(bench, before):
    run = bench.run(*before, gate())
    with pytest.raises(DecisionError, match="cannot be edited"):
        run.approve(edit="Hi")
    with pytest.raises(DecisionError, match="nothing to adjust"):
        run.adjust("shorter")


def test_what_was_derived_from_a_draft_follows_its_edit_and_the_changed_write_asks_again(bench):
    run = bench.run(ai(), act(look_up), act(shout), gate(), act(post)).approve(edit="Hi")
    assert (run.state.pending.before, run.state.pending.writes[0].args) == ("post", {"loud": "HI"})
    assert (len(run.events(ReadBegan)), run.state.data["found"]) == (1, "bo")
    run.approve()
    assert bench.written == [("post", {"loud": "HI"})]


def test_a_condition_on_the_draft_is_worked_out_again(bench):
    run = bench.run(ai(), act(shout, when="ai_output == 'Hi'"), gate()).approve(edit="Hi")
    assert run.state.data["loud"] == "HI"


def test_an_edit_voids_the_earlier_approvals_of_that_draft(bench):
    run = bench.run(ai(), gate("first"), gate("second"), act(send)).approve()
    assert not run.state.pending.follows_edit
    asked = run.approve(edit="Hi").state.pending
    assert (asked.step, asked.draft, asked.follows_edit, bench.written) == ("first", "Hi", True, [])
    assert [approval.step for approval in run.state.approvals] == ["second"]
    assert (run.approve().status, bench.written) == ("completed", [("send", {"to": "bo", "ai_output": "Hi"})])


def test_a_second_edit_voids_the_approval_that_made_the_first(bench):
    run = bench.run(ai(), gate("first"), gate("second"), act(send)).approve().approve(edit="Hi").approve(edit="Hey")
    assert (run.state.pending.step, run.state.pending.draft, bench.written) == ("second", "Hey", [])


def test_an_approval_from_before_the_draft_stands(bench):
    assert bench.run(gate("first"), *MAIL).approve().approve(edit="Hi").status == "completed"


def test_a_write_between_the_draft_and_its_gate_is_not_repeated(bench):
    run = bench.run(ai(), act(log), act(send), gate()).approve(edit="Hi")
    assert (run.status, [name for name, _ in bench.written], run.state.data["sent"]) == (
        "completed",
        ["log", "send"],
        True,
    )
    assert {event.step: event.warnings for event in run.events(Kept)} == {
        "log": (),
        "send": ("send ran before the draft was revised, and is not repeated",),
        "review": (),
    }


@pytest.mark.parametrize(
    "step", [ai("polish", when="ai_output == 'Hi'"), agent_step(agent(), when="ai_output == 'Hi'")]
)
def test_a_model_step_that_an_edit_switches_on_does_not_replace_the_edit(bench, step):
    run = bench.run(ai(), step, gate(), act(send)).approve(edit="Hi")
    assert (bench.written[0][1]["ai_output"], len(bench.model_calls)) == ("Hi", 1)
    assert run.events(Bypassed)[-1].keeps_edit


@pytest.mark.parametrize("kind", [ai, lambda **keys: agent_step(agent(), **keys)], ids=["ai", "agent"])
def test_such_a_step_with_save_as_runs_and_only_saves(bench, kind):
    bench.replies = ["Hello", "Polite"]
    steps = ai(), kind(name="tone", when="ai_output == 'Hi'", save_as="tone"), gate(), gate("last")
    run = bench.run(*steps).approve(edit="Hi")
    assert (run.state.data["ai_output"], run.state.data["tone"]) == ("Hi", "Polite")
    assert run.state.pending.drafted.step == "draft"


def test_a_gate_that_shows_a_saved_draft_edits_that_one_and_later_model_steps_follow_it(bench):
    bench.replies = ["Hello", "Rude", "Polite"]
    steps = ai(save_as="letter"), ai("tone", "Judge {{letter}}"), gate(draft="{{letter}}"), act(post_letter)
    run = bench.run(*steps).approve(edit="Hi")
    assert (bench.model_calls[-1].prompt, run.state.data["ai_output"]) == ("Judge Hi", "Polite")
    assert bench.written == [("post_letter", {"letter": "Hi"})]


def test_a_gate_that_shows_the_last_output_too_edits_that_one(bench):
    run = bench.run(ai(save_as="letter"), ai("tone"), gate(draft="{{letter}} {{ai_output}}"))
    assert run.state.pending.drafted.step == "tone"


def test_a_model_step_whose_prompt_an_edit_leaves_alone_is_not_paid_for_again(bench):
    run = bench.run(ai(save_as="letter"), ai("other"), agent_step(agent()), gate(draft="{{letter}}"))
    assert (run.approve(edit="Hi").status, len(bench.model_calls)) == ("completed", 3)


def test_an_edit_of_a_later_draft_survives_the_edit_of_an_earlier_one(bench):
    steps = ai(save_as="letter"), ai("subject", "Sum up {{letter}}"), gate("first"), gate(draft="{{letter}}")
    run = bench.run(*steps).approve(edit="My subject").approve(edit="Hi")
    assert (run.state.pending.step, run.state.pending.draft, len(bench.model_calls)) == ("first", "My subject", 2)


def test_a_rewrite_sends_every_earlier_draft_with_what_was_said_of_it(bench):
    bench.replies = ["One", "Two", "Three"]
    run = bench.run(ai(), act(shout), gate(), act(send)).adjust("shorter").adjust("kinder")
    prompt, one, shorter, two, kinder = (message["content"] for message in bench.model_calls[-1].messages)
    assert (prompt, one, two) == ("Write to bo", "One", "Two")
    assert "shorter" in shorter and "kinder" in kinder
    assert [call.is_rewrite for call in bench.model_calls] == [False, True, True]
    assert (run.state.pending.draft, run.state.data["loud"], bench.written) == ("Three", "THREE", [])


def test_a_rewrite_voids_the_earlier_approvals_of_that_draft(bench):
    run = bench.run(ai(), gate("first"), gate("second")).approve().adjust("shorter")
    assert (run.state.pending.step, run.state.approvals) == ("first", [])


def test_a_rewrite_starts_from_the_edited_draft(bench):
    bench.run(ai(), gate("first"), gate("second")).approve(edit="Hi").adjust("shorter")
    assert bench.model_calls[-1].messages[1] == {"role": "assistant", "content": "Hi"}


def test_a_gate_takes_no_more_rewrites_than_max_adjust(bench):
    run = bench.run(ai(), gate("first"), gate(max_adjust=2)).adjust("for the first gate")
    run.approve().adjust("one").approve().adjust("two").approve()
    with pytest.raises(DecisionError, match='"review" was adjusted twice, which is its max_adjust'):
        run.adjust("three")


def test_a_gate_that_release_1_kept_through_an_edit_stays_passed_until_the_next_revision(bench):
    run = bench.run(ai(), gate("first"), gate("second"), gate("third")).approve().decide("approve", edit="Hi")
    run.record([Kept(step="first", changes={"approved": True})]).resume()
    assert run.state.pending.step == "third"
    assert run.approve(edit="Hey").state.pending.step == "first"


def test_a_model_step_after_the_gate_works_from_the_edit(bench):
    bench.run(ai(), gate(), ai("translate", "Translate {{ai_output}}")).approve(edit="Hi")
    assert [call.prompt for call in bench.model_calls] == ["Write to bo", "Translate Hi"]


def test_a_gate_that_asks_again_after_an_edit_can_have_the_draft_rewritten(bench):
    bench.replies = ["One", "Two"]
    run = bench.run(ai(), gate("first"), gate("second")).approve().approve(edit="Hi").adjust("shorter")
    assert (run.state.pending.step, run.state.pending.draft, run.state.approvals) == ("first", "Two", [])
