from notebook_agent.jupyter import controls
from notebook_agent.jupyter.run_card import RunCard


def approve_button(card):
    return card.controls.box.children[-1].children[0]


def test_a_click_that_lands_on_a_card_that_has_just_appeared_does_nothing(tickets, monkeypatch):
    monkeypatch.setattr(controls, "SETTLE_SECONDS", 3600)
    tickets.edit("config.yaml", "type: approval}", "type: approval}\n      - {name: second, type: approval}")
    run = tickets.load().pipeline("tickets").run()
    card = RunCard(run)
    first = approve_button(card)
    first.click()
    first.click()
    approve_button(card).click()
    assert (run.pending.step, approve_button(card).disabled) == ("second", True)
