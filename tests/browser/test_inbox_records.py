"""The inbox shows each record as the store has it, in real Chromium."""

import re
import time

import pytest
from playwright.sync_api import expect
from support import proxy
from support.folder import Folder

PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}
COMMAND = re.compile(r"notebook-agent |%pipeline|`|\bresume\b|\bresolve\b", re.IGNORECASE)


@pytest.fixture
def page(browser):
    context, trouble = browser.new_context(ignore_https_errors=True, **PHONE), []
    context.on("weberror", lambda it: trouble.append(it.error))
    yield context.new_page()
    context.close()
    assert trouble == []


@pytest.fixture
def folder(tmp_path):
    """It needs no JupyterLab."""
    return Folder(tmp_path)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def follow(page, name):
    page.get_by_role("link", name=name).click()


def shows(page, *texts):
    for text in texts:
        expect(page.locator("main")).to_contain_text(text)
    assert not COMMAND.search(page.locator("main").inner_text())
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_write_that_raised_needs_attention_and_is_not_told_as_sent(room, serve, page):
    room.run({"id": "Ada Okafor", "amount": 1})
    room.folder.write("down", "")
    page.goto(serve(room.folder).add("ann"))
    follow(page, "Ada Okafor")
    button(page, "Approve").click()
    shows(page, "send failed, and may have had its effect")
    page.reload()
    shows(page, "review approved by ann", "send failed", "Tell whoever runs mail")
    follow(page, "Done")
    shows(page, "Nothing is done yet")
    follow(page, "Needs attention")
    shows(page, "Ada Okafor", "send failed")


def test_a_run_that_was_killed_inside_its_write_needs_attention(room, serve, page):
    room.code('ai_output["reply"])', 'ai_output["reply"])\n    import time\n    time.sleep(60)')
    room.run({"id": "Ada Okafor", "amount": 1})
    page.goto((inbox := serve(room.folder)).add("ann"))
    follow(page, "Ada Okafor")
    button(page, "Approve").click()
    shows(page, "send is under way")
    assert inbox.call("GET", "/inbox/lists").json()["counts"] == {"waiting": 1, "attention": 0, "done": 0}
    inbox.stop()
    page.goto(serve(room.folder).add("ann"))
    follow(page, "Needs attention")
    follow(page, "send in doubt")
    shows(page, "send began and was cut off", "nobody knows whether")
    assert len(room.sent) == 1


def test_an_expired_request_that_nobody_had_open_is_listed_and_its_approver_reopens_it(room, serve, page, monkeypatch):
    room.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    room.config("review, type: approval", "review, type: approval, approvers: [ann]")
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda now=time.time: now() - 7200)
        run = room.run({"id": "Ada Okafor", "amount": 1})
    page.goto((inbox := serve(room.folder)).add("bob"))
    follow(page, "Needs attention")
    follow(page, "expired")
    shows(page, "Only ann can reopen it")
    expect(button(page, "Reopen")).to_have_count(0)
    assert inbox.call("POST", f"/inbox/records/{run.id}/reopen", "bob").status_code == 403
    page.goto(inbox.add("ann"))
    follow(page, "Needs attention")
    follow(page, "expired")
    button(page, "Reopen").click()
    button(page, "Approve").click()
    shows(page, "review reopened by ann", "send done")
    assert (room.sent, len(room.server.requests)) == ([("Ada Okafor", 1, "Sorry.")], 1)


def test_a_customer_is_found_among_150_in_any_list_and_each_row_leads_to_its_record(room, serve, page):
    room.config("  - name: mail\n", '  - name: mail\n    title: "{{name}}: {{subject}}"\n')
    rows = [{"id": f"T-{n}", "amount": 1, "name": f"Customer {n}", "subject": "Late tea"} for n in range(150)]
    rows[70]["name"], rows[140]["name"] = "Zoë Müller", "Jan Müller"
    room.map(rows)
    page.goto(serve(room.folder).add("ann"))
    page.get_by_role("searchbox").press_sequentially("MÜLLER")
    expect(page.get_by_role("listitem")).to_have_count(2)
    follow(page, "T-140 Jan Müller: Late tea")
    button(page, "Approve").click()
    shows(page, "send done")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("MÜLLER")
    expect(page.get_by_role("region", name="Waiting")).to_contain_text("T-70 Zoë Müller")
    page.get_by_role("region", name="Done").get_by_role("link", name="T-140").click()
    shows(page, "review approved by ann", "send done", "Sorry.")


