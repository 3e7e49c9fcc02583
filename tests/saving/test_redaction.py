import json

import pandas as pd
import pytest
from support.model_server import says
from support.post_room import approve

import notebook_agent as na
from notebook_agent.definitions.schemas import formats
from notebook_agent.suite.redact.redaction import Redactor
from notebook_agent.suite.redact.stand_ins import stand_in

EMAIL = "zoë.quill@cafe.example"
ROW = {"id": "A", "amount": 12.5, "email": EMAIL}
DOMAIN = (
    '@na.action(effect="pure")\ndef domain(email):\n    return {"domain": email.split("@")[1], "loud": email.upper()}\n'
)
FIND = '@na.action(effect="read")\ndef find(id):\n    return {"customer": {"phone": "+44 20 7946 0958"}}\n'


def saved_text(folder):
    return "\n".join(path.read_text() for path in (folder.path / "fixtures").rglob("*.json*")).lower()


def add_step(room, name, code):
    room.add_code(code)
    draft = "      - {name: draft,"
    room.config(draft, f"      - {{name: {name}, type: deterministic, action: {name}}}\n{draft}")


def is_green(room, name="mail"):
    return room.folder.cli(f"test {name} --strict").code == 0


@pytest.fixture
def ci(monkeypatch):
    return lambda: monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")


def test_a_value_is_gone_from_every_part_of_a_run(room, ci):
    add_step(room, "domain", DOMAIN)
    room.server.otherwise = lambda request: says(json.dumps({"reply": f"Hi\n{EMAIL.upper()}"}))
    data = ROW | {"seen": {EMAIL: 2}, "orders": pd.DataFrame({"by": pd.Categorical([EMAIL])}, index=[EMAIL])}
    run = room.run(data)
    run.adjust(f"Name {EMAIL}", request=run.pending.id)
    approve(run, edit={"reply": f"Dear {EMAIL.title()}"}).save("one", redact=["email"])
    assert "quill" not in saved_text(room.folder) and is_green(room)
    assert room.folder.json("fixtures/mail/one/_expect.json")["data"]["domain"] == "redacted.example"
    ci()
    again = room.folder.load().pipeline("mail").run(data)
    assert again.result["ai_output"] == {"reply": f"Dear {stand_in(EMAIL)}"}
    again.save("one", redact=["email"])


def test_a_value_that_only_a_read_names_is_replaced_in_the_input_too(room, ci):
    add_step(room, "find", FIND)
    data = ROW | {"text": "Ring +44 20 7946 0958"}
    run = approve(room.run(data))
    assert room.folder.cli(f"save {run.id} --scenario one --redact customer.phone,email").code == 0
    assert "7946" not in saved_text(room.folder) and "quill" not in saved_text(room.folder)
    ci()
    assert (
        room.folder.load()
        .pipeline("mail")
        .run(data)
        .save(redact=["email", "customer.phone"])[0]
        .endswith("one/_input.json")
    )


def test_saving_without_redaction_takes_the_match_away(room):
    run = approve(room.run(ROW))
    run.save("one", redact="email")
    run.save("one", overwrite=True)
    assert not (room.folder.path / "fixtures/mail/one/_match.json").exists() and is_green(room)


@pytest.mark.parametrize(
    "data, redact, error, words",
    [
        (ROW, ["emial"], na.UsageError, 'Did you mean "email"'),
        (ROW, [3], na.UsageError, "names of fields"),
        (ROW | {"vip": True}, ["vip"], na.UsageError, "true or false"),
        (ROW | {"age": 42, "note": "She is 42."}, ["age"], na.CheckFailed, '"age" is too short'),
    ],
)
def test_what_cannot_be_redacted_is_refused(room, data, redact, error, words):
    with pytest.raises(error, match=words):
        approve(room.run(data)).save("one", redact=redact)
    assert not saved_text(room.folder)


def test_a_route_that_needs_the_real_value_is_refused(room):
    room.config("action: send}", "action: send, when: \"email.endswith('cafe.example')\"}")
    with pytest.raises(na.CheckFailed, match="would not replay with stand-ins"):
        approve(room.run(ROW)).save("one", redact=["email"])
    assert not saved_text(room.folder)


