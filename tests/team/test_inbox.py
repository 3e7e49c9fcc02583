"""The inbox's routes, against the real command."""

import hmac
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest
from support.post_room import ROW

import notebook_agent as na
from notebook_agent.api.internals import context_of
from notebook_agent.store import reviewers


def test_requests_are_listed_oldest_first_in_pages_and_decided_once(room, serve):
    room.map([{"id": name, "amount": 1} for name in "ABC"], concurrency=1)
    inbox = serve(room.folder)
    first, second, third = inbox.requests()
    assert (first["name"], first["step"], first["draft"]) == ("mail", "review", {"reply": "Sorry."})
    assert [each["writes"][0]["args"]["id"] for each in (first, second, third)] == ["A", "B", "C"]
    page = inbox.call("GET", "/inbox/requests?limit=2")
    assert inbox.call("GET", f"/inbox/{page.links['next']['url']}").json() == [third]
    for body in ({"action": "expire"}, {"action": "adjust"}, {"edit": {"replay": "x"}}, {"text": 1}, {"by": "bob"}):
        assert inbox.decide(first["id"], **body).status_code == 400
    assert [inbox.decide(it).status_code for it in ("0" * 16, first["run_id"])] == [404, 404]
    assert inbox.decide(first["id"], edit={"reply": "Mine."}, text="Seen.").json()["status"] == "completed"
    late = inbox.decide(first["id"], "bob", action="skip")
    assert late.status_code == 410 and "already approved by ann" in late.text
    assert inbox.decide(second["id"], "bob", action="skip").json()["status"] == "skipped"
    assert inbox.decide(third["id"], action="adjust", text="Shorter.").json()["status"] == "waiting"
    assert room.sent == [("A", 1, "Mine.")]
    assert room.folder.load().approvals()[["who", "via", "text"]].values.tolist()[0] == ["ann", "inbox", "Seen."]


def test_approvers_proposals_and_runs_that_only_a_notebook_defines(room, serve):
    room.config("review, type: approval", "review, type: approval, approvers: [ann, bob], quorum: 2")
    named, project = room.run(), room.folder.load()
    steps = [{"name": "ask", "type": "approval"}, {"name": "send", "type": "deterministic", "action": "send"}]
    project.define(pipelines=[{"name": "cell", "steps": steps}])
    in_cell = project.pipeline("cell").run(ROW | {"ai_output": {"reply": "Cell."}}, live=True)
    room.calls(("refund", {"order": "A1"}))
    (proposal,) = room.chat().send("Refund").proposals
    inbox = serve(room.folder)
    assert [inbox.decide(named.pending.id, who).status_code for who in ("cy", "ann", "ann")] == [403, 200, 403]
    assert inbox.requests()[0]["approved_by"] == ["ann"] and room.sent == []
    assert inbox.decide(named.pending.id, "bob").json()["status"] == "completed"
    assert "goes on at the next resume" in inbox.decide(in_cell.pending.id).json()["note"]
    assert inbox.decide(proposal.id).json()["status"] == "applied"
    in_cell.resume()
    assert room.sent == [("A", 12.5, "Sorry."), ("refund", "A1"), ("A", 12.5, "Cell.")]


@pytest.mark.parametrize("winner", ["inbox", "anybody"])
def test_three_surfaces_race_and_the_inbox_is_killed_inside_the_write(room, serve, winner):
    hang = (
        'import sys, time\n    Path(__file__).with_name("inside").touch()\n    time.sleep(60 * ("inbox" in sys.argv))'
    )
    room.code('ai_output["reply"])', f'ai_output["reply"])\n    {hang}')
    request, inbox, inside = (run := room.run()).pending.id, serve(room.folder), room.folder.path / "inside"
    inbox.add("ann")

    def wait_for_the_write():
        deadline = time.monotonic() + 60
        while not inside.exists() and time.monotonic() < deadline:
            time.sleep(0.02)

    def from_inbox():
        with suppress(httpx2.TransportError):
            inbox.decide(request)

    def from_notebook():
        with suppress(na.Error):
            run.approve(request=request)

    with ThreadPoolExecutor() as pool:
        pool.submit(from_inbox)
        if winner == "inbox":
            wait_for_the_write()
        terminal = room.folder.spawn("-m", "notebook_agent", "approve", request)
        pool.submit(from_notebook)
        wait_for_the_write()
        inbox.stop()
        terminal.communicate(timeout=60)
    room.folder.cli(f"resume {run.id}")
    assert serve(room.folder).decide(request).status_code == 410
    assert (len(room.sent), len(decisions := room.folder.load().approvals())) == (1, 1)
    assert run.status == ("in_doubt" if decisions["via"][0] == "inbox" else "completed")


