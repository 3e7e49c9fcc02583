"""The quick acceptance of a value never accepts what jsonschema refuses."""

import random

import jsonschema

from notebook_agent.definitions.schemas import quick_fit

SCALARS = [None, True, False, 0, 1, 2, -1, 1.0, 1.5, "", "a", "ab", "1"]
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]


def a_value(chance, depth=2):
    kind = chance.choice(["scalar", "scalar", "list", "dict"]) if depth else "scalar"
    if kind == "list":
        return [a_value(chance, depth - 1) for _ in range(chance.randrange(3))]
    if kind == "dict":
        return {name: a_value(chance, depth - 1) for name in chance.sample("abc", chance.randrange(4))}
    return chance.choice(SCALARS)


def a_schema(chance, depth=2):
    def inner():
        return a_schema(chance, depth - 1) if depth else chance.choice([True, False, {}])

    rules = {
        "type": lambda: chance.choice([chance.choice(TYPES), chance.sample(TYPES, 3)]),
        "enum": lambda: chance.sample(SCALARS, 4),
        "required": lambda: chance.sample("abc", chance.randrange(3)),
        "properties": lambda: {name: inner() for name in chance.sample("abc", 2)},
        "anyOf": lambda: [inner(), inner()],
        "pattern": lambda: "b",
        "description": lambda: "Words.",
    }
    rules |= dict.fromkeys(["items", "additionalProperties", "not"], inner)
    bounds = ["minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "exclusiveMinimum"]
    rules |= dict.fromkeys(bounds, lambda: chance.randrange(3))
    return {key: rules[key]() for key in chance.sample(sorted(rules), chance.randint(1, 2))}


def test_what_plainly_fits_also_fits_by_jsonschema():
    chance, accepted = random.Random(0), 0
    for _ in range(1500):
        schema = a_schema(chance)
        fits, validator = quick_fit.compiled(schema), jsonschema.Draft202012Validator(schema)
        for value in filter(fits, (a_value(chance) for _ in range(20))):
            accepted += 1
            assert validator.is_valid(value), (schema, value)
    assert accepted > 2000


def test_an_ordinary_reply_needs_no_jsonschema():
    fields = {"score": {"type": "integer", "minimum": 1, "maximum": 5}, "topic": {"enum": ["a", "b"]}}
    fits = quick_fit.compiled({"type": "object", "properties": fields, "required": list(fields)})
    assert fits({"score": 5, "topic": "a"})
    assert not any(map(fits, [{"score": 6, "topic": "a"}, {"score": True, "topic": "a"}, {"score": 5}]))
