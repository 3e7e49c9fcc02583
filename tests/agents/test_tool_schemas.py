import inspect
from dataclasses import dataclass
from typing import Literal

import pydantic
import pytest
from support.model_server import says

import notebook_agent as na
from notebook_agent.definitions.code import type_hints


class Address(pydantic.BaseModel):
    city: str


@dataclass
class Item:
    sku: str


def test_hints_become_the_schema_and_arguments_become_the_types(folder, server):
    got = []

    @na.tool(effect="read")
    def ship(to: Address, items: list[Item], speed: Literal["slow", "fast"] = "slow", note: str | None = None):
        """Ship things."""
        got.append((to, items, speed, note))

    good = {"to": {"city": "Oslo"}, "items": [{"sku": "a"}]}
    wrong = [good | {"speed": "warp"}, good | {"to": {"city": "Oslo", "zip": 1}}, good | {"items": [{}]}]
    server.script = [says("", *((f"t{n}", "ship", args) for n, args in enumerate([good, *wrong])))]
    project = folder.load()
    project.define(agents=[{"name": "a", "tools": ["ship"]}], functions=[ship])
    turn = project.agent("a").chat(live=True).send("Go")
    assert [event.ok for event in turn.events if event.type == "tool_result"] == [True, False, False, False]
    assert got == [(Address(city="Oslo"), [Item("a")], "slow", None)]
    (offered,) = server.requests[0]["tools"]
    assert (offered["description"], offered["input_schema"]["required"]) == ("Ship things.", ["to", "items"])


def test_the_shortcut_for_scalars_gives_the_schema_that_pydantic_gives():
    def tool(a: str, b: int, json: float = 1.5, _d: bool = False): ...

    listed = list(inspect.signature(tool).parameters.values())
    ours, theirs = (
        make(listed, tool.__annotations__) for make in (type_hints.scalars_only, type_hints.through_pydantic)
    )
    assert ours.schema.json == theirs.schema.json
    assert repr(ours.convert({"a": "x", "b": 2, "json": 3})) == repr(theirs.convert({"a": "x", "b": 2, "json": 3}))


@pytest.mark.parametrize("options", [{"effect": "pur"}, {"confirm": "false"}, {"confirm": True, "effect": "pure"}])
def test_a_mark_that_makes_no_sense_is_refused(options):
    with pytest.raises(na.UsageError):
        na.tool(**options)(lambda: None)
