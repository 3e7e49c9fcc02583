"""The card with a busy kernel, a slow service, a reload, a restart and a request that has gone stale."""

from playwright.sync_api import expect
from support.folder import TICKET
from support.model_server import says

LIVE = f"ticket = {TICKET!r}\nrun = %pipeline run tickets --live --data ticket"
UNTIL_RELEASED = "while not __import__('os').path.exists('released'): __import__('time').sleep(0.05)"


def before_sending(tickets, line):
    tickets.edit("actions.py", "    with Path(", f"    {line}\n    with Path(")


def test_what_is_on_the_screen_is_sent_with_its_note_though_the_kernel_is_busy(lab, tickets, server, first_cell):
    server.script = [says({"urgency": 4, "reply": "5 euros"})]
    with lab.open(tickets.path, [first_cell, LIVE, f"print('busy', flush=True)\n{UNTIL_RELEASED}"]) as nb:
        card = nb.run(0, 1)
        nb.button(1, "Edit").click()
        nb.start(2)
        expect(nb.output(2)).to_contain_text("busy")
        for amount in ("500 euros", "50 euros"):
            card.get_by_label("reply").fill(amount)
            card.get_by_label("reply").blur()
        card.get_by_label("Note").fill("Agreed by phone")
        nb.button(1, "Approve edit").click()
        # A kernel with subshells takes the click at once.
        expect(card.get_by_text("Waiting for the kernel").or_(card.get_by_text("tickets completed"))).to_be_visible()
        tickets.write("released", "")
        expect(card).to_contain_text("With this edit")
        expect(card).to_contain_text(": Agreed by phone")
    assert tickets.outbox() == ["To: orders@cafe.example\n50 euros"]
    assert "Agreed by phone" in tickets.load().approvals().to_csv()


def test_after_a_reload_the_card_says_that_the_run_completed(lab, tickets, first_cell):
    before_sending(tickets, 'print("queued as <b>7</b>")')
    with lab.open(tickets.path, [first_cell, LIVE]) as nb:
        card = nb.run(0, 1)
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.save_and_reload()
        nb.button(1, "Approve").click()
        for text in ("approved by", "send completed", "queued as <b>7</b>"):
            expect(card).to_contain_text(text)
        for text in ("waiting", "waits", "not run"):
            expect(card).not_to_contain_text(text)
        expect(card.get_by_role("button")).to_have_count(0)
    assert len(tickets.outbox()) == 1


def test_the_card_says_what_is_happening_and_shows_what_the_action_printed(lab, tickets, server, first_cell):
    rewrite = says({"urgency": 4, "reply": "Short."})._replace(pause=0.4)
    server.script = [says({"urgency": 4, "reply": "Long."}), rewrite]
    before_sending(tickets, f'print("calling the mail server")\n    {UNTIL_RELEASED}')
    tickets.list_store()
    with lab.open(tickets.path, [first_cell, LIVE]) as nb:
        card = nb.run(0, 1)
        card.get_by_label("Note").fill("Shorter")
        nb.button(1, "Adjust").click()
        expect(card.get_by_role("status")).to_have_text("Rewriting…")
        expect(card.locator("ins")).to_have_text("Short.")
        nb.button(1, "Approve").click()
        expect(card.get_by_role("status")).to_have_text("Sending…calling the mail server")
        expect(nb.button(1, "Skip")).to_be_disabled()
        nb.button(1, "Skip").click(force=True)
        tickets.write("released", "")
        expect(card.locator(".na-outcome")).to_contain_text("calling the mail server")
        expect(card.locator(".na-outcome")).to_contain_text("send completed")
        expect(card.locator(".na-outcome")).not_to_contain_text("no longer on this card")
    assert tickets.outbox() == ["To: orders@cafe.example\nShort."]


def test_under_a_long_draft_each_error_is_in_view(lab, tickets, server, first_cell):
    server.script = [says({"urgency": 4, "reply": "A line.\n" * 120})]
    before_sending(tickets, 'raise OSError("mailbox full")')
    with lab.open(tickets.path, [first_cell, LIVE, *["1"] * 30]) as nb:
        card = nb.run(0, 1)
        nb.page.set_viewport_size({"width": 1250, "height": 700})
        nb.button(1, "Adjust").click()
        expect(card.get_by_text("say in words what should change")).to_be_in_viewport(ratio=0.99)
        nb.button(1, "Approve").click()
        error = card.locator(".na-outcome .na-note", has_text="OSError: mailbox full")
        expect(error).to_be_in_viewport(ratio=0.99)
        expect(card.locator(".na-outcome")).to_be_focused()


def test_after_a_restart_the_output_names_the_way_back_and_it_works(lab, tickets, first_cell):
    with lab.open(tickets.path, [first_cell, LIVE, ""]) as nb:
        card = nb.run(0, 1)
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.restart_kernel()
        expect(card).to_contain_text("The kernel has restarted")
        expect(nb.button(1, "Approve")).to_be_disabled()
        nb.save_and_reload()
        expect(card.locator("code")).to_have_text(command := f"%pipeline use {tickets.load().open('tickets').id}")
        nb.page.locator(".jp-Notebook .cm-content").nth(2).fill(command)
        nb.run(0, 2)
        nb.button(2, "Approve").click()
        expect(nb.output(2)).to_contain_text("send completed")
    assert len(tickets.outbox()) == 1


def test_an_expired_request_says_so_and_reopens_with_the_edit(lab, tickets, server, first_cell):
    tickets.edit("config.yaml", "pipelines:", "timeouts: {operator_approval: 1h}\npipelines:")
    clock = "import time; now = time.time\ntime.time = lambda: now() + 7200 * os.path.exists('later')"
    with lab.open(tickets.path, [f"{first_cell}\n{clock}", LIVE]) as nb:
        card = nb.run(0, 1)
        nb.button(1, "Edit").click()
        card.get_by_label("urgency").fill("5")
        card.get_by_label("reply").fill("My own words.")
        tickets.write("later", "")
        nb.button(1, "Approve edit").click()
        expect(card).to_contain_text("review has expired")
        assert tickets.outbox() == []
        nb.button(1, "Reopen").click()
        nb.button(1, "Approve edit").click()
        expect(card).to_contain_text("send completed")
    assert (tickets.outbox(), len(server.requests)) == (["To: orders@cafe.example\nMy own words."], 1)


def test_a_request_that_was_decided_elsewhere_says_what_became_of_it(lab, tickets, first_cell):
    with lab.open(tickets.path, [first_cell, LIVE, "run.skip('Answered by phone');", LIVE]) as nb:
        card = nb.run(0, 1)
        expect(nb.button(1, "Approve")).to_be_visible()
        nb.run(2)
        expect(card).to_contain_text(": Answered by phone")
        expect(card.get_by_role("button")).to_have_count(0)
        card = nb.run(3)
        expect(nb.button(3, "Approve")).to_be_visible()
        tickets.load().open("tickets").skip("A duplicate")
        nb.button(3, "Approve").click()
        expect(card).to_contain_text("already skipped")
        expect(card).to_contain_text(": A duplicate")
    assert tickets.outbox() == []
