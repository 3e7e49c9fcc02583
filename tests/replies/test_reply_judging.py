import pytest

from notebook_agent.base.faults import Unfit
from notebook_agent.definitions.schemas import reply_json
from notebook_agent.definitions.schemas.schema import Schema

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
INT, TEXT = {"type": "integer"}, {"type": "string"}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


CAT = record(kind={"const": "cat"}, lives=INT, coat={"enum": ["red"]})
DOG = record(kind={"const": "dog"}, tricks=INT, coat={"enum": ["Red", "Black"]})
PETS = {"$defs": {"Cat": CAT, "Dog": DOG}, "oneOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}]}


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("<think>a</think>\n b ", "b "),
        ("\n<thinking>a</thinking> <think>b\n</think>c", "c"),
        ("<think>never closed", ""),
        (" Use <think>x</think>", " Use <think>x</think>"),
    ],
)
def test_only_leading_thinking_is_dropped(reply, answer):
    assert reply_json.without_thinking(reply) == answer


def test_a_draft_inside_thinking_is_never_the_answer():
    assert reply_json.extract('<think>{"a": 1}</think>{"a": 2}') == {"a": 2}
    with pytest.raises(Unfit, match="no JSON"):
        reply_json.extract('<think>{"a": 1}</think>I cannot say.')


@pytest.mark.parametrize(
    ("schema", "value", "respelt"),
    [
        ({"type": "array", "items": {"enum": ["Low", 1]}}, ["LOW", 1, "x"], ["Low", 1, "x"]),
        ({"enum": ["us", "US"]}, "Us", "Us"),
        (record(a={"anyOf": [{"const": "A"}, TEXT]}, b={"const": "B"}), {"a": "a", "b": "b"}, {"a": "a", "b": "B"}),
        ({"anyOf": [{"enum": ["Low"]}, {"type": "null"}]}, "low", "Low"),
        ({"anyOf": [{"const": "us"}, {"const": "US"}], "title": "t"}, "Us", "Us"),
        (PETS, {"kind": "Cat", "lives": 9, "coat": "red"}, {"kind": "cat", "lives": 9, "coat": "red"}),
        (PETS, {"kind": "DOG", "tricks": 1, "coat": "red"}, {"kind": "dog", "tricks": 1, "coat": "Red"}),
        ({"type": "object", "propertyNames": {"enum": ["A"]}}, {"a": "a"}, {"a": "a"}),
    ],
)
def test_an_enum_matches_in_any_case_where_that_is_unambiguous(schema, value, respelt):
    assert Schema.parse_full(schema).respelt(value) == respelt


@pytest.mark.parametrize("schema", [PETS, {"anyOf": [{"type": "null"}, {"oneOf": [CAT, DOG]}]}])
@pytest.mark.parametrize(
    ("value", "fault"),
    [
        ({"kind": "dog", "tricks": "many", "coat": "Red"}, "tricks: 'many' is not of type 'integer'"),
        ({"kind": "dog", "lives": 9, "coat": "Red"}, "'tricks' is a required property"),
        ({"kind": "cat", "lives": 9, "coat": "Black"}, "coat: 'Black' is not one of ['red']"),
        ({"kind": "fish"}, "kind: 'fish' is not one of ['cat', 'dog']"),
    ],
)
def test_a_tagged_unions_error_is_about_the_tagged_branch(schema, value, fault):
    assert Schema.parse_full(schema).faults(value) == [fault]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995),
        (DRAFT_7 | {"items": {"$ref": "#"}, "multipleOf": 0.01}, [19.99], [0.001]),
        ({"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        ({"dependencies": {"a": {"required": ["b"]}}}, {}, {"a": 1}),
        ({"prefixItems": [INT], "additionalItems": False}, [1], [1, 2]),
        (DRAFT_7 | {"items": [INT], "additionalItems": TEXT}, [1, "a"], [1, 2]),
        (DRAFT_7 | {"definitions": {"n": INT}, "items": {"$ref": "#/definitions/n", "minimum": 3}}, [3], [2]),
        (DRAFT_7 | {"prefixItems": [INT], "items": TEXT}, [1, "a"], ["a"]),
        (DRAFT_7 | {"dependentRequired": {"a": ["b"]}}, {}, {"a": 1}),
        (DRAFT_4 | {"minimum": 0, "exclusiveMinimum": True}, 0.5, 0),
        (DRAFT_4 | {"const": 1}, 1, 2),
        ({"format": "date"}, "2024-02-29", "2023-02-29"),
        ({"format": "date-time"}, "2024-02-29T10:00:00", "tomorrow"),
        ({"format": "email"}, "a@example.com", "unknown"),
        ({"pattern": r"^\p{L}+$"}, "größe", "a1"),
        ({"pattern": "^[[:alpha:]]+$"}, "abc", "a]"),
        ({"patternProperties": {r"^\p{Lu}": INT}, "additionalProperties": False}, {"É": 1}, {"é": 1}),
        ({"patternProperties": {r"^\p{Lu}": INT}}, {"é": "x"}, {"É": "x"}),
    ],
)
def test_each_keyword_is_enforced(schema, good, bad):
    parsed = Schema.parse_full(schema)
    assert parsed.json == schema
    assert not parsed.faults(good)
    assert parsed.faults(bad)


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"items": [INT]}, "prefixItems"),
        ({"minimum": 0, "exclusiveMinimum": True}, "Give the bound itself"),
        ({"additionalItems": False}, 'without "items"'),
        ({"then": INT}, 'without "if"'),
        ({"dependencies": {"a": {"requird": ["b"]}}}, "required"),
        ({"pattern": "("}, "cannot be read"),
        ({"patternProperties": {r"\p{L}": INT}, "unevaluatedProperties": False}, "Use additionalProperties"),
    ],
)
def test_what_cannot_be_enforced_is_refused_with_advice(schema, advice):
    with pytest.raises(Unfit, match=advice):
        Schema.parse_full(schema)
