"""What a user may rely on, whichever provider answers."""

import json
import shutil

import pandas as pd
import pytest
from support.model_server import Answer, fails, prompt_of, says, schema_of, system_of

import notebook_agent as na

SCORE = {"score": {"type": "int", "min": 1, "max": 5}}
ROWS = pd.DataFrame({"text": [f"t{n}" for n in range(12)]})


@na.tool(effect="pure")
def add(a: int, b: int = 1) -> int:
    """Add two numbers."""
    return a + b


class Desk:
    def __init__(self, folder, server, kind):
        self.folder, self.kind = folder, kind
        self.provider = {"type": kind, "base_url": server.url + ("/v1" if kind == "openai" else "")}
        self.configure()

    def configure(self, model="example", more=(), **settings):
        config = {"provider": self.provider, "models": {"m": {"model": model} | settings}} | dict(more)
        self.folder.write("config.yaml", config)

    def skill(self, schema=None):
        project = self.folder.load()
        project.define(
            skills=[{"name": "ask", "prompt": "Rate {{text}}"} | ({"output_schema": schema} if schema else {})]
        )
        return project.skill("ask")

    def ask(self, schema=None):
        return self.skill(schema).run({"text": "tea"}, live=True)

    def agent(self):
        project = self.folder.load()
        project.define(agents=[{"name": "sums", "system": "Be brief.", "tools": ["add"]}], functions=[add])
        return project.agent("sums")


