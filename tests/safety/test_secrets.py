"""A default that comes from a secret variable is never stored, pinned or sent."""

import json

import pytest
from support.post_room import approve

SECRET = "made-up-token-123"
FORMS = {
    "plain": "token: str = os.environ.get('SHOP_TOKEN', '')",
    "inside text": "token: str = 'Bearer ' + os.environ.get('SHOP_TOKEN', '')",
    "inside a model": "token: Login = Login()",
    "from a factory": "token: str = pydantic.Field(default_factory=lambda: os.environ.get('SHOP_TOKEN', ''))",
}


@pytest.fixture(autouse=True)
def secret(room, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    login = "class Login(pydantic.BaseModel):\n    password: str = os.environ.get('SHOP_TOKEN', '')\n"
    room.code("def note(", f"import os, pydantic\n{login}\ndef note(")


def leaks(room):
    holding = [path.name for path, content in room.folder.contents().items() if SECRET.encode() in content]
    return [name for name in holding if name != "sent.jsonl"] + ["model"] * (SECRET in json.dumps(room.server.requests))


@pytest.mark.parametrize("parameter", FORMS.values(), ids=FORMS)
def test_a_tool_gets_it_and_nothing_else_does(room, parameter, monkeypatch):
    room.code(
        'def refund(order: str):\n    note("refund", order)', f"def refund(order: str, {parameter}):\n    note(token)"
    )
    room.calls(("refund", {"order": "A"}))
    (proposal,) = (chat := room.chat()).send("Go").proposals
    assert "<secret>" in repr(proposal) and "<secret>" not in json.dumps(room.server.requests)
    proposal.confirm()
    chat.save("refund")
    assert (SECRET in room.sent[0][0], leaks(room)) == (True, [])
    monkeypatch.delenv("SHOP_TOKEN")
    pinned = room.folder.read("fixtures/golden/desk/_contract.json")
    assert [room.folder.python("-m", "notebook_agent", command, "desk").code for command in ("test", "pin")] == [0, 0]
    assert room.folder.read("fixtures/golden/desk/_contract.json") == pinned


def test_an_action_shows_it_masked_and_its_error_does_not_give_it_away(room):
    room.code("ai_output):\n", f"ai_output, {FORMS['plain']}):\n    raise OSError(f'401 for {{token}}')\n")
    run = room.run()
    assert run.pending.writes[0]["args"]["token"] == "<secret>"
    assert "401 for <secret>" in run.approve().error
    run.save()
    assert leaks(room) == []


def test_pin_takes_it_out_of_a_contract_of_release_1(room):
    room.code("def refund(order: str)", f"def refund(order: str, {FORMS['plain']})")
    (chat := room.chat()).send("Hello")
    chat.save("hello")
    room.folder.edit("fixtures/golden/desk/_contract.json", "<secret>", SECRET)
    assert room.folder.cli("test desk").code == 0 and chat.save("hello")
    assert (SECRET in room.folder.cli("pin desk").output, leaks(room)) == (False, [])


def test_a_secret_default_that_an_action_returns_reaches_no_file(room, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-token-123")
    room.code("import json", "import json\nimport os")
    room.code("ai_output):\n", "ai_output, token=os.environ['SHOP_TOKEN']):\n    return {'url': '/pay?t=' + token}\n")
    run = approve(room.run())
    run.save()
    assert run.data["url"] == "/pay?t=<secret>"
    assert not [path for path, content in room.folder.contents().items() if b"made-up-token-123" in content]


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("SMTP_PASS", "hunter2-hunter2", True),
        ("MAIL_URL", "smtps://shop:hunter2@mail.example", True),
        ("CACHE_URL", "redis://:hunter2@cache.example", True),
        ("SLACK_WEBHOOK_URL", "https://hooks.example/T0/B0/hunter2", True),
        ("BYPASS_REGION", "north-west", False),
        ("SHOP_URL", "https://shop.example:8443/?contact=ann@shop.example", False),
    ],
)
def test_a_login_is_kept_out_of_a_request_under_its_usual_names(room, monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    room.code("def send(id, amount, ai_output)", f"def send(id, amount, ai_output, login=os.environ[{name!r}])")
    room.code("import json", "import json\nimport os")
    assert (value not in repr(room.run().pending.writes)) == is_secret


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("MYSQL_PWD", "hunter2", True),
        ("SMTP_PW", "hunter2", True),
        ("PAYEE", "acct_9fQ2xLr7TbW4zKp1Vn8sYc3D", False),  # An approver must see it, however like a key it looks.
    ],
)
def test_a_secret_is_known_by_its_name_and_not_by_its_look(room, monkeypatch, name, value, is_secret):
    monkeypatch.setenv(name, value)
    room.code("def send(id, amount, ai_output)", f"def send(id, amount, ai_output, login=os.environ[{name!r}])")
    assert room.run().pending.writes[0]["args"]["login"] == ("<secret>" if is_secret else value)
    assert bool(room.folder.holding(value)) != is_secret


def test_an_error_does_not_give_away_a_secret_that_the_body_has_read(room):
    room.code("ai_output):\n", "ai_output):\n    raise OSError('401 for /pay?t=' + os.environ['SHOP_TOKEN'])\n")
    assert "401 for /pay?t=<secret>" in room.run().approve().error
    assert leaks(room) == []
