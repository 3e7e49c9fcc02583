import sys

import pexpect
from support.model_server import says
from support.shop import crm_rows


def converse(folder, line, *exchanges):
    child = pexpect.spawn(
        sys.executable, ["-m", "notebook_agent", *line.split()], cwd=folder.path, encoding="utf-8", timeout=120
    )
    for prompt, answer in exchanges:
        child.expect_exact(prompt)
        child.sendline(answer)
    rest = child.read()
    child.close()
    return child.exitstatus, rest


def test_a_gate_is_a_prompt_that_only_a_whole_word_answers(tickets, server):
    asked = "skip or later? "
    line = "run tickets --live --data fixtures/tickets/_input.json"
    assert converse(tickets, line, (asked, ""), (asked, "a"), (asked, "later"))[0] == 3
    assert tickets.outbox() == []
    edits = [(asked, "edit"), ("JSON: ", '{"urgency": 9}'), (asked, "edit"), ("JSON: ", '{"reply": "Typed."}')]
    assert converse(tickets, line, (asked, "adjust"), ("change? ", "shorter"), *edits)[0] == 0
    assert tickets.outbox() == ["To: orders@cafe.example\nTyped."]


def test_chat_asks_about_each_proposal_and_saves(example, server):
    server.script = [says("", ("t1", "refund", {"order_id": "A104", "amount": 12})), says("Please confirm.")]
    code, _ = converse(
        example,
        "chat orders --live",
        ("> ", "Refund"),
        ("later? ", "confirm"),
        ("\n> ", "/save typed"),
        ("\n> ", "/quit"),
    )
    assert (code, crm_rows(example.path, "refunds")) == (0, [("A104", 12.0)])
    assert example.cli("test orders --scenario typed --surface http").code == 0