def test_a_notice_leads_to_its_record_across_sign_in_a_rewrite_and_a_reload(room, serve, page, monkeypatch):
    import apprise

    inbox, notices = serve(room.folder), []
    monkeypatch.setenv("NOTIFY_URLS", "json://127.0.0.1:1")
    monkeypatch.setattr(apprise.Apprise, "notify", lambda _, body, **more: notices.append(body) or True)
    room.config("modules:", f"notices: {{urls_env: NOTIFY_URLS, link: '{inbox.url}'}}\nmodules:")
    room.run({"id": "Ada Okafor", "amount": 1}, key="ada@cafe.example")
    assert "ada" not in notices[0].partition("=")[0].lower() and "Sorry" not in notices[0]
    page.goto(link := notices[0].splitlines()[-1])
    shows(page, "You are not signed in")
    (other := page.context.new_page()).goto(inbox.add("ann"))
    for tab in (other, page):
        expect(button(tab, "Approve")).to_be_visible()
    room.drafts("Shorter.")
    page.get_by_label("Note").fill("Cut it")
    button(page, "Adjust").click()
    button(other, "Show the new request").click()
    expect(button(other, "Approve")).to_be_visible()
    for come_back in (page.reload, lambda: page.goto(link)):
        come_back()
        shows(page, "Shorter.", "review adjusted by ann: Cut it")
    button(page, "Approve").click()
    shows(page, "send done")
    assert room.sent == [("Ada Okafor", 1, "Shorter.")]


def test_opening_many_requests_leaves_a_queue_in_another_tab_alive(room, serve, page):
    room.map([{"id": f"row {n}", "amount": 1} for n in range(2)], concurrency=1)
    page.goto((inbox := serve(room.folder)).add("ann"))
    follow(page, "Review in a queue")
    expect(page.locator(".nq")).to_be_focused()
    request = inbox.requests()[1]["id"]
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true, configurable: true})")  # It stops asking.
    for _ in range(210):
        inbox.call("POST", "/inbox/screens", json={"request": request})
    for key in ("a", "Control+Enter"):
        page.keyboard.press(key)
    expect(page.locator(".nq")).to_contain_text("Sent 1 of 1 decision.")


def test_an_erased_customer_leaves_a_page_that_is_open(room, serve, page):
    run = room.run({"id": "Ada Okafor", "amount": 1})
    page.goto(serve(room.folder).add("ann"))
    follow(page, "Ada Okafor")
    button(page, "Approve").click()
    shows(page, "send done")
    assert room.folder.cli("forget --key k --yes").code == 0
    shows(page, "no such record")
    assert "Okafor" not in page.content() and run.id in page.url


@pytest.mark.skipif(not proxy.find_nginx(), reason="there is no nginx, or no openssl")
def test_it_works_behind_nginx_with_tls_under_a_path(room, serve, page, tmp_path):
    port = proxy.free_port()
    address = f"https://localhost:{port}/approvals"
    room.config("modules:", f"notices: {{urls_env: NOWHERE, link: '{address}'}}\nmodules:")
    room.run({"id": "Ada Okafor", "amount": 1})
    with proxy.nginx(tmp_path / "nginx", port, serve(room.folder).url):
        page.goto(link := room.folder.cli("reviewers add ann").output.split()[-1])
        follow(page, "Ada Okafor")
        button(page, "Approve").click()
        shows(page, "send done")
        page.reload()
        shows(page, "send done")
    assert page.url.startswith(f"{address}/#record=") and len(room.sent) == 1
    assert link.partition("token=")[2] not in (tmp_path / "nginx" / "access.log").read_text()
