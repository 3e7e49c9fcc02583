import json

import anthropic
import pandas as pd
import pytest
from support.folder import TICKET
from support.model_server import Answer, event, fails, says

import notebook_agent as na

GOOD = {"urgency": 4, "reply": "Sorry."}
HALF = says(GOOD).body.partition("event: content_block_stop")[0]
FAULTS = {
    "401": ([fails(401, "invalid key")], "401: invalid key. Check the key in ANTHROPIC_API_KEY"),
    "429": ([fails(429, retry_after="86400")], "asks for a wait of 86,400s"),
    "529": ([fails(529, "Overloaded")] * 3, "529: Overloaded"),
    "timeout": ([says(GOOD)._replace(delay=4)], "timed out after 2s"),
    "trickle": ([says(GOOD)._replace(pause=0.9)], "timed out after 2s"),
    "only pings": ([Answer(event("ping") * 20, pause=0.3)], "timed out after 2s"),
    "mid-stream": (
        [Answer(HALF + event("error", error={"type": "overloaded_error", "message": "Busy"}))],
        "in mid-stream: Busy",
    ),
    "closed early": ([Answer(HALF)], "closed early"),
    "empty": ([Answer("")], "closed early"),
    "html": ([Answer("<html>Sign in</html>", kind="text/html")], "HTML page"),
    "refusal": ([says(GOOD, stop="refusal")], "refused"),
    "cut off": ([says(GOOD, stop="max_tokens")], "cut off at max_tokens (4096)"),
    "context": ([says(GOOD, stop="model_context_window_exceeded")], "context window"),
    "enforcement": ([says(GOOD, stop="schema_enforcement_failed")], "could not keep to the schema"),
    "unknown stop": ([says(GOOD, stop="novel")], '"novel"'),
    "schema": ([says({"urgency": 9, "reply": ""})], "output validation failed"),
}


@pytest.fixture
def ungated(tickets):
    tickets.edit("config.yaml", "      - {name: review, type: approval}\n", "")
    return tickets


def start(folder, **more):
    return folder.load(**more).pipeline("tickets").run(TICKET, live=True)


@pytest.mark.parametrize(("script", "message"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_runs_no_write_and_can_be_resumed(ungated, server, script, message):
    config = ungated.read("config.yaml")
    ungated.write("config.yaml", config + ("timeouts: {ai_call: 2s}" if "timed out" in message else ""))
    server.script = list(script)
    run = start(ungated)
    ungated.write("config.yaml", config)
    assert (run.status, ungated.outbox(), len(server.requests)) == ("failed", [], len(script))
    assert message in run.error
    with pytest.raises(na.RunFailed):
        _ = run.result
    assert ungated.load().open(run.id).resume().status == "completed"
    assert len(ungated.outbox()) == 1


def test_a_short_rate_limit_is_waited_out(ungated, server):
    server.script = [fails(429, retry_after="0.1")] * 4
    assert start(ungated).status == "completed"


def test_a_retry_tells_the_model_what_was_wrong(ungated, server):
    ungated.edit("config.yaml", "skill: triage", "skill: triage, retries: 1")
    server.script = [says({"urgency": 9, "reply": ""})]
    assert start(ungated).trace["status"].tolist() == ["failed", "completed", "completed"]
    assert "9 is greater than the maximum of 5" in server.requests[1]["messages"][-1]["content"]


def test_with_no_key_one_message_says_what_to_do(ungated, server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(na.ProjectError, match="Set ANTHROPIC_API_KEY .* leave out --live"):
        start(ungated)
    assert server.requests == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("modules:", "provider: {type: gemini}\nmodules:", "cannot run live"),
        ("modules:", "provider: {type: openrouter}\nmodules:", "has no default model"),
        ("type: approval", "type: approval, quorum: 2", "under approvers"),
        ("action: send_reply", "action: gmail_unread", "has no function"),
        (
            "modules:",
            "models: {m: {model: home-made}}\nbudgets: {per_day_cost: 5}\nmodules:",
            'price of "home-made" is unknown',
        ),
    ],
)
def test_what_cannot_finish_is_refused_before_anything_is_spent(tickets, server, old, new, message):
    tickets.edit("config.yaml", old, new)
    with pytest.raises(na.ProjectError, match=message):
        start(tickets)
    assert server.requests == []


@pytest.mark.parametrize("budget", ["per_step_tokens", "per_pipeline_tokens", "per_day_tokens"])
def test_a_budget_is_checked_before_the_call(tickets, server, budget):
    tickets.edit("config.yaml", "modules:", f"budgets: {{{budget}: 20}}\nmodules:")
    assert f"budgets.{budget} allows 20 tokens" in start(tickets).error
    assert server.requests == []


@pytest.mark.parametrize(
    ("model", "cost"),
    [("x, cost_per_1k_input: 1, cost_per_1k_output: 2", 0.04), ("claude-haiku-4-5", 0.00007), ("home-made", None)],
)
def test_prices_come_from_the_config_then_the_library_or_are_unknown(tickets, server, model, cost):
    tickets.edit("config.yaml", "modules:", f"models: {{m: {{model: {model}}}}}\nmodules:")
    row = start(tickets).trace.iloc[0]
    assert (row["input_tokens"], row["output_tokens"], row["source"]) == (20, 10, "live")
    assert pd.isna(row["cost"]) if cost is None else row["cost"] == pytest.approx(cost)


def test_no_key_or_header_is_kept_anywhere(tickets, server):
    client = anthropic.Anthropic(
        api_key="secret-key-1", base_url=server.url, default_headers={"x-proxy": "secret-header-2"}
    )
    server.script = [fails(401, "bad secret-key-1 and secret-header-2")]
    run = start(tickets, client=client)
    shown = repr(run) + run._repr_html_()
    run.resume().approve().save("kept")
    assert server.headers[0]["x-proxy"] == "secret-header-2"
    assert "[hidden]" in shown
    assert b"secret-" not in shown.encode() + b"".join(tickets.contents().values())


@pytest.mark.parametrize(
    "name", ["text-stream", "thinking-stream", "redacted-thinking-stream", "cache-usage", "structured-output"]
)
def test_real_replies_are_read_with_their_tokens(folder, server, samples, name):
    reply = json.loads((samples / f"anthropic-replies/{name}.json").read_text())["replies"][-1]
    server.script = [
        Answer(reply["sse"]) if "sse" in reply else Answer(json.dumps(reply["json"]), kind="application/json")
    ]
    project = folder.load()
    project.define(skills=[{"name": "ask", "prompt": "Go on"}])
    run = project.skill("ask").run({}, live=True)
    if "json" in reply:
        usage = reply["json"]["usage"]
        assert run.result["ai_output"] == reply["json"]["content"][0]["text"]
        assert run.trace["input_tokens"][0] == sum(n for key, n in usage.items() if key.endswith("input_tokens"))
    else:
        events = [json.loads(line[5:]) for line in reply["sse"].splitlines() if line.startswith("data:")]
        assert run.result["ai_output"] == "".join(e["delta"].get("text", "") for e in events if "delta" in e)
    run.save()
    assert project.skill("ask").test().ok