@pytest.fixture(autouse=True)
def no_other_keys(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENROUTER_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(params=["anthropic", "openai"])
def desk(request, folder, server):
    return Desk(folder, server, request.param)


def values(turn, kind, field):
    return [event[field] for event in turn.events if event["type"] == kind]


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def test_a_reply_streams_in_the_pieces_that_were_sent(desk, server):
    server.script = [says("Good day", thinking="A greeting will do.")]
    turn = desk.agent().chat(live=True).send("Hello")
    assert (turn.text, values(turn, "message_delta", "text")) == ("Good day", ["Good", " day"])
    assert (prompt_of(server.requests[0]), system_of(server.requests[0])) == ("Hello", "Be brief.")


def streamed(server):
    return [bool(request.get("stream")) for request in server.requests]


def test_a_reply_that_nobody_watches_streams_only_if_it_may_be_long_or_is_an_agents(desk, server):
    desk.ask()
    desk.skill().map(ROWS[:1], live=True)
    project = desk.folder.load()
    steps = [{"name": "sum", "type": "agent", "agent": "sums", "prompt": "Hello"}]
    project.define(agents=[{"name": "sums", "system": "Be brief."}], pipelines=[{"name": "p", "steps": steps}])
    project.pipeline("p").run({}, live=True)
    desk.configure(max_tokens=30_000)
    assert desk.ask().status == "completed"
    assert streamed(server) == [False, False, True, True]


def test_a_reply_that_is_watched_streams(desk, server, monkeypatch):
    monkeypatch.setattr("notebook_agent.views.progress._is_watched", lambda: True)
    assert (desk.ask().status, streamed(server)) == ("completed", [True])


def test_a_fault_after_a_long_silence_is_not_paid_for_twice_and_resuming_streams(desk, server, monkeypatch):
    monkeypatch.setattr("notebook_agent.models.attempts._SURELY_BEGUN_SECONDS", 0)
    server.script = [fails(504, "The gateway gave up")]
    run = desk.ask()
    assert "The gateway gave up" in run.error
    assert (run.resume().status, streamed(server)) == ("completed", [False, True])


def test_an_error_inside_a_whole_200_keeps_the_servers_words(desk, server):
    server.script = [fails(200, "The kettle broke", kind="invalid_request_error")]
    assert "The kettle broke" in desk.ask().error


def test_parallel_tool_calls_are_run_and_answered(desk, server):
    calls = ("c1", "add", {"a": 700, "b": 77}), ("c2", "add", {"a": 887})
    server.script = [says("Adding.", *calls, thinking="Two sums."), says("Done."), says("Bye.")]
    chat = desk.agent().chat(live=True)
    assert values(chat.send("Add these"), "tool_result", "data") == [777, 888]
    assert chat.send("Thanks").text == "Bye."
    history = json.dumps(server.requests[2]["messages"])
    assert all(said in history for said in ("Adding.", "777", "888", "Done.", "Thanks"))
    assert "Add two numbers." in json.dumps(server.requests[0]["tools"])


def test_bad_arguments_go_back_to_the_model(desk, server):
    server.script = [says("", ("c1", "add", {"a": "seven"})), says("Sorry.")]
    turn = desk.agent().chat(live=True).send("Add")
    assert (values(turn, "tool_result", "ok"), turn.text) == ([False], "Sorry.")


def test_a_schema_is_sent_for_the_server_to_enforce_and_is_checked_here_too(desk, server):
    server.script = [says({"score": 4}), says({"score": 9})]
    assert desk.ask(SCORE).result["ai_output"] == {"score": 4}
    assert list(schema_of(server.requests[0])["properties"]) == ["score"]
    assert "9 is greater than the maximum" in desk.ask(SCORE).error


TEXT, PLACE = {"type": "string"}, {"$ref": "#/$defs/Place"}
AWKWARD_SCHEMAS = {
    "optional": ({"type": "object", "properties": {"a": TEXT, "b": TEXT}, "required": ["a"]}, {"a": "x"}),
    "25 optional": ({"type": "object", "properties": {f"f{n}": TEXT for n in range(25)}}, {"f3": "x"}),
    "17 nullable": (
        record(**{f"f{n}": {"type": ["string", "null"]} for n in range(17)}),
        {f"f{n}": None for n in range(17)},
    ),
    "draft 7": (record(at={"$ref": "#/definitions/Town"}) | {"definitions": {"Town": TEXT}}, {"at": "Ely"}),
    "allOf": (record(at={"allOf": [PLACE]}) | {"$defs": {"Place": record(town=TEXT)}}, {"at": {"town": "Ely"}}),
    "recursive": (
        record(at=PLACE) | {"$defs": {"Place": record(parts={"type": "array", "items": PLACE})}},
        {"at": {"parts": [{"parts": []}]}},
    ),
    "open map": (record(counts={"type": "object", "additionalProperties": TEXT}), {"counts": {"tea": "two"}}),
}


@pytest.mark.parametrize(("schema", "reply"), AWKWARD_SCHEMAS.values(), ids=AWKWARD_SCHEMAS)
def test_an_awkward_schema_reaches_the_model_in_a_form_that_is_taken(desk, server, schema, reply):
    server.script = [says(reply)]
    assert desk.ask(schema).result["ai_output"] == reply
    assert len(server.requests) == 1 and all(name in json.dumps(server.requests[0]) for name in reply)


def refusing_schemas(request):
    return fails(400, "The schema is too complex to compile") if schema_of(request) else says({"score": 4})


def test_a_schema_that_the_server_refuses_goes_into_the_prompt(desk, server):
    server.otherwise = refusing_schemas
    assert desk.ask(SCORE).result["ai_output"] == {"score": 4}
    assert len(server.requests) == 2 and '"score"' in system_of(server.requests[1]) + prompt_of(server.requests[1])


def test_a_batch_does_not_offer_a_refused_schema_for_every_row(desk, server):
    server.otherwise = refusing_schemas
    assert set(desk.skill(SCORE).map(ROWS[:10], live=True, concurrency=1).frame["status"]) == {"completed"}
    assert len(server.requests) == 11


def test_any_other_400_is_not_tried_again(desk, server):
    server.script = [fails(400, "The prompt is too long")]
    assert (desk.ask(SCORE).status, len(server.requests)) == ("failed", 1)


def test_usage_counts_cached_tokens_as_input_and_prices_come_from_the_config(desk, server):
    desk.configure(cost_per_1k_input=1, cost_per_1k_output=2)
    server.script = [says("Fine.", tokens=(3000, 50)), says("Fine.", tokens=(3000, 50), cached=2000)]
    frame = desk.skill().map(ROWS[:2], live=True, concurrency=1).frame
    counts = frame[["input_tokens", "cached_tokens", "output_tokens"]]
    assert counts.to_numpy().tolist() == [[3000, 0, 50], [3000, 2000, 50]]
    assert frame["cost"].tolist() == pytest.approx([3.1, 1.3])


def test_a_listed_model_has_its_own_price_for_cached_tokens(desk, server):
    model, millionths = {
        "anthropic": ("claude-sonnet-5-5", 1000 * 2 + 2000 * 0.1 + 50 * 10),
        "openai": ("gpt-4o-mini", 1000 * 0.15 + 2000 * 0.075 + 50 * 0.6),
    }[desk.kind]
    desk.configure(model)
    server.script = [says("Fine.", tokens=(3000, 50), cached=2000)]
    assert desk.ask().trace["cost"][0] == pytest.approx(millionths / 1e6)


def test_an_unknown_price_is_not_zero(desk):
    assert pd.isna(desk.ask().trace["cost"][0])


def test_effort_is_sent_only_if_it_is_set_and_leaves_the_schema_in_place(desk, server):
    desk.ask(SCORE)
    desk.configure(effort="low")
    desk.ask(SCORE)
    desk.skill(SCORE).using(effort="high").run({"text": "tea"}, live=True)
    sent = [each.get("reasoning_effort") or each.get("output_config", {}).get("effort") for each in server.requests]
    assert sent == [None, "low", "high"] and all(map(schema_of, server.requests))


@pytest.mark.parametrize("status", [400, 401, 404, 500])
def test_an_error_keeps_the_servers_words_and_request_id(desk, server, status):
    server.otherwise = lambda request: fails(status, "Menu.pdf upset us", request_id="req_42", retry_after="0.01")
    error = desk.ask().error
    assert all(part in error for part in (str(status), "Menu.pdf upset us", "req_42"))


def test_a_key_is_sent_from_its_variable_and_never_kept(desk, server, monkeypatch):
    monkeypatch.setenv("DESK_KEY", "secret-for-loopback")
    desk.provider["api_key_env"] = "DESK_KEY"
    desk.configure()
    server.script = [fails(401, "secret-for-loopback is not a key")]
    assert "is not a key" in (error := desk.ask().error)
    assert "secret-for-loopback" in str(server.headers)
    assert b"secret-for" not in error.encode() + b"".join(desk.folder.contents().values())


def test_a_rate_limit_is_waited_out(desk, server):
    server.script = [fails(429, retry_after="0.01")] * 4
    assert (desk.ask().status, len(server.requests)) == ("completed", 5)


def test_a_lone_run_tries_an_overloaded_server_three_times(desk, server):
    server.otherwise = lambda request: fails(529, "Overloaded", kind="overloaded_error", retry_after="0.01")
    assert ("Overloaded" in desk.ask().error, len(server.requests)) == (True, 3)


def test_the_rows_of_a_batch_wait_out_an_overload(desk, server):
    server.script = [fails(529, "Overloaded", kind="overloaded_error", retry_after="0.01")] * 12
    assert set(desk.skill().map(ROWS[:4], live=True, concurrency=2).frame["status"]) == {"completed"}


@pytest.mark.parametrize(("status", "advice", "outcome"), [(500, "false", "failed"), (400, "true", "completed")])
def test_the_servers_advice_on_retrying_overrules_the_status(desk, server, status, advice, outcome):
    server.script = [fails(status, x_should_retry=advice, retry_after="0.01")]
    assert desk.ask().status == outcome


ACCOUNT_FAULTS = {
    "bad key": fails(401, "Ask your admin: the key is revoked"),
    "payment": fails(402, "Ask your admin: payment is required"),
    "no credit": fails(400, "Ask your admin: your credit balance is too low"),
    "spend limit": fails(429, "Ask your admin", code="enforced_spend_limit_reached"),
    "quota": fails(429, "Ask your admin", kind="insufficient_quota", code="insufficient_quota"),
}


@pytest.mark.parametrize("fault", ACCOUNT_FAULTS.values(), ids=ACCOUNT_FAULTS)
def test_a_fault_of_the_account_stops_a_batch_which_can_go_on_later(desk, server, fault):
    desk.configure(more={"timeouts": {"rate_limit_wait": "2s"}})
    server.script, server.otherwise = [says("Fine.")] * 3, lambda request: fault
    with pytest.raises(na.RunFailed, match="Ask your admin") as stopped:
        desk.skill().map(ROWS, live=True, concurrency=1)
    assert len(server.requests) == 4
    server.otherwise = lambda request: says("Fine.")
    assert (set(stopped.value.run.resume().frame["status"]), len(server.requests)) == ({"completed"}, 13)


def test_a_reply_that_was_cut_off_is_paid_for_and_not_used(desk, server):
    server.script = [says({"score": 4}, stop="max_tokens")]
    run = desk.ask(SCORE)
    assert "cut off" in run.error and "Thinking" not in run.error
    assert ("ai_output" in run.data, run.trace["output_tokens"][0]) == (False, 10)


def test_a_cut_off_says_when_thinking_used_the_tokens(desk, server):
    server.script = [says(thinking="Let me see", stop="max_tokens", tokens=(20, 4096))]
    assert "Thinking used" in desk.ask().error


def test_a_tool_call_that_was_cut_off_is_not_run(desk, server):
    server.script = [says("", ("c1", "add", {"a": 1}), stop="max_tokens")]
    turn = desk.agent().chat(live=True).send("Add")
    assert "cut off" in turn.error and values(turn, "tool_result", "ok") == []


def test_a_stream_that_closes_early_is_not_taken_for_a_reply(desk, server):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Half"}, "finish_reason": None}]}
    bodies = {"anthropic": says("Half").body.partition("event: message_delta")[0]}
    server.otherwise = lambda request: Answer(bodies.get(desk.kind, f"data: {json.dumps(chunk)}\n\n"))
    assert "closed early" in desk.ask().error


def test_an_error_in_mid_stream_keeps_the_servers_words(desk, server):
    error = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": "The kettle broke"}})
    server.script = [Answer(("event: error\n" if desk.kind == "anthropic" else "") + f"data: {error}\n\n")]
    assert "The kettle broke" in desk.ask().error


def test_a_filtered_reply_is_not_used(desk, server):
    server.script = [says("Well", stop="refusal")]
    assert "refused" in desk.ask().error


def test_a_refusal_says_why_and_its_message_leaves_the_chat(desk, server):
    server.script = [says(refusal="That could do harm")]
    chat = desk.agent().chat(live=True)
    assert "That could do harm" in chat.send("Pick this lock").error
    assert chat.send("Make tea").error is None and "Pick this" not in json.dumps(server.requests[1]["messages"])


def test_a_run_and_a_chat_are_saved_and_replay_with_no_server(desk, server):
    server.script = [says({"score": 4}), says("", ("c1", "add", {"a": 2})), says("It is 3.")]
    skill, agent = desk.skill(SCORE), desk.agent()
    skill.run({"text": "tea"}, live=True).save()
    chat = agent.chat(live=True)
    chat.send("Add one to 2")
    chat.save("sum")
    server.stop()
    desk.provider["type"] = {"anthropic": "openai", "openai": "anthropic"}[desk.kind]
    desk.configure()
    assert desk.skill(SCORE).test().ok and desk.agent().test().ok
    assert desk.skill(SCORE).run({"text": "tea"}).result["ai_output"] == {"score": 4}
    assert desk.agent().chat().send("Add one to 2").text == "It is 3."


def test_one_model_can_have_its_own_provider_which_gets_no_other_key(folder, server):
    local = {"model": "qwen3", "provider": {"type": "openai", "base_url": f"{server.url}/v1"}}
    steps = [{"name": name, "type": "ai", "prompt": "Hello", "model": name} for name in ("hosted", "local")]
    models = {"hosted": {"model": "claude-haiku-4-5"}, "local": local}
    folder.write("config.yaml", {"models": models, "pipelines": [{"name": "both", "steps": steps}]})
    assert folder.load().pipeline("both").run({}, live=True).status == "completed"
    assert ["OpenAI/Python" in str(headers) for headers in server.headers] == [False, True]
    assert ["key-for-loopback-only" in str(headers) for headers in server.headers] == [True, False]


def test_draftcats_screener_runs_live_with_only_a_base_url_and_its_input(folder, server, samples, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    shutil.copytree(samples / "draftcat", folder.path, dirs_exist_ok=True, copy_function=shutil.copyfile)
    folder.path.chmod(0o755)  # The samples may be read-only.
    folder.edit("config.yaml", "https://openrouter.ai/api/v1", f"{server.url}/v1")
    job = folder.json("fixtures/test-screener/mock-input.json")["data"]
    run = folder.load().pipeline("test-screener").run(job, live=True)
    assert run.status == "waiting", run.error
    assert run.approve().result["ai_output"] == {"score": 4, "reason": "An example.", "reject": True}
    (request,) = server.requests
    assert request["model"] == "openai/gpt-4o-mini" and job["input"] in prompt_of(request)
    assert run.trace["cost"].sum() == pytest.approx((20 * 0.00015 + 10 * 0.0006) / 1000)
