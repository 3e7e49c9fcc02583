import json
import time

import pytest
from support.model_server import Answer, fails, says
from support.shop import crm_rows

import notebook_agent as na

LOOK, REFUND_A, REFUND_B = (
    ("t1", "look", {"order": "A"}),
    ("t2", "refund", {"order": "A"}),
    ("t3", "refund", {"order": "B"}),
)


def ask(desk, server, *calls):
    server.script = [says("Wait.", *calls), says("Done.")]
    chat = desk.agent.chat(live=True)
    return chat, chat.send("Go")


def results(request):
    blocks = [
        block for message in request["messages"] if isinstance(message["content"], list) for block in message["content"]
    ]
    return [(block["tool_use_id"], block["content"]) for block in blocks if block["type"] == "tool_result"]


def test_a_plain_tool_and_a_confirm_tool_in_one_round_each_run_once(desk, server):
    _, turn = ask(desk, server, LOOK, REFUND_A)
    assert desk.ran == [("look", "A")]
    assert [event.type for event in turn.events if event.type != "message_delta"] == [
        "tool_call", "tool_result", "tool_call", "tool_result", "action_proposed", "done",
    ]  # fmt: skip
    assert turn.proposals[0].confirm() == {"refunded": 5}
    with pytest.raises(na.DecisionError, match="already applied"):
        turn.proposals[0].confirm()
    assert desk.ran == [("look", "A"), ("refund", "A")]
    assert "nothing is applied yet" in results(server.requests[1])[1][1]
    assert "secret entry" not in json.dumps(server.requests)


def test_of_two_proposals_only_the_confirmed_one_is_applied(desk, server):
    chat, turn = ask(desk, server, REFUND_A, REFUND_B)
    turn.proposals[1].confirm()
    chat.send("And?")
    assert [proposal.status for proposal in turn.proposals] == ["expired", "applied"]
    with pytest.raises(na.DecisionError, match="expired"):
        turn.proposals[0].confirm()
    assert desk.ran == [("refund", "B")]


def test_the_next_turn_is_told_of_a_rejection_and_the_whole_chat_replays(desk, server):
    chat, turn = ask(desk, server, LOOK, REFUND_A)
    turn.proposals[0].reject("wrong customer")
    chat.send("And?")
    assert "did not run. Reason: wrong customer" in json.dumps(server.requests[-1]["messages"][-1])
    chat.save("two-turns")
    assert desk.agent.test().ok
    again = desk.agent.chat()
    again.send("Go").proposals[0].reject("wrong customer")
    assert (again.send("And?").text, desk.ran) == ("Hello.", [("look", "A")])
    with pytest.raises(na.CheckFailed, match='send one of these:\n  "Go"'):
        desk.agent.chat().send("And?")


def test_a_changed_payload_or_an_old_proposal_is_not_applied(desk, server, monkeypatch):
    _, turn = ask(desk, server, REFUND_A, REFUND_B)
    desk.fee = 2
    with pytest.raises(na.DecisionError, match="has changed"):
        turn.proposals[0].confirm()
    desk.fee, later = 1, time.time() + 601
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(na.DecisionError, match="expired"):
        turn.proposals[1].confirm()
    assert desk.ran == []


def test_a_call_cut_off_by_max_tokens_never_runs(desk, server):
    server.script = [says("", LOOK, stop="max_tokens")]
    chat = desk.agent.chat(live=True)
    assert "cut off at max_tokens (4096)" in (error := chat.send("Go").error) and "Raise max_tokens" in error
    assert desk.ran == []
    with pytest.raises(na.UsageError, match="cannot be replayed"):
        chat.save("broken")


def test_live_mistakes_of_the_model_go_back_to_it(desk, server):
    ask(desk, server, ("a", "lokk", {}), ("b", "look", {"id": 1}), ("c", "refund", {"order": "A", "amount": 500}))
    assert [text for _, text in results(server.requests[1])] == [
        'unknown tool "lokk". The live tools are: look, refund',
        "look: argument key(s) ['id'] not in the live input_schema (it has ['order'])",
        "ask a manager",
    ]


def test_a_pause_between_two_calls_gives_one_result_for_each(desk, server):
    server.script = [says("", REFUND_A, LOOK), fails(400), says("Done.")]
    run = desk.project.pipeline("p").run({"order": "A"}, live=True)
    assert run.status == "failed"
    run = desk.project.open(run.id).resume()
    assert [call for call, _ in results(server.requests[-1])] == ["t2", "t1"]
    assert (run.pending.writes[0]["args"], desk.ran) == ({"order": "A", "amount": 5}, [("look", "A")])
    assert run.approve().result["ai_output"] == "Done."
    run.save()
    assert desk.project.pipeline("p").test().ok and desk.project.pipeline("p").test(reject=True).ok
    assert desk.ran == [("look", "A"), ("refund", "A")]


