"""A tool that ends its turn: live with both providers, saved, replayed, over HTTP and in a step."""

import pytest
from support.model_server import says

TOOLS = '''
import notebook_agent as na

@na.tool(ends_turn=True)
def hand_over(why: str):
    """Pass the chat to a person."""
    if why == "bored":
        raise na.Refusal("that is no reason")
    return {"queue": 3}

@na.tool(confirm=True, ends_turn=True)
def close(why: str):
    return "closed"
'''
HANDS_OVER = ("t1", "hand_over", {"why": "angry"})


@pytest.fixture(params=["anthropic", "openai"])
def desk(request, folder, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    rules = {"max_rounds": 2, "must_say_one_of": ["anything else"], "never_say": ["calm down"]}
    config = {
        "modules": ["desk_tools"],
        "provider": {"type": request.param, "base_url": server.url + ("/v1" if request.param == "openai" else "")},
        "models": {"m": {"model": "example"}},
        "agents": [{"name": "desk", "tools": ["hand_over", "close"]} | rules],
        "pipelines": [{"name": "p", "steps": [{"name": "talk", "type": "agent", "agent": "desk", "prompt": "Help"}]}],
    }
    return folder.write("desk_tools.py", TOOLS).write("config.yaml", config)


def kinds(turn):
    return [event["type"] for event in turn.events if event["type"] != "message_delta"]


def test_a_chat_goes_on_after_a_hand_over_and_replays_on_each_surface(desk, server):
    refused = says("", ("t0", "hand_over", {"why": "bored"}))
    server.script += [refused, says("One moment.", HANDS_OVER), says("", ("t2", "close", {"why": "done"}))]
    server.script += [says("Closed. Anything else?")]
    chat = desk.load().agent("desk").chat(live=True)
    first = chat.send("A person, please")
    assert (first.text, kinds(first)) == ("One moment.", ["tool_call", "tool_result"] * 2 + ["done"])
    second = chat.send("Close it")
    assert kinds(second) == ["tool_call", "tool_result", "action_proposed", "done"]
    assert (second.proposals[0].confirm(), len(server.requests)) == ("closed", 3)
    assert chat.send("Is it closed?").text == "Closed. Anything else?"
    assert "queue" in str(server.requests[-1]["messages"]) and not server.refused
    chat.save("handed")
    assert [desk.cli(f"test desk --strict {more}").code for more in ("", "--surface http")] == [0, 0]
    assert desk.load().agent("desk").chat().send("A person, please").text == "One moment."
    desk.edit("config.yaml", '"max_rounds": 2', '"max_rounds": 3')
    assert desk.load().mutate("desk").frame.query("kind == 'ending'")["result"].tolist() == ["caught", "caught"]


def test_an_agent_step_ends_with_what_was_said_beside_the_call(desk, server):
    server.script.append(says("One moment.", HANDS_OVER))
    run = desk.load().pipeline("p").run({}, live=True)
    assert (run.status, run.data["ai_output"], len(server.requests)) == ("completed", "One moment.", 1)
    run.save()
    assert desk.cli("test p --strict").code == 0
    desk.edit("desk_tools.py", "@na.tool(ends_turn=True)", "@na.tool")
    assert "a round is lacking" in desk.cli("test p").output


@pytest.mark.parametrize(
    ("text", "later", "miss"), [("Calm down.", [], "never_say"), ("", [{"blocks": []}], "hand_over ends the turn")]
)
def test_a_trace_fails_on_forbidden_words_and_on_a_round_after_the_end(desk, text, later, miss):
    blocks = [
        {"type": "text", "text": text},
        {"type": "tool_use", "id": "t", "name": "hand_over", "input": {"why": "x"}},
    ]
    script = [{"deltas": [text], "blocks": blocks}, *later]
    desk.write("fixtures/golden/desk/t.json", {"message": "m", "script": script, "results": {"t": {"ok": True}}})
    ran = desk.cli("test desk")
    assert ran.code == 1 and miss in ran.output
