"""What a reviewer can decide in the inbox, and what she is told when she cannot. In real Chromium, at phone size."""

import time

import pytest
from playwright.sync_api import expect
from support.folder import Folder
from support.model_server import fails, says
from support.post_room import GATE

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
DECIDING = ("Approve", "Adjust", "Edit", "Skip", "Reopen")


@pytest.fixture
def folder(tmp_path):
    """It needs no JupyterLab."""
    return Folder(tmp_path)


@pytest.fixture
def card(browser):
    """Signs a person in, and opens a request."""
    contexts = []

    def opened(inbox, who, request):
        contexts.append(context := browser.new_context(**PHONE))
        page = context.new_page()
        page.goto(inbox.add(who))
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
        page.goto(f"{inbox.url}/#request={request}")
        expect(page.locator(".nc-request")).to_be_visible()
        return page

    yield opened
    for context in contexts:
        context.close()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def offered(page):
    return [name for name in DECIDING if button(page, name).count()]


def press(page, name):
    expect(button(page, name)).not_to_have_attribute("aria-disabled", "true")
    button(page, name).click()


def says_that(page, text):
    expect(page.locator("main")).to_contain_text(text, timeout=15_000)


def test_a_request_outlasts_a_bad_deploy_and_a_model_that_is_down(room, serve, card):
    run = room.run()
    page = card(serve(room.folder), "ann", run.pending.id)
    room.server.script = [fails(400, "The model is away.")]
    page.get_by_label("Note").fill("Shorter.")
    press(page, "Adjust")
    says_that(page, "The draft could not be rewritten")
    for old, new, why in [("note(id,", "note(id * 2,", "has changed"), ("def send(", "def send((", "SyntaxError")]:
        room.code(old, new)
        says_that(page, why)
        assert offered(page) == ["Skip"] and "`" not in page.locator("main").inner_text()
        room.code(new, old)
    press(page, "Approve")
    says_that(page, "approved by ann")
    says_that(page, "send completed")
    assert room.sent == [("A", 12.5, "Sorry.")]


def test_the_first_approver_is_shown_what_the_second_changed_and_what_she_sets_off(room, serve, card):
    room.config(GATE, GATE + "      - {name: finance, type: approval, approvers: [bob]}\n")
    room.folder.edit("skills/draft.yaml", "{type: string}", "{type: integer}")
    room.drafts(40)
    run, inbox = room.run(), serve(room.folder)
    ann = card(inbox, "ann", run.pending.id)
    says_that(ann, 'Approving passes it on to "finance"')
    press(ann, "Approve")
    says_that(ann, "approved by ann")
    assert inbox.decide(run.pending.id, "bob", edit={"reply": 450}).json()["status"] == "waiting"
    ann = card(inbox, "ann", run.pending.id)
    says_that(ann, 'bob changed reply from 40 to 450 at "finance"')
    says_that(ann, "Then send writes")
    assert (ann.locator("del").all_inner_texts(), ann.locator("ins").all_inner_texts()) == (["40"], ["450"])
    press(ann, "Approve")
    says_that(ann, "send completed")
    assert room.sent == [("A", 12.5, 450)]


def test_a_person_is_offered_only_what_will_work(room, serve, card):
    room.config("review, type: approval", "review, type: approval, approvers: [ann, bob], quorum: 2")
    request, inbox = room.run().pending.id, serve(room.folder)
    ann, cy = card(inbox, "ann", request), card(inbox, "cy", request)
    assert (offered(ann), offered(cy)) == (["Approve", "Adjust", "Edit", "Skip"], [])
    says_that(cy, "You are not one of its approvers")
    press(ann, "Approve")
    says_that(ann, "ann has approved it")
    assert offered(ann) == ["Adjust", "Edit", "Skip"]


def test_only_an_approver_is_offered_reopen(room, serve, card, monkeypatch):
    room.config("review, type: approval", "review, type: approval, approvers: [ann]")
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    run, inbox, now = room.run(), serve(room.folder), time.time
    ann, cy = (card(inbox, who, run.pending.id) for who in ("ann", "cy"))
    with monkeypatch.context() as later:
        later.setattr(time, "time", lambda: now() + 3601)
        assert run.status == "skipped"
    for page in (ann, cy):
        says_that(page, "has expired")
    assert (offered(ann), offered(cy)) == (["Reopen"], [])


def test_a_refused_reply_is_approved_only_through_edit(room, serve, card):
    room.add_code(
        '@na.action(effect="pure")\ndef kind(ai_output):\n'
        '    if ai_output["reply"] == "No":\n        raise na.Refusal("be kind")'
    )
    room.config("skill: draft", "skill: draft, check: kind, retries: 0, on_refusal: review")
    room.server.script = [says({"reply": "No"})]
    page = card(serve(room.folder), "ann", room.run().pending.id)
    assert offered(page) == ["Adjust", "Edit", "Skip"]
    press(page, "Edit")
    page.get_by_label("reply").fill("Yes")
    press(page, "Approve edit")
    says_that(page, "send completed")
    assert room.sent == [("A", 12.5, "Yes")]


def test_a_removed_reviewer_is_told_that_her_decision_did_not_count(room, serve, card):
    run = room.run()
    page = card(serve(room.folder), "ann", run.pending.id)
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")  # So that her click is the first to ask.
    room.folder.cli("reviewers remove ann")
    press(page, "Approve")
    says_that(page, "Your decision did not count")
    assert (run.status, room.sent) == ("waiting", [])