def test_a_value_that_a_pure_step_brings_back_is_refused(room):
    add_step(room, "copy", f'@na.action(effect="pure")\ndef copy():\n    return {{"cc": "{EMAIL}"}}\n')
    with pytest.raises(na.CheckFailed, match='would still hold a value of "email", at "cc"'):
        approve(room.run(ROW)).save("one", redact=["email"])


def test_a_left_over_fixture_that_holds_the_value_is_refused(room):
    room.folder.write("fixtures/mail/one/send.json", {"data": {"to": EMAIL}})
    run = room.run(ROW)
    with pytest.raises(na.CheckFailed, match=r"one/send\.json would still hold"):
        run.skip(request=run.pending.id).save("one", redact=["email"])


def test_numbers_stay_numbers_and_short_names_are_whole_words():
    data = {"n": 48151623, "age": 42, "name": "Ann", "text": "ANN plans planning 48,151,623 and 948151623"}
    made = Redactor(["n", "age", "name"], data).input(data)
    assert made["n"] == int(stand_in("48151623")) != data["n"] and made["age"] == int(stand_in("42")) != 42
    assert made["text"] == f"{stand_in('ann')} plans planning {made['n']} and 948151623"


@pytest.mark.parametrize(
    "name, value",
    {
        "email": "a@b.example",
        "date": "1984-02-29",
        "date-time": "1984-02-29t10:00:00+01:00",
        "time": "10:15",
        "uri": "https://b.example/a?b",
        "uuid": "123e4567-e89b-12d3-a456-426614174000",
        "ipv4": "192.0.2.7",
        "ipv6": "2001:db8::7",
        "hostname": "ann.b.example",
    }.items(),
)
def test_a_stand_in_keeps_the_format(name, value):
    assert stand_in(value) != value and formats.fits(stand_in(value), name)


def test_stand_ins_never_change_between_releases():
    assert [stand_in(value) for value in ("a@b.example", "ann", "4815", "ab-1234")] == [
        "bdac57940f@redacted.example",
        "redacted-65a987b6af",
        "7971",
        "kr-4587",
    ]


def test_rows_are_redacted_across_the_batch_and_found_again(room, ci):
    other = "bob.marsh@tea.example"
    room.folder.edit("skills/draft.yaml", "{{id}}", "{{text}}")
    room.folder.edit(
        "skills/draft.yaml", "{reply: {type: string}}", "{type: object, properties: {reply: {format: email}}}"
    )
    room.server.script = [says({"reply": EMAIL}), says({"reply": other})]
    table = pd.DataFrame({"email": [EMAIL, other], "text": [f"cc {other}", "Hello"], "seen": [1, 2]})
    how = {"redact": ["email"], "columns": "used"}
    room.folder.load().skill("draft").map(table, live=True, key="email", concurrency=1).save("rows", **how)
    text = saved_text(room.folder)
    assert "quill" not in text and "marsh" not in text and "seen" not in text and is_green(room, "draft")
    ci()
    again = room.folder.load().skill("draft").map(table.assign(seen=9), key="email")
    assert list(again.frame["ai_output.reply"]) == [stand_in(EMAIL), stand_in(other)]
    again.save("rows", **how)
    changed = room.folder.load().skill("draft").map(table.assign(text="Other"))
    assert list(changed.frame["status"]) == ["failed", "failed"]


def test_a_chat_is_redacted_through_its_deltas_and_found_again(room, ci):
    room.add_code('@na.tool(effect="pure")\ndef host(email: str):\n    return email.split("@")[1]\n')
    room.config("[tag, refund]", "[tag, refund, host]")
    room.server.script = [says("", ("t1", "host", {"email": EMAIL})), says(f"Is {EMAIL} ok?"), says("Bye.")]
    history = [{"role": "user", "content": f"I am {EMAIL}"}, {"role": "assistant", "content": "Hello."}]

    def talk(live):
        chat = room.folder.load().agent("desk").chat(live=live, history=history)
        chat.send(f"Check {EMAIL}")
        chat.send("Thanks")
        chat.save("one", redact=["email"])
        return chat

    assert not any(EMAIL in event.get("text", "") for event in talk(True).turns[0].events), "the deltas split it"
    assert "quill" not in saved_text(room.folder) and "cafe" not in saved_text(room.folder) and is_green(room, "desk")
    ci()
    assert talk(False).turns[0].text == f"Is {stand_in(EMAIL)} ok?"
