"""The inbox in real Chromium, at desktop and phone size."""

import pytest
from playwright.sync_api import expect
from support.folder import Folder
from support.model_server import says
from support.shop import copy_example

import notebook_agent as na

SIZES = {
    "desktop": {"viewport": {"width": 1200, "height": 800}},
    "phone": {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True},
}
TICKET = {"ticket_id": "T-1", "email": "orders@cafe.example", "text": "<img src=x onerror=alert(1)> is late."}


@pytest.fixture
def visit(browser):
    """Opens a link as a new person. Nothing on any page may break its policy, or raise."""
    contexts, trouble = [], []

    def opened(link, size="desktop"):
        contexts.append(context := browser.new_context(**SIZES[size]))
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", lambda it: trouble.append(it.text) if "Content Security" in it.text else None)
        page.goto(link)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert trouble == []


@pytest.fixture
def folder(tmp_path):
    """It needs no JupyterLab."""
    return Folder(tmp_path)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("size", SIZES)
def test_a_reviewer_edits_and_approves_one_mail_arrives_and_a_second_is_told(
    folder, server, mailbox, serve, visit, size
):
    server.otherwise = lambda _: says({"urgency": 4, "subject": "Tea", "body": "<b>Sorry</b>"})
    copy_example(folder.path)
    inbox = serve(folder)
    ann, bob = visit(inbox.add("ann"), size), visit(inbox.add("bob"), size)
    expect(ann.locator("main")).to_contain_text("Nothing waits")
    assert "token" not in ann.url
    folder.load().pipeline("support").run(TICKET, live=True)
    for page in (ann, bob):
        page.get_by_role("link", name=TICKET["text"]).click()
        expect(page.get_by_text("<b>Sorry</b>", exact=True).first).to_be_visible()
    assert ann.evaluate("document.documentElement.scrollWidth <= innerWidth") and ann.locator("img").count() == 0
    button(ann, "Edit").click()
    ann.get_by_label("body").fill("It ships today.")
    button(ann, "Approve edit").click()
    for page in (ann, bob):
        expect(page.locator("main")).to_contain_text("review approved by ann with an edit")
    expect(button(bob, "Approve")).to_have_count(0)
    assert [mail.get_payload().strip() for mail in mailbox.mails] == ["It ships today."]
    bob.reload()
    expect(bob.locator("main")).to_contain_text("review approved by ann with an edit (via inbox)")
    bob.get_by_role("link", name="Done").click()
    expect(bob.locator("main")).to_contain_text("send_reply done")


@pytest.mark.parametrize("size", SIZES)
def test_a_quorum_needs_two_people_and_a_removed_reviewer_is_locked_out(room, serve, visit, size):
    room.config("review, type: approval", "review, type: approval, approvers: [ann, bob, cy], quorum: 2")
    room.run()
    inbox = serve(room.folder)
    ann, bob, cy = pages = [visit(inbox.add(name), size) for name in ("ann", "bob", "cy")]
    for page in pages:
        page.get_by_role("link", name="0 of 2").click()
    button(ann, "Approve").click()
    expect(bob.locator("main")).to_contain_text("ann has approved it")
    expect(button(ann, "Approve")).to_have_count(0)
    room.folder.cli("reviewers remove cy")
    expect(cy.locator("main")).to_contain_text("You are not signed in")
    assert room.sent == [] and "Sorry" not in cy.content()
    button(bob, "Approve").click()
    expect(ann.locator("main")).to_contain_text("review approved by ann and bob")
    assert len(room.sent) == 1


def test_a_batch_is_paged_and_reviewed_in_a_queue_and_a_proposal_is_confirmed(room, serve, visit):
    room.map([{"id": f"row {n:02}", "amount": 1} for n in range(53)], concurrency=1)
    room.calls(("refund", {"order": "order A1"}))
    room.chat().send("Refund")
    page = visit(serve(room.folder).add("ann"))
    page.get_by_role("link", name="desk: 1 waiting").click()
    page.get_by_role("link", name="order A1").click()
    button(page, "Confirm").click()
    expect(page.locator("main")).to_contain_text("Confirmed by ann")
    page.get_by_role("link", name="Back to what waits").click()
    page.get_by_role("link", name="mail: 53 waiting").click()
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("listitem")).to_have_count(3)
    page.get_by_role("link", name="Review in a queue").click()
    expect(page.locator(".nq")).to_be_focused()
    for key in ("a", "s", "a", "Control+Enter"):
        page.keyboard.press(key)
    expect(page.locator(".nq")).to_contain_text("Sent 3 of 3 decisions.")
    assert [sent[0] for sent in room.sent] == ["refund", "row 00", "row 02"]


def test_another_page_cannot_frame_it_and_a_file_is_saved_and_not_shown(room, serve, visit):
    room.run({"id": "with a file", "amount": 1, "page": na.File(b"<script>alert(1)</script>", name="a.txt")})
    inbox = serve(room.folder)
    page = visit(inbox.add("ann"))
    page.get_by_role("link", name="with a file").click()
    with page.expect_download() as saved:
        button(page, "Download a.txt").click()
    assert saved.value.path().read_bytes() == b"<script>alert(1)</script>"
    other = page.context.new_page()
    other.set_content(f'<iframe src="{inbox.url}/"></iframe>')
    assert "<title>Inbox" not in other.frames[1].content()
