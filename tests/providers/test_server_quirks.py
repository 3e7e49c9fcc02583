"""Where compatible servers differ, and whose fault an error is. The replies are written as examples."""

import json
from typing import Annotated, NotRequired, TypedDict

import pandas as pd
import pytest
from support.answers import Answer, says
from support.model_server import fails
from support.other_apis import events

import notebook_agent as na
from notebook_agent.base.faults import Unfit
from notebook_agent.definitions.code import type_hints
from notebook_agent.definitions.parts import Model
from notebook_agent.definitions.schemas import reply_json
from notebook_agent.models import caching, prices, services, structured_output
from notebook_agent.models.endpoints import Endpoint

CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
WHEREABOUTS = "It is on its way."


@na.tool(effect="read")
def look() -> str:
    """Look the order up."""
    return WHEREABOUTS


def said(*deltas, finish="stop", **usage):
    chunks = [{"choices": [{"index": 0, "delta": {"content": it} if isinstance(it, str) else it}]} for it in deltas]
    usage = {"prompt_tokens": 20, "completion_tokens": 10} | usage
    return events(*chunks, {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage})


def refused(status, message, headers=(), **more):
    return Answer(json.dumps({"error": {"message": message} | more}), status, "application/json", headers=headers)


@pytest.fixture
def load(folder, server, monkeypatch):
    monkeypatch.setattr("notebook_agent.models.chat_completions._refused_fields", {})

    def load(kind="openai", **model):
        provider = {"type": kind, "base_url": server.url + ("" if kind in ("anthropic", "azure") else "/v1")}
        folder.write("config.yaml", {"provider": provider, "models": {"m": {"model": "m"} | model}})
        project = folder.load()
        agent, skill = {"name": "clerk", "tools": ["look"]}, {"name": "ask", "prompt": "{{text}}"}
        project.define(skills=[skill], agents=[agent], functions=[look])
        return project

    return load


def rate(project, texts):
    return project.skill("ask").map(pd.DataFrame({"text": texts}), live=True, concurrency=1).frame


@pytest.mark.parametrize(
    ("is_refused", "words"),
    [
        (lambda it: "max_tokens" in it, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        (lambda it: "stream_options" in it, "stream_options is not a known field"),
        (lambda it: it.get("reasoning_effort") != "none", "To use function tools, set reasoning_effort to 'none'."),
    ],
)
def test_a_field_that_the_server_refuses_is_changed_once(load, server, is_refused, words):
    server.otherwise = lambda request: refused(400, words) if is_refused(request) else said("Fine.")
    chat = load().agent("clerk").chat(live=True)
    assert [chat.send("Hello").text, chat.send("Again").text] == ["Fine."] * 2 and len(server.requests) == 3


@pytest.mark.parametrize("words", ["set reasoning_effort to 'none'", "max_tokens is too large: 4096"])
def test_what_the_user_has_set_is_not_changed(load, server, words):
    server.otherwise = lambda request: refused(400, words)
    assert words in load(effort="high").agent("clerk").chat(live=True).send("Hello").error and len(server.requests) == 1


def test_azure_gets_its_length_field(load, server):
    assert rate(load("azure"), ["a"])["status"][0] == "completed" and "max_completion_tokens" in server.requests[0]


def thought(**more):
    return {"type": "reasoning.text", "index": 0} | more


@pytest.mark.parametrize(
    ("deltas", "expected"),
    [
        ([{"reasoning_content": "H"}, {"reasoning_content": "m"}], {"reasoning_content": "Hm"}),
        (
            [{"reasoning_details": [it]} for it in (thought(text="H"), thought(text="m"), thought(signature="s"))],
            {"reasoning_details": [thought(text="Hm", signature="s")]},
        ),
        ([{"tool_calls": [{"index": 0, "extra_content": {"google": "s"}}]}], {"extra_content": {"google": "s"}}),
    ],
)
def test_reasoning_goes_back_as_it_came_also_after_a_reload(load, server, deltas, expected):
    server.script = [said({"tool_calls": [CALL]}, *deltas, finish="tool_calls")]
    chat = load().agent("clerk").chat(live=True)
    chat.send("Where is my tea?")
    load().open(chat.id).send("Thanks")
    for request in server.requests[1], server.requests[2]:
        message = request["messages"][1]
        assert expected.items() <= (message | message["tool_calls"][0]).items()
    assert load("anthropic").open(chat.id).send("Again").error is None and "thinking" not in str(server.requests[3])


@pytest.mark.parametrize(
    ("usage", "column", "expected"),
    [
        ({"total_tokens": 1020}, "output_tokens", 1000),
        ({"total_tokens": 30, "completion_tokens_details": {"reasoning_tokens": 8}}, "output_tokens", 10),
        ({"total_tokens": 130, "prompt_tokens_details": {"cached_tokens": 100}}, "input_tokens", 120),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, "cost", 5.25),
        ({"cost": 5, "is_byok": False, "cost_details": {"upstream_inference_cost": 5}}, "cost", 5),
    ],
)
def test_everything_that_is_billed_is_counted_once(load, server, usage, column, expected):
    server.script = [said("Fine.", **usage)]
    assert rate(load("openrouter"), ["a"])[column][0] == expected


