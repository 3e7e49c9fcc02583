"""`on_refusal: review` in a project, and a typed reply in a frame and in a workbook."""

import io
import json
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest
from support.model_server import prompt_of, says

import notebook_agent as na
from notebook_agent.api.internals import control_of, static_bundle
from notebook_agent.ui.cards import request

ACTIONS = """\
import datetime, decimal, json, pathlib
import pydantic
import notebook_agent as na

class Line(pydantic.BaseModel):
    item: str
    amount: decimal.Decimal

class Bill(pydantic.BaseModel):
    day: datetime.date
    lines: list[Line]
    total: decimal.Decimal
    ref: float | str = "7"

@na.action(effect="pure")
def adds_up(ai_output: Bill):
    if (summed := sum(line.amount for line in ai_output.lines)) != ai_output.total:
        raise na.Refusal(f"the lines add up to {summed}")

@na.action(effect="write")
def pay(ai_output):
    with pathlib.Path(__file__).with_name("paid.txt").open("a") as paid:
        print(ai_output["total"], file=paid)
"""
CONFIG = """\
modules: [actions]
pipelines:
  - name: bills
    steps:
      - {name: read, type: ai, prompt: "{{id}}", output_schema: Bill, check: adds_up, on_refusal: review}
      - {name: review, type: approval}
      - {name: pay, type: deterministic, action: pay}
"""
PARENT = """\
  - name: all
    steps:
      - {name: items, type: each, over: rows, key: id, pipeline: bills}
"""
LINES = [{"item": "=1+1", "amount": "10.50"}, {"item": "Tea", "amount": 5}]
ROWS = [{"id": "good"}, {"id": "bad"}]
REASON = "reply was refused by adds_up: the lines add up to 15.50"


@pytest.fixture
def shop(folder, server):
    server.otherwise = lambda asked: says(
        {"day": "2026-03-01", "lines": LINES, "total": "99" if "bad" in prompt_of(asked) else "15.50"}
    )
    return folder.write("actions.py", ACTIONS).write("config.yaml", CONFIG)


def mapped(shop, **options):
    return shop.load().pipeline("bills").map(ROWS, live=True, key="id", **options)


def paid(shop):
    return sorted(shop.read("paid.txt").split()) if (shop.path / "paid.txt").exists() else []


def corrected(shop):
    batch = mapped(shop)
    return batch.decide(batch.pending.assign(decision="approve", **{"ai_output.total": Decimal("15.50")}))


def cells(path, sheet):
    return [[cell.value for cell in row] for row in openpyxl.load_workbook(path)[sheet]]


def test_the_reason_is_wherever_the_request_is_and_no_route_approves_the_reply(shop, server):
    mapped(shop)
    batch = mapped(shop)
    assert len(server.requests) == 2 and list(batch.frame["ai_output.total"]) == [Decimal("15.50"), 99]
    run = shop.load().open(batch.frame["run_id"][1])
    session = control_of(run).session
    card = request.view(session, session.state.pending).warnings[0]
    for shown in (
        batch.frame["error"][1],
        batch.pending["warning"][1],
        repr(run),
        static_bundle(run)["text/html"],
        card,
    ):
        assert REASON in shown
    with pytest.raises(na.DecisionError, match="cannot be approved as it is"):
        batch.decide(batch.pending.assign(decision="approve"))
    with pytest.raises(na.DecisionError, match="the edit was refused by adds_up"):
        run.approve({"total": "98"})
    assert "cannot be approved as it is" in shop.cli(f"approve {run.pending.id}").output and paid(shop) == []
    assert run.approve({"total": "15.50"}).status == "completed" and paid(shop) == ["15.50"]
    assert list(run.trace.status) == ["refused", "approved", "completed"]


def test_a_quorum_approves_the_edit_and_never_the_reply(shop, monkeypatch):
    shop.edit("config.yaml", "type: approval", "type: approval, approvers: [ann, bob], quorum: 2")
    run = shop.load().open(mapped(shop).frame["run_id"][1])
    monkeypatch.setenv("LOGNAME", "ann")
    with pytest.raises(na.DecisionError, match="cannot be approved as it is"):
        run.approve()
    assert "This is an edit of it" in repr(run.approve({"total": "15.50"})) and paid(shop) == []
    monkeypatch.setenv("LOGNAME", "bob")
    assert run.approve().status == "completed" and paid(shop) == ["15.50"]


