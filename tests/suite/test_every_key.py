"""Each key of a step, a skill and an agent is behaviour, which the contract holds, or prose, which it leaves free."""

import copy
from typing import NamedTuple

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import notebook_agent as na
from notebook_agent.definitions.project import parse

ACTIONS = """\
import notebook_agent as na

@na.action(effect="write")
def send(text): ...

@na.action(effect="write")
def post(text): ...

@na.action(effect="pure")
def polite(ai_output): ...

@na.tool(effect="read")
def find(number: int): ...
"""
SCHEMA = {"score": {"type": "int", "max": 5, "description": "How urgent"}}
PROJECT = {
    "skill": {"name": "rate", "prompt": "Rate {{text}}", "system": "For {{team}}", "output_schema": SCHEMA},
    "skill with examples": {"name": "sort", "prompt": "{{examples}} {{text}}", "examples": {"labels": True}},
    "sorted": {"name": "sorted", "type": "each", "over": "none", "skill": "sort"},
    "agent": {"name": "desk", "system": "Be kind", "tools": ["find"]},
    "skilled": {"name": "first", "type": "ai", "skill": "rate"},
    "ai": {"name": "second", "type": "ai", "prompt": "Sum up {{text}}", "system": "For {{team}}"},
    "checked": {"name": "kind", "type": "ai", "prompt": "Answer {{text}}", "check": "polite"},
    "approval": {"name": "review", "type": "approval", "draft": "Send {{text}}"},
    "deterministic": {"name": "mail", "type": "deterministic", "action": "send"},
    "agent step": {"name": "log", "type": "agent", "agent": "desk", "prompt": "Log {{text}}"},
    "each": {"name": "all_of", "type": "each", "over": "none", "pipeline": "inner"},
    "each skill": {"name": "rated", "type": "each", "over": "none", "skill": "rate"},
    "each agent": {"name": "logged", "type": "each", "over": "none", "agent": "desk", "prompt": "Log {{text}}"},
    "in an item": {"name": "third", "type": "ai", "prompt": "Sum up {{text}}", "system": "For {{team}}"},
}
STEPS = ("skilled", "ai", "checked", "approval", "deterministic", "agent step", "each", "each skill", "each agent")

words = st.from_regex(r"x[a-z]{1,8}", fullmatch=True)
numbers = st.integers(7, 500)


def having(*names):
    """Other words around the same names, in any order and number."""
    tags = st.sampled_from([form % name for name in names for form in ("{{%s}}", "{{ %s }}", "{{{%s}}}")])
    needed = [f"{{{{{name}}}}}" for name in names]
    return st.lists(words | tags, max_size=4).flatmap(lambda more: st.permutations(more + needed)).map(" ".join)


def not_just(name):
    tag = f"{{{{{name}}}}}"
    forms = ["%s", "{{%s}}", tag + " {{%s}}", "{{#%s}}" + tag + "{{/%s}}", "{{^%s}}" + tag + "{{/%s}}"]
    return st.builds(lambda form, word: form.replace("%s", word), st.sampled_from(forms), words)


def scored(**rules):
    return {"score": SCHEMA["score"] | rules}


class Key(NamedTuple):
    red: st.SearchStrategy | None = None  # Values that change behaviour.
    green: st.SearchStrategy | None = None  # Values that only change prose, or the model, which evaluations judge.


