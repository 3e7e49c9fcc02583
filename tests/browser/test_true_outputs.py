"""What a notebook shows, saves and advises is what the store has."""

import json
import re
import threading

from playwright.sync_api import expect
from support.model_server import fails, says
from support.post_room import ROW
from support.shop import crm_rows

CHAT = "chat = %pipeline chat orders --live"
RUN = f"run = na.load().pipeline('mail').run({ROW!r}, live=True)\nrun"
REFUND = says("", ("t1", "refund", {"order_id": "A104", "amount": 12}))
DOWN = fails(500, "out of order", x_should_retry="false")


def send(chat, text):
    chat.get_by_label("Message").fill(text)
    chat.get_by_label("Message").press("Enter")


def save_trace(nb, name):
    nb.output(1).get_by_text("Save as a golden trace").click()
    nb.output(1).get_by_label("Trace name").fill(name)
    nb.button(1, "Save").click()
    expect(nb.output(1)).to_contain_text("Its test passes")


def saved_output(nb, folder):
    """The HTML that the file has for the second cell, which is what an export shows."""
    nb.command("docmanager:save")
    outputs = folder.json("work.ipynb")["cells"][1]["outputs"]
    return "".join("".join(output.get("data", {}).get("text/html", "")) for output in outputs)


def test_a_card_that_is_decided_after_a_reload_is_saved_as_it_stands(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, RUN]) as nb:
        card = nb.run(0, 1)
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.save_and_reload()
        room.drafts("Rewritten.")
        card.get_by_label("Note").fill("Again")
        nb.button(1, "Adjust").click()
        expect(card.locator("ins")).to_have_text("Rewritten.")
        expect(nb.button(1, "Approve")).to_be_enabled()
        assert "Rewritten." in saved_output(nb, room.folder)
        nb.button(1, "Approve").click()
        expect(card.locator(".na-outcome")).to_contain_text("send completed")
        saved = saved_output(nb, room.folder)
        assert "approved</span> by" in saved
        assert "waits for a decision" not in saved and "After a restart" not in saved
    assert room.sent == [("A", 12.5, "Rewritten.")]


def test_after_a_reload_a_new_chat_is_the_one_that_is_named_and_saved(lab, example, server, first_cell):
    server.script = [says("First answer."), says("Second answer.")]
    with lab.open(example.path, [first_cell, CHAT]) as nb:
        send(chat := nb.run(0, 1), "One")
        expect(chat).to_contain_text("First answer.")
        nb.save_and_reload()
        nb.button(1, "New chat").click()
        expect(chat.get_by_role("log")).to_be_empty()
        expect(nb.button(1, "Send")).to_be_enabled()
        send(chat, "Two")
        expect(chat).to_contain_text("Second answer.")
        expect(nb.button(1, "Send")).to_be_enabled()
        expect(chat.locator(".na code")).to_have_text(f"%pipeline use {example.load().open('orders').id}")
        saved = saved_output(nb, example)
        assert "Second answer." in saved and "First answer." not in saved


def test_a_refund_that_is_confirmed_after_a_model_error_is_in_the_trace(lab, example, server, first_cell):
    server.script = [says("Hello."), REFUND, DOWN]
    with lab.open(example.path, [first_cell, CHAT]) as nb:
        send(chat := nb.run(0, 1), "Hi")
        expect(chat).to_contain_text("Hello.")
        expect(nb.button(1, "Send")).to_be_enabled()
        send(chat, "Refund A104")
        expect(chat).to_contain_text("out of order")
        nb.button(1, "Confirm").click()
        expect(chat).to_contain_text("Proposal applied")
        save_trace(nb, "broken-off")
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]
    assert example.json("fixtures/golden/orders/broken-off.json")["turns"][1]["decisions"] == {
        "t1": {"action": "confirm"}
    }


def test_retry_goes_on_with_the_turn_and_keeps_its_proposal(lab, example, server, first_cell):
    server.script = [REFUND, DOWN, says("Please confirm.")]
    with lab.open(example.path, [first_cell, CHAT]) as nb:
        send(chat := nb.run(0, 1), "Refund A104")
        nb.button(1, "Retry").click()
        expect(chat).to_contain_text("Please confirm.")
        expect(chat.locator(".nc-said")).to_have_count(1)
        expect(chat).not_to_contain_text("out of order")
        nb.button(1, "Confirm").click()
        expect(chat).to_contain_text("Proposal applied")
        save_trace(nb, "retried")
    assert json.dumps(server.requests[-1]["messages"]).count("Refund A104") == 1


def test_a_run_is_resumed_and_its_write_resolved_by_buttons(lab, room, server, first_cell):
    server.script = [DOWN]
    room.folder.write("down", "")
    with lab.open(room.folder.path, [first_cell, RUN]) as nb:
        card = nb.run(0, 1)
        nb.button(1, "Resume").click()
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.save_and_reload()
        nb.button(1, "Approve").click()
        expect(card).to_contain_text("Did send happen?")
        room.folder.remove("down")
        nb.button(1, "It did not happen: do it now").dblclick()
        expect(card).to_contain_text("send completed")
        expect(card).to_contain_text("approved by")
        expect(card.get_by_role("button")).to_have_count(0)
        assert "OSError" not in card.inner_text()
    assert len(room.sent) == 2


def test_a_wait_and_a_stop_show_and_the_advice_runs_without_the_extension(lab, room, server, first_cell):
    released, usual = threading.Event(), server.otherwise
    server.otherwise = lambda request: released.wait(60) and usual(request)
    with lab.open(room.folder.path, [first_cell.replace("%load_ext notebook_agent\n", ""), RUN, ""]) as nb:
        nb.run(0)
        nb.start(1)
        expect(nb.output(1)).to_contain_text("Waiting for the model…")
        nb.command("notebook:interrupt-kernel")
        expect(nb.output(1)).to_contain_text("keeps what it has finished")
        released.set()
        command = re.search("To go on: (.*)", nb.output(1).inner_text())[1]
        nb.page.locator(".jp-Notebook .cm-content").nth(2).fill(command)
        expect(nb.run(2)).to_contain_text("review waits for a decision")
        expect(nb.output(2)).not_to_contain_text("%pipeline")
