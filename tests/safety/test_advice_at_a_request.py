"""What a person is told about a request is true, and the command that they are given works."""

import pytest
from support.post_room import SEND

import notebook_agent as na
from notebook_agent.api.internals import control_of
from notebook_agent.ui.cards.run_card import RunCard


def test_a_request_whose_code_has_changed_advises_reopen(room):
    run = room.run()
    room.code('ai_output["reply"])', 'ai_output["reply"].upper())')
    shown = room.folder.cli(f"use {run.id}").output
    assert f"notebook-agent reopen {run.id}" in shown and "notebook-agent approve" not in shown
    assert room.folder.cli(f"reopen {run.id}").code == 3
    assert "notebook-agent approve" in room.folder.cli(f"use {run.id}").output


@pytest.mark.parametrize("answer", [lambda run: run.approve({"reply": "Hi."}), lambda run: run.adjust("Shorter.")])
def test_a_policy_review_says_why_its_text_cannot_be_changed(room, answer):
    room.config(
        "modules:", "model_policy: {rules: [{id: r1, phase: output, action: review, pattern: Sorry}]}\nmodules:"
    )
    with pytest.raises(na.DecisionError, match='model_policy rule "r1" asks only whether this text may pass'):
        answer(room.run())


def test_a_card_does_not_warn_of_the_write_that_its_own_approval_made(room):
    room.config(SEND, SEND.replace("}", ', once: "{{id}}"}'))
    run = room.run()
    card = RunCard(control_of(run))
    run.approve({"reply": "Hi."})
    card.refresh()
    assert (card.state()["phase"], card.state()["request"].warnings, len(room.sent)) == ("ended", [], 1)


@pytest.mark.parametrize(("step", "advice"), [("review", "a new run or map"), ("send", "notebook-agent reopen")])
def test_rename_says_that_waiting_requests_must_be_asked_again(room, step, advice):
    room.map([{"id": name, "amount": 1} for name in "AB"])
    said = room.folder.cli(f"rename mail {step} other").output
    assert "2 waiting requests" in said and advice in said
    assert "waiting" not in room.folder.cli(f"rename mail other {step}").output