PROSE = Key(green=words)
PROMPT, SYSTEM = Key(not_just("text"), having("text")), Key(not_just("team"), having("team"))
OUTPUT = numbers.map(lambda n: scored(max=n)) | words.map(lambda word: SCHEMA | {word: {"type": "string"}})
EVERY_STEP = {
    "name": Key(words),
    "vars": Key(st.dictionaries(words, numbers | words, min_size=1, max_size=2)),
    "when": Key(words),
    "save_as": Key(words),
    "description": PROSE,
}
CLASSES = {
    "skill": {
        "description": PROSE,
        "role": PROSE,
        "prompt": PROMPT,
        "system": SYSTEM,
        "output_schema": Key(OUTPUT, words.map(lambda word: scored(description=word))),
        "check": Key(st.just("polite")),
        "retries": Key(numbers),
        "vars": EVERY_STEP["vars"],
    },
    "agent": {
        "description": PROSE,
        "system": PROSE,
        "role": PROSE,
        "model": PROSE,
        "tools": Key(st.just([])),
        "max_rounds": Key(numbers),
        "tool_result_max_chars": Key(numbers),
        "must_say_one_of": Key(st.lists(words, min_size=1, max_size=2)),
        "never_say": Key(st.lists(words, min_size=1, max_size=2)),
        "proposal_ttl": Key(numbers.map("{}h".format)),
    },
    "skill with examples": {"examples": Key(numbers.map(lambda n: {"labels": True, "nearest": n}))},
    "skilled": {"skill": Key(st.just("other"))},
    "checked": {"on_refusal": Key(st.just("review"))},
    "ai": EVERY_STEP
    | {
        "prompt": PROMPT,
        "system": SYSTEM,
        "output_schema": Key(OUTPUT),
        "role": PROSE,
        "model": PROSE,
        "retries": Key(numbers),
        "check": Key(st.just("polite")),
    },
    "approval": EVERY_STEP
    | {
        "draft": PROMPT,
        "max_adjust": Key(numbers),
        "quorum": Key(numbers),
        "approvers": Key(st.lists(words, min_size=1, max_size=2)),
    },
    "deterministic": EVERY_STEP | {"action": Key(st.just("post")), "once": Key(words), "was": Key(words)},
    "agent step": EVERY_STEP | {"agent": Key(st.just("other-desk")), "prompt": PROMPT, "was": Key(words)},
    "each": EVERY_STEP | {"over": Key(words), "key": Key(words), "pipeline": Key(st.just("other"))},
    "each skill": {"skill": Key(st.just("other"))},
    "each agent": {"agent": Key(st.just("other-desk")), "prompt": PROMPT},
    "in an item": {"prompt": PROMPT, "model": PROSE, "vars": EVERY_STEP["vars"]},
}
CHANGES = [
    pytest.param(part, key, values, colour == "green", id=f"{part}-{key}-{colour}")
    for part, keys in CLASSES.items()
    for key, classed in keys.items()
    for colour, values in classed._asdict().items()
    if values is not None
]


def write(folder, parts):
    config = {
        "modules": ["actions"],
        "agents": [parts["agent"], {"name": "other-desk"}],
        "pipelines": [
            {"name": "all", "steps": [parts[step] for step in (*STEPS, "sorted")]},
            {"name": "inner", "steps": [parts["in an item"]]},
        ],
    }
    folder.write("config.yaml", yaml.safe_dump(config)).write("skills/rate.yaml", yaml.safe_dump(parts["skill"]))
    folder.write("skills/sort.yaml", yaml.safe_dump(parts["skill with examples"]))


def contract_holds(folder):
    try:
        results = folder.load().test("all").results
    except na.CheckFailed as failure:
        results = failure.report.results
    (verdict,) = [result for result in results if result["case"] == "_contract"]
    return verdict["ok"]


@pytest.fixture
def pinned(folder):
    folder.write("actions.py", ACTIONS).write("skills/other.yaml", "name: other\nprompt: Hello")
    write(folder, PROJECT)
    done = {"message": "Log", "script": [{"deltas": ["Done"], "blocks": [{"type": "text", "text": "Done"}]}]}
    files = {
        "_input": {"text": "Late", "team": "A", "none": []},
        "first": {"text": '{"score": 1}'},
        "second": {"text": "Late"},
        "kind": {"text": "Sorry"},
    }
    for name, value in (files | {"log": done}).items():
        folder.write(f"fixtures/all/{name}.json", value)
    folder.load().pin("all")
    assert contract_holds(folder)
    return folder


@pytest.mark.parametrize(("part", "key", "values", "is_prose"), CHANGES)
def test_one_change_at_a_time_is_red_unless_it_is_prose(pinned, part, key, values, is_prose):
    @settings(max_examples=8)
    @given(values)
    def change(value):
        parts = copy.deepcopy(PROJECT)
        parts[part][key] = value
        write(pinned, parts)
        assert contract_holds(pinned) == is_prose

    change()


def test_every_key_is_classed():
    """A new key fails here until it is in CLASSES. Neither `name` nor `type` can change without other keys."""
    for kind, (keys, _) in parse._KINDS.items():
        parts = {
            "ai": ("ai", "skilled", "checked"),
            "agent": ("agent step",),
            "each": ("each", "each skill", "each agent"),
        }.get(kind, (kind,))
        classed = {key for part in parts for key in CLASSES[part]}
        assert {*parse._EVERY_STEP, *keys} - classed == {"type"}
    assert set(parse._SKILL_KEYS) - {*CLASSES["skill"], *CLASSES["skill with examples"]} == {"name"}
    assert set(parse._AGENT_KEYS) - set(CLASSES["agent"]) == {"name"}
