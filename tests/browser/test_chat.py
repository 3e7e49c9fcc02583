"""The chat window and the cards of proposals, in JupyterLab."""

import re
import threading

from playwright.sync_api import expect
from support.model_server import fails, says
from support.shop import crm_rows

LIVE = "chat = %pipeline chat orders --live"
BODY = "    with crm() as"  # The first line of the refund tool.


def proposes(order="A104", amount=12, words=""):
    return [says(words, ("t1", "refund", {"order_id": order, "amount": amount})), says("Please confirm.")]


def send(chat, text):
    chat.get_by_label("Message").fill(text)
    chat.get_by_label("Message").press("Enter")


def proposal(chat):
    return chat.get_by_role("region", name="Proposal of refund").last


def test_a_live_proposal_is_applied_once_and_the_chat_is_saved(lab, example, server, first_cell):
    example.edit("orders.py", BODY, f"    print('booked', order_id)\n{BODY}")
    example.list_store()
    words = "One <i>moment</i>: **$5 or $6** ![logo](http://127.0.0.1:SERVER/logo.png)"
    server.script = [*proposes(words=words.replace("SERVER", str(server.server_port))), *proposes(amount=5)]
    with lab.open(example.path, [first_cell, LIVE]) as nb:
        chat = nb.run(0, 1)
        chat.get_by_label("Message").fill("Refund A104")
        nb.button(1, "Send").dblclick()
        expect(chat).to_contain_text("One <i>moment</i>")
        expect(chat.locator("strong")).to_have_text("$5 or $6")
        expect(chat).to_contain_text("credit Corner Cafe 12.00 on A104")
        assert crm_rows(example.path, "refunds") == []
        nb.button(1, "Confirm").dblclick()
        expect(chat).to_contain_text("Proposal applied")
        expect(proposal(chat).get_by_label("Printed")).to_have_text("booked A104")
        chat.get_by_text("Save as a golden trace").click()
        chat.get_by_label("Trace name").fill("from-the-widget")
        nb.button(1, "Save").click()
        expect(chat).to_contain_text("Saved fixtures/golden/orders/from-the-widget.json. Its test passes.")
        assert len(server.requests) == 2
        send(chat, "And 5 more")
        expect(proposal(chat)).to_contain_text("already ran earlier in this chat, with different arguments")
        expect(chat.get_by_label("Printed")).to_have_text("booked A104")
        assert nb.foreign == []
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]
    assert example.load().agent("orders").test("from-the-widget").ok


def test_offline_the_chat_offers_the_recorded_messages(lab, example, first_cell):
    recorded = "The filter papers of A104 were torn. Please refund them."
    with lab.open(example.path, [first_cell, "%pipeline chat orders"]) as nb:
        chat = nb.run(0, 1)
        nb.button(1, recorded).click()
        chat.get_by_label("Note").fill("They were fine")
        nb.button(1, "Reject").click()
        expect(proposal(chat)).to_contain_text(re.compile("Proposal rejected.*Note: They were fine", re.S))
        send(chat, "Something else")
        expect(chat).to_contain_text("no golden trace")
        expect(chat.get_by_label("Message")).to_have_value("Something else")
        nb.button(1, "New chat").click()
        expect(chat.get_by_role("log")).to_be_empty()
        nb.button(1, recorded).click()
        expect(chat).to_contain_text("Proposal pending")


def test_the_keyboard_sends_work_shows_and_a_failed_turn_is_retried(lab, example, server, first_cell):
    may_answer = threading.Event()
    server.otherwise = lambda _: may_answer.wait(60) and fails(400, "out of order")
    with lab.open(example.path, [first_cell, LIVE]) as nb:
        chat = nb.run(0, 1)
        chat.get_by_label("Message").press_sequentially("add")
        nb.page.keyboard.press("Shift+Enter")
        nb.page.keyboard.type("this\nnext\n")  # The second Enter comes while the agent works.
        expect(chat.get_by_role("status")).to_have_text("Thinking…")
        expect(chat.get_by_role("log")).to_contain_text("add\nthis")
        may_answer.set()
        expect(chat).to_contain_text("out of order")
        server.script = proposes()
        nb.button(1, "Retry").dblclick()
        expect(chat).to_contain_text("Proposal pending")
        expect(nb.button(1, "Retry")).to_have_count(0)
        assert server.requests[1]["messages"] == server.requests[0]["messages"]

        expect(chat.get_by_label("Message")).to_have_value("next")
        expect(nb.button(1, "Send")).to_be_enabled()
        nb.page.keyboard.type("\n\n")
        expect(chat.get_by_role("alert")).to_contain_text("Sending this expires the proposal of refund")
        assert len(server.requests) == 3
        server.script = [says("Very well.")]
        nb.button(1, "Send anyway").click()
        expect(chat).to_contain_text("Very well.")
        expect(proposal(chat)).to_contain_text("nobody confirmed it before the next message")
    assert crm_rows(example.path, "refunds") == []


