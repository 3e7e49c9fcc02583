"""The cards in Notebook 7 and in marimo."""

import os
import secrets
import socket
import time
from contextlib import contextmanager
from importlib.metadata import version

import pytest
from playwright.sync_api import expect
from support.folder import TICKET
from support.shop import free_port

MARIMO_APP = """
import marimo

app = marimo.App()


@app.cell
def _():
    import notebook_agent as na

    tickets = na.load().pipeline("tickets")
    run = tickets.run({ticket!r}, live=True)
    run
    return (tickets,)


@app.cell
def _(tickets):
    from concurrent.futures import ThreadPoolExecutor

    elsewhere = ThreadPoolExecutor().submit(tickets.run, {ticket!r}).result()
    f"offline runs are {{tickets.run({ticket!r}).status}} and {{elsewhere.status}}"
    return
"""


@contextmanager
def page_at(lab, url):
    page = lab.browser.new_page(viewport={"width": 1250, "height": 2000})
    page.set_default_timeout(60_000)
    try:
        page.goto(url)
        yield page
    finally:
        page.close()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def marimo_editor(folder, environment):
    folder.write(".marimo.toml", "[runtime]\nauto_instantiate = true\n")
    port, token = free_port(), secrets.token_hex(16)
    private = {f"XDG_{name}_HOME": str(folder.path / ".home") for name in ("CONFIG", "STATE", "CACHE")}
    flags = ["--headless", "--skip-update-check", "--host=127.0.0.1", f"--port={port}", f"--token-password={token}"]
    server = folder.spawn("-m", "marimo", "edit", "app.py", *flags, env=os.environ | private | environment)
    try:
        while not is_listening(port):
            assert server.poll() is None, server.stdout.read()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/?access_token={token}"
    finally:
        server.terminate()
        server.communicate(timeout=60)


def approve_twice(page, tickets):
    approve = page.get_by_role("button", name="Approve", exact=True)
    expect(approve).to_be_visible()
    assert tickets.outbox() == []
    approve.dblclick()
    expect(page.get_by_text("approved by").first).to_be_visible()
    expect(page.get_by_text("completed").first).to_be_visible()
    assert len(tickets.outbox()) == len(tickets.load().approvals()) == 1


def test_approve_sends_once_in_notebook_7(lab, tickets, first_cell):
    tickets.notebook(f"{first_cell}\nticket = {TICKET!r}\nrun = %pipeline run tickets --live --data ticket")
    with page_at(
        lab, f"{lab._url}/notebooks/{tickets.path.relative_to(lab.root)}/work.ipynb?token={lab._token}"
    ) as page:
        page.get_by_role("button", name="Python 3 (ipykernel)").wait_for()  # Until then, running a cell asks for one.
        page.locator(".jp-Notebook-ExecutionIndicator[data-status=idle]").wait_for(state="attached")
        page.locator(".jp-Cell .cm-content").first.press("Control+Enter")
        approve_twice(page, tickets)


@pytest.mark.skipif(version("ipywidgets").startswith("7."), reason="marimo shows no widget with ipywidgets 7")
def test_approve_sends_once_in_marimo_and_no_fixture_answers_for_the_person(lab, tickets, server):
    tickets.write("app.py", MARIMO_APP.format(ticket=TICKET))
    with marimo_editor(tickets, server.environment()) as url, page_at(lab, url) as page:
        expect(page.get_by_text("offline runs are waiting and waiting")).to_be_visible()
        approve_twice(page, tickets)