def test_a_host_with_its_own_prices_is_priced_by_them():
    def price(url, model):
        return prices.cost(Model(model), Endpoint(services.OPENAI, None, url), prices.Usage(1000, 1000))

    hosts = "https://api.groq.com/openai/v1", "https://api.cerebras.ai/v1"
    assert 0 < price(hosts[0], "openai/gpt-oss-120b") != price(hosts[1], "gpt-oss-120b") > 0
    assert price("https://gateway.example.com/v1", "gpt-4o") == price(None, "gpt-4o") > 0


@pytest.mark.parametrize(
    "error", [refused(403, "Your input was flagged"), refused(429, "Request too large for m on tokens per min")]
)
def test_one_rows_error_fails_only_that_row(load, server, error):
    server.script = [error]
    assert rate(load(), ["a", "b"])["status"].tolist() == ["failed", "completed"]


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        ("openrouter", refused(402, "In-flight budget", (("retry-after", "0.01"),))),
        ("openai", events({"error": {"message": "Down", "code": 502}})),
        ("anthropic", Answer('{"type": "error", "error": {"type": "api_error"}}', 200, "application/json")),
    ],
)
def test_a_passing_error_is_waited_out(load, server, kind, error):
    server.script = [error]
    assert rate(load(kind), ["a"])["status"][0] == "completed"


def test_an_error_code_about_the_account_stops_a_batch_at_once(load, server):
    server.script = [refused(400, "Any words", details={"error_code": "cmek_key_disabled"})]
    with pytest.raises(na.RunFailed, match="account's settings"):
        rate(load("anthropic"), ["a", "b"])


def test_a_gateway_passes_on_its_providers_words(load, server):
    server.script = [refused(400, "Provider error", metadata={"raw": '{"error": {"message": "One image only"}}'})]
    assert "Provider error: One image only" in rate(load("openrouter"), ["a"])["error"][0]


def test_ten_rows_that_fail_alike_stop_a_batch_and_the_next_map_gets_past_them(load, server):
    server.otherwise = lambda it: fails(400, f"No, {len(server.requests)}") if "bad" in str(it) else says("Fine.")
    texts = [f"bad {n}" for n in range(12)] + ["good"]
    with pytest.raises(na.RunFailed, match="the first 10 rows failed alike"):
        rate(load(), texts)
    assert len(server.requests) == 10
    assert rate(load(), texts)["status"].tolist() == ["failed"] * 12 + ["completed"]


@pytest.mark.parametrize("other", [says("Fine."), fails(400, "Something else")])
def test_one_other_outcome_among_the_first_ten_lets_a_batch_go_on(load, server, other):
    server.script, server.otherwise = [other], lambda request: fails(400, "No")
    assert len(rate(load(), list("abcdefghijklm"))) == len(server.requests) == 13


