"""The test server refuses and bills as it claims to. Otherwise every live test would pass for no reason."""

import json
import urllib.error
import urllib.request

import pytest
from support.billing import HOUR, MINUTE, Billing
from support.model_server import says

MARK, TEXT = {"cache_control": {"type": "ephemeral"}}, {"type": "string"}
HELLO = {"role": "user", "content": "Hello"}
BASE = {"model": "claude-sonnet-5-5", "max_tokens": 2000, "messages": [HELLO]}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "f", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "t1"}


def post(server, changes, path="/v1/messages"):
    """Why the request was refused, or "" if it was not."""
    request = urllib.request.Request(server.url + path, json.dumps(BASE | changes).encode())
    try:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
    except urllib.error.HTTPError as error:
        error.close()
        assert error.code == 400
        return server.refused.pop()
    return ""


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def closed(fields, required=True):
    names = list(fields) if required else []
    return {"type": "object", "properties": fields, "required": names, "additionalProperties": False}


def output(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def strict(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "r", "strict": True, "schema": schema}}}


def nullable(count):
    return output(closed({f"f{n}": {"type": ["string", "null"]} for n in range(count)}))


def optional(count):
    return output(closed({f"f{n}": TEXT for n in range(count)}, required=False))


def marks(count):
    return {"messages": [user(*[{"type": "text", "text": "Hi"} | MARK] * count)]}


REFUSED = {
    "17 fields are nullable": nullable(17),
    "25 fields are optional": optional(25),
    "points at nothing": output(closed({"a": {"$ref": "#/definitions/A"}})),
    "recursive": output(closed({"a": {"$ref": "#"}})),
    "allOf": output(closed({"a": {"allOf": [{"$ref": "#/$defs/A"}]}}) | {"$defs": {"A": TEXT}}),
    "additionalProperties": output({"type": "object"}),
    "minimum": output(closed({"a": {"type": "integer", "minimum": 1}})),
    "budget_tokens": {"thinking": {"type": "enabled", "budget_tokens": 2000}},
    "tools.0.name": {"tools": [{"name": "größe", "input_schema": closed({})}]},
    "each key": {"tools": [{"name": "f", "input_schema": closed({"größe": TEXT})}]},
    "blank": {"messages": [user({"type": "text", "text": "\n"})]},
    "is_error": {"messages": [HELLO, CALL, user(RESULT | {"is_error": True, "content": ""})]},
    "surrogate": {"system": "Tea \ud83d"},
    "has no tool_use": {"messages": [user(RESULT)]},
    "needs one tool_result": {"messages": [HELLO, CALL, HELLO]},
    "5 marks": marks(4) | MARK,
    "temperature": {"temperature": 0},
    "effort": {"model": "claude-haiku-4-5", "output_config": {"effort": "low"}},
}
FUNCTION_CALL = {"role": "assistant", "tool_calls": [{"id": "t1", "function": {"name": "f", "arguments": "{}"}}]}
REFUSED_COMPLETIONS = {
    "must follow its call": {"messages": [HELLO, {"role": "tool", "tool_call_id": "t1", "content": "4"}]},
    "no tool message": {"messages": [HELLO, FUNCTION_CALL, HELLO]},
    "every field": strict(closed({"a": TEXT}, required=False)),
    "additionalProperties": strict(closed({"a": {"type": "object"}})),
    "tool_use": {"messages": [HELLO, CALL]},
}


def test_each_rule_refuses_its_own_case_and_nothing_at_the_limit(server):
    server.otherwise = lambda request: says("Fine.")
    assert [reason for reason, changes in REFUSED.items() if reason not in post(server, changes)] == []
    for reason, changes in REFUSED_COMPLETIONS.items():
        assert reason in post(server, changes, "/v1/chat/completions")
    assert [post(server, changes) for changes in (nullable(16), optional(24), marks(4))] == ["", "", ""]


def test_a_thinking_block_is_bound_to_what_came_before_it(server):
    server.script = [reply := says("Hi", thinking="Hm")]
    post(server, {})
    later = [{"role": "assistant", "content": reply.message["content"]}, HELLO]
    assert post(server, {"messages": [user({"type": "text", "text": "Hello"} | MARK), *later]}) == ""
    tools = [{"name": "f", "input_schema": closed({})}]
    for change in ({"system": "New"}, {"tools": tools}, {"messages": [HELLO | {"content": "Hey"}, *later]}):
        assert "thinking block" in post(server, {"messages": [HELLO, *later]} | change)


def marked(tokens, **ttl):
    shared = {"type": "text", "text": "word" * tokens, "cache_control": {"type": "ephemeral"} | ttl}
    return BASE | {"messages": [user(shared, {"type": "text", "text": "more" * 100})]}


@pytest.mark.parametrize(("ttl", "lifetime", "write"), [("5m", 5 * MINUTE, 5000), ("1h", HOUR, 8000)])
def test_an_entry_is_read_from_when_its_reply_begins_until_it_expires(ttl, lifetime, write):
    billing, request = Billing(), marked(2000, ttl=ttl)
    billing.charge(request, 10)
    billing.publish(billing.charge(request, 10))
    billing.pass_time(lifetime - 1)
    billing.charge(request, 10)
    billing.charge(request, 10, is_batched=True)
    billing.pass_time(1)
    billing.charge(request, 10)
    millionths = [charge.dollars * 1e6 for charge in billing.charges]
    assert millionths == pytest.approx([write + 300, write + 300, 500, 250, write + 300])
    assert billing.charges[0].usage["cache_creation"][f"ephemeral_{ttl}_input_tokens"] == 2000


def test_a_short_prefix_is_silently_not_cached():
    written = [Billing().charge(marked(tokens), 1).usage["cache_creation_input_tokens"] for tokens in (511, 512)]
    assert written == [0, 512]
