"""Notices, through the real Apprise to a loopback receiver."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.morning import Inbox
from support.post_room import GATE, approve

from notebook_agent.ui.jupyter.queue_presenters import presenter_for

NOTICES = "notices: {urls_env: NOTIFY_URLS, link: 'https://inbox.example'}\nmodules:"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_down = self.path in self.server.down
        self.server.got += [] if is_down else [(self.path, body["title"], body["message"])]
        self.send_response(500 if is_down else 200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.got, server.down, server.url = [], set(), f"json://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("NOTIFY_URLS", f"{server.url}/secret")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def told(room, receiver):
    room.config("modules:", NOTICES)
    return room


def test_a_map_of_200_rows_sends_one_notice_and_none_when_it_is_run_again(told, receiver):
    rows = [{"id": f"customer-{n}", "amount": 1} for n in range(200)]
    told.map(rows), told.map(rows).resume()
    assert receiver.got == [
        (
            "/secret",
            "200 requests wait for a decision",
            "mail: 200 at review\nhttps://inbox.example/#list=waiting&name=mail",
        )
    ]
    told.map([*rows, {"id": "new", "amount": 1}])
    assert receiver.got[-1][1] == "1 request waits for a decision"


def test_a_rewrite_is_the_same_wait_and_a_reopened_request_a_new_one(told, receiver, monkeypatch):
    told.config("modules:", "timeouts: {operator_approval: 1h}\nmodules:")
    run, now = told.run().adjust("Shorter."), time.time
    told.run().resume()
    assert len(receiver.got) == 1
    monkeypatch.setattr(time, "time", lambda: now() + 3601)
    approve(run.reopen())
    assert len(receiver.got) == 2


def test_rows_that_a_queue_sends_on_to_the_next_gate_make_one_notice(told, receiver):
    told.config(GATE, GATE + "      - {name: second, type: approval, approvers: [ann]}\n")
    queue = presenter_for(told.map([{"id": name, "amount": 1} for name in "ABC"]).review())
    entries = {
        it.id: {"request": it.request, "action": "approve", "text": "", "fields": None} for it in queue.state()["lines"]
    }
    queue.receive({"type": "stage", "rows": entries})
    queue.receive({"type": "send", "rows": entries})
    assert [body.splitlines()[0] for _, _, body in receiver.got] == ["mail: 3 at review", "mail: 3 at second, for ann"]


def test_the_items_of_a_run_make_one_notice(folder, server, receiver):
    inbox = Inbox(folder, server)
    folder.edit("config.yaml", "modules:", NOTICES)
    for _ in range(2):
        folder.load().pipeline("morning").run({"emails": inbox.emails("ABC")}, live=True, key="day")
    assert [title for _, title, _ in receiver.got] == ["3 requests wait for a decision"]


def test_a_failed_notice_is_reported_fails_no_run_and_is_tried_again_there_alone(told, receiver, monkeypatch, capsys):
    monkeypatch.setenv("NOTIFY_URLS", f"{receiver.url}/secret {receiver.url}/other")
    receiver.down.add("/secret")
    assert told.run().status == "waiting"
    assert "could not be sent" in (said := capsys.readouterr().err) and "secret" not in said
    receiver.down.clear()
    told.run(), told.run()
    assert [path for path, _, _ in receiver.got] == ["/other", "/secret"]


@pytest.mark.parametrize(("urls", "said"), [("", "NOTIFY_URLS is not set"), ("nonsense://secret", "cannot use a URL")])
def test_urls_that_are_missing_or_wrong_are_reported(told, monkeypatch, capsys, urls, said):
    monkeypatch.setenv("NOTIFY_URLS", urls)
    assert told.run().status == "waiting" and said in (printed := capsys.readouterr().err) and "secret" not in printed


def test_a_dry_run_tells_nobody(told, receiver):
    told.folder.write("fixtures/mail/draft.json", {"text": '{"reply": ""}'})
    assert told.folder.load().pipeline("mail").run({"id": "A", "amount": 1}).status == "waiting" and receiver.got == []


def test_two_recipients_of_one_service_are_both_told_and_of_no_token(told, receiver, monkeypatch):
    monkeypatch.setenv("NOTIFY_URLS", f"{receiver.url}/a?:to=ann {receiver.url}/a?:to=bob")
    token = told.folder.cli("reviewers add ann").output.split("token=")[1].strip()
    told.run(), told.run()
    assert len(receiver.got) == 2 and token not in str(receiver.got)


def test_a_notice_is_sent_again_if_its_process_died_while_sending(told, receiver):
    told.add_code(
        "import apprise, os\nif os.environ.get('DIES'):\n    apprise.Apprise.notify = lambda *_, **__: os._exit(9)"
    )
    run = "import notebook_agent as na; na.load().pipeline('mail').run({'id': 'A', 'amount': 12.5}, True, 'k')"
    assert told.folder.python("-c", run, env={"DIES": "1"}).code == 9
    told.run(), told.run()
    assert len(receiver.got) == 1
