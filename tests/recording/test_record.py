"""`record` asks the model again for saved cases, and touches nothing else."""

import _thread
import json
import signal
import threading

import pandas as pd
import pytest
from support.folder import TICKET
from support.model_server import fails, fitting, prompt_of, says

import notebook_agent as na

LOOK, WRITE = "record tickets --live", "record tickets --live --overwrite"
TOOLS = """
import notebook_agent as na

@na.tool(effect="read")
def find(order: str):
    raise AssertionError("a read ran")

@na.tool(confirm=True)
def refund(order: str):
    raise AssertionError("a write ran")

@na.action(effect="read")
def look_up(email: str):
    raise AssertionError("a read ran")
"""


def fixtures(folder):
    return {path: text for path, text in folder.contents().items() if "fixtures" in path.parts}


def add_field(folder):
    folder.edit("skills/triage.yaml", "  reply:", "  topic: {type: string}\n  reply:")


def add_step(folder):
    step = '      - {name: tone, type: ai, prompt: "Tone of {{text}}?", save_as: tone}\n'
    folder.edit("config.yaml", "      - {name: triage", step + "      - {name: triage")


def save_rows(folder, rows):
    table = pd.DataFrame([TICKET | {"ticket_id": f"R-{n}", "text": f"Ticket {n}"} for n in range(rows)])
    pipeline = (project := folder.load()).pipeline("tickets")
    pipeline.map(table, live=True, key="ticket_id")
    for run_id in project.runs()["run_id"]:
        repr(run := project.open(run_id))
        run.approve()
    pipeline.map(table, live=True, key="ticket_id").save("rows")


def rows_of(folder):
    return [json.loads(line) for line in folder.read("fixtures/tickets/rows.jsonl").splitlines()]


def assert_green(folder, name="tickets"):
    ran = folder.cli(f"test {name} --strict")
    assert ran.code == 0, ran.output[-3000:]


def test_one_command_mends_200_rows_that_have_run_live(tickets, server):
    save_rows(tickets, 200)
    keys = [row["key"] for row in rows_of(tickets)]
    for change in (add_field, add_step):
        change(tickets)
        assert tickets.cli("test tickets").code == 1
        ran = tickets.cli(WRITE)
        assert ran.code == 0, ran.output
        assert "202 changed" in ran.output and len(ran.output.splitlines()) <= 40
        assert_green(tickets)
    assert [row["key"] for row in rows_of(tickets)] == keys
    assert {row["expect"]["outcome"] for row in rows_of(tickets)} == {"completed"}
    assert len(tickets.outbox()) == 200
    assert set(tickets.load().runs()["status"]) == {"completed"}


def test_no_once_key_is_taken(tickets, server):
    assert tickets.cli(WRITE).code == 0
    assert tickets.outbox() == []
    repr(run := tickets.load().pipeline("tickets").run(TICKET, live=True))
    run.approve()
    assert len(tickets.outbox()) == 1


def test_overwrite_writes_what_was_shown_and_a_later_record_asks_again(tickets, server):
    server.otherwise = lambda request: says({"urgency": 4, "reply": f"Reply {len(server.requests)}"})
    before, ran = fixtures(tickets), tickets.cli(LOOK)
    assert (ran.code, fixtures(tickets)) == (0, before)
    assert "triage.urgency: 2 cases, as in default: 5 → 4" in ran.output
    assert "Reply 3" in tickets.cli(LOOK).output
    assert "2 replies reused" in tickets.cli(WRITE).output
    assert len(server.requests) == 4 and "Reply 3" in tickets.read("fixtures/tickets/triage.json")
    tickets.cli(WRITE)
    assert "Reply 5" in tickets.read("fixtures/tickets/triage.json")
    assert_green(tickets)


