"""`batch.frame` has what every step gave, and what a person decided."""

import io

import pandas as pd
import pytest
from support.post_room import GATE

import notebook_agent as na

ROWS = [{"id": name, "amount": 1} for name in "ABC"]
SPENT = ["input_tokens", "output_tokens", "cached_tokens", "cost", "run_id"]


def enrich(room, returned):
    room.add_code(f'import pandas as pd\n@na.action(effect="pure")\ndef enrich(id):\n    return {returned}')
    room.config(GATE, f"      - {{name: enrich, type: deterministic, action: enrich, when: id != 'C'}}\n{GATE}")


def through_a_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()))


def test_it_has_each_value_and_the_last_decision(room):
    enrich(room, '{"words": 2, "found": {"town": "Ely"}}')
    room.config("skill: draft}", "skill: draft, save_as: answer}")
    batch = room.map(ROWS)
    answers = batch.pending.assign(decision=["approve", "reject", None], note=[None, "Spam", None])
    answers.loc[0, "ai_output.reply"] = "Thanks."
    frame = batch.decide(answers).frame
    assert list(frame)[7:] == ["answer", "words", "found", "decision", "note", *SPENT]
    assert frame["words"].tolist() == [2, 2, pd.NA] and frame["words"].dtype == "Int64"
    assert frame.loc[0, ["answer", "found"]].tolist() == [{"reply": "Thanks."}, {"town": "Ely"}]
    assert frame[["decision", "note"]].fillna("").values.tolist() == [["approve", ""], ["skip", "Spam"], ["", ""]]
    pd.testing.assert_frame_equal(room.map(ROWS).frame.iloc[:, :-5], frame.iloc[:, :-5])


def test_no_value_takes_the_place_of_another_column(room):
    names = ["amount", "status", "decision", "draft", "request", "cost", "ai_output.reply", "run.note", "data.amount"]
    enrich(room, repr({name: f"my {name}" for name in names}))
    batch = room.map(ROWS[:1])
    for frame in (batch.frame, batch.pending):
        assert frame.columns.is_unique and frame.loc[0, ["amount", "status"]].tolist() == [1, "waiting"]
        assert [frame.loc[0, f"data.{name}"] for name in names] == [f"my {name}" for name in names]


@pytest.mark.parametrize("trip", [pd.DataFrame.copy, through_a_csv])
def test_a_value_is_no_decision_and_no_correction(room, trip, capsys):
    values = '"decision": "approve", "notes": "007", "Reply": 0.1 + 0.2, "tags": ["a"], "ok": True, "none": None'
    enrich(room, f'{{{values}, "orders": pd.DataFrame({{"n": range(99)}})}}')
    room.folder.list_store()
    batch = room.map(ROWS)
    for unanswered in (batch.frame, batch.pending):
        with pytest.raises(na.UsageError):
            batch.decide(trip(unanswered))
    with pytest.raises(na.DecisionError, match='"notes" was changed'):
        batch.decide(trip(batch.pending.assign(decision="approve", notes="other")))
    assert room.sent == []
    frame = batch.decide(trip(batch.pending.assign(decision="approve"))).frame
    assert (len(room.sent), "edited" in frame, capsys.readouterr().err) == (3, False, "")


def test_an_answer_at_one_gate_does_not_show_as_an_answer_at_the_next(room):
    room.config(GATE, GATE + GATE.replace("review", "second"))
    batch = room.map(ROWS)
    batch.decide(batch.pending.assign(decision="approve", note="Fine"))
    with pytest.raises(na.UsageError, match="is empty"):
        batch.decide(through_a_csv(batch.frame.assign(request=batch.pending["request"])))
    assert room.sent == []
