import json
import os
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support.model_server import says
from support.shop import crm_rows

PROPOSING = [says("Wait.", ("t1", "refund", {"order_id": "A104", "amount": 12})), says("Please confirm.")]


@pytest.fixture
def client(example, server):
    process = example.spawn(
        "-m", "notebook_agent", "serve", "--live", "--port", "0", env=os.environ | {"NOTEBOOK_AGENT_TOKEN": "t0ken"}
    )
    try:
        url = process.stdout.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        with httpx2.Client(
            base_url=url, headers={"Authorization": "Bearer t0ken"}, trust_env=False, timeout=60
        ) as made:
            yield made
    finally:
        process.terminate()
        process.communicate()


def chat(client, **body):
    response = client.post("/agent/chat", json=body)
    assert response.headers["content-type"].startswith("text/event-stream")
    return [json.loads(line.removeprefix("data: ")) for line in response.text.split("\n\n") if line]


def propose(client, server):
    server.script = list(PROPOSING)
    events = chat(client, message="Refund it", history=[])
    assert events[-1] == {"type": "done"}
    return "/agent/actions/" + next(event["action_id"] for event in events if event["type"] == "action_proposed")


def test_a_proposal_is_applied_once_and_only_with_the_token(client, server, example):
    action = propose(client, server)
    for header in ("", "Bearer", "Bearer wrong", "Basic t0ken"):
        for path in (f"{action}/confirm", "/agent/chat"):
            assert client.post(path, headers={"Authorization": header}).status_code == 401
    assert client.post(f"{action}/confirm", json={"amount": 99}).status_code == 400
    assert crm_rows(example.path, "refunds") == []
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: client.post(f"{action}/confirm").status_code, range(4))) == [
            200,
            410,
            410,
            410,
        ]
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]


def test_the_next_message_with_that_history_expires_the_proposal(client, server):
    action = propose(client, server)
    history = [{"role": "user", "content": "Refund it"}, {"role": "assistant", "content": "Please confirm."}]
    chat(client, message="Never mind", history=history)
    assert "expired and did not run" in json.dumps(server.requests[-1]["messages"][-1])
    assert client.post(f"{action}/confirm").status_code == 410


def test_a_history_that_several_chats_have_had_joins_none_of_them(client, server):
    actions = [propose(client, server) for _ in range(2)]
    history = [{"role": "user", "content": "Refund it"}, {"role": "assistant", "content": "Please confirm."}]
    for _ in range(3):
        chat(client, message="Never mind", history=history)
        assert "A104" not in json.dumps(server.requests[-1]["messages"])
    assert [client.post(f"{action}/reject").status_code for action in actions] == [200, 200]


def test_bad_requests_get_a_clear_4xx(client, server, example):
    gate = example.load().pipeline("support").run(example.json("fixtures/support/_input.json"), live=True).pending.id
    for path, body, status, message in [
        ("/agent/chat", b"{", 400, "not valid JSON"),
        ("/agent/chat", b"\xff\xfe\xfd", 400, "text"),
        ("/agent/chat", b"[]", 400, "expected a mapping"),
        ("/agent/chat", b"[" * 100_000, 400, "nested deeper"),
        ("/agent/chat", b'{"message": 3}', 400, "must be text"),
        ("/agent/chat", b'{"mesage": "x"}', 400, 'Did you mean "message"'),
        ("/agent/chat", b'{"message": "x", "history": [{"role": "system"}]}', 400, '"role" must be'),
        ("/agent/chat", b'{"message": "x", "agent": "nobody"}', 404, "no agent"),
        ("/agent/chat", b" " * 2_000_000, 413, "larger than the limit"),
        ("/agent/actions/nothing/confirm", b"", 404, "no chat or proposal"),
        (f"/agent/actions/{gate}/confirm", b"", 404, "no chat or proposal"),
    ]:
        response = client.post(path, content=body)
        assert (response.status_code, message in response.json()["error"]) == (status, True), response.text
    assert len(server.requests) == 1
