import pytest
from support.engine import PAID, RAISES, act, agent, agent_step, ai, calls, gate, send, use

from notebook_agent import File, tool
from notebook_agent.definitions.parts import Change
from notebook_agent.definitions.policy import Rule
from notebook_agent.engine import commands, reopening, screening
from notebook_agent.engine.events import Asked
from notebook_agent.engine.requests import Choice, Reply
from notebook_agent.engine.stream import MessageDelta
from notebook_agent.errors import DecisionError


def rule(phase, action, pattern="secret", reason=""):
    return Rule(f"{action}-{phase}", phase, (), pattern, action, reason)


def guarded(*rules, **keys):
    return ai(**keys)[0], {"policy": rules}


@tool(effect="read")
def find(what: str):
    return f"the {what}ret"


@tool
def post(text: str): ...


@pytest.mark.parametrize(
    "keys",
    [
        {"prompt": "{{to}}"},
        {"prompt": "Hi", "system": "{{to}}"},
        {"prompt": "Hi", "output_schema": {"kind": {"type": "string", "enum_from": "kinds"}}},
    ],
)
def test_a_denied_input_is_never_sent_and_its_error_has_no_text(bench, keys):
    run = bench.run(
        guarded(rule("input", "deny", reason="Not ours."), **keys), data={"to": "secret", "kinds": ["secret"]}
    )
    assert run.error == 'model_policy rule "deny-input" denies what the model would be sent: Not ours'
    assert bench.model_calls == []


def test_a_denied_reply_is_paid_for_and_not_kept(bench):
    bench.replies = ["a secret"]
    run = bench.run(guarded(rule("output", "deny")), act(send))
    assert (run.status, run.state.cost, bench.written) == ("failed", 0.25, [])
    assert "secret" not in repr(run.state.events).replace("'pattern': 'secret'", "")


def test_a_failed_call_stays_as_it_is(bench):
    bench.replies = [RAISES]
    assert bench.run(guarded(rule("both", "deny"))).error == "the line dropped"


def test_a_retry_and_a_rewrites_note_are_checked(bench):
    bench.replies = ["secret, and no JSON"]
    run = bench.run(guarded(rule("input", "deny"), output_schema={"a": {"type": "string"}}, retries=1))
    assert "deny-input" in run.error and len(bench.model_calls) == 1
    run = bench.run(guarded(rule("input", "deny")), gate()).adjust("Add the secret")
    assert "deny-input" in run.error and len(bench.model_calls) == 2


@pytest.mark.parametrize(
    ("file", "error"), [(File(b"a secret", name="a.txt"), "denies"), (File("gone.txt"), "cannot check a file")]
)
def test_a_file_is_read(bench, file, error):
    chat = bench.chat(
        agent(policy=(rule("input", "deny"),)), [{"role": "user", "content": [{"type": "file", "file": file}]}]
    )
    assert error in chat.send().state.conversation.fault.message and bench.model_calls == []


def test_history_is_checked_but_not_thinking(bench):
    clerk = agent(policy=(rule("input", "deny"),))
    for kind, is_denied in [("text", True), ("document", True), ("thinking", False)]:
        chat = bench.chat(clerk, [{"role": "assistant", "content": [{"type": kind, "text": "secret"}]}])
        assert bool(chat.send().state.conversation.fault) == is_denied


def test_a_tools_result_and_its_arguments_are_checked(bench):
    bench.replies = [calls(use("find", what="sec")), calls(use("post", text="sec\u200bret"))]
    assert "deny-input" in bench.run(agent_step(agent(find, policy=(rule("input", "deny"),)))).error
    assert "deny-output" in bench.run(agent_step(agent(post, policy=(rule("output", "deny"),)))).error
    assert (len(bench.model_calls), bench.written) == (2, [])


def test_a_chat_streams_only_what_has_passed_and_goes_on_after_a_denial(bench):
    chat, seen = bench.chat(agent(policy=(rule("both", "deny"),))), []
    chat.journal.listener = seen.append
    chat.send("a secret").send(message="my secret").send("Fine")
    assert [each.text for each in seen if isinstance(each, MessageDelta)] == ["Fine"]
    assert bench.model_calls[-1].messages == [{"role": "user", "content": "Hi"}]


def test_a_review_is_asked_once_for_each_text(bench):
    bench.replies = [calls(use("find", what="sec")), calls(use("find", what="sec")), calls(use("find", what="top sec"))]
    run = bench.run(agent_step(agent(find, policy=(rule("both", "review"),))))
    assert (run.state.pending.draft, len(bench.model_calls)) == ("the secret", 1)
    assert (run.approve().state.pending.draft, len(bench.model_calls)) == ("the top secret", 3)
    assert run.skip().status == "skipped" and len(bench.model_calls) == 3


def test_a_held_reply_is_paid_for_once_and_its_approval_covers_no_write(bench):
    bench.replies, bench.patience = ["a secret"], 10
    run = bench.run(guarded(rule("output", "review")), gate(), act(send))
    assert "ai_output" not in run.state.data and commands.goes_on_from(run.state, Choice("approve", PAID)) == 0
    with pytest.raises(DecisionError):
        run.decide("approve", edit="another text")
    assert run.expire().status == "skipped"
    run.record(reopening.reopen(run.state, run.world, PAID)).approve()
    assert (run.state.pending.step, run.state.approvals, bench.written) == ("review", [], [])
    assert run.approve().state.data["ai_output"] == "a secret"
    assert (run.state.cost, len(bench.model_calls)) == (0.25, 1)


def test_a_held_reply_that_then_fails_is_asked_for_again(bench):
    bench.replies = [Reply("<think>secret</think>", PAID)]
    run = bench.run(guarded(rule("output", "review"))).approve()
    assert run.status == "failed" and run.resume().state.data["ai_output"] == "Hello"


def test_a_held_reply_does_not_answer_another_prompt(bench):
    bench.replies, review = ["a secret"], rule("output", "review")
    run = bench.run(guarded(review)).decide("approve").redefine(guarded(review, prompt="Other")).resume()
    assert run.state.data["ai_output"] == "Hello"


def test_a_review_does_not_let_past_what_a_later_rule_denies(bench):
    rules = rule("input", "review"), rule("input", "deny", "secret|bo")
    for where in ("prompt", "system"):
        run = bench.run(guarded(*rules, **{where: "secret"}))
        assert (run.status, run.events(Asked)) == ("failed", [])


def test_where_nobody_can_be_asked_a_review_fails(bench):
    review = rule("input", "review", "bo|Hi")
    assert "nobody can be asked in an evaluation" in bench.run(guarded(review), variant=(Change(trial="t"),)).error
    assert "in a chat" in bench.chat(agent(policy=(review,))).send().state.conversation.fault.message
    assert bench.model_calls == []


def test_a_review_cannot_be_rewritten(bench):
    with pytest.raises(DecisionError, match="model_policy"):
        bench.run(guarded(rule("input", "review"), prompt="secret")).adjust("Shorter")


@pytest.mark.parametrize("phase", ["input", "output"])
def test_a_turns_end_says_whether_the_text_was_kept_from_the_model(bench, phase):
    bench.replies = ["a secret"]
    chat = bench.chat(agent(policy=(rule(phase, "deny"),))).send("a secret", message="my secret")
    assert screening.kept_from_model(chat.state.events[-1]) == (phase == "input")
