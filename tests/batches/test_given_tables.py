"""`map` takes the tables and the cells that analysts have."""

import dataclasses
import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support.model_server import prompt_of
from support.post_room import GATE

import notebook_agent as na
from notebook_agent.tables.cells import odd_cell

WHEN = datetime.datetime(2026, 1, 31, 9, 30)
RECORDS = [
    {
        "id": 1,
        "amount": 2**60 + 1,
        "share": 0.5,
        "late": True,
        "when": WHEN,
        "zoned": WHEN.replace(tzinfo=datetime.UTC),
        "day": WHEN.date(),
        "took": datetime.timedelta(days=1),
        "price": decimal.Decimal("1.50"),
        "tags": ["a", "b"],
        "address": {"town": "Ely"},
    },
    {"id": 2, "amount": 7, "share": 2.0},
    {"id": 3, "amount": None},
]
TABLES = {
    "dicts": lambda: RECORDS,
    "polars": lambda: pl.DataFrame(RECORDS),
    "lazy": lambda: pl.DataFrame(RECORDS).lazy(),
    "arrow": lambda: pa.Table.from_pylist(RECORDS),
}


def mail(room):
    return room.folder.load().pipeline("mail")


def approved(batch):
    return batch.decide(batch.pending.assign(decision="approve"))


def prompts(room):
    return [prompt_of(request).split("\n")[0] for request in room.server.requests]


@pytest.mark.parametrize("kind", TABLES)
def test_any_table_gives_the_runs_of_the_pandas_frame(room, kind):
    frame = pd.DataFrame(RECORDS).assign(amount=pd.array([2**60 + 1, 7, None], "Int64"))
    first, second = mail(room).map(frame, live=True, key="id"), mail(room).map(TABLES[kind](), live=True, key="id")
    assert second.frame["run_id"].tolist() == first.frame["run_id"].tolist()
    assert mail(room).estimate(TABLES[kind]()).input_tokens == mail(room).estimate(frame).input_tokens
    approved(second)
    assert sorted(room.sent) == [(1, 2**60 + 1, "Sorry."), (2, 7, "Sorry."), (3, None, "Sorry.")]


def test_nanoseconds_and_zones_outlast_polars(room):
    times = pd.DataFrame({"id": [pd.Timestamp("2026-01-31 09:30:00.000000001", tz="Europe/Paris")], "amount": 1})
    mail(room).map(pl.from_pandas(times), live=True, key="id")
    assert prompts(room) == ["Answer 2026-01-31T09:30:00.000000001+01:00"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (["Late tea"], "position 0 is a str"),
        ({"id": 1}, "put it in a list"),
        ("inbox.csv", "not a str"),
        (pl.Series("id", [1]), "to_frame"),
        (pa.table([[1], [2]], names=["id", "id"]), "two columns"),
    ],
)
def test_what_is_no_table_is_refused(room, table, message):
    with pytest.raises(na.UsageError, match=message):
        mail(room).map(table, live=True)


def test_decide_save_and_diff_take_them_too(room):
    batch = mail(room).map([{"id": name, "amount": 1} for name in "ABC"], live=True, key="id")
    answers = batch.pending.assign(decision=["approve", None, None])
    batch.decide(answers.to_dict("records"))
    batch.decide(pl.DataFrame({"request": batch.pending["request"].tolist(), "decision": ["skip", "approve"]}))
    assert sorted(sent[0] for sent in room.sent) == ["A", "C"]
    for truth in (pl.Series(["Sorry.", "No", None]), pa.chunked_array([["Sorry.", "No", None]])):
        assert na.diff(batch, batch, truth=truth).accuracy["a"] == 0.5
    batch.save("mask", rows=pl.Series([True, False, False]))
    batch.save("rows", rows=pl.from_pandas(batch.frame).filter(pl.col("id") != "A"))
    assert [room.folder.read(f"fixtures/mail/{name}.jsonl").count("\n") for name in ("mask", "rows")] == [1, 2]


def test_an_array_in_a_cell_is_a_list_and_no_correction_after_a_csv(room, tmp_path):
    kinds = [np.array, pd.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array]
    cells = [kind(["a", "b"]) for kind in kinds] + [[np.array("a"), "b"]]
    batch = mail(room).map([{"n": n, "id": cell, "amount": 1} for n, cell in enumerate(cells)], live=True, key="n")
    assert prompts(room) == ['Answer ["a", "b"]'] * len(cells)
    batch.pending.assign(decision="approve").to_csv(tmp_path / "answers.csv")
    assert set(batch.decide(pd.read_csv(tmp_path / "answers.csv")).frame["status"]) == {"completed"}


@pytest.mark.parametrize("table", [[], pd.DataFrame(), pl.DataFrame(), pd.DataFrame({"id": []})])
@pytest.mark.parametrize("live", [True, False])
def test_an_empty_table_is_an_empty_batch(room, table, live, capsys):
    batch = approved(mail(room).map(table, live=live, key="id")).resume().wait()
    assert batch.frame.empty and {"status", "ai_output.reply", "decision"} <= set(batch.frame)
    assert "0 rows" in repr(batch) and "0 rows" in batch._html()
    assert batch.decide([]).save("kept") == [] and "nothing was saved" in capsys.readouterr().err
    assert na.diff(batch, batch).frame.empty and not (room.folder.path / "fixtures").exists()
    assert mail(room).estimate([]).calls == 0


class Client:
    calls = 0


@dataclasses.dataclass
class Parcel:
    content: object


