"""Bedrock, Vertex, ready clients, and settings that a service would refuse."""

import socket

import anthropic
import openai
import pandas as pd
import pytest
from support.model_server import fails
from support.post_room import ROW

import notebook_agent as na
from notebook_agent.api.internals import context_of
from notebook_agent.definitions.parts import DEFAULT_MODEL, Model
from notebook_agent.models import endpoints, prices, structured_output

TEXT = {"type": "string"}


def record(*required, **fields):
    return {"type": "object", "properties": fields, "required": list(required)}


def with_model(room, model, more=""):
    room.config("modules:", f"models: {{m: {{{model}}}}}\n{more}\nmodules:")


def bedrock(server):
    return anthropic.AnthropicBedrock(api_key="for-loopback-only", aws_region="us-east-1", base_url=server.url)


def vertex(server):
    return anthropic.AnthropicVertex(region="global", project_id="p", access_token="loopback", base_url=server.url)


@pytest.mark.parametrize(
    ("client", "model", "advice"),
    [(bedrock, f"global.anthropic.{DEFAULT_MODEL}", "AWS credentials"), (vertex, DEFAULT_MODEL, "Google Cloud")],
)
def test_a_cloud_has_its_own_id_price_and_advice(room, server, client, model, advice):
    server.answer = lambda request, headers: fails(403, "denied")  # Their requests name the model in the path.
    project = room.folder.load(client=client(server))
    run = project.skill("draft").run(ROW, live=True)
    assert run.trace["model"][0] == model and advice in run.error and "ANTHROPIC_API_KEY" not in run.error
    estimate = project.skill("draft").estimate(pd.DataFrame([ROW]))
    assert estimate.cost > 0 and estimate.deferred_cost is None


def test_a_regional_id_on_bedrock_has_bedrocks_price(room, server):
    settings = context_of(room.folder.load()).workspace.settings
    regional, endpoint = endpoints.locate(Model(f"anthropic.{DEFAULT_MODEL}"), settings, bedrock(server))
    usage = prices.Usage(1000, 0)
    assert prices.cost(regional, endpoint, usage) > prices.cost(Model(DEFAULT_MODEL), endpoints.Endpoint(), usage)


def test_a_ready_openai_client_needs_no_provider_type(room, server):
    with_model(room, "model: local")
    project = room.folder.load(client=openai.OpenAI(api_key="for-loopback-only", base_url=f"{server.url}/v1"))
    assert project.skill("draft").run(ROW, live=True).status == "completed" and "response_format" in server.requests[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("model: claude-haiku-4-5, effort: low", "no effort setting"),
        ("model: x, effort: minimal", "Choose from: low"),
        ("model: x, effort: hgih", 'Did you mean "high"'),
        ("model: x, max_tokens: 2000, thinking: {type: enabled, budget_tokens: 2000}", "Raise that above"),
        ("model: x, thinking: {type: adaptive}, provider: {type: openai}", "Use effort"),
        ("model: x, provider: {type: opnai}", 'Did you mean "openai"'),
        ("model: x, provider: openrouter", "Set OPENROUTER_API_KEY"),
    ],
)
def test_a_setting_that_would_fail_is_refused_before_any_call(room, server, monkeypatch, model, message):
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    with_model(room, model)
    with pytest.raises(na.ProjectError, match=message):
        room.run()
    assert server.requests == []


def test_a_budget_never_lowers_max_tokens_under_the_thinking_budget(room, server):
    with_model(room, "model: x, thinking: {type: enabled, budget_tokens: 3000}", "budgets: {per_step_tokens: 2500}")
    assert "per_step_tokens allows" in room.run().error and server.requests == []


def test_a_budget_allows_for_what_having_tools_adds(room, server):
    with_model(room, "model: x, max_tokens: 100", "budgets: {per_step_tokens: 500}")
    assert "per_step_tokens allows" in room.chat().send("Hello").error and server.requests == []


def test_a_host_that_never_answers_is_given_up_without_a_retry(room, monkeypatch):
    monkeypatch.setattr("notebook_agent.models.attempts._CONNECT_SECONDS", 0.2)
    waits = []

    def silent(address, timeout, **options):
        waits.append(timeout)
        raise TimeoutError("timed out")

    monkeypatch.setattr(socket, "create_connection", silent)
    assert "cannot be reached" in room.run().error and waits == [0.2]


@pytest.mark.parametrize(
    "schema",
    [
        record(**{f"f{n}": TEXT for n in range(25)}),
        record(a=TEXT) | {"additionalProperties": True},
        record("a", "b", a=TEXT),
        {"allOf": [record("a", a=TEXT), record("b", b=TEXT)]},
        record(a=TEXT) | {"anyOf": [record("a", a=TEXT)]},
        record(pair={"type": "array", "prefixItems": [TEXT], "items": {"type": "integer"}}),
        record(a=TEXT, b={"$ref": "#/properties/a"}),
        record(below={"$ref": "#"}),
        record(**{f"f{n}": {"$ref": "#/$defs/M"} for n in range(17)}) | {"$defs": {"M": {"type": ["string", "null"]}}},
    ],
)
def test_a_schema_that_would_be_refused_or_narrowed_is_not_enforced(schema):
    assert structured_output.for_messages(schema) is None


def test_a_schema_at_the_limits_is_enforced():
    nullable = {f"n{n}": {"type": ["string", "null"]} for n in range(16)}
    schema = record(*nullable, **nullable, **{f"f{n}": TEXT for n in range(24)})
    assert len(structured_output.for_messages(schema)["properties"]) == 40


def test_a_models_own_server_does_not_get_the_projects_key(room, server):
    with_model(room, f'model: x, provider: {{base_url: "{server.url}"}}')
    assert room.run().status == "waiting" and server.environment()["ANTHROPIC_API_KEY"] not in str(server.headers)
