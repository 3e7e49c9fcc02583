"""The frame of one batch is the table of the next."""

import io

import pandas as pd
import pytest
from support.post_room import GATE

import notebook_agent as na

ROWS = [{"id": "A", "amount": 1}, {"id": "B", "amount": 2}]


@pytest.fixture(autouse=True)
def second_pipeline(room):
    steps = '[{name: grade, type: ai, prompt: "Grade {{ai_output.reply}} {{id}}"}]'
    room.config("pipelines:\n", f"pipelines:\n  - {{name: grade, steps: {steps}}}\n")


def drafted(room, **more):
    return room.folder.load().skill("draft").map(ROWS, **{"live": True} | more)


def pipeline(room, name):
    return room.folder.load().pipeline(name)


def test_it_pays_nothing_when_only_our_columns_have_changed(room):
    frames = [drafted(room).frame, drafted(room).frame, drafted(room, fresh=True).frame]
    frames.append(pd.read_csv(io.StringIO(frames[1].to_csv(index=False))).iloc[::-1])
    assert len({tuple(frame.loc[0, ["input_tokens", "run_id"]]) for frame in frames}) == 3
    room.server.requests.clear()
    batches = [pipeline(room, "grade").map(frame, live=True) for frame in frames]
    assert len(room.server.requests) == 2 and na.diff(batches[0], batches[2]).frame.empty
    pipeline(room, "grade").map(frames[0], live=True, fresh=True)
    assert len(room.server.requests) == 4


def test_a_new_run_id_sends_no_row_again(room):
    room.config(GATE, "")
    frame = drafted(room).frame.iloc[:1]
    for table in (frame, frame.assign(run_id="another", input_tokens=0)):
        assert pipeline(room, "mail").map(table, live=True, key="id").frame["run.status"][0] == "completed"
        room.reword()
        room.drafts("So sorry.")
    assert len(room.sent) == 1


def test_a_fork_of_a_row_with_no_key_is_a_record_of_its_own(room):
    batch = pipeline(room, "grade").map(drafted(room).frame, live=True)
    fork = room.folder.load().open(batch.frame["run.run_id"][0]).fork(at="grade")
    assert fork._session.state.start.record_key is None


def test_it_replays_offline(room):
    first = drafted(room)
    first.save("kept")
    pipeline(room, "grade").map(first.frame, live=True).save("kept")
    frame = drafted(room, live=False).frame
    assert set(pipeline(room, "grade").map(frame).frame["run.status"]) == {"completed"}
    assert pipeline(room, "grade").map(frame.assign(amount=5)).frame["run.error"].str.contains("not recorded").all()


@pytest.mark.parametrize("through_a_file", [False, True])
def test_an_earlier_decision_is_no_answer_to_the_next_gate(room, through_a_file):
    first = room.map(ROWS)
    frame = first.decide(first.pending.assign(decision="approve", note="Fine")).frame
    if through_a_file:
        frame = pd.read_csv(io.StringIO(frame.to_csv(index=False)))
    second = pipeline(room, "mail").map(frame.assign(id=["C", "D"]), live=True, key="id")
    assert second.pending["earlier.decision"].tolist() == ["approve"] * 2
    with pytest.raises(na.UsageError, match='"decision" is empty'):
        second.decide(second.pending)
    second.decide(second.pending.assign(decision=["skip", "approve"], note=["No", None]))
    both = second.frame.loc[0, ["decision", "note", "run.decision", "run.note"]]
    assert both.tolist() == ["approve", "Fine", "skip", "No"]
    assert sorted(sent[0] for sent in room.sent) == ["A", "B", "D"]