def test_a_rejected_proposal_ends_the_pipeline(desk, server):
    server.script = [says("", REFUND_A), says("Done.")]
    run = desk.project.pipeline("p").start({"order": "A"}, live=True).step("help").skip("no")
    assert (run.status, desk.ran) == ("skipped", [])


def test_on_a_stepped_run_a_confirmation_is_only_recorded(desk, server):
    server.script = [says("", REFUND_A, REFUND_B), says("Done.")]
    run = desk.project.pipeline("p").start({"order": "A"}, live=True).step("help").approve()
    assert (run.status, desk.ran) == ("ready", [])
    assert run.step("help").pending.writes[0]["args"] == {"order": "B", "amount": 5}
    assert desk.ran == [("refund", "A")]


def test_a_proposal_is_confirmed_from_a_terminal_and_once_holds_across_chats(example, server):
    for _ in range(2):
        server.script = [says("", ("t", "refund", {"order_id": "A104", "amount": 5})), says("Done.")]
        (proposal,) = example.load().agent("orders").chat(live=True).send("Go").proposals
        assert example.cli(f"approve {proposal.id}").code == 0
        assert proposal.status == "applied"
    assert crm_rows(example.path, "refunds") == [("A104", 5.0)]


@pytest.mark.parametrize("name", ["parallel-tools", "thinking-then-tool", "prompted-json"])
def test_real_tool_conversations_are_recorded_and_replay(folder, server, samples, name):
    sample = json.loads((samples / f"anthropic-replies/{name}.json").read_text())
    server.script = [Answer(json.dumps(reply["json"]), kind="application/json") for reply in sample["replies"]]

    @na.tool(effect="read")
    def retrieve_entity_info(name: str) -> str:
        return f"about {name}"

    @na.tool(effect="pure")
    async def get_user_country() -> str:
        return "Mexico"

    project = folder.load()
    tools = [retrieve_entity_info, get_user_country]
    project.define(agents=[{"name": "a", "tools": [tool.__name__ for tool in tools]}], functions=tools)
    chat = project.agent("a").chat(live=True)
    assert chat.send("Go").text == sample["replies"][-1]["json"]["content"][-1]["text"]
    assert server.requests[1]["messages"][1]["content"] == sample["replies"][0]["json"]["content"]
    chat.save(name)
    server.stop()
    assert project.agent("a").test().ok


def test_every_gate_must_pass_and_once_sees_the_arguments_that_the_body_gets(folder, server):
    paid = []

    @na.tool(confirm=True, once="{{invoice}}")
    def pay(invoice: int, amount: float = 50):
        paid.append(invoice)

    @pay.gate
    def _(amount):
        if amount > 100:
            raise na.Refusal("too much")

    @pay.gate
    def _(amount):
        return amount > 0 and {"credit": amount}

    given = [{"invoice": 7}, {"invoice": 7.0, "amount": 50}, {"invoice": 8, "amount": 500}, {"invoice": 9, "amount": 0}]
    server.script = [says("", *((f"t{n}", "pay", args) for n, args in enumerate(given)))]
    project = folder.load()
    project.define(agents=[{"name": "a", "tools": ["pay"]}], functions=[pay])
    turn = project.agent("a").chat(live=True).send("Go")
    assert [event.error for event in turn.events if event.type == "tool_result"][2:] == [
        "too much",
        "the gate of pay returned False. To say no, raise na.Refusal",
    ]
    assert "amount: 50" in repr(turn.proposals[0])
    for proposal in turn.proposals:
        proposal.confirm()
    assert paid == [7]
    assert "did not run again" in turn.proposals[1]._repr_html_()


def test_a_tool_that_was_mended_after_its_confirmation_is_not_run_and_the_chat_goes_on(example, server):
    example.edit("orders.py", 'return {"refunded": amount}', "raise KeyboardInterrupt")
    server.script = [says("", ("t", "refund", {"order_id": "A104", "amount": 5})), says("Done.")]
    chat = example.load().agent("orders").chat(live=True)
    (proposal,) = chat.send("Go").proposals
    with pytest.raises(KeyboardInterrupt):
        proposal.confirm()
    with pytest.raises(na.RunFailed, match="never ended"):
        chat.send("And?")
    example.edit("orders.py", "raise KeyboardInterrupt", "return None")
    chat.resolve(done=False)
    assert (proposal.status, chat.send("And?").text, len(crm_rows(example.path, "refunds"))) == ("expired", "Hello.", 1)