def test_a_trial_has_nobody_to_correct_the_reply_so_its_row_fails(shop):
    assert list(mapped(shop, trial=True).frame["status"]) == ["completed", "failed"]


def test_a_parent_does_not_get_the_reply_of_an_item_that_was_skipped(shop):
    run = shop.write("config.yaml", CONFIG + PARENT).load().pipeline("all").run({"rows": ROWS}, live=True)
    run.children.decide(run.children.pending.assign(decision="skip"))
    assert ["ai_output" in item["data"] for item in run.resume().data["items"]] == [True, False]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("      - {name: review, type: approval}\n", "", '"pay" would use a refused reply'),
        ("output_schema: Bill, check: adds_up, ", "", "no check or pydantic model"),
        ("on_refusal: review", "on_refusal: revew", 'unknown on_refusal "revew"'),
    ],
)
def test_a_review_that_could_not_happen_does_not_load(shop, old, new, said):
    shop.edit("config.yaml", old, new)
    with pytest.raises(na.ProjectError, match=said):
        mapped(shop)


def test_a_corrected_batch_replays_and_its_contract_holds_the_key(shop):
    corrected(shop).save("march")
    assert shop.cli("test bills --strict").code == 0 and shop.cli("mutate bills --fail-under 100").code == 0
    saved = shop.read("fixtures/bills/march.jsonl")
    shop.write("fixtures/bills/march.jsonl", saved.replace(', "edit": {"total": "15.50"}', ""))
    assert "cannot be approved as it is" in shop.cli("test bills").output
    assert json.loads(shop.read("fixtures/bills/_contract.json"))["steps"][0]["on_refusal"] == "review"


@pytest.mark.parametrize(("check", "redact"), [("== 0", None), ("!= 0", None), ("!= 0", ["id"])])
def test_a_saved_case_is_red_once_a_check_stops_or_starts_refusing(shop, check, redact):
    batch = mapped(shop)
    batch.decide(batch.pending.assign(decision="skip")).save("march", redact=redact)
    shop.edit("actions.py", "!= ai_output.total", check)
    assert shop.read("fixtures/bills/march.jsonl").count("refused_by") == 2
    assert "refused_by" in (ran := shop.cli("test bills")).output and ran.code == 1
    assert (
        shop.cli("test bills --update").code == 0 and shop.read("fixtures/bills/march.jsonl").count("refused_by") == 2
    )


def test_coverage_proposes_a_refusal_that_is_skipped(shop):
    corrected(shop).save("march", rows=[0])
    shop.write("fixtures/bills/_input.json", ROWS[0])
    shop.write("fixtures/bills/read.json", {"text": json.dumps({"day": "2026-03-01", "lines": [], "total": 0})})
    said = shop.cli("coverage bills").output
    assert 'adds_up_refuses/_expect.json: {"outcome": "skipped"' in said and "change its values" not in said


def test_a_frame_has_the_models_types_and_a_chained_map_gets_the_same_text(shop, server):
    frame = corrected(shop).frame
    assert [repr(frame[f"ai_output.{name}"][1]) for name in ("day", "total", "ref")] == [
        repr(date(2026, 3, 1)),
        "Decimal('15.50')",
        "'7'",
    ]
    assert frame["ai_output.lines"][0][0]["amount"] == Decimal("10.50") and frame["model_output.total"][1] == 99
    shop.write("skills/echo.yaml", "name: echo\nprompt: '{{ai_output.day}} {{ai_output.total}}'")
    shop.load().skill("echo").map(frame, live=True, key="id")
    assert prompt_of(server.requests[-1]) == "2026-03-01 15.50"


def test_a_line_can_be_corrected_in_a_file_as_pandas_wrote_it(shop):
    batch = mapped(shop)
    head, good, bad = batch.pending.assign(decision="approve").to_csv().splitlines()
    back = pd.read_csv(io.StringIO("\n".join([head, good, bad.replace("Decimal('10.50')", "Decimal('94')")])))
    assert batch.decide(back).frame["ai_output.lines"][1][0]["amount"] == 94 and paid(shop) == ["15.50", "99"]