def test_it_spends_nothing_unless_live(tickets, server, monkeypatch):
    before = tickets.contents()
    ran = tickets.cli("record tickets --overwrite")
    assert ran.code == 2 and "--live" in ran.output
    with pytest.raises(na.UsageError, match="variant"):
        tickets.load().pipeline("tickets").using(effort="low").record(live=True)
    monkeypatch.setenv("NOTEBOOK_AGENT_OFFLINE", "1")
    ran = tickets.cli(WRITE)
    assert ran.code == 1 and "NOTEBOOK_AGENT_OFFLINE" in ran.output
    assert tickets.load().pipeline("tickets").record(live=True, overwrite=True) == []
    assert (server.requests, tickets.contents()) == ([], before)


@pytest.mark.parametrize(
    ("what", "file", "value"),
    [
        ("an error", "send", {"error": "down"}),
        ("a retry", "triage", [{"text": "no"}, {"text": '{"urgency": 1, "reply": "x"}'}]),
        ("a rewrite", "review", [{"action": "adjust", "text": "Shorter"}, {"action": "approve"}]),
        ("an edit", "review", {"action": "approve", "edit": {"reply": "Mine"}}),
    ],
)
def test_a_staged_case_is_left_alone_and_listed(tickets, server, what, file, value):
    tickets.write(f"fixtures/tickets/staged/{file}.json", value)
    before, ran = fixtures(tickets), tickets.cli(f"{WRITE} --scenario staged")
    assert f"staging {what} (1 case): staged" in ran.output
    assert (server.requests, fixtures(tickets)) == ([], before)


def test_inheritance_and_comments_stay_and_a_staged_case_stays_green(tickets, server):
    old = tickets.json("fixtures/tickets/triage.json") | {"_comment": "Urgent"}
    tickets.write("fixtures/tickets/triage.json", old)
    tickets.write("fixtures/tickets/no/review.json", {"action": "skip"})
    tickets.write("fixtures/tickets/no/_expect.json", {"_comment": "No", "data": {"ai_output.urgency": 5}})
    tickets.write("fixtures/tickets/down/send.json", {"error": "down"})
    tickets.write("fixtures/tickets/down/_expect.json", {"outcome": "failed", "data": {"ai_output.urgency": 5}})
    assert tickets.cli(WRITE).code == 0
    assert len(server.requests) == 2 and not (tickets.path / "fixtures/tickets/no/triage.json").exists()
    assert tickets.json("fixtures/tickets/triage.json")["_comment"] == "Urgent"
    expect = tickets.json("fixtures/tickets/no/_expect.json")
    assert (expect["_comment"], expect["data"]) == ("No", {"ai_output.urgency": 4})
    assert tickets.json("fixtures/tickets/down/triage.json") == old
    assert_green(tickets)


def test_a_pure_steps_fixture_follows_the_new_reply(tickets, server):
    code = '@na.action(effect="pure")\ndef double(ai_output):\n    return {"n": ai_output["urgency"] * 2}\n'
    tickets.write("actions.py", tickets.read("actions.py") + code)
    step = "      - {name: double, type: deterministic, action: double}\n"
    tickets.edit("config.yaml", "      - {name: review", step + "      - {name: review")
    tickets.write("fixtures/tickets/double.json", {"n": 10})
    server.script = [says({"urgency": 4, "reply": "A"}), says({"urgency": 1, "reply": "B"})]
    assert tickets.cli(WRITE).code == 0
    written = [tickets.json(f"fixtures/tickets/{case}double.json")["data"] for case in ("", "not-urgent/")]
    assert written == [{"n": 8}, {"n": 2}]
    assert_green(tickets)


def test_one_row_is_rewritten_and_keeps_its_key_and_match(tickets, server):
    save_rows(tickets, 2)
    before = [row | {"match": {"columns": ["email", "text", "ticket_id"]}} for row in rows_of(tickets)]
    tickets.write("fixtures/tickets/rows.jsonl", "\ufeff" + "".join(f"{json.dumps(row)}\r\n" for row in before))
    server.script = [says({"urgency": 1, "reply": "New"})]
    ran = tickets.cli(f"{WRITE} --scenario rows:2")
    assert ran.code == 0, ran.output
    first, second = rows_of(tickets)
    assert "send (no longer reached)" in ran.output and "send" not in second["fixtures"]
    assert first == before[0] and second["expect"]["route"] == ["triage", "review"]
    assert (second["key"], second["match"]) == (before[1]["key"], before[1]["match"])
    assert_green(tickets)


