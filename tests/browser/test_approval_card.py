import json

from playwright.sync_api import expect
from support.folder import TICKET
from support.model_server import says

AWKWARD = "<b>x</b> <thinking> costs $80-$120"
LIVE = f"ticket = {TICKET!r}\nrun = %pipeline run tickets --live --data ticket"


def test_approve_sends_once_on_a_double_click_and_the_card_survives_a_reload(lab, tickets, first_cell):
    with lab.open(tickets.path, [first_cell, LIVE, "run.result['sent']", "print('after')"]) as nb:
        nb.run_all()
        expect(nb.output(2)).to_contain_text("ApprovalPending")
        expect(nb.output(3)).to_be_empty()
        expect(nb.output(1)).to_contain_text("LIVE")
        expect(nb.output(1)).to_contain_text("orders@cafe.example")
        assert tickets.outbox() == []
        nb.button(1, "Approve").dblclick()
        expect(nb.output(1)).to_contain_text("approved by")
        expect(nb.run(2)).to_contain_text("True")
        assert len(tickets.outbox()) == len(tickets.load().approvals()) == 1
        nb.restart_kernel()
        nb.save_and_reload()
        expect(nb.output(1)).to_contain_text("approved by")
        expect(nb.output(1).get_by_role("button")).to_have_count(0)
        assert nb.foreign == []
    assert list(tickets.json("work.ipynb")["cells"][1]["outputs"][-1]["data"]) == ["text/html", "text/plain"]


def test_adjust_shows_what_changed_and_edit_is_validated_and_sent(lab, tickets, server, first_cell):
    server.script = [says({"urgency": 4, "reply": "We regret this."}), says({"urgency": 4, "reply": "We fixed this."})]
    with lab.open(tickets.path, [first_cell, LIVE]) as nb:
        card = nb.run(0, 1)
        nb.button(1, "Adjust").click()
        expect(card).to_contain_text("say in words what should change")
        card.get_by_label("Note").fill("Say that it is fixed")
        nb.button(1, "Adjust").click()
        expect(card.locator("ins")).to_have_text("fixed")
        expect(card.locator("del")).to_have_text("regret")
        assert "Say that it is fixed" in json.dumps(server.requests[1])
        nb.button(1, "Edit").click()
        card.get_by_label("urgency").fill("9")
        nb.button(1, "Approve edit").click()
        expect(card).to_contain_text("does not fit the schema")
        assert tickets.outbox() == []
        card.get_by_label("urgency").fill("5")
        card.get_by_label("reply").fill("My own words.")
        nb.button(1, "Approve edit").click()
        expect(card).to_contain_text("With this edit")
    assert tickets.outbox() == ["To: orders@cafe.example\nMy own words."]


def test_skip_works_by_keyboard_and_text_appears_as_typed(lab, tickets, first_cell):
    tickets.write("fixtures/tickets/triage.json", {"text": json.dumps({"urgency": 4, "reply": AWKWARD})})
    trace = "import pandas as pd; pd.set_option('display.max_colwidth', None); run.trace[['output']]"
    with lab.open(tickets.path, [first_cell, "run = %pipeline run tickets", trace, "run.status"]) as nb:
        card = nb.run(0, 1)
        expect(card.get_by_text(AWKWARD, exact=True).last).to_be_visible()
        expect(card).to_contain_text("fixtures")
        card.get_by_label("Note").focus()
        nb.page.keyboard.type("Not ours")
        for _ in range(4):
            nb.page.keyboard.press("Tab")
        expect(nb.button(1, "Skip")).to_be_focused()
        nb.page.keyboard.press("Enter")
        expect(card).to_contain_text("skipped: Not ours")
        expect(nb.run(2)).to_contain_text(AWKWARD)
        expect(nb.run(3)).to_contain_text("skipped")
        nb.page.wait_for_timeout(1500)  # MathJax typesets after the output appears.
        expect(nb.page.locator("mjx-container")).to_have_count(0)
        expect(card.get_by_text(AWKWARD, exact=True).first).to_be_visible()


def two_gates(tickets):
    tickets.edit("config.yaml", "type: approval}", "type: approval}\n      - {name: second, type: approval}")


def test_a_double_click_does_not_answer_the_gate_that_follows(lab, tickets, first_cell):
    two_gates(tickets)
    with lab.open(tickets.path, [first_cell, "run = %pipeline run tickets", "run.pending.step"]) as nb:
        card = nb.run(0, 1)
        nb.button(1, "Approve").dblclick(delay=120)
        expect(card).to_contain_text("second waits for a decision")
        expect(nb.run(2)).to_contain_text("second")
        nb.button(1, "Approve").click()
        expect(card.get_by_role("button")).to_have_count(0)
        expect(card).to_contain_text("tickets completed")


def test_a_stale_card_cannot_answer_a_later_gate(lab, tickets, first_cell):
    two_gates(tickets)
    with lab.open(tickets.path, [first_cell, LIVE]) as nb:
        card = nb.run(0, 1)
        expect(nb.button(1, "Approve")).to_be_visible()
        tickets.load().open("tickets").approve()
        nb.button(1, "Approve").click()
        expect(card).to_contain_text("already approved")
    assert tickets.load().open("tickets").pending.step == "second"
    assert tickets.outbox() == []


def test_stepping_stops_run_all_and_a_rerun_cell_does_not_answer_another_gate(lab, tickets, first_cell):
    two_gates(tickets)
    cells = [
        first_cell,
        "run = %pipeline start tickets",
        "%pipeline step review",
        "%pipeline step second",
        "%pipeline approve",
        "run.status",
    ]
    with lab.open(tickets.path, cells) as nb:
        nb.run_all()
        expect(nb.output(3)).to_contain_text("ApprovalPending")
        nb.run(4)
        expect(nb.output(2).get_by_role("button")).to_have_count(0)
        expect(nb.run(3)).to_contain_text("second waits for a decision")
        expect(nb.run(4)).to_contain_text('must not answer "second"')
        nb.button(3, "Approve").click()
        expect(nb.output(3)).to_contain_text("second approved")
        expect(nb.output(3).get_by_role("button")).to_have_count(0)
        expect(nb.run(5)).to_contain_text("ready")


def test_an_exception_in_an_action_shows_on_the_card_with_its_line(lab, tickets, first_cell):
    tickets.edit("actions.py", 'return {"sent": True}', 'raise OSError("mailbox full")')
    with lab.open(tickets.path, [first_cell, LIVE]) as nb:
        nb.run(0, 1)
        nb.button(1, "Approve").click()
        expect(nb.output(1)).to_contain_text("OSError: mailbox full (actions.py, line 13")


def test_a_live_run_streams_waits_and_is_finished_after_a_kernel_restart(lab, tickets, server, first_cell):
    server.script = [says({"urgency": 4, "reply": "Streamed words."})._replace(pause=0.7)]
    with lab.open(tickets.path, [first_cell, LIVE, "%pipeline runs", "%pipeline use tickets"]) as nb:
        nb.run(0)
        nb.start(1)
        expect(nb.output(1)).to_contain_text("triage running")
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.restart_kernel()
        expect(nb.run(0, 2)).to_contain_text("waiting")
        expect(nb.run(3)).to_contain_text("Streamed words.")
        nb.button(3, "Approve").click()
        expect(nb.output(3)).to_contain_text("approved by")
    assert tickets.load().open("tickets").status == "completed"
    assert (len(tickets.outbox()), len(server.requests)) == (1, 1)