def odd_values():
    cycle = []
    cycle += [cycle, cycle]
    return [
        *(float("inf"), -np.inf, b"\xff", b"\xfe", 1j, 2j, {"a", "b", "c"}, {"a", "b"}, {(1, 2): 3}, [b"1"], cycle),
        *(Parcel(b"1"), Parcel(b"2"), Client(), object()),
        *(pd.DataFrame({"raw": [b"1"]}), pd.DataFrame({"raw": [b"2"]}), pd.Series({"a": 1}), pd.Series({"b": 1})),
    ]


def test_an_odd_value_that_nothing_uses_fails_no_row(room, tmp_path):
    cells = [*odd_values()[:10], uuid.UUID(int=7), Parcel(b"1")]
    table = [{"id": n, "amount": 1, "odd": odd} for n, odd in enumerate(cells)]
    assert mail(room).estimate(table).calls == len(table)
    batch = mail(room).map(table, live=True, key="id")
    batch.pending.assign(decision=["approve"] * 6 + [None] * 6).to_csv(tmp_path / "answers.csv")
    frame = approved(batch.decide(pd.read_csv(tmp_path / "answers.csv"))).frame
    assert set(frame["status"]) == {"completed"} and frame["odd"].tolist() == cells
    batch.save("kept")
    assert set(mail(room).map(table).resume().frame["status"]) == {"completed"}


@pytest.mark.parametrize(("column", "key"), [("id", "n"), ("amount", "n"), ("code", "code")])
def test_an_odd_value_that_is_used_fails_its_own_row(room, column, key):
    table = [
        {"id": 1, "amount": 1, "code": 1} | {column: it, "n": n} for n, it in enumerate((1, float("inf"), object()))
    ]
    frame = mail(room).map(table, live=True, key=key).frame
    assert frame["status"].tolist() == ["waiting", "failed", "failed"] and len(room.server.requests) == 1
    assert f"{column} is infinite" in frame["error"][1] and f"{column} is a object" in frame["error"][2]


@pytest.mark.parametrize("held", [lambda it: it, lambda it: [b"1", {"crm": it}], Parcel])
def test_an_object_that_changes_sends_no_row_again(room, held):
    table = [{"id": 1, "amount": 1, "crm": held(client := Client())}, {"id": 2, "amount": 1}]
    assert set(room.folder.load().skill("draft").map(table, live=True).frame["status"]) == {"completed"}
    for client.calls in (1, 2):
        approved(mail(room).map(table, live=True, key="id"))
    assert len(room.sent) == 2


@pytest.mark.parametrize("held", [lambda it: it, lambda it: [b"1", {"a": it}], Parcel, lambda it: pd.DataFrame([it])])
def test_a_bad_file_fails_its_row_in_a_column_that_nothing_uses(room, tmp_path, held):
    table = [{"id": 1, "amount": 1, "doc": held(na.File(tmp_path / "nowhere.pdf"))}, {"id": 2, "amount": 1}]
    frame = mail(room).map(table, live=True, key="id").frame
    assert frame["status"].tolist() == ["failed", "waiting"] and len(room.server.requests) == 1
    assert "nowhere.pdf" in frame["error"][0]


def fingerprints():
    return [odd_cell(value).fingerprint for value in odd_values()]


def print_fingerprints():
    print(*fingerprints())


def test_a_fingerprint_tells_values_apart_and_is_the_same_in_every_process(folder):
    here = fingerprints()
    assert len(set(here)) == len(here)
    script = f"import runpy; m = runpy.run_path({__file__!r}, run_name={__name__!r}); m['print_fingerprints']()"
    elsewhere = {"PYTHONHASHSEED": "7", "PYTHONPATH": str(Path(__file__).parents[1])}
    assert folder.python("-c", script, env=elsewhere).output.split() == here


def test_files_pass_through_and_the_frame_keeps_them(room, tmp_path):
    room.add_code('@na.action(effect="pure")\ndef keep(amount):\n    return {"kept": amount}')
    room.config(GATE, f"      - {{name: keep, type: deterministic, action: keep}}\n{GATE}")
    note, missing = na.File(b"Ship on Friday.", name="note.txt"), na.File(tmp_path / "nowhere.pdf")
    table = [{"id": 1, "amount": note}, {"id": 2, "amount": missing}]
    batch = mail(room).map(table, live=True, key="amount")
    batch.pending.assign(decision="approve").to_csv(tmp_path / "answers.csv")
    frame = batch.decide(pd.read_csv(tmp_path / "answers.csv")).frame
    assert frame.loc[0, ["amount", "kept", "status"]].tolist() == [note, note, "completed"]
    assert "nowhere.pdf" in frame["error"][1] and "note.txt" in batch._html()
    renamed = [{"id": 1, "amount": na.File(note.bytes, name="copy.txt")}]
    assert approved(mail(room).map(renamed, live=True, key="amount")).frame["status"][0] == "completed"
    assert len(room.sent) == 1


def test_an_each_step_uses_the_column_that_it_goes_over(room):
    each = "{name: replies, type: each, over: inbox.emails, pipeline: mail, key: id}"
    room.config("pipelines:\n", f"pipelines:\n  - {{name: all, steps: [{each}]}}\n")
    frame = room.folder.load().pipeline("all").map([{"n": 1, "inbox": {"emails": [b"\xff"]}}], live=True, key="n").frame
    assert frame["error"][0].startswith("the column inbox.emails.0 is") and "replies" in frame