def test_a_case_becomes_an_expected_failure_only_if_accepted(tickets, server):
    server.otherwise = lambda request: says("No JSON.") if "logo" in prompt_of(request) else fitting(request)
    expect, ran = tickets.read("fixtures/tickets/not-urgent/_expect.json"), tickets.cli(WRITE)
    assert ran.code == 1 and "--accept-failures" in ran.output
    assert tickets.read("fixtures/tickets/not-urgent/_expect.json") == expect
    assert tickets.cli(f"{WRITE} --accept-failures").code == 0
    assert tickets.json("fixtures/tickets/not-urgent/_expect.json")["outcome"] == "failed"
    assert_green(tickets)


def test_a_fault_of_the_provider_is_never_recorded(tickets, server):
    server.otherwise = lambda request: says("Cut", stop="max_tokens")
    before = fixtures(tickets)
    assert (tickets.cli(f"{WRITE} --accept-failures").code, fixtures(tickets)) == (1, before)


def test_a_reply_that_was_refused_once_does_not_stage_a_retry(tickets, server):
    tickets.edit("config.yaml", "skill: triage", "skill: triage, retries: 1")
    server.script = [says("No JSON.")]
    assert tickets.cli(WRITE).code == 0
    assert "Left alone" not in tickets.cli(LOOK).output


def test_a_read_with_no_recording_fails_its_case(tickets, server):
    tickets.write("tools.py", TOOLS).edit("config.yaml", "[actions]", "[actions, tools]")
    step = "      - {name: who, type: deterministic, action: look_up}\n"
    tickets.edit("config.yaml", "      - {name: triage", step + "      - {name: triage")
    tickets.write("fixtures/tickets/not-urgent/who.json", {"plan": "gold"})
    ran = tickets.cli(WRITE)
    assert ran.code == 1 and 'FAILED default: the read in step "who" has no recording' in ran.output
    assert "An example." in tickets.read("fixtures/tickets/not-urgent/triage.json")


def test_a_bad_key_stops_it_at_the_first_call(tickets, server):
    save_rows(tickets, 20)
    server.requests.clear()
    server.otherwise = lambda request: fails(401, "invalid x-api-key", kind="authentication_error")
    before, ran = fixtures(tickets), tickets.cli(WRITE)
    assert (ran.code, len(server.requests), fixtures(tickets)) == (1, 1, before)


def test_rows_run_together_within_the_days_budget_and_are_charged(tickets, server):
    save_rows(tickets, 5)
    together = threading.Barrier(3, timeout=30)

    def answer(request):
        if "log in" not in prompt_of(request):
            together.wait()
        return says({"urgency": 4, "reply": "Hi"}, tokens=(100_000, 10))

    server.otherwise = answer
    tickets.write("config.yaml", tickets.read("config.yaml") + "budgets: {per_day_tokens: 750000}\n")
    assert tickets.cli(LOOK).code == 0
    project = tickets.load()
    spent = project.runs().query("name == 'record tickets'").iloc[0]
    assert spent["input_tokens"] == 700_000
    assert "completed" in repr(project.open(spent["run_id"]))
    ran = tickets.cli(LOOK)
    assert ran.code == 1 and "per_day_tokens" in ran.output and len(server.requests) == 5 + 7 + 1


