"""A tool's write happens once too: in chats and in agent steps, and when it raised or is in doubt."""

import pytest
from support.engine import RAISES, Dies, agent, agent_step, calls, use

from notebook_agent import tool
from notebook_agent.base.faults import Fault
from notebook_agent.engine import commands
from notebook_agent.engine.events import Applied, Called, Heard
from notebook_agent.engine.requests import Failure

BY_HAND = {"refunded": "by hand"}
with_and_without_confirm = pytest.mark.parametrize("confirm", [False, True], ids=["direct", "confirmed"])
in_chats_and_steps = pytest.mark.parametrize("in_chat", [True, False], ids=["chat", "step"])


def clerk_tool(confirm=False, once=None):
    def refund(order: str, amount: int = 5):
        return {"refunded": amount}

    return tool(confirm=confirm, once=once)(refund)


def clerk(confirm=False, once=None):
    return agent(clerk_tool(confirm, once))


def refunds(*orders, **args):
    return calls(*(use("refund", order=order, **args) for order in orders))


def play(bench, *rounds, in_chat=False, confirm=False, once=None, **options):
    """One turn, with its first proposal confirmed."""
    bench.replies = list(rounds)
    helper = clerk(confirm, once)
    played = bench.chat(helper).send() if in_chat else bench.run(agent_step(helper), **options)
    return played.approve() if confirm else played


def outcomes(played):
    return [(write.outcome, write.result) for write in played.state.history.writes]


@in_chats_and_steps
@with_and_without_confirm
class TestAToolInDoubt:
    @pytest.fixture
    def played(self, bench, in_chat, confirm):
        bench.troubles = [Dies]
        return play(bench, refunds("A"), in_chat=in_chat, confirm=confirm, once="{{order}}")

    def test_waits_for_a_persons_word(self, bench, played):
        assert (played.status, outcomes(played)) == ("in_doubt", [("in_doubt", None)])
        assert not commands.can_resume(played.state, again=True)

    def test_is_not_run_again_if_it_was_done(self, bench, played, in_chat, confirm):
        played.resolve(True, BY_HAND)
        assert (played.status, len(bench.written)) == ("ready" if in_chat else "completed", 1)
        assert played.events(Applied if confirm else Called)[-1].data == BY_HAND
        assert outcomes(played) == [("made", BY_HAND)]
        assert [(held.outcome, held.result) for held in bench.claims.values()] == [("made", BY_HAND)]

    def test_is_run_again_with_no_new_request_if_it_was_not_done(self, bench, played, in_chat):
        played.resolve(False)
        assert (played.status, len(bench.written)) == ("ready" if in_chat else "completed", 2)
        assert (outcomes(played), len(bench.model_calls)) == ([("made", {"refunded": 5})], 2)

    def test_blocks_its_once_key_for_everybody(self, bench, played, confirm):
        other = play(bench, refunds("A"), in_chat=True, confirm=confirm, once="{{order}}")
        assert "is in doubt in run r1" in other.events(Applied if confirm else Called)[-1].fault.message
        assert len(bench.written) == 1


@pytest.mark.parametrize(("done", "tries"), [(True, 1), (False, 2)])
@pytest.mark.parametrize("action", ["skip", "expire"])
def test_closing_another_proposal_leaves_a_write_in_doubt(bench, action, done, tries):
    bench.troubles = [Dies]
    chat = play(bench, refunds("A", "B"), in_chat=True, confirm=True)
    assert (chat.decide(action).status, chat.state.history.unsettled().call.args) == ("in_doubt", {"order": "A"})
    first, second = chat.resolve(done).proposals
    assert (chat.status, first.status, second.status) == (
        "ready",
        "applied",
        {"skip": "rejected"}.get(action, "expired"),
    )
    assert bench.written == [("refund", {"order": "A"})] * tries


def test_an_agent_step_asks_about_its_next_proposal_only_when_the_doubt_is_resolved(bench):
    bench.troubles = [Dies]
    run = play(bench, refunds("A", "B"), confirm=True)
    assert commands.open_requests(run.state) == []
    assert (run.resolve(True).skip().status, len(bench.written)) == ("skipped", 1)


