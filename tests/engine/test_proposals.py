"""Tools with `confirm`: the model proposes, and a person decides."""

import itertools
from dataclasses import replace

import pytest
from pydantic import Field
from support.engine import Dies, act, agent, agent_step, calls, gate, send, use

from notebook_agent import DecisionError, Refusal, tool
from notebook_agent.base.values import digest
from notebook_agent.definitions.code.calling import CHANGED
from notebook_agent.engine import commands, planned_writes
from notebook_agent.engine.events import Heard, Proposed
from notebook_agent.engine.requests import Failure

PROPOSED = 'The proposed call refund({"order": "A"})'


def refund_tool(check=None, confirm=True):
    def refund(order: str, amount: int = 5):
        if order == "late":
            raise Refusal("it is too late")
        return {"refunded": amount}

    marked = tool(confirm=confirm)(refund)
    if check:
        marked.gate(check)
    return marked


def refund_with_other_code():
    @tool(confirm=True)
    def refund(order: str, amount: int = 5):
        return {"other": True}

    return refund


def refunds(*orders):
    return calls(*(use("refund", order=order) for order in orders))


def proposing_chat(bench, check=None, orders="A"):
    return bench.chat(agent(refund_tool(check))).send(refunds(*orders))


def proposing_run(bench, orders="A", **options):
    bench.replies = [refunds(*orders), "Please confirm"]
    return bench.run(agent_step(agent(refund_tool())), act(send), **options)


def news(chat):
    return chat.send().events(Heard)[-1].news


def test_a_call_only_proposes_and_the_person_sees_what_the_model_does_not(bench):
    chat = proposing_chat(bench, lambda amount: {"ledger": amount})
    [asked] = commands.open_requests(chat.state)
    assert (chat.status, chat.state.requests, bench.written) == ("waiting", 1, [])
    assert (asked.writes[0].args, asked.writes[0].preview) == ({"order": "A", "amount": 5}, {"ledger": 5})
    assert "nothing is applied yet" in str(bench.model_calls[-1].messages)
    assert "ledger" not in str(bench.model_calls[-1].messages)


def test_a_proposal_has_the_hash_that_release_1_gave_it(bench):
    [made] = proposing_chat(bench).events(Proposed)
    assert made.hash == digest({"tool": "refund", "args": {"order": "A"}, "preview": None, "defaults": {"amount": 5}})


def test_a_proposal_of_release_1_shows_its_stored_defaults(bench):
    old = replace(proposing_chat(bench).events(Proposed)[0], shown=None, defaults={"order": "Z", "amount": 9})
    assert planned_writes.of_proposal(old, None).args == {"order": "A", "amount": 9}


def test_a_confirmed_proposal_is_applied_once_and_the_model_hears_of_it_once(bench):
    chat = proposing_chat(bench, lambda: "fine").approve()
    [proposal] = chat.proposals
    assert (chat.status, proposal.status, proposal.result) == ("ready", "applied", {"refunded": 5})
    with pytest.raises(DecisionError, match="this proposal is already applied, so nothing was done"):
        chat.approve(request=proposal.made.id)
    assert news(chat) == f"{PROPOSED} was confirmed by a person and has been applied."
    assert PROPOSED in bench.model_calls[-1].messages[-1]["content"][0]["text"]
    assert (news(chat), len(bench.written)) == ("", 1)


def test_confirming_one_proposal_leaves_the_other_waiting(bench):
    chat = proposing_chat(bench, orders="AB")
    chat.approve(request=chat.proposals[1].made.id)
    assert (chat.status, bench.written) == ("waiting", [("refund", {"order": "B"})])


def test_a_rejected_proposal_does_not_run_and_the_model_hears_why(bench):
    chat = proposing_chat(bench).skip("too much")
    with pytest.raises(DecisionError, match=r"already rejected \(too much\)"):
        chat.approve(request=chat.proposals[0].made.id)
    assert (news(chat), bench.written) == (f"{PROPOSED} was rejected by a person and did not run. Reason: too much", [])


def test_the_next_message_expires_a_proposal(bench):
    chat = proposing_chat(bench)
    assert news(chat) == f"{PROPOSED} expired and did not run. Reason: nobody confirmed it before the next message"
    assert (chat.proposals[0].status, commands.open_requests(chat.state)) == ("expired", [])


def test_a_chats_proposal_expires_after_the_agents_ttl_and_the_chat_goes_on(bench):
    chat = bench.chat(agent(refund_tool(), proposal_ttl="1m")).send(refunds("A"))
    assert commands.expire(chat.state, bench.now + 60) == []
    chat.record(commands.expire(chat.state, bench.now + 61))
    assert (chat.status, chat.proposals[0].status) == ("ready", "expired")


def test_a_refusal_by_the_body_is_told_to_the_model_and_is_no_write(bench):
    chat = proposing_chat(bench, orders=["late"]).approve()
    assert news(chat).endswith("was confirmed by a person, but it was refused: it is too late")
    assert chat.state.history.writes == ()


def test_a_gate_that_refuses_makes_no_proposal(bench):
    def refuse():
        raise Refusal("ask a manager")

    assert proposing_chat(bench, refuse).proposals == []


