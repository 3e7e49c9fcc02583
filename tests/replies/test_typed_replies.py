"""A pydantic model as a step's schema, and labels that come from a column."""

import datetime
import enum
import json
import os
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from multiprocessing import get_context
from typing import Annotated, Literal

import numpy as np
import pandas as pd
import pydantic
import pytest
from support.model_server import says, schema_of

import notebook_agent as na
from notebook_agent.definitions.schemas.schema import Schema


class Currency(enum.Enum):
    EURO = "EUR"
    POUND = "GBP"


class Line(pydantic.BaseModel):
    item: str
    amount: Decimal = pydantic.Field(gt=0)


class Invoice(pydantic.BaseModel):
    number: str = pydantic.Field(validation_alias="invoiceNo", serialization_alias="no")
    issued: datetime.date
    currency: Currency
    lines: list[Line]
    note: str | None = None
    town: str = None

    @pydantic.field_validator("number")
    @classmethod
    def has_prefix(cls, number):
        if not number.upper().startswith("F-"):
            raise ValueError("it must start with F-")
        return number.upper()


class Taxed(pydantic.BaseModel):
    price: Annotated[int, pydantic.AfterValidator(lambda net: net * 2)]
    item: str = "tea"


class Order(pydantic.BaseModel):
    lines: list[Taxed]
    count: int = 0

    @pydantic.model_validator(mode="after")
    def counted(self):
        self.count = len(self.lines)
        return self


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Home(pydantic.BaseModel):
    pet: Cat | Dog = pydantic.Field(discriminator="kind")


class Tree(pydantic.BaseModel):
    branches: list["Tree"]


REPLY = {"invoiceNo": "f-1", "issued": "2026-03-01", "currency": "eur", "lines": [{"item": "Tea", "amount": "15.50"}]}
DATA = REPLY | {"invoiceNo": "F-1", "currency": "EUR", "note": None}
MODULE = """
import os, pydantic, notebook_agent as na

class Score(pydantic.BaseModel):
    score: int

    @pydantic.field_validator("score")
    @classmethod
    def is_low(cls, score):
        assert score < 5, "too high"
        return score

@na.action(effect="pure")
def typed(ai_output: Score):
    assert isinstance(ai_output, Score) and os.getpid() != 0
"""


def reading(folder, schema, *later, **more):
    project = folder.load()
    read = {"name": "read", "type": "ai", "prompt": "Read", "output_schema": schema} | more
    steps = [read, *(each if isinstance(each, dict) else action_step(each) for each in later)]
    project.define(pipelines=[{"name": "p", "steps": steps}], functions=filter(callable, later))
    return project.pipeline("p")


def action_step(function):
    return {"name": function.__name__, "type": "deterministic", "action": function.__name__}


