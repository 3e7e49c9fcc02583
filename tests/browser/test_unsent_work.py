"""What a person has staged or typed and not sent: it is kept, and it never passes for sent."""

import re
import time

import pytest
from playwright.sync_api import expect
from support.documents import pdf
from support.model_server import says
from support.post_room import approve

from notebook_agent.api.internals import control_of

ROWS = "import pandas as pd\nrows = pd.DataFrame({'id': ['A', 'B'], 'amount': 1%s})"
MAP = "\nbatch = na.load().pipeline('mail').map(rows, live=True, key='id')\nbatch.review()"
RUN = "na.load().pipeline('mail').run({'id': 'A', 'amount': 1}, live=True, key='A')"
PHONE = {"viewport": {"width": 390, "height": 660}, "is_mobile": True, "has_touch": True}


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def until_kept(page, room, text):
    """Wait until the store has this unsent text."""
    database, deadline = control_of(room.folder.load().open("mail")).session.context.database, time.monotonic() + 20
    while text not in str(database.read("SELECT body FROM staged")):
        assert time.monotonic() < deadline, f"{text} was not kept"
        page.wait_for_timeout(100)


@pytest.fixture
def visit(lab, room, serve):
    """Opens the inbox as ann, at a place."""
    pages = []

    def opened(place, **size):
        inbox = serve(room.folder)
        pages.append(page := lab.browser.new_page(**size))
        page.goto(inbox.add("ann"))
        expect(button(page, "Sign out")).to_be_visible()
        page.goto(f"{inbox.url}/#{place}")
        return page

    yield opened
    for page in pages:
        page.close()


def test_a_queue_does_not_send_an_approval_that_became_a_skip_in_another(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, ROWS % "" + MAP, "batch.review()", "print('ran')"]) as nb:
        first = nb.run(0, 1).locator(".nq")
        button(first, "Approve").click()
        until_kept(nb.page, room, "approve")
        second = nb.run(2).locator(".nq")
        button(second, "Previous").click()
        button(second, "Skip for good").click()
        until_kept(nb.page, room, "skip")
        button(first, "Send 1 staged").dispatch_event("click")  # Before it can have caught up.
        expect(first.get_by_role("option").first).to_contain_text(re.compile("not sent|approved"))
        assert room.sent == []
        expect(first).to_contain_text("you changed this row elsewhere")

        button(second, "Approve").click()  # It has moved on to B.
        until_kept(nb.page, room, "approve")
        first.hover()
        expect(first.get_by_role("option").last).to_contain_text("will approve")
        button(second, "Send 2 staged").focus()
        nb.page.keyboard.press("Control+Enter")
        expect(nb.output(2)).to_contain_text("2 rows, 1 completed, 1 skipped")
        nb.page.keyboard.press("Control+Enter")
        expect(nb.run(3)).to_contain_text("ran")
        expect(nb.page.locator(".jp-InputPrompt").nth(3)).to_have_text("[4]:")  # No cell was run again.
    assert room.sent == [("B", 1, "Sorry.")]


def test_an_edit_on_a_card_outlives_a_reload_and_a_move_and_ctrl_s_saves(lab, room, first_cell):
    with lab.open(room.folder.path, [first_cell, RUN, "1"]) as nb:
        card = nb.run(0, 1)
        button(card, "Edit").click()
        card.get_by_label("reply").fill("My own words.")
        card.get_by_label("Note").fill("By phone")
        with nb.page.expect_response(lambda it: it.request.method == "PUT" and "/contents/" in it.url, timeout=15_000):
            nb.page.keyboard.press("Control+s")
        until_kept(nb.page, room, "By phone")
        nb.save_and_reload()
        expect(card.get_by_label("reply")).to_have_value("My own words.")
        card.get_by_label("reply").fill("Better words.")
        nb.select(1)
        nb.command("notebook:move-cell-down")
        card = nb.output(2)
        expect(card.get_by_label("reply")).to_have_value("Better words.")
        expect(card.get_by_label("Note")).to_have_value("By phone")
        button(card, "Approve edit").click()
        expect(card).to_contain_text("send completed")
        expect(card).not_to_contain_text("not sent")
    assert room.sent == [("A", 1, "Better words.")]


