"""In a filled-in `pending` frame, a correction is used or refused. What a spreadsheet does by itself is none."""

import io
from contextlib import nullcontext

import pandas as pd
import pytest
from support.model_server import prompt_of, says
from support.post_room import ROW

import notebook_agent as na


def through_a_file(frame, **options):
    return pd.read_csv(io.StringIO(frame.to_csv()), **options)


@pytest.mark.parametrize("trip", [lambda frame: frame, through_a_file], ids=["in memory", "through a file"])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"amount": 13}, '"amount" was changed'),
        ({"draft": "Mine"}, '"draft" was changed'),
        ({"writes": "none"}, '"writes" was changed'),
        ({"ai_output.repl": "Mine"}, 'Did you mean "ai_output.reply"'),
        ({"reply": "Mine"}, 'Did you mean "ai_output.reply"'),
        ({"ai_output": "Mine"}, 'nothing reads the column "ai_output"'),
        ({"Notes": "Why"}, 'Did you mean "note"'),
        ({"ai_output.reply": None}, "does not fit the schema"),
        ({"ai_output.reply": "Mine", "decision": "skip"}, "only an approval can use an edit"),
        ({"ai_output.reply": "Mine", "decision": ["approve", None]}, "row 1: its ai_output was edited"),
    ],
)
def test_what_cannot_be_used_is_refused_and_decides_nothing(room, trip, cells, message):
    batch = room.map([ROW, ROW | {"id": "B"}])
    with pytest.raises(na.DecisionError, match=message):
        batch.decide(trip(batch.pending.assign(**{"decision": "approve"} | cells)))
    assert (room.sent, len(batch.pending)) == ([], 2)


@pytest.mark.parametrize(
    ("reply", "cell"),
    [
        ("007", "7"),
        ("007", 7),
        ("12.50", 12.5),
        ("true", "TRUE"),
        ("N/A", None),
        ("12345678901234567", "1.23457E+16"),
        ("12345678901234567", 12345678901234500),
        ("0.1234567891234", 0.123456789),
        ("2026-01-31", "1/31/2026"),
        ("2026-01-31", pd.Timestamp("2026-01-31")),
        ("a\nb", "a\r\nb"),
        ("=1+", "#NAME?"),
        ("-a", "'-a"),
        ("15%", 0.15),
    ],
)
def test_what_a_spreadsheet_makes_of_a_value_is_no_edit(room, reply, cell):
    room.drafts(reply)
    batch = room.map()
    batch.decide(through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.reply": cell}))
    assert room.sent == [("A", 12.5, reply)]


@pytest.mark.parametrize(
    ("reply", "cell", "sent"),
    [("007", 8, "8"), ("2026-02-01", "2026-01-02", "2026-01-02"), ("1234567891", 1234567890, "1234567890")],
)
def test_a_small_real_change_is_an_edit(room, reply, cell, sent):
    room.drafts(reply)
    batch = room.map()
    batch.decide(through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.reply": cell}))
    assert room.sent == [("A", 12.5, sent)]


@pytest.mark.parametrize(
    ("other", "cells", "is_refused"),
    [
        ("2026-03-04", ["3/4/2026", "4/3/2026"], True),
        ("2026-03-04", ["4/3/2026", "4/3/2026"], True),
        ("2026-01-31", ["4/3/2026", "1/31/2026"], True),
        ("2026-01-31", ["3/4/2026", "1/31/2026"], False),
        ("2026-01-31", ["04/03/2026", "31/01/2026"], False),
        ("2026-03-04", ["04.03.2026", "04.03.2026"], False),
    ],
)
def test_a_date_whose_day_and_month_may_have_been_swapped_is_refused(room, other, cells, is_refused):
    room.server.otherwise = lambda request: says({"reply": other if "Answer B" in prompt_of(request) else "2026-03-04"})
    batch = room.map([ROW, ROW | {"id": "B"}])
    sheet = through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.reply": cells})
    with pytest.raises(na.DecisionError, match="swapped") if is_refused else nullcontext():
        batch.decide(sheet)
    assert [sent[2] for sent in sorted(room.sent)] == ([] if is_refused else ["2026-03-04", other])


def test_an_edit_does_not_keep_the_apostrophe_that_guarded_its_cell(room):
    room.drafts("- tea")
    batch = room.map()
    batch.decide(through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.reply": "'- jam"}))
    assert room.sent == [("A", 12.5, "- jam")]


def test_in_the_notebook_even_a_respelling_is_an_edit(room):
    room.drafts("12.5")
    batch = room.map()
    batch.decide(batch.pending.assign(**{"decision": "approve", "ai_output.reply": "12.50"}))
    assert room.sent == [("A", 12.5, "12.50")]


def test_a_field_that_the_model_left_out_can_be_filled_in(room):
    schema = "{type: object, properties: {reply: {type: string}, days: {type: integer}}}"
    room.folder.edit("skills/draft.yaml", "{reply: {type: string}}", schema)
    batch = room.map()
    batch.decide(through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.days": 3.0}))
    assert repr(room.folder.load().approvals()["edit"][0]) == "{'reply': 'Sorry.', 'days': 3}"


def test_an_emptied_text_draft_is_refused(room):
    room.folder.edit("skills/draft.yaml", "output_schema: {reply: {type: string}}", "")
    batch = room.map()
    with pytest.raises(na.DecisionError, match="not empty"):
        batch.decide(batch.pending.assign(decision="approve", ai_output=None))


def test_untouched_inputs_of_every_type_pass_and_unread_cells_are_named(room, capsys):
    odd = {"zip": "00420", "day": pd.Timestamp("2026-01-31", tz="UTC"), "tags": ["a"], "gap": None, "status": "NA"}
    batch = room.map([ROW | odd, ROW | odd | {"id": "B", "amount": 1 / 3}])
    batch.decide(through_a_file(batch.pending.assign(decision=["approve", None], note="Hm", reviewer="ann")))
    said = capsys.readouterr().err
    assert len(room.sent) == 1 and 'the column "reviewer" is not read' in said and "a note has no decision" in said


@pytest.mark.parametrize("trip", [lambda frame: frame, through_a_file], ids=["in memory", "through a file"])
def test_two_swapped_digits_of_a_long_number_are_a_correction(room, trip):
    room.folder.edit("skills/draft.yaml", "{type: string}", "{type: integer}")
    room.drafts(4111111111111112)
    batch = room.map()
    batch.decide(trip(batch.pending).assign(**{"decision": "approve", "ai_output.reply": 4111111111111121}))
    assert room.sent == [("A", 12.5, 4111111111111121)]


def test_a_long_number_that_lost_its_last_digit_in_a_spreadsheet_is_sent_whole_with_a_remark(room, capsys):
    room.drafts("4111111111111112")
    batch = room.map()
    batch.decide(through_a_file(batch.pending).assign(**{"decision": "approve", "ai_output.reply": 4111111111111110}))
    assert room.sent == [("A", 12.5, "4111111111111112")] and "is no edit" in capsys.readouterr().err


def test_a_leading_zero_that_was_added_in_a_file_is_a_correction(room):
    room.drafts("7")
    batch = room.map()
    batch.decide(through_a_file(batch.pending, dtype=str).assign(**{"decision": "approve", "ai_output.reply": "007"}))
    assert room.sent == [("A", 12.5, "007")]