@pytest.fixture(params=["anthropic", "openai"])
def provider(request, folder, server, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    url = server.url + ("/v1" if request.param == "openai" else "")
    folder.write("config.yaml", {"provider": {"type": request.param, "base_url": url}, "models": {"m": {"model": "x"}}})


def test_only_a_parameter_of_the_model_gets_an_instance(folder, server, provider):
    got = []

    @na.action
    def book(invoice: "Invoice | None", ai_output: dict, line: Line):
        got.extend([invoice, ai_output, line])

    server.script = [says(REPLY | {"invoiceNo": "1"}), says(REPLY)]
    run = reading(folder, Invoice, book, save_as="invoice", retries=1).run({"line": {"item": "x"}}, live=True)
    assert run.data["invoice"] == DATA and got == [Invoice(**DATA), DATA, {"item": "x"}]
    assert list(schema_of(server.requests[0])["properties"]) == [*DATA, "town"]
    assert "invoiceNo: it must start with F-" in str(server.requests[1]["messages"][-1])


@pytest.mark.parametrize(
    ("model", "reply"),
    [(Home, {"pet": {"kind": "dog"}}), (Tree, {"branches": [{"branches": []}]}), (pydantic.RootModel[list[int]], [1])],
)
def test_unions_trees_and_lists_are_asked_for(folder, server, provider, model, reply):
    server.script = [says(json.dumps(reply))]
    assert reading(folder, model).run({}, live=True).data["ai_output"] == reply


def test_a_validator_that_breaks_costs_no_retry(folder, server):
    class Broken(pydantic.BaseModel):
        n: Annotated[int, pydantic.AfterValidator(lambda n: {}[n])]

    server.script = [says({"n": 1})]
    run = reading(folder, Broken, retries=2).run({}, live=True)
    assert "a validator of Broken raised KeyError" in run.error and len(server.requests) == 1


def test_an_edit_meets_the_validators_and_running_all_again_repeats_it(folder, server):
    server.script = [says(REPLY)]
    pipeline = reading(folder, Invoice, {"name": "review", "type": "approval"})
    run = pipeline.run({}, live=True, key="k")
    with pytest.raises(na.DecisionError, match="must start with F-"):
        run.approve(edit={"invoiceNo": "2"})
    run.approve(edit={"invoiceNo": "f-2"})
    (again := pipeline.run({}, live=True, key="k")).approve(edit={"invoiceNo": "f-2"})
    assert again.data["ai_output"] == DATA | {"invoiceNo": "F-2"}


def test_a_write_gets_what_was_approved_although_validators_change_values(folder, server):
    got = []

    @na.action
    def charge(ai_output: Order):
        got.append([(line.item, line.price) for line in ai_output.lines])

    server.script = [says({"lines": [{"price": 1}, {"price": 5}]})]
    run = reading(folder, Order, {"name": "review", "type": "approval"}, charge).run({}, live=True)
    kept = run.pending.draft["lines"][1:]
    with pytest.raises(na.DecisionError, match="would also set count to 1"):
        run.approve(edit={"lines": kept})
    run.approve(edit={"lines": kept, "count": 1})
    assert got == [[("tea", 10)]]


@pytest.fixture
def filed(folder, server):
    folder.write("config.yaml", "modules: [actions]\npipelines: []").write("actions.py", MODULE)
    folder.write("skills/rate.yaml", "{name: rate, prompt: '{{n}}', output_schema: Score, check: typed, retries: 1}")
    server.otherwise = lambda request: says({"score": 9 if len(request["messages"]) == 1 else 2})
    return folder


def test_a_named_model_is_pinned_and_follows_its_file(filed):
    skill = filed.load().skill("rate")
    skill.run({"n": 1}, live=True).save()
    assert filed.cli("pin rate").code == 0
    filed.edit("actions.py", "is_low", "is_small")
    assert "is_low" in filed.cli("test rate").output
    filed.edit("actions.py", "score < 5", "score < 10")
    assert skill.run({"n": 1}, live=True).data["ai_output"] == {"score": 9}
    filed.edit("skills/rate.yaml", "Score", "Scor")
    assert 'unknown model "Scor". Did you mean "Score"?' in filed.cli("validate").output


def test_validators_and_checks_run_on_other_processes(filed):
    filed.edit("actions.py", "!= 0", f"!= {os.getpid()}")
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        batch = filed.load().skill("rate").map(pd.DataFrame({"n": [1, 2]}), live=True, executor=pool)
    assert list(batch.frame["ai_output.score"]) == [2, 2]


@pytest.mark.parametrize(
    ("column", "labels"),
    [
        (np.array(["b", "a", "b"]), ["b", "a"]),
        (pd.Series(["b", None, " ", "a", "b"]), ["b", "a"]),
        (pd.Series(["b", pd.NA], dtype="string").unique(), ["b"]),
        (pd.Series([2, np.nan, 1]), [2, 1]),
        (pd.Index(["b", "a"]), ["b", "a"]),
        (pd.Series(pd.Categorical(["b", None], categories=["a", "b"])), ["a", "b"]),
    ],
)
def test_labels_come_from_a_column(folder, column, labels):
    folder.write("fixtures/p/read.json", {"text": json.dumps({"topic": labels[0]})})
    assert reading(folder, {"topic": {"enum": column}}).run({}).status == "completed"
    assert repr(Schema.parse({"topic": {"enum": column}}).json["properties"]["topic"]["enum"]) == repr(labels)


@pytest.mark.parametrize(("column", "said"), [(pd.Series([None]), "no labels"), (np.eye(2), "one column")])
def test_a_column_with_no_labels_is_refused(folder, column, said):
    with pytest.raises(na.ProjectError, match=said):
        reading(folder, {"topic": {"enum": column}})