def test_a_page_can_be_read_on_a_laptop_and_stays_open_during_an_edit(lab, room, first_cell):
    room.folder.write("bill.pdf", pdf("One", "Two"))
    with lab.open(room.folder.path, [first_cell, ROWS % ", 'doc': [na.File('bill.pdf')] * 2" + MAP]) as nb:
        nb.page.set_viewport_size({"width": 1366, "height": 800})
        queue = nb.run(0, 1).locator(".nq")
        button(queue, "Next page").click()
        page = queue.get_by_alt_text("bill.pdf, page 2 of 2")
        expect(page).to_be_visible()
        button(queue, "Edit").click()
        queue.get_by_label("reply").fill("Mine.")
        expect(page).to_be_in_viewport(ratio=0.25)
        assert page.bounding_box()["width"] > 520


def test_a_closed_card_shows_what_went_and_not_the_edit_that_did_not(room, visit):
    run = room.run()
    page = visit(f"request={run.pending.id}")
    button(page, "Edit").click()
    page.get_by_label("reply").fill("Never sent.")
    page.get_by_label("reply").blur()
    page.wait_for_timeout(500)
    approve(run, edit={"reply": "What went."})
    expect(page.locator("main")).to_contain_text("send completed")
    expect(page.get_by_label("reply")).to_have_count(0)
    expect(page.locator("main")).to_contain_text("What went.")
    expect(page.locator("main")).to_contain_text("Your edit was not sent")
    expect(page.locator(".ni-cards")).not_to_contain_text("Sorry.")  # The history below has the first draft.


@pytest.mark.parametrize("arrives", [False, True])
def test_a_blip_on_approve_keeps_the_card_and_its_edit_and_sends_once(room, visit, arrives):
    page = visit(f"request={room.run().pending.id}")
    button(page, "Edit").click()

    def cut(route):
        if arrives and '"decide"' in (route.request.post_data or ""):
            route.fetch()
        route.abort()

    page.route("**/inbox/**", cut)
    page.get_by_label("reply").fill("My own words.")
    button(page, "Approve edit").click()
    expect(page.get_by_role("status")).to_contain_text("No answer came")
    if arrives:
        button(page, "Approve edit").click()
    page.unroute_all(behavior="wait")
    if not arrives:
        until_kept(page, room, "My own words.")
        page.reload()
        button(page, "Approve edit").click()
    expect(page.locator("main")).to_contain_text("send completed")
    expect(page.locator("main")).not_to_contain_text("not sent")
    assert room.sent == [("A", 12.5, "My own words.")]


def test_a_card_and_its_edit_outlive_a_restart_of_the_inbox(lab, room, serve):
    request, inbox = room.run().pending.id, serve(room.folder)
    with lab.browser.new_page() as page:
        page.goto(inbox.add("ann"))
        expect(button(page, "Sign out")).to_be_visible()
        page.goto(f"{inbox.url}/#request={request}")
        button(page, "Edit").click()
        inbox.stop()
        page.get_by_label("reply").fill("My own words.")
        expect(page.locator("main")).to_contain_text("out of reach")
        serve(room.folder, port=inbox.url.rpartition(":")[2])
        until_kept(page, room, "My own words.")
        button(page, "Approve edit").click()
        expect(page.locator("main")).to_contain_text("send completed")
    assert room.sent == [("A", 12.5, "My own words.")]


def test_on_a_phone_the_draft_is_in_view_a_label_approves_nothing_and_staged_is_not_decided(room, server, visit):
    room.folder.edit("skills/draft.yaml", "{reply:", "{urgent: {type: boolean}, reply:")
    server.otherwise = lambda _: says({"urgent": False, "reply": "Sorry."})
    room.map([{"id": name, "amount": 1, "text": "My parcel is late. " * 60} for name in "AB"], concurrency=1)
    page = visit("queue=mail", **PHONE)
    expect(page.get_by_text("Sorry.", exact=True)).to_be_in_viewport(ratio=1)
    button(page, "true").tap()
    expect(button(page, "true")).to_have_attribute("aria-pressed", "true")
    expect(button(page, "Send 0 staged")).to_be_disabled()
    page.context.set_offline(True)
    button(page, "Approve").tap()
    expect(page.locator(".nq-progress")).to_have_text("0 of 2 decided, 1 staged")
    expect(page.get_by_role("status")).to_contain_text("out of reach")
    page.context.set_offline(False)
    until_kept(page, room, "approve")
    button(page, "Send 1 staged").tap()
    expect(page.locator(".nq-progress")).to_have_text("1 of 2 decided")
    assert room.sent == [("A", 1, "Sorry.")]