@pytest.mark.parametrize(
    ("text", "usage", "status"),
    [
        ("The tea was late. " * 1500, {"prompt_tokens": 4096}, "failed"),
        ("お茶がまた遅れました。" * 3000, {"prompt_tokens": 2050}, "failed"),
        (
            "The tea was late. " * 1500,
            {"prompt_tokens": 7500, "prompt_tokens_details": {"cached_tokens": 6900}},
            "completed",
        ),
        (("-" * 80 + " " * 80 + "tea\n") * 300, {"prompt_tokens": 1024}, "completed"),
        ("चाय फिर देर से आई " * 400, {"prompt_tokens": 2048}, "completed"),
    ],
    ids=["English", "Japanese", "cached", "rules and spaces", "Hindi"],
)
def test_a_prompt_fails_only_if_it_was_plainly_cut(load, server, text, usage, status):
    server.script = [said("Fine.", **usage)]
    assert rate(load(), [text])["status"][0] == status


def test_a_text_file_that_was_cut_fails(load, server, tmp_path):
    (tmp_path / "long.txt").write_text("The tea was late. " * 1500)
    server.script = [said("Fine.", prompt_tokens=4096)]
    assert "the server cut the prompt" in rate(load(), [na.File(tmp_path / "long.txt")])["error"][0]


def test_a_tools_result_that_was_cut_fails(load, server, monkeypatch):
    monkeypatch.setitem(globals(), "WHEREABOUTS", "The tea was late. " * 500)
    server.script = [said({"tool_calls": [CALL]}, finish="tool_calls"), said("Fine.", prompt_tokens=1024)]
    assert "the server cut the prompt" in load().agent("clerk").chat(live=True).send("Where is my tea?").error


def test_content_in_parts_and_an_eos_are_understood(load, server):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Fine."}]
    server.script = [said({"content": parts}, finish="eos")]
    assert load().skill("ask").run({"text": "a"}, live=True).data["ai_output"] == "Fine."


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Rude.\n</think>\n\nSorry.", "Sorry."),
        ('{"a": 1} or "b"</think>{"a": 2}', '{"a": 2}'),
        ("Only a draft</think>", ""),
        ("Close it with `</think>`.", None),
        ('```json\n{"a": "x </think> y"}\n```', None),
    ],
)
def test_text_before_a_lone_closing_tag_is_thinking(reply, answer):
    assert reply_json.without_thinking(reply) == (reply if answer is None else answer)


def test_a_raw_line_break_in_a_string_is_kept():
    assert reply_json.extract('Here: {"a": "b\nc"}') == {"a": "b\nc"}


@pytest.mark.parametrize(
    ("rule", "sent"),
    [
        ({"enum": ["a", None]}, {"enum": ["a", None], "type": ["string", "null"]}),
        ({"type": "string", "format": "date", "examples": ["2020-01-01"]}, {"type": "string", "format": "date"}),
        ({"type": "string", "format": "uri"}, None),
        ({"enum": [{"a": 1}]}, None),
    ],
)
def test_a_schema_is_strict_where_openai_can_enforce_it_and_keeps_its_cache_key(rule, sent):
    schema = {"type": "object", "properties": {"x": rule}, "required": ["x"]}
    assert structured_output.for_chat_completions(schema) == schema
    strict = structured_output.strict_form(schema)
    assert (strict and strict["properties"]["x"]) == sent


def test_each_model_has_its_own_cache_minimum():
    models = ["sonnet-5-5", "haiku-5.5", "opus-5", "opus-4-7", "haiku-4-5", "sonnet-4-6"]
    assert [caching.minimum(f"claude-{model}") for model in models] == [512, 512, 512, 2048, 4096, 1024]


class Line(TypedDict):
    item: str
    count: NotRequired[int]


class Order(TypedDict, total=False):
    lines: Annotated[list[Line] | None, "What was ordered"]


def test_a_tool_may_take_nested_typed_dicts():
    def stock(order: Order): ...

    hinted = type_hints.from_hints(stock)
    for order in ({}, {"lines": [{"item": "tea"}]}):
        assert hinted.convert({"order": order}) == {"order": order}
    with pytest.raises(Unfit, match="item: Field required"):
        hinted.convert({"order": {"lines": [{"count": 1}]}})