def test_a_frames_typed_column_serves_as_labels(shop):
    first, second = mapped(shop), mapped(shop)
    assert na.diff(first, second, truth=first.frame["ai_output.day"], field="day").accuracy == {"a": 1, "b": 1}


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet"])
def test_typed_cells_that_have_been_through_a_file_are_no_edit(shop, kind):
    batch, file = mapped(shop), io.BytesIO()
    getattr(batch.pending, f"to_{kind}")(file)
    back = getattr(pd, f"read_{kind}")(
        io.BytesIO(file.getvalue()), **({"engine": "openpyxl"} if kind == "excel" else {})
    )
    frame = batch.decide(back.assign(decision=["approve", "skip"])).frame
    assert list(frame["status"]) == ["completed", "skipped"] and "edited" not in frame


def test_write_and_out_give_one_workbook_with_a_line_for_each_item(shop):
    book = corrected(shop).write(shop.path / "book.xlsx", sheets={"Lines": "ai_output.lines"})
    lines = [[key, *line] for key in ("good", "bad") for line in (["=1+1", 10.5], ["Tea", 5])]
    assert cells(book, "Lines") == [["id", "item", "amount"], *lines]
    sheet = openpyxl.load_workbook(book)["Lines"]
    assert (sheet["B2"].data_type, sheet["C2"].number_format) == ("s", "0.00")
    assert cells(book, "Sheet")[1][3] == datetime(2026, 3, 1)
    shop.write("in.csv", "id\ngood\nbad\n")
    sheets = "--out-sheet Lines=ai_output.lines --out-sheet Again=ai_output.lines"
    assert shop.cli(f"map bills in.csv --live --key id --out out.xlsx {sheets}").code == 0
    assert cells(shop.path / "out.xlsx", "Lines") == cells(shop.path / "out.xlsx", "Again") == cells(book, "Lines")


def test_only_completed_rows_give_lines_and_only_our_own_file_is_replaced(shop, capsys):
    batch, book, sheets = mapped(shop), shop.path / "book.xlsx", {"Lines": "ai_output.lines"}
    batch.write(book, sheets)
    batch.decide(batch.pending.assign(decision=["approve", "skip"])).write(book, sheets)
    assert [line[0] for line in cells(book, "Lines")] == ["id", "good", "good"]
    assert "1 row that did not complete" in "".join(capsys.readouterr())
    book.write_bytes(b"mine")
    with pytest.raises(na.UsageError, match="overwrite=True"):
        batch.write(book, sheets)
    assert book.read_bytes() == b"mine" and cells(batch.write(book, sheets, overwrite=True), "Lines")


def test_bad_sheets_are_refused_and_nothing_is_written(shop):
    batch, lines = corrected(shop), "ai_output.lines"
    for name, sheets, said in [
        ("a.csv", {"Lines": lines}, "cannot hold sheets"),
        ("a.xlsx", [lines], "sheets takes a name for each list"),
        *(("a.xlsx", {bad: lines}, "cannot be named") for bad in ("", " ", "a/b", "x" * 32, "'a", "a'", "a\n")),
        ("a.xlsx", {"Lines": lines, "LINES": lines}, "is taken"),
        ("a.xlsx", {"sheet": lines}, "is taken"),
        ("a.xlsx", {"Lines": "ai_output.line"}, 'Did you mean "ai_output.lines"'),
        ("a.xlsx", {"Lines": "ai_output.total"}, "has no list"),
        ("a.xlsx", {"Lines": "id"}, "is no list in the row 0"),
        ("a.xlsx", {"Lines": "nothing"}, "no column"),
    ]:
        with pytest.raises(na.UsageError, match=said):
            batch.write(shop.path / name, sheets)
        assert not (shop.path / name).exists()


@pytest.mark.parametrize(
    "flags", ["a.csv --out-sheet L=ai_output.lines", "a.xlsx --out-sheet L=ai_output.total", "a.xlsx --out-sheet L"]
)
def test_a_bad_sheet_stops_a_map_before_it_spends(shop, server, flags):
    ran = shop.write("in.csv", "id\ngood\n").cli(f"map bills in.csv --live --key id --out {flags}")
    assert ran.code == 2 and "sheet" in ran.output and server.requests == []


def test_an_evaluation_takes_typed_labels_and_counts_a_refused_reply_as_wrong(shop):
    rows = pd.DataFrame(ROWS).assign(total=corrected(shop).frame["ai_output.total"])
    evaluation = na.evaluate(shop.load().pipeline("bills"), rows, truth="total", field="total", live=True)
    assert evaluation.summary.loc[0, "mean"] == 0.5 and list(evaluation.frame["status"]) == ["completed", "failed"]