def test_a_chat_outlasts_a_reload_and_names_its_way_back_after_a_restart(lab, example, server, first_cell):
    server.script = proposes()
    with lab.open(example.path, [first_cell, LIVE, ""]) as nb:
        send(chat := nb.run(0, 1), "Refund A104")
        expect(chat).to_contain_text("Proposal pending")
        nb.save_and_reload()
        nb.button(1, "Confirm").click()
        expect(chat).to_contain_text("Proposal applied")
        nb.restart_kernel()
        send(chat, "Thanks")
        expect(chat).to_contain_text("The kernel has restarted")
        expect(chat.get_by_label("Message")).to_have_value("Thanks")
        nb.save_and_reload()
        way_back = chat.get_by_text("%pipeline use").inner_text()
        nb.page.locator(".jp-Cell").nth(2).get_by_role("textbox").fill(way_back)
        expect(nb.run(0, 2)).to_contain_text("Proposal applied")
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]


def test_a_slow_write_says_so_and_its_failure_shows_where_the_person_clicked(lab, example, server, first_cell):
    hold = "    import time\n    while not Path('go').exists():\n        time.sleep(0.05)\n"
    example.edit("orders.py", BODY, f"{hold}    raise OSError('the ledger is down')\n{BODY}")
    example.list_store()
    server.script = [proposes()[0], says("A long answer.\n\n" * 60)]
    with lab.open(example.path, [first_cell, LIVE]) as nb:
        send(chat := nb.run(0, 1), "Refund A104")
        nb.page.set_viewport_size({"width": 900, "height": 600})
        nb.button(1, "Confirm").click()
        expect(proposal(chat).get_by_role("status")).to_have_text("Applying…")
        (example.path / "go").touch()
        expect(proposal(chat).get_by_text("the ledger is down")).to_be_in_viewport(ratio=0.9)
        expect(proposal(chat)).to_contain_text("It may have had its effect")


def test_a_proposal_that_ends_under_an_open_card_says_what_became_of_it(lab, example, server, first_cell):
    server.script = [*proposes(), *proposes("A101", 1)]
    cells = [first_cell, LIVE, "turn = chat.send('Refund A104')\nturn", "turn.proposals[0].reject('no')"]
    cells += ["chat.send('Refund A101').proposals[0]"]
    with lab.open(example.path, cells) as nb:
        chat, turn = nb.run(0, 1), nb.run(2)
        expect(nb.button(2, "Confirm")).to_be_visible()
        nb.run(3)
        for each in (chat, turn):
            expect(each).to_contain_text("Proposal rejected")
            expect(each.get_by_role("button", name="Confirm")).to_have_count(0)
        nb.run(4).get_by_role("button", name="Confirm").click()
        for each in (chat, nb.output(4)):
            expect(each).to_contain_text("Proposal applied")
    assert crm_rows(example.path, "refunds") == [("A101", 1.0)]


def test_a_click_on_a_proposal_that_has_expired_says_so_and_offers_to_ask_again(lab, example, server, first_cell):
    example.edit("config.yaml", "max_rounds: 6", "max_rounds: 6\n    proposal_ttl: 3")
    server.script = [*proposes(), *proposes()]
    with lab.open(example.path, [first_cell, LIVE]) as nb:
        send(chat := nb.run(0, 1), "Refund A104")
        expect(chat).to_contain_text("Proposal pending")
        nb.page.wait_for_timeout(3100)
        nb.button(1, "Confirm").click()
        expect(proposal(chat).get_by_role("status")).to_contain_text("already expired (nobody decided in time)")
        nb.button(1, "Ask again").click()
        nb.page.keyboard.press("Enter")
        expect(chat).to_contain_text("Proposal pending")
    assert crm_rows(example.path, "refunds") == []
