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
    pipeline(room, "grade").map(frames[0].assign(amount=5), live=True)
    pipeline(room, "grade").map(frames[0], live=True, fresh=True)
    assert len(room.server.requests) == 6


def test_a_row_is_a_job_with_all_of_its_columns_and_a_notice_says_so(room, capsys):
    frame = drafted(room).frame.iloc[:1]
    for table in (frame, frame, frame.assign(run_id="another")):
        batch = pipeline(room, "mail").map(table, live=True)
        batch.decide(batch.pending.assign(decision="approve"))
    assert len(room.sent) == 2 and "makes its writes again" in capsys.readouterr().err
    pipeline(room, "grade").map(frame, live=True)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("advice", [None, "drop", "once"])
def test_with_a_key_the_notice_stays_until_its_advice_is_taken(room, capsys, advice):
    room.config(GATE, "")
    if advice == "once":
        room.config("action: send", 'action: send, once: "{{id}}"')
    frame = drafted(room).frame.iloc[:1]
    for table in (frame, frame.assign(run_id="another", input_tokens=0)):
        spent = ["run_id", "input_tokens", "output_tokens", "cached_tokens", "cost"]
        pipeline(room, "mail").map(table.drop(columns=spent if advice == "drop" else []), live=True, key="id")
        room.reword()
        room.drafts("So sorry.")
    is_warned = "makes its writes again" in capsys.readouterr().err
    assert (len(room.sent), is_warned) == ((1, False) if advice else (2, True))


def reviewed_for(room, function, more=""):
    """A frame with a reviewer's note, and a pipeline that gives its rows to the function and then sends."""
    steps = f"[{{name: t, type: deterministic, action: tell{more}}}, {{name: s, type: deterministic, action: bye}}]"
    room.config("pipelines:\n", f"pipelines:\n  - {{name: tell, steps: {steps}}}\n")
    room.add_code(f"{function}\n\n@na.action\ndef bye(told):\n    note(told)")
    first = room.map()
    frame = first.decide(first.pending.assign(decision="approve", note="Private")).frame
    return frame, pipeline(room, "tell")


@pytest.mark.parametrize(
    "function",
    [
        "@na.action\ndef tell(note=''):\n    return {'told': note}",
        "@na.action\ndef tell(**row):\n    return {'told': row.get('note', '')}",
        "@na.action(effect='pure')\ndef tell(note=''):\n    return {'told': note}",
    ],
)
def test_an_earlier_note_reaches_no_action_that_did_not_ask_for_it(room, function):
    frame, tell = reviewed_for(room, function)
    for table, live in [(frame, True), (frame, False), (pd.read_csv(io.StringIO(frame.to_csv(index=False))), True)]:
        with pytest.raises(na.UsageError, match=r"(?s)tell would get .*note.*drop"):
            tell.map(table, live=live, key="id")
    tell.map(frame.drop(columns=["decision", "note"]), live=True, key="id")
    assert room.sent[1:] == [("",)]


@pytest.mark.parametrize(("argument", "more", "told"), [("note", "", "Private"), ("note=''", ", vars: {note: x}", "x")])
def test_a_required_parameter_gets_the_note_and_vars_come_before_it(room, argument, more, told):
    frame, tell = reviewed_for(room, f"@na.action\ndef tell({argument}):\n    return {{'told': note}}", more)
    tell.map(frame, live=True, key="id")
    assert room.sent[1:] == [(told,)]


def test_a_fork_of_a_chained_row_with_no_key_is_a_job_of_its_own(room):
    batch = pipeline(room, "grade").map(drafted(room).frame, live=True)
    fork = room.folder.load().open(batch.frame["run.run_id"][0]).fork(at="grade")
    assert fork._session.state.start.job_key is None


def test_it_replays_offline(room):
    first = drafted(room)
    first.save("kept")
    pipeline(room, "grade").map(first.frame, live=True).save("kept")
    frame = drafted(room, live=False).frame
    assert set(pipeline(room, "grade").map(frame).frame["run.status"]) == {"completed"}
    for other in (frame.assign(amount=5), frame.assign(extra=1)):
        assert pipeline(room, "grade").map(other).frame["run.error"].str.contains("not recorded").all()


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
