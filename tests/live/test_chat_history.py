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
