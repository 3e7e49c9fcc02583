"""A person is told that a `once` key is taken before they decide, and what they are told comes true."""

import pytest
from support.model_server import says
from support.post_room import GATE
from support.shop import crm_rows

import notebook_agent as na
from notebook_agent.api.internals import control_of, session_of
from notebook_agent.engine import asking
from notebook_agent.runtime import spent_keys


def propose(example, server, order, amount):
    server.script = [says("", ("t1", "refund", {"order_id": order, "amount": amount})), says("Please confirm.")]
    return example.load().agent("orders").chat(live=True).send("Refund it").proposals[0]


def told(proposal):
    session = session_of(proposal)
    return spent_keys.warnings(session, asking.proposal_request(session.conversation.proposals[proposal.id].made))


def test_a_proposal_tells_of_a_key_that_another_chat_has_spent_since(example, server):
    first, same, other = (propose(example, server, "A104", amount) for amount in (12, 12, 5))
    assert told(same) == []
    first.confirm()
    where = f'refund for once key "A104" already ran in run {session_of(first).id}'
    assert told(same) == [f"{where}, with the same arguments. Confirming will not run it again."]
    assert told(other) == [f"{where}, with different arguments. Confirming will fail, and will not run it again."]
    assert told(propose(example, server, "A101", 1)) == []
    same.confirm()
    with pytest.raises(na.RunFailed):
        other.confirm()
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]


@pytest.fixture
def payments(folder, server):
    folder.write(
        "paying.py",
        """
        import notebook_agent as na

        @na.action(effect="write")
        def pay(invoice, amount):
            if amount < 0:
                raise ConnectionError("the bank hung up")
        """,
    )
    folder.write(
        "config.yaml",
        """
        modules: [paying]
        pipelines:
          - name: payments
            steps:
              - {name: review, type: approval, draft: "Pay {{invoice}}?"}
              - {name: pay, type: deterministic, action: pay, once: "{{invoice}}"}
        """,
    )
    return lambda **data: folder.load().pipeline("payments").run(data, live=True)


def told_at_gate(run):
    session = control_of(run).session
    return " ".join(spent_keys.warnings(session, session.state.pending))


def test_a_gate_tells_of_a_spent_key_even_after_its_step_is_renamed(folder, payments):
    payments(invoice="I-1", amount=5).approve()
    assert "with the same arguments. Approving will not" in told_at_gate(payments(invoice="I-1", amount=5))
    assert told_at_gate(payments(invoice="I-2", amount=5)) == ""
    folder.edit("config.yaml", "{name: pay,", "{name: settle, was: [pay],")
    assert "with different arguments. Approving will fail" in told_at_gate(payments(invoice="I-1", amount=6))


def test_a_gate_tells_of_a_key_whose_write_raised(payments):
    first = payments(invoice="I-1", amount=-1)
    assert first.approve().status == "failed"
    assert f"raised in run {first.id}, and may have had" in told_at_gate(payments(invoice="I-1", amount=5))


def test_a_step_that_was_renamed_by_hand_tells_of_its_old_keys_until_it_has_was(folder, payments):
    first = payments(invoice="I-1", amount=5).approve()
    folder.edit("config.yaml", "{name: pay,", "{name: settle,")
    rows = [{"invoice": name, "amount": 5} for name in ("I-1", "I-2")]
    old, new = folder.load().pipeline("payments").map(rows, live=True, key="invoice").pending["warning"].fillna("")
    assert f'in step "pay" of "payments" (run {first.id}). That write is gone' in old and new == ""
    folder.edit("config.yaml", "{name: settle,", "{name: settle, was: [pay],")
    assert told_at_gate(payments(invoice="I-1", amount=5)).endswith("Approving will not run it again.")


def test_a_terminal_and_a_plain_display_tell_of_a_spent_key(folder, payments):
    first, second = payments(invoice="I-1", amount=5), payments(invoice="I-1", amount=6)
    first.approve()
    shown = [folder.cli(f"use {second.id}").output, repr(second.pending), second.pending._repr_html_()]
    assert [text.count("Approving will fail") for text in shown] == [1, 1, 1]


def test_a_run_with_no_key_tells_its_approver_that_the_same_input_has_written(room):
    first, second, other = room.run(key=None), room.run(key=None), room.run({"id": "B", "amount": 1}, key=None)
    assert "same input" not in repr(second.pending)
    first.approve()
    assert f"Run {first.id} had the same input, and ran send." in repr(second.pending)
    assert "same input" not in repr(other.pending) + repr(room.run().pending) + repr(first)


@pytest.mark.parametrize("has_gate", [True, False])
def test_a_run_with_no_key_says_that_it_has_repeated_a_write_where_nobody_looked(room, capsys, has_gate):
    if not has_gate:
        room.config(GATE, "")
    runs, said = [], []
    for _ in range(2):
        run = room.run({"id": "A", "amount": 1, "text": "A long ticket. " * 99}, key=None)
        runs.append(run.approve() if has_gate else run)
        said.append(capsys.readouterr().err)
    assert "same input" not in said[0] and said[1].count(f"Run {runs[0].id} had the same input") == 1