@in_chats_and_steps
def test_a_direct_tool_that_raised_is_told_to_the_model_and_held_whatever_the_arguments(bench, in_chat):
    bench.troubles = [RAISES]
    played = play(bench, refunds("A"), refunds("A", amount=5), refunds("B"), in_chat=in_chat)
    raised, same, other = (event.error for event in played.events(Called))
    assert (raised, same) == ("the line dropped", other)
    assert same.startswith("refund failed earlier and may have had its effect, so it is not run again")
    assert (len(bench.written), outcomes(played)) == (1, [("raised", None)])


@pytest.mark.parametrize("done", [True, False])
def test_a_tool_that_raised_is_held_in_a_chats_later_turns_until_it_is_resolved(bench, done):
    bench.troubles = [RAISES]
    chat = play(bench, refunds("A"), in_chat=True).send(refunds("B"))
    assert len(bench.written) == 1
    chat.resolve(done).send(refunds("B"))
    assert len(bench.written) == 2


def test_a_tool_that_raised_is_held_in_every_step_of_its_record_and_no_other_tool_is(bench):
    @tool
    def log(line: str):
        return {}

    helper = agent(clerk_tool(), log)
    steps = agent_step(helper), agent_step(helper, "more")
    bench.troubles = [RAISES]
    bench.replies = [refunds("A"), "Done", refunds("A"), calls(use("log", line="a")), "Done", "Done", refunds("A")]
    bench.run(*steps, key="k")
    assert bench.run(*steps, key="k").error.startswith("refund for this key raised in run r1")
    assert [name for name, _ in bench.written] == ["refund", "log"]
    bench.names, bench.other_writes = ("other",), ("mail/help/refund", "mail/more/log")
    assert (play(bench, refunds("A"), key="k").status, len(bench.written)) == ("completed", 3)


@in_chats_and_steps
@with_and_without_confirm
@pytest.mark.parametrize(("done", "tries"), [(True, 1), (False, 2)])
def test_resolving_a_tool_that_raised_spends_or_frees_its_once_key(bench, in_chat, confirm, done, tries):
    bench.troubles = [RAISES]
    played = play(bench, refunds("A"), in_chat=in_chat, confirm=confirm, once="{{order}}")
    assert "raised in run r1" in play(bench, refunds("A"), once="{{order}}").events(Called)[-1].error
    assert played.resolve(done, BY_HAND).status == ("ready" if in_chat else "completed")
    later = play(bench, refunds("A"), once="{{order}}")
    assert (later.events(Called)[-1].data, len(bench.written)) == (BY_HAND if done else {"refunded": 5}, tries)


def test_confirming_a_new_proposal_does_not_stand_in_for_resolving_a_tool_that_raised(bench):
    bench.troubles = [RAISES]
    chat = play(bench, refunds("A"), in_chat=True, confirm=True, once="{{order}}").send(refunds("A"))
    assert chat.events(Heard)[-1].news.endswith("was confirmed by a person, but it failed, so do not rely on it.")
    assert ([proposal.status for proposal in chat.approve().proposals], len(bench.written)) == (["failed"] * 2, 1)
    assert chat.resolve(False).send(refunds("A")).approve().proposals[-1].status == "applied"


def test_a_confirmed_tool_that_raised_fails_its_step_until_a_person_says_again(bench):
    bench.troubles = [RAISES]
    run = play(bench, refunds("A"), confirm=True, once="{{order}}", key="k").resume()
    assert (run.error, len(bench.written)) == ('step "help": refund failed: the line dropped', 1)
    assert (run.resume(again=True).status, len(bench.written), len(bench.model_calls)) == ("completed", 2, 2)


def test_confirming_in_an_agent_step_does_not_free_a_once_key_whose_write_raised(bench):
    bench.troubles = [RAISES]
    play(bench, refunds("A"), in_chat=True, once="{{order}}")
    assert "raised in run r1" in play(bench, refunds("A"), confirm=True, once="{{order}}").error
    assert len(bench.written) == 1


