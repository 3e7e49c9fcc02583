"""Rows that may be no records, cells that are errors, and headers in another spelling."""

import pandas as pd
import pytest
from support.model_server import prompt_of

import notebook_agent as na
from notebook_agent.tables.files.table_files import Flags, parse_csv

PEOPLE = "name,email,amount\nAnn,a@example.com,5\nBob,b@example.com,6\n"


def names(text, **flags):
    return parse_csv(text, "in.csv", Flags(**flags)).typed.iloc[:, 0].tolist()


def approved(batch):
    return batch.decide(batch.pending.assign(decision="approve"))


@pytest.mark.parametrize(
    "row",
    [
        *("Total,,11", "GRAND TOTAL:,,99", "Total (2 rows),,11", "Sub-total,-,11", "Итого,,11", ",Total,11"),
        *(",,11", "Everyone,,11", "Bob Total,,6", "Total East,all,$11.00", "Average,,5.5", "Total,11"),
        *("Total,all,99", "Subtotal,,"),  # The word alone is enough, with no sum beside it.
        *("name,email,amount", "\ufeffName,Email, Amount", "email,name,amount"),
    ],
)
def test_a_row_that_may_be_no_record_is_refused_until_it_is_dropped(row):
    text = f"{PEOPLE}{row}\nCy,c@example.com,7\n"
    with pytest.raises(na.ProjectError, match="row 4 .*--drop-rows 4.*--keep-rows 4"):
        names(text)
    assert names(text, drop_rows="4") == ["Ann", "Bob", "Cy"]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("name,amount\n,EUR\nAnn,5\n", 2),
        ("name,weight\ntext,(kg)\nAnn,5\n", 2),
        ("Who,Money,More\nname,net,tax\nAnn,5,1\n", 2),
        ("id,name,amount\nB1,Ann,10\nB2,Bob,25\nB3,Cy,4\nYhteensä,3,39\n", 5),
        ("id,name,amount\nB1,Ann,10\nB2,Bob,25\nGesamtbetrag,2 Kunden,35\nB3,Cy,4\n", 4),
        ("id,name\n1,Ann\n2,Bob\nExported on Monday,\n", 4),
    ],
)
def test_units_a_second_header_a_footnote_and_a_last_sum_in_any_language_are_doubtful(text, row):
    with pytest.raises(na.ProjectError, match=f"--drop-rows {row}\\."):
        names(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{PEOPLE}Total Energies,t@example.com,7\n",
        f"{PEOPLE}Total Energies,,7\nCy,c@example.com,1\n",
        f"{PEOPLE}Cy,c@example.com,11\nDi,,4\n",
        "name,amount\nAnn,5\nTotal Energies,5\nSum Yi,2\n",
        "name,amount\nAnn,10\nBob,20\nCy,30\n",
        "name,paid\nAnn,1\nBob,0\nCy,0\nDi,1\n",
        "id,text\n1,a\n2,Total\n3,\n",
        "text\nTotal: what a mess\nThe total is wrong\n",
        "name,net,tax\nAnn,n/a,#N/A\nBob,5,1\nname,2,1\n",
    ],
)
def test_a_record_raises_no_alarm(text):
    assert len(names(text)) == text.count("\n") - 1


def test_every_doubtful_row_must_be_named_and_only_once():
    text = f"{PEOPLE}Total,t@example.com,7\nTotal,,18\n"
    assert names(text, keep_rows="4", drop_rows="2,5-9") == ["Bob", "Total"]
    for flags, message in [
        ({"keep_rows": "4"}, "--drop-rows 5.*--keep-rows 4,5"),
        ({"keep_rows": "4-5", "drop_rows": "5"}, "both name row 5"),
        ({"drop_rows": "4,5,6"}, "no row 6"),
        ({"drop_rows": "last"}, "takes row numbers"),
    ]:
        with pytest.raises(na.Error, match=message):
            names(text, **flags)


def test_an_error_cell_fails_its_row_only_where_it_is_used(room):
    rows = [{"id": "A", "amount": "#N/A"}, {"id": "B", "amount": "#WERT!"}, {"id": "#1", "amount": 1, "x": "#REF!"}]
    frame = approved(room.map(rows)).frame
    assert (frame["status"].tolist(), len(room.server.requests)) == (["failed", "failed", "completed"], 1)
    assert "amount holds the spreadsheet error #N/A" in frame["error"][0]


def test_an_error_cell_leaves_the_rest_of_its_column_numbers():
    assert names("amount,name\n5.5,Ann\n#N/A,Bob\n") == [5.5, "#N/A"]


def test_a_header_in_another_spelling_is_the_same_record_and_keeps_its_name(room):
    batch = room.map([{" ID": "A", "Amount": 5}])
    with pytest.raises(na.DecisionError, match='"Amount" was changed'):
        batch.decide(batch.pending.assign(decision="approve", Amount=6))
    assert list(approved(batch).frame)[:2] == [" ID", "Amount"]
    assert room.map([{"id": "A", "amount": 5}]).frame["status"][0] == "completed"
    assert room.sent == [("A", 5, "Sorry.")]


def test_two_headers_that_fit_supply_nothing(room):
    with pytest.raises(na.UsageError, match='no column "amount"'):
        room.map([{"id": "A", "Amount": 5, "AMOUNT": 6}])


def test_a_key_named_in_another_spelling_still_finds_its_own_record(room):
    mail = room.folder.load().pipeline("mail")
    approved(mail.map([{"Order No": 1, "id": "A", "amount": 5}], live=True, key="Order No"))
    table = [{"Order No": 1, "id": "A", "amount": 6}, {"Order No": 2, "id": "A", "amount": 5}]
    assert mail.map(table, live=True, key="order_no").frame["status"].tolist() == ["held", "waiting"]


def test_truth_is_found_and_hidden_under_another_spelling(room):
    table = pd.DataFrame({"ID": ["A", "B"], "Right Reply": ["Sorry.", "No."]})
    draft = room.folder.load().skill("draft")
    na.evaluate(draft, table, truth="right_reply", key="id", live=True)
    assert sorted(prompt_of(request).split("\n")[0] for request in room.server.requests) == ["Answer A", "Answer B"]
    with pytest.raises(na.UsageError, match="hidden from the run"):
        na.evaluate(draft.using(prompt="{{right_reply}}"), table, truth="right_reply", live=True)


@pytest.mark.parametrize("key", ["id", "amount"])
@pytest.mark.parametrize(
    ("stored", "content", "flags"),
    [
        ("Èâàí", "id,amount\nИван,5\n".encode("cp1251"), "--encoding cp1251"),
        ("'@ann", "id,amount,run_id\n'@ann,5,r\n", ""),
    ],
)
def test_a_row_that_wrote_under_another_reading_of_its_key_does_not_write_again(room, stored, content, flags, key):
    approved(room.folder.load().pipeline("mail").map([{"id": stored, "amount": 5}], live=True, key=key))
    ran = room.folder.write("in.csv", content).cli(f"map mail in.csv --key id --live --out out.csv {flags}")
    assert (ran.code, len(room.sent)) == (0, 1), ran.output


def test_half_a_surrogate_pair_in_a_record_crashes_nothing(room):
    records = [{"id": "Cut \ud83d", "amount": 1, "\ud83d": 2}, {"id": "B", "amount": 1}]
    batch = room.folder.load().pipeline("mail").map(records, live=True, key="id")
    assert approved(batch).frame["status"].tolist() == ["completed"] * 2 and batch._html() and repr(batch)
