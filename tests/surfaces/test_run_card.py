"""The approval card's messages, without a browser."""

import json

import pytest
from support.folder import TICKET
from support.model_server import says

from notebook_agent.api.internals import control_of
from notebook_agent.ui.cards.run_card import RunCard


def approval(run, **more):
    return {"type": "decide", "request": run.pending.id, "action": "approve"} | more


def test_a_decision_that_arrives_twice_does_not_answer_the_gate_that_follows(tickets):
    tickets.edit("config.yaml", "type: approval}", "type: approval}\n      - {name: second, type: approval}")
    card = RunCard(control_of(run := tickets.load().pipeline("tickets").run()))
    message = approval(run)
    card.receive(message)
    card.receive(message)
    screen = json.loads(card.screen())
    assert (run.pending.step, screen["request"]["step"]) == ("second", "second")
    assert "no longer on this card" in screen["error"]


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        ({"action": "yes"}, "needs an action"),
        ({"type": "approve"}, "takes only a decision"),
        ({"fields": {"urgency": "high"}}, "urgency must be a number"),
        ({"fields": {"urgency": 5}}, "as the text that is on the screen"),
        ({"fields": {"email": "other@cafe.example"}}, 'no field "email"'),
    ],
)
def test_a_malformed_decision_does_nothing_and_leaves_the_card_open(tickets, server, wrong, error):
    card = RunCard(control_of(run := tickets.load().pipeline("tickets").run(TICKET, live=True)))
    card.receive(approval(run, **wrong))
    assert error in card.error
    assert (run.status, card.ending(), tickets.outbox()) == ("waiting", None, [])


def test_a_flood_of_prints_keeps_its_end_and_does_not_flood_the_page(tickets, server):
    tickets.edit("actions.py", "    with Path(", "    for n in range(20_000): print('line', n)\n    with Path(")
    tickets.list_store()
    server.script = [says({"urgency": 4, "reply": "Hello"})]
    card, redraws = RunCard(control_of(run := tickets.load().pipeline("tickets").run(TICKET, live=True))), []
    card.watchers += (lambda: redraws.append(card.printed),)
    card.receive(approval(run))
    assert "line 0\n" in redraws and len(redraws) < 1000
    assert "line 19999" in card.ending()["text/html"]
