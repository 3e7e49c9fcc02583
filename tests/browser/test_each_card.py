from playwright.sync_api import expect
from support.morning import Inbox


def test_a_waiting_parent_pages_through_its_items_and_then_shows_how_it_ended(lab, folder, server, first_cell):
    inbox = Inbox(folder, server)
    start = f"na.load().pipeline('morning').run({{'emails': {inbox.emails('AB')}}}, live=True, key='today')"
    with lab.open(folder.path, [first_cell, start]) as nb:
        card = nb.run(0, 1)
        expect(card).to_contain_text("1 of 2 waiting")
        expect(card).to_contain_text("morning (run ")
        nb.button(1, "Approve").dblclick(delay=120)
        expect(card).to_contain_text("1 of 1 waiting")
        nb.page.wait_for_timeout(1000)  # A click that follows another too closely is ignored.
        nb.button(1, "Skip").click()
        expect(card).to_contain_text("digest completed")
    assert (inbox.mailed, inbox.digests) == ("A", [["completed", "skipped"]])
