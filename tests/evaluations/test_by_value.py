"""An answer is compared with its label by value, in the schema's type."""

from datetime import date
from decimal import Decimal

import pandas as pd
import pydantic
import pytest
from support.model_server import prompt_of, says

import notebook_agent as na


class Line(pydantic.BaseModel):
    sku: str
    price: Decimal


class Bill(pydantic.BaseModel):
    total: Decimal
    due: date | None
    code: str
    tags: set[str]
    lines: list[Line]


BILL = {"total": "15.50", "due": "2026-03-04", "code": "007", "tags": ["a", "b"], "lines": [{"sku": "A", "price": 2}]}
PLAIN = {
    "type": "object",
    "properties": {
        "total": {"type": "number"},
        "due": {"type": "string", "format": "date"},
        "tags": {"type": "array", "uniqueItems": True, "items": {"type": "string"}},
        "steps": {"type": "array", "items": {"type": "string"}},
    },
}
PLAIN_REPLY = {"total": 15.5, "due": "2026-03-04", "tags": ["b", "a"], "steps": ["b", "a"]}


@pytest.fixture
def billing(sorting):
    def skill(schema=Bill, reply=BILL):
        sorting.server.otherwise = lambda request: says(reply | ({"total": 15.5} if "!" in prompt_of(request) else {}))
        sorting.project.define(skills=[{"name": "bill", "prompt": "{{text}}", "output_schema": schema}])
        return sorting.project.skill("bill")

    return skill


def rows(*labels):
    return pd.DataFrame({"text": [f"Bill {n}" for n in range(len(labels))], "want": pd.Series(labels, dtype=object)})


@pytest.mark.parametrize(
    ("schema", "field", "right", "wrong"),
    [
        (Bill, "total", [Decimal("15.5"), 15.5, "15.500"], [Decimal("15.51")]),
        (Bill, "due", [date(2026, 3, 4), pd.Timestamp("2026-03-04"), "2026-03-04"], [date(2026, 4, 3)]),
        (Bill, "code", ["007"], ["7"]),
        (Bill, "tags", [["b", "a"], {"a", "b"}], [["a"]]),
        (Bill, "lines", [[{"sku": "A", "price": Decimal("2.00")}], [{"price": 2.0}]], [[{"price": 3}]]),
        (Bill, None, [{"total": 15.5, "tags": ["b", "a"]}], [{"total": 15.5, "due": None}]),
        (PLAIN, "total", [Decimal("15.50"), "15.5"], [15]),
        (PLAIN, "due", [pd.Timestamp("2026-03-04")], ["2026-03-05"]),
        (PLAIN, "tags", [["a", "b"]], [["a", "b", "c"]]),
        (PLAIN, "steps", [["b", "a"]], [["a", "b"]]),
    ],
)
def test_evaluate_diff_and_confusions_agree(billing, schema, field, right, wrong):
    skill, table = billing(schema, BILL if schema is Bill else PLAIN_REPLY), rows(*right, *wrong)
    ev = na.evaluate(skill, table, truth="want", field=field, live=True)
    assert ev.frame["accuracy"].tolist() == [1] * len(right) + [0] * len(wrong)
    assert ev.confusions()["rows"].sum() == len(wrong)
    batch = skill.map(table, live=True)
    assert na.diff(batch, batch, truth="want", field=field).accuracy["a"] == len(right) / len(table)


@pytest.mark.parametrize(
    ("field", "label"), [("total", "a lot"), ("due", "4/3/26"), ("due", "2026-03-04T10:00"), (None, {"code": 7})]
)
def test_a_label_that_is_not_of_the_type_is_refused(billing, sorting, field, label):
    with pytest.raises(na.UsageError, match="can never be"):
        na.evaluate(billing(), rows(label, label), truth="want", field=field, live=True)
    assert sorting.calls == 0


def test_one_amount_in_two_spellings_is_no_difference_and_one_confusion(billing):
    skill, table = billing(), rows(Decimal("9.00"), 9)
    a, b = (each.map(table, live=True) for each in (skill, skill.using(prompt="{{text}}!")))
    assert na.diff(a, b).frame.empty
    ev = na.evaluate(skill, table, truth="want", field="total", live=True)
    assert ev.confusions()["rows"].tolist() == [2]
    assert ev.frame.loc[0, ["ai_output.total", "ai_output.due", "answer"]].tolist() == [15.5, date(2026, 3, 4), 15.5]
    other = billing(reply=BILL | {"total": "1.25"}).map(table, live=True, fresh=True)
    assert na.diff(a, other).frame["b.total"].sum() == Decimal("2.50")


def test_a_scorecard_scores_the_same_from_its_json(billing, sorting):
    skill = billing(PLAIN, PLAIN_REPLY)
    table = rows({"total": Decimal("15.50"), "due": pd.Timestamp("2026-03-04")}, {"tags": ["a", "b"]}, {"total": 1})
    sorting.project.export("bill")
    na.evaluate(skill, table, truth="want", live=True).save("bills")
    recalled = na.evaluate(skill, table, truth="want")
    assert (recalled.summary.loc[0, "mean"], len(recalled.confusions())) == (2 / 3, 1)
    assert "66.7%" in (ran := sorting.folder.cli("eval bills --live")).output and ran.code == 0


def test_typed_labels_survive_a_sheet_in_both_directions(billing, sorting):
    skill, table = billing(), rows(1, 2).rename(columns={"want": "id"})
    batch = skill.map(table, live=True, key="id")
    sheet = pd.read_csv(batch.write(sorting.folder.path / "out.csv"))
    sheet.loc[1, ["ai_output.total", "ai_output.due", "ai_output.tags"]] = [16.25, "2026-03-05", '["c"]']
    with pytest.raises(na.DecisionError, match='"soon" is not a date'):
        batch.label(sheet.assign(**{"ai_output.due": "soon"}))
    assert batch.label(sheet).frame["reviewed"].tolist() == ["confirmed", "corrected"]
    labels = sorting.project.labels("bill")
    columns = [f"ai_output.{name}" for name in ("total", "due", "code", "tags")]
    assert labels.loc[1, columns].tolist() == [Decimal("16.25"), date(2026, 3, 5), "007", ["c"]]
    labels.to_csv(path := sorting.folder.path / "labels.csv")
    for truth in (labels, pd.read_csv(path, dtype=str)):
        assert na.evaluate(skill, table, truth=truth, live=True).frame["accuracy"].tolist() == [1, 0]
