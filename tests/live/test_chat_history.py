"""A chat goes on whatever happens to one turn. The server refuses any request that the service would."""

import itertools
import json

import pytest
from support.model_server import Answer, fails, says

import notebook_agent as na

TOO_LONG = fails(400, "prompt is too long: 1200000 tokens")


@pytest.fixture
def thinking(server):
    numbers = itertools.count()

    def thinks(request):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": f"s{next(numbers)}"}]
        message = says("Fine.").message
        message = message | {"content": content + message["content"]}
        return Answer(json.dumps(message), kind="application/json", message=message)

    server.otherwise = thinks


def thoughts(request):
    blocks = [block for each in request["messages"] if isinstance(each["content"], list) for block in each["content"]]
    return [block["signature"] for block in blocks if block["type"] == "thinking"]


def test_thinking_goes_back_only_with_the_tools_that_it_was_made_with(room, server, thinking):
    chat, plain = room.chat(), room.folder.read("actions.py")
    chat.send("One")
    chat.send("Two")
    room.code("def tag(order: str):", 'def tag(order: str):\n    """Tags an order."""')
    chat.send("Three")
    chat.send("Four")
    room.folder.write("actions.py", plain)
    chat.send("Five")
    assert [turn.error for turn in chat.turns] == [None] * 5
    assert list(map(thoughts, server.requests)) == [[], ["s0"], [], ["s2"], ["s0", "s1"]]


def test_thinking_in_a_given_history_is_left_out(room, server):
    said = [{"type": "thinking", "thinking": "", "signature": "foreign"}, {"type": "text", "text": "Hello."}]
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": said}]
    turn = room.folder.load().agent("desk").chat(live=True, history=history).send("Again")
    assert (turn.error, thoughts(server.requests[0])) == (None, [])


def test_a_turn_that_leaves_the_history_still_tells_of_its_write(room, server):
    chat = room.chat()
    chat.send("Hello")
    server.script = [says("", ("t1", "tag", {"order": "A"})), TOO_LONG, TOO_LONG]
    chat.send("Tag A")
    chat.send("A long one")
    room.folder.load().open(chat.id).send("A short one")
    sent = json.dumps(server.requests[-1]["messages"])
    assert "Hello" in sent and "Tag A" not in sent and "A long one" not in sent
    assert sent.count("has been applied") == 1 and room.sent == [("tag", "A")]


def test_a_message_stays_after_a_fault_that_was_not_about_it(room, server):
    chat, server.script = room.chat(), [fails(500, x_should_retry="false")]
    chat.send("Where is A?")
    chat.send("Try again")
    assert "Where is A?" in json.dumps(server.requests[-1]["messages"])


@pytest.mark.parametrize("failure", [TOO_LONG, fails(500, x_should_retry="false"), says("No", stop="refusal")])
def test_the_good_turns_are_saved_and_replay(room, server, failure, capsys):
    chat, server.script = room.chat(), [failure, says("One."), failure, says("Two.")]
    for message in ("lost", "first", "lost too", "second"):
        chat.send(message)
    chat.save("good")
    assert "turn 3 cannot be replayed" in capsys.readouterr().err
    replay = room.folder.load().agent("desk").chat()
    assert [replay.send(message).text for message in ("first", "second")] == ["One.", "Two."]
    assert room.folder.load().test("desk").ok


def test_a_chat_with_no_good_turn_is_not_saved(room, server):
    chat, server.script = room.chat(), [TOO_LONG]
    chat.send("A long one")
    with pytest.raises(na.UsageError, match="nothing was saved"):
        chat.save("none")


def test_ids_that_start_again_in_each_round_are_saved_and_replay(room, server):
    chat, server.script = room.chat(), [says(" ", ("call_0", "tag", {"order": order})) for order in "ABC"]
    assert chat.send("Tag them \ud83d").error is None
    chat.save("three")
    assert len(room.sent) == 3 and room.folder.load().test("desk").ok


def test_thinking_aloud_is_no_answer_and_satisfies_no_rule(room, server):
    room.config("tools: [tag, refund]", "tools: [tag, refund], must_say_one_of: [sorry]")
    chat, server.script = room.chat(), [says("<think>Say sorry?</think>\nNo.")]
    assert chat.send("Apologise").text == "No."
    chat.save("rude")
    with pytest.raises(na.CheckFailed, match="must_say_one_of"):
        room.folder.load().test("desk")


@pytest.mark.parametrize("failure", [TOO_LONG, fails(500, x_should_retry="false")])
def test_the_same_message_goes_on_with_a_failed_turn(room, server, failure):
    chat, server.script = room.chat(), [says("", ("t1", "refund", {"order": "A"})), failure, failure]
    assert chat.send("Refund A").error and chat.send("Refund A").error
    turn = room.folder.load().open(chat.id).send("Refund A")
    assert (turn.error, turn.text, len(chat.turns), turn.proposals[0].status) == (None, "Done.", 1, "pending")
    assert server.requests[-1]["messages"] == server.requests[1]["messages"]
    chat.save("retried")
    assert "cut_short" not in room.folder.read("fixtures/golden/desk/retried.json")
    assert room.folder.load().test("desk").ok


@pytest.mark.parametrize("surface", ["loop", "http"])
@pytest.mark.parametrize("failure", [TOO_LONG, fails(500, x_should_retry="false")])
def test_what_a_turn_did_before_it_failed_is_saved_and_tested(room, server, failure, surface):
    chat, server.script = room.chat(), [says("", ("t1", "refund", {"order": "A-1041"})), failure]
    chat.send("Refund it").proposals[0].confirm()
    chat.send("Thanks")
    chat.save("refund", redact=["order"] if surface == "http" else None)
    assert room.folder.cli(f"test desk --surface {surface}").code == 0
    room.code("def refund(order: str)", "def refund(order: int)")
    assert "refund.json, turn 1" in room.folder.cli("test desk").output


def test_a_chat_whose_call_has_no_result_is_not_saved(room, server):
    room.code('note("tag", order)', "raise KeyboardInterrupt")
    (chat := room.chat()).send("Hello")
    room.calls(("tag", {"order": "A"}))
    with pytest.raises(KeyboardInterrupt):
        chat.send("Tag A")
    with pytest.raises(na.UsageError, match="a call in turn 2 has no result"):
        chat.save("half")