def routes(request):
    gets = ["overview", "requests", "lists", f"records/{request}", f"requests/{request}/files/0", "screens/x", "other"]
    posts = [f"requests/{request}", f"records/{request}/reopen", "screens", "screens/x"]
    return [("GET", path) for path in gets] + [("POST", path) for path in posts]


@pytest.fixture
def guarded(room, serve):
    room.config("modules:", "notices: {urls_env: NOWHERE, link: 'https://inbox.example'}\nmodules:")
    run = room.run(ROW | {"page": na.File(b"<script>alert(1)</script>", name='a"\u00e9.txt')})
    return serve(room.folder), run.pending.id


def test_nothing_shows_without_a_token_and_a_token_is_revoked_at_once_and_kept_nowhere(room, guarded):
    inbox, request = guarded
    assert inbox.requests() and room.folder.cli("reviewers list").output.startswith("ann ")
    token = inbox.tokens["ann"]
    assert room.folder.cli("reviewers remove ann").code == 0
    for method, path in routes(request):
        for who in (None, "ann"):
            answer = inbox.call(method, f"/inbox/{path}", who, params={"token": token}, json={"action": "approve"})
            assert answer.status_code == 401 and "Sorry" not in answer.text
    assert "mail" not in inbox.http.get("/").text and room.sent == []
    assert token not in inbox.stop() and not any(token.encode() in raw for raw in room.folder.contents().values())


def test_a_new_link_ends_the_old_one_and_every_token_is_compared_in_constant_time(room, monkeypatch):
    database, compared = context_of(room.folder.load()).database, []
    old, new, _ = (reviewers.add(database, name) for name in ("ann", "ann", "bob"))
    real = hmac.compare_digest
    monkeypatch.setattr(hmac, "compare_digest", lambda a, b: compared.append((len(a), len(b))) or real(a, b))
    assert [reviewers.owner(database, each.encode()) for each in (old, new)] == [None, "ann"]
    assert compared == [(64, 64)] * 4


def test_another_site_or_host_gets_nothing_and_no_get_decides(room, guarded):
    inbox, request = guarded
    path = f"/inbox/requests/{request}"
    for headers, status in [
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "evil.example"}, 400),
        ({"Host": "localhost.evil.example"}, 400),
        ({"Host": "evil.example@localhost"}, 400),
    ]:
        assert inbox.call("POST", path, json={"action": "approve"}, headers=headers).status_code == status
    assert inbox.http.get("/", headers={"Host": "evil.example"}).status_code == 400
    assert inbox.call("GET", f"{path}?action=approve").status_code == 405 and room.sent == []
    for answer in (inbox.http.get("/"), inbox.http.options(path), inbox.call("GET", "/inbox/requests")):
        policy = answer.headers["content-security-policy"]
        assert "default-src 'self'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        assert "access-control-allow-origin" not in answer.headers and "set-cookie" not in answer.headers
    proxied = {"Host": "inbox.example", "Origin": "https://inbox.example"}
    assert inbox.call("POST", path, json={"action": "approve"}, headers=proxied).status_code == 200


def test_a_file_is_only_a_download_and_bodies_and_wrong_tokens_are_limited(room, guarded):
    inbox, request = guarded
    file = inbox.call("GET", f"/inbox/requests/{request}/files/0")
    assert (file.content, file.headers["content-type"]) == (b"<script>alert(1)</script>", "application/octet-stream")
    assert file.headers["content-disposition"] == "attachment; filename*=UTF-8''a%22%C3%A9.txt"
    assert file.headers["x-content-type-options"] == "nosniff"
    assert inbox.decide(request, text="x" * 2**20).status_code == 413 and room.sent == []
    wrong = [inbox.call("GET", "/inbox/requests", None, headers={"Authorization": f"Bearer {n}"}) for n in range(22)]
    assert [each.status_code for each in wrong] == [401] * 20 + [429] * 2
    assert inbox.call("GET", "/inbox/requests").status_code == 200


def test_a_screen_is_its_reviewers_alone(room, guarded):
    inbox, request = guarded
    screen = inbox.call("POST", "/inbox/screens", json={"request": request}).json()["screen"]
    message = {"id": 1, "message": {"type": "decide", "request": request, "action": "approve"}}
    assert inbox.call("POST", f"/inbox/screens/{screen}", "bob", json=message).status_code == 404 and room.sent == []


def test_of_two_approvals_by_one_person_at_once_only_one_is_said_to_count(room, serve):
    request, inbox = room.run().pending.id, serve(room.folder)
    inbox.requests()
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: inbox.decide(request), range(4)))
    assert ([it.status_code for it in answers].count(200), len(room.sent)) == (1, 1)


def test_a_program_is_told_that_a_once_key_is_spent(room, serve):
    room.config("action: send}", 'action: send, once: "{{id}}"}')
    room.run().approve(), room.run(key="another")
    (request,) = serve(room.folder).requests()
    assert "Approving will not run it again" in " ".join(request["warnings"])