def test_a_proposal_expires_if_its_gate_now_shows_something_else(bench):
    balance = itertools.count()
    [proposal] = proposing_chat(bench, lambda: next(balance)).approve().proposals
    assert (proposal.status, proposal.fault, bench.written) == ("expired", CHANGED, [])


def test_a_proposal_expires_if_its_gate_now_fails(bench):
    answers = iter([None])
    chat = proposing_chat(bench, lambda: next(answers)).approve()
    assert (chat.proposals[0].status, bench.written, list(chat.state.history.writes)) == ("expired", [], [])


def test_a_proposal_expires_if_its_arguments_cannot_be_made_as_they_were_shown(bench):
    bench.troubles = [Failure(CHANGED)]
    assert proposing_chat(bench).approve().proposals[0].status == "expired"


@pytest.mark.parametrize(
    ("tools", "reason"), [((), "The live tools are: none"), ((refund_with_other_code(),), "its code has changed")]
)
def test_a_chats_proposal_expires_if_its_tool_is_gone_or_changed(bench, tools, reason):
    chat = proposing_chat(bench)
    chat.agent = agent(*tools)
    [proposal] = chat.approve().proposals
    assert (proposal.status, bench.written) == ("expired", [])
    assert reason in proposal.reason


def test_a_chat_goes_on_asking_about_a_tool_when_confirm_is_taken_off(bench):
    chat = proposing_chat(bench).skip()
    chat.agent = agent(refund_tool(confirm=False))
    assert (chat.send(refunds("A")).status, bench.written) == ("waiting", [])


def test_the_gate_runs_again_before_a_write_is_retried(bench):
    checked = []
    bench.troubles = [Dies]
    proposing_chat(bench, lambda order: checked.append(order)).approve().resolve(False)
    assert checked == ["A", "A", "A"]


def test_each_proposal_of_an_agent_step_pauses_the_run(bench):
    run = proposing_run(bench, "AB")
    assert (run.state.pending.draft, run.state.pending.writes[0].args["order"]) == ("Please confirm", "A")
    assert (run.approve().state.pending.writes[0].args["order"], len(bench.written)) == ("B", 1)
    assert (run.approve().status, run.state.requests) == ("completed", 2)
    assert [name for name, _ in bench.written] == ["refund", "refund", "send"]


@pytest.mark.parametrize(("text", "ending"), [("", "rejected"), ("too much", "rejected: too much")])
def test_a_rejection_ends_the_run_after_the_last_proposal(bench, text, ending):
    run = proposing_run(bench, "AB").skip(text).approve()
    assert (run.status, run.state.ending.reason) == ("skipped", f"the proposed refund was {ending}")
    assert bench.written == [("refund", {"order": "B"})]


def test_an_agent_steps_proposal_has_the_runs_timeout_and_its_expiry_ends_the_run(bench):
    bench.patience = 3600
    run = proposing_run(bench, "AB")
    assert commands.expire(run.state, bench.now + 3600) == []
    run.record(commands.expire(run.state, bench.now + 3601)).resume()
    assert (run.status, run.state.ending.reason, bench.written) == ("skipped", 'the proposal of "help" expired', [])


def test_an_approved_gate_does_not_confirm_a_proposal(bench):
    bench.replies = [refunds("A")]
    run = bench.run(gate(), agent_step(agent(refund_tool()))).approve()
    assert (run.state.pending.step, bench.written) == ("help", [])


def test_an_agent_step_asks_again_if_the_code_has_changed_since_the_proposal(bench):
    run = proposing_run(bench)
    first = run.state.pending
    run.redefine(agent_step(agent(refund_with_other_code())), act(send)).approve()
    assert (run.state.pending.proposal, bench.written) == (first.proposal, [])
    assert run.state.pending.id != first.id
    assert (run.approve().status, len(bench.written)) == ("completed", 2)


def test_a_rejected_tool_still_asks_in_the_records_next_run_when_confirm_is_taken_off(bench):
    proposing_run(bench, key="k").skip("no")
    bench.replies = [refunds("A")]
    run = bench.run(agent_step(agent(refund_tool(confirm=False))), act(send), key="k")
    assert run.state.pending.warnings == ('refund was skipped by ana at "help", in run r1. The reason was: "no"',)
    assert bench.written == []


def test_a_proposal_tells_of_an_earlier_rejection_and_guards_no_later_step(bench):
    proposing_run(bench, key="k").skip()
    assert proposing_run(bench, key="k").state.pending.warnings == ('refund was skipped by ana at "help", in run r1.',)
    assert bench.run(act(send, vars={"ai_output": "Hi"}), key="k").status == "completed"


def test_a_tool_that_has_lost_confirm_gets_the_very_arguments_that_were_approved(bench):
    numbers, received = itertools.count(), []

    @tool
    def refund(order: str, receipt: int = Field(default_factory=lambda: next(numbers))):
        received.append(receipt)

    proposing_run(bench, key="k")
    bench.replies = [refunds("A")]
    run = bench.run(agent_step(agent(refund)), key="k")
    shown = run.state.pending.writes[0].args
    assert (run.approve().status, received) == ("completed", [shown["receipt"]])


def test_a_chat_may_confirm_a_tool_after_it_has_rejected_one(bench):
    chat = proposing_chat(bench).skip().send(refunds("B")).approve()
    assert (chat.status, bench.written) == ("ready", [("refund", {"order": "B"})])