@pytest.fixture(params=["golden/support/refund", "help/talk"])
def support(request, folder):
    """The same turn as a golden trace, and as the fixture of an agent step."""

    def call(call_id, tool):
        return {"blocks": [{"type": "tool_use", "id": call_id, "name": tool, "input": {"order": "A1"}}]}

    config = {
        "modules": ["tools"],
        "agents": [{"name": "support", "tools": ["find", "refund"]}],
        "pipelines": [
            {"name": "help", "steps": [{"name": "talk", "type": "agent", "agent": "support", "prompt": "Hi"}]}
        ],
    }
    turn = {
        "note": "Kept",
        "message": "Refund A1",
        "script": [
            call("a", "find"),
            call("b", "refund"),
            {"deltas": ["Ok"], "blocks": [{"type": "text", "text": "Ok"}]},
        ],
        "results": {"a": {"ok": True, "data": {"total": 12}}},
        "decisions": {"b": "confirm"},
    }
    folder.write("config.yaml", config).write("tools.py", TOOLS).write(file := f"fixtures/{request.param}.json", turn)
    return ("help" if "help" in file else "support"), file


def test_new_call_ids_carry_over_results_and_decisions(folder, server, support):
    name, file = support
    server.script = [says("", ("x", "find", {"order": "A1"})), says("", ("y", "refund", {"order": "A1"})), says("New")]
    assert '"Ok" → "New"' in folder.cli(f"record {name} --live").output
    ran = folder.cli(f"record {name} --live --overwrite")
    assert ran.code == 0 and len(server.requests) == 3, ran.output
    turn = folder.json(file)
    assert (turn["results"]["x"]["data"], turn["note"]) == ({"total": 12}, "Kept")
    assert turn["decisions"] == {"y": {"action": "confirm"}}
    assert_green(folder, name)


def test_a_tools_recording_counts_only_for_the_same_arguments(folder, server, support):
    server.script = [says("", ("a", "find", {"order": "B2"}))]
    before, ran = fixtures(folder), folder.cli(f"record {support[0]} --live --overwrite --accept-failures")
    assert ran.code == 1 and "B2" in ran.output and "has no recording" in ran.output
    assert (len(server.requests), fixtures(folder)) == (1, before)


def test_a_decision_is_not_carried_over_to_other_arguments(folder, server, support):
    name, file = support
    server.script = [says("", ("b", "refund", {"order": "B2"})), says("New")]
    before, ran = folder.json(file), folder.cli(f"record {name} --live --overwrite")
    if name == "help":
        assert "no decision is recorded" in ran.output and folder.json(file) == before
    else:
        assert ran.code == 0 and "decisions" not in folder.json(file)


@pytest.mark.parametrize("support", ["golden/support/refund"], indirect=True)
def test_each_turn_of_a_trace_is_asked_again_after_the_decisions_before_it(folder, server, support):
    name, file = support
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    thanks = {"message": "Thanks", "script": [{"deltas": ["Bye"], "blocks": [{"type": "text", "text": "Bye"}]}]}
    folder.write(file, {"turns": [folder.json(file) | {"history": history}, thanks]})
    refund, find = says("", ("x", "refund", {"order": "A1"})), says("", ("y", "find", {"order": "A1"}))
    server.script = [refund, says("Asked"), find, says("Done")]
    assert folder.load().agent(name).record(live=True, overwrite=True)[0] == file
    assert "has been applied" in str(server.requests[2])
    first, second = folder.json(file)["turns"]
    assert (first["history"], second["results"]["y"]["data"]) == (history, {"total": 12})
    assert_green(folder, name)


def test_an_interrupt_writes_nothing_and_keeps_the_replies_under_way(tickets, server):
    save_rows(tickets, 12)
    add_field(tickets)
    before, asked = fixtures(tickets), len(server.requests)

    def interrupting(request):
        if "Ticket 1\n" in prompt_of(request) + "\n":
            _thread.interrupt_main()
        return fitting(request)._replace(delay=0.3)

    server.otherwise, handler = interrupting, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            tickets.load().pipeline("tickets").record(live=True, overwrite=True)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert fixtures(tickets) == before
    server.otherwise = fitting
    assert tickets.cli(WRITE).code == 0
    prompts = [prompt_of(request) for request in server.requests[asked:]]
    assert [sum(f"Ticket {n}\n" in prompt + "\n" for prompt in prompts) for n in range(12)] == [1] * 12