def test_a_tools_once_key_holds_across_chats_and_counts_defaults_as_given(bench):
    options = {"in_chat": True, "confirm": True, "once": "{{order}}"}
    play(bench, refunds("A"), **options)
    [same] = play(bench, refunds("A", amount=5), **options).proposals
    [other] = play(bench, refunds("A", amount=6), **options).proposals
    assert (same.status, same.result, other.status, len(bench.written)) == ("applied", {"refunded": 5}, "failed", 1)
    assert same.reason == "It had already been done under its key, so it did not run again."
    assert "already ran with different arguments, in run r1" in other.reason


def test_without_a_key_each_call_is_a_write_of_its_own(bench):
    play(bench, refunds("A", "A"))
    assert len(bench.written) == 2


@with_and_without_confirm
def test_a_second_run_of_a_record_gets_the_result_of_the_same_call(bench, confirm):
    play(bench, refunds("A"), confirm=confirm, key="k")
    run = play(bench, refunds("A", amount=5), confirm=confirm, key="k")
    assert (run.status, outcomes(run), len(bench.written)) == ("completed", [("made", {"refunded": 5})], 1)


@with_and_without_confirm
def test_a_call_that_may_be_an_earlier_one_in_new_words_is_held_until_a_person_says_again(bench, confirm):
    play(bench, refunds("A"), confirm=confirm, key="k")
    run = play(bench, refunds("a"), confirm=confirm, key="k")
    assert run.error.startswith("refund for this key already ran with different arguments, in run r1")
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)


def test_again_frees_one_call_and_not_the_rest_of_the_turn(bench):
    play(bench, refunds("A"), key="k")
    run = play(bench, refunds("a", "A"), key="k").resume(again=True)
    assert (run.status, [args["order"] for _, args in bench.written]) == ("completed", ["A", "a"])


def test_a_new_call_runs_once_the_turn_has_matched_every_earlier_one(bench):
    play(bench, refunds("A"), key="k")
    assert play(bench, refunds("A", "B"), key="k").status == "completed"
    assert [args["order"] for _, args in bench.written] == ["A", "B"]


def test_changed_input_does_not_free_a_call_with_other_arguments(bench):
    play(bench, refunds("A"), key="k")
    assert (play(bench, refunds("B"), key="k", data={"to": "al"}).status, len(bench.written)) == ("failed", 1)


def test_a_call_that_raised_holds_back_the_records_next_run(bench):
    bench.troubles = [RAISES]
    play(bench, refunds("A"), key="k")
    assert play(bench, refunds("A"), key="k").error.startswith("refund for this key raised in run r1")
    assert len(bench.written) == 1


def test_an_agent_step_that_has_written_begins_again_only_when_a_person_says_so(bench):
    run = play(bench, refunds("A"))
    bench.replies = [refunds("A")]
    run.redefine(agent_step(clerk(), "renamed", prompt="New", was=["help"])).step("renamed")
    assert run.error.startswith('step "renamed" has already made a write in this run')
    assert len(bench.model_calls) == 2
    assert (run.resume(again=True).status, len(bench.written)) == ("completed", 2)


def test_a_write_of_one_agent_step_does_not_hold_back_another(bench):
    bench.replies = [refunds("A"), "Done", refunds("A")]
    assert (bench.run(agent_step(clerk()), agent_step(clerk(), "more")).status, len(bench.written)) == ("completed", 2)


def test_resolving_a_call_that_the_model_has_heard_of_gives_it_no_second_result(bench):
    bench.troubles = [RAISES]
    run = play(bench, refunds("A"), Failure(Fault("overloaded"))).resolve(True, BY_HAND)
    assert (run.status, len(run.events(Called)), outcomes(run)) == ("completed", 1, [("made", BY_HAND)])


def test_a_tool_that_is_gone_holds_one_that_has_appeared(bench):
    @tool
    def repay(order: str):
        return {}

    play(bench, refunds("A"), key="k")
    bench.replies = [calls(use("repay", order="A"))]
    assert "If repay is the new name of refund" in bench.run(agent_step(agent(repay)), key="k").error
    assert len(bench.written) == 1
