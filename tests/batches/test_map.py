import _thread
import io
import itertools
import signal
import threading
import time

import pandas as pd
import pytest
from support.model_server import fails, prompt_of, says

import notebook_agent as na


def text_of(request):
    return prompt_of(request).split("\n")[-2]


def echo(request):
    return says({"urgency": 4, "reply": text_of(request)})


@pytest.fixture(autouse=True)
def echoing(server):
    server.otherwise = echo


def table(rows=3, **more):
    return pd.DataFrame(
        {"ticket_id": range(rows), "email": "a@b.example", "text": [f"t{n}" for n in range(rows)]} | more
    )


def triage(folder, df, **more):
    return folder.load().skill("triage").map(df, live=True, **more)


def test_rows_that_finish_in_another_order_give_the_same_frame(tickets, server):
    server.otherwise = lambda request: echo(request)._replace(delay=0.3 - 0.05 * int(text_of(request)[1:]))
    frames = [triage(tickets, table(6), concurrency=n, fresh=True).frame.drop(columns="run_id") for n in (1, 6)]
    pd.testing.assert_frame_equal(*frames)
    assert frames[1]["ai_output.reply"].tolist() == frames[1]["text"].tolist()
    assert frames[1].dtypes.astype(str).tolist()[3:] == [
        "string",
        "string",
        "Int64",
        "string",
        "Int64",
        "Int64",
        "Int64",
        "Float64",
    ]


def test_replies_are_reused_while_the_key_and_the_request_are_unchanged(tickets, server):
    triage(tickets, table(), key="ticket_id")
    again = triage(tickets, table(unused=1).iloc[::-1], key="ticket_id")
    assert (len(server.requests), again.frame["cost"].sum(), "3 replies reused" in repr(again)) == (3, 0, True)
    assert triage(tickets, table(text=["t0", "t1", "new"]), key="ticket_id").frame["input_tokens"].tolist() == [
        0,
        0,
        20,
    ]
    triage(tickets, table(), key="ticket_id", fresh=True)
    assert len(server.requests) == 7


def test_no_more_calls_are_in_flight_than_the_concurrency(tickets, server):
    inside, peaks, together = [], [], threading.Barrier(8)

    def counting(request):
        inside.append(request)
        together.wait(60)
        time.sleep(0.2)
        peaks.append(len(inside))
        inside.remove(request)
        return echo(request)

    server.otherwise = counting
    triage(tickets, table(24), concurrency=8)
    assert max(peaks) == 8


def test_equal_rows_are_separate_runs(tickets, server):
    assert triage(tickets, pd.DataFrame({"text": ["same"] * 3})).frame["run_id"].nunique() == len(server.requests) == 3


@pytest.mark.parametrize(
    "df",
    [
        table().set_axis([5, 5, 1]),
        table().set_index(["email", "ticket_id"], drop=False),
        table(**{"a name": 1}).rename(columns={"email": 0}),
        table(status="open", error=1.5),
        table(when=pd.Timestamp("2026-01-31", tz="UTC"), kind=pd.Categorical(["a", None, "b"]), gap=pd.NaT),
        table(0),
    ],
    ids=["duplicate index", "multi-level index", "odd names", "our names", "dates", "empty"],
)
def test_untidy_frames_come_back_untouched_with_their_answers(tickets, df):
    before = df.copy(deep=True)
    frame = triage(tickets, df).frame
    pd.testing.assert_frame_equal(df, before)
    pd.testing.assert_frame_equal(frame.iloc[:, : df.shape[1]], before, check_column_type=False)
    assert frame["ai_output.reply"].tolist() == df["text"].tolist()
    assert (frame["run.status" if "status" in df else "status"] == "completed").all()


def test_a_bad_row_is_a_row_with_an_error(tickets, server):
    server.otherwise = lambda request: fails(400, "too long") if text_of(request) == "bad" else echo(request)
    frame = triage(tickets, pd.DataFrame({"text": ["a", "bad", None, {1}, "b"]})).frame
    assert frame["status"].tolist() == ["completed", "failed", "failed", "failed", "completed"]
    assert [
        part in error
        for part, error in zip(
            ("too long", "{{text}}, which is null", "text is a set"), frame["error"][1:4], strict=True
        )
    ] == [True] * 3
    assert sorted(map(text_of, server.requests)) == ["a", "b", "bad"]


@pytest.mark.parametrize(
    ("df", "more", "message"),
    [
        (table().drop(columns="text"), {}, 'no column "text"'),
        (table().set_index("text"), {}, "reset_index"),
        (table(), {"key": "email"}, "positions 0 and 1"),
        (
            table(doc=[na.File(b"Tea", name=f"{name}.txt") for name in "abc"]),
            {"key": "doc"},
            "b.txt.* positions 0 and 1",
        ),
        (table(ticket_id=[1, None, 2]), {"key": "ticket_id"}, "empty at position 1"),
        (table().rename(columns={"email": "text"}), {}, "two columns"),
        (table()["text"], {}, "takes a DataFrame"),
        (table(), {"concurrency": 0}, "concurrency"),
        (table(), {"executor": "dask"}, "executor takes"),
    ],
)
def test_a_fault_of_the_whole_table_stops_it_before_any_call(tickets, server, df, more, message):
    with pytest.raises(na.UsageError, match=message):
        triage(tickets, df, **more)
    assert server.requests == []


def test_a_bad_key_stops_the_batch_at_once_and_it_can_go_on(tickets, server):
    server.otherwise = lambda _: fails(401)
    with pytest.raises(na.RunFailed, match="every row would fail") as caught:
        triage(tickets, table(50), concurrency=4)
    assert len(server.requests) <= 4
    server.otherwise = echo
    assert set(caught.value.run.resume().frame["status"]) == {"completed"}


def test_a_rate_limit_slows_the_batch_and_fails_no_row(tickets, server):
    server.script = [fails(429, retry_after="0.2")] * 12
    assert set(triage(tickets, table(12), concurrency=4).frame["status"]) == {"completed"}


def test_a_spent_budget_returns_the_partial_frame_and_the_next_map_goes_on(tickets, server):
    tickets.edit("config.yaml", "modules:", "budgets: {per_day_tokens: 4400}\nmodules:")
    done = (triage(tickets, table(20)).frame["status"] == "completed").sum()
    assert 0 < done == len(server.requests) < 20
    tickets.edit("config.yaml", "4400", "99000")
    assert (set(triage(tickets, table(20)).frame["status"]), len(server.requests)) == ({"completed"}, 20)


def test_an_interrupt_returns_the_partial_frame_and_wastes_no_call(tickets, server):
    def interrupting(request):
        if text_of(request) == "t5":
            _thread.interrupt_main()
        return echo(request)._replace(delay=0.15)

    server.otherwise, before = interrupting, signal.signal(signal.SIGINT, signal.default_int_handler)
    statuses = set(triage(tickets, table(200), concurrency=2).frame["status"])
    signal.signal(signal.SIGINT, before)
    server.otherwise = echo
    assert statuses == {"completed", "ready"}
    triage(tickets, table(200))
    assert len(server.requests) == 200


def test_after_a_kill_only_the_calls_in_flight_are_repeated(tickets, server):
    table(60).to_csv(tickets.path / "in.csv", index=False)
    server.otherwise = lambda request: echo(request)._replace(delay=0.1)
    process = tickets.spawn(
        "-m", "notebook_agent", "map", "triage", "in.csv", "--out", "out.csv", "--live", "--concurrency", "4"
    )
    while len(server.requests) < 20 and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert tickets.cli("map triage in.csv --out out.csv --live").code == 0
    assert 60 <= len(server.requests) <= 64
    assert pd.read_csv(tickets.path / "out.csv").eval("text == `ai_output.reply`").all()


def test_mapping_again_repeats_no_write_whatever_happened_to_the_table_or_the_prompt(tickets, server):
    tickets.edit("config.yaml", "      - {name: review, type: approval}\n", "")
    tickets.edit("config.yaml", '        once: "{{ticket_id}}"\n', "")
    pipeline, drafts = tickets.load().pipeline("tickets"), itertools.count()
    server.otherwise = lambda _: says({"urgency": 4, "reply": f"draft {next(drafts)}"})
    pipeline.map(table(2, n=[1, 2]), live=True, key="n")
    pipeline.map(table(3, n=[1, 2, None]), live=True, key="ticket_id")
    assert len(tickets.outbox()) == 3
    tickets.edit("skills/triage.yaml", "Rate", "Judge")
    assert (
        pipeline.map(table(2, n=[1, 2]), live=True, key="n", redo=True).frame["error"].str.contains("already ran").all()
    )
    assert len(tickets.outbox()) == 3


def test_decide_checks_every_row_first_and_keeps_both_values(tickets):
    batch = tickets.load().pipeline("tickets").map(table(4), live=True, key="ticket_id")
    answers = batch.pending.assign(decision=["approve", "approve", "skip", None])
    answers.loc[1, "ai_output.urgency"] = 9
    with pytest.raises(na.DecisionError, match="row 1: the edit does not fit"):
        batch.decide(answers)
    assert tickets.outbox() == []
    answers.loc[1, "ai_output.urgency"] = 5
    frame = batch.decide(answers).frame
    assert frame["status"].tolist() == ["completed", "completed", "skipped", "waiting"]
    assert frame.loc[1, ["ai_output.urgency", "model_output.urgency", "edited"]].tolist() == [5, 4, True]
    with pytest.raises(na.DecisionError, match="already approved"):
        batch.decide(answers)
    assert len(tickets.outbox()) == 2


@pytest.mark.parametrize("options", [{}, {"dtype": str, "keep_default_na": False}])
@pytest.mark.parametrize("reply", ["NA", "007", "1.50", "true", "a\nb"])
def test_a_trip_through_a_csv_invents_no_edit_and_keeps_a_real_one(tickets, server, reply, options):
    server.script = [says({"urgency": 4, "reply": reply})]
    batch = tickets.load().pipeline("tickets").map(table(1), live=True, key="ticket_id")
    text = batch.pending.assign(decision="approve", **{"ai_output.urgency": 5}).to_csv()
    frame = batch.decide(pd.read_csv(io.StringIO(text), **options)).frame
    assert frame.loc[0, ["ai_output.urgency", "ai_output.reply"]].tolist() == [5, reply]


def test_saved_rows_replay_and_answer_an_offline_map_by_their_own_line(tickets, server):
    pipeline = tickets.load().pipeline("tickets")
    batch = pipeline.map(table(), live=True, key="ticket_id")
    with pytest.raises(na.ApprovalPending):
        batch.save("kept")
    batch.decide(batch.pending.assign(decision=["approve", "skip", "approve"])).save("kept", rows=[0, 1])
    server.stop()
    assert [case["outcome"] for case in pipeline.test("kept").results] == ["completed", "skipped", None]
    frame = pipeline.map(table().iloc[::-1]).resume().frame
    assert frame["status"].tolist() == ["failed", "skipped", "completed"]
    assert (frame.loc[0, "ai_output.reply"], "not recorded" in frame.loc[2, "error"]) == ("t0", True)
    tickets.edit("fixtures/tickets/kept.jsonl", '"action": "skip"', '"action": "approve"')
    with pytest.raises(na.CheckFailed, match="kept:2"):
        pipeline.test()


def test_diff_gives_the_rows_that_differ_and_counts_a_failed_row_as_wrong(tickets, server):
    df = table(4, label=["t0", "t1", "t2", None])
    a = triage(tickets, df)
    server.otherwise = lambda r: {"t1": says({"urgency": 4, "reply": "x"}), "t2": fails(400)}.get(text_of(r)) or echo(r)
    changes = na.diff(a, triage(tickets, df.iloc[::-1], fresh=True), truth="label")
    assert changes.accuracy == {"a": 1, "b": 1 / 3}
    assert changes.frame[["a.reply", "b.status"]].to_dict("index") == {
        1: {"a.reply": "t1", "b.status": "completed"},
        2: {"a.reply": "t2", "b.status": "failed"},
    }
    with pytest.raises(na.UsageError, match="same rows"):
        na.diff(a, triage(tickets, df[:2]))


def test_an_estimate_is_labelled_and_sends_nothing(tickets, server):
    tickets.edit(
        "config.yaml",
        "modules:",
        "models: {m: {model: x, max_tokens: 100, cost_per_1k_input: 0, cost_per_1k_output: 1}}\nmodules:",
    )
    estimate = tickets.load().pipeline("tickets").estimate(table())
    assert (estimate.calls, estimate.output_tokens, estimate.cost) == (3, 300, pytest.approx(0.3))
    assert repr(estimate).startswith("Estimate") and server.requests == []


def test_decisions_outlast_a_batch_that_stops_and_later_replies_are_reused(tickets, server):
    tickets.edit("config.yaml", "type: approval}", "type: approval}\n      - {name: more, type: ai, skill: triage}")
    pipeline = tickets.load().pipeline("tickets")
    batch = pipeline.map(table(), live=True, key="ticket_id", concurrency=1)
    server.script = [fails(401)]
    with pytest.raises(na.RunFailed):
        batch.decide(batch.pending.assign(decision=["approve", "approve", "skip"]))
    assert tickets.load().approvals()["decision"].tolist() == ["approve", "approve", "skip"]
    tickets.edit(
        "config.yaml", "name: more, type: ai, skill: triage", "name: more, type: ai, skill: triage, system: Other"
    )
    for when in ("> 2", "> 1"):
        tickets.edit("config.yaml", ">= 3" if when == "> 2" else "> 2", when)
        calls, batch = len(server.requests), pipeline.map(table(), live=True, key="ticket_id", redo=True)
        batch.decide(batch.pending.assign(decision="approve"))
        assert len(server.requests) - calls == (3 if when == "> 2" else 0)


def test_a_reply_that_was_no_use_is_asked_for_again_only_when_its_limits_change(tickets, server):
    server.otherwise, calls = lambda _: says("x", stop="max_tokens"), []
    for n in range(4):
        if n == 2:
            tickets.edit(
                "config.yaml", "modules:", "models: {m: {model: claude-sonnet-5-5, max_tokens: 9000}}\nmodules:"
            )
        triage(tickets, table(1))
        calls.append(len(server.requests))
    assert calls == [1, 1, 2, 2]


def test_a_second_map_shares_the_completed_rows_that_are_unchanged_and_keeps_its_own_bill(room):
    pipeline, rows = room.folder.load().pipeline("mail"), [{"id": name, "amount": 1} for name in "ABC"]
    first = pipeline.map(rows, live=True, key="id")
    first.decide(first.pending.assign(decision=["approve", None, None]))
    elsewhere = room.map(rows)
    elsewhere.decide(elsewhere.pending.assign(decision=["approve", None]))

    second = pipeline.map(rows, live=True, key="id")
    pairs = zip(first._mapper.rows, second._mapper.rows, strict=True)
    assert [old.session is new.session for old, new in pairs] == [True, False, False]
    assert second.frame["status"].tolist() == first.frame["status"].tolist() == ["completed", "completed", "waiting"]
    assert (first.frame["cost"] > 0).all() and second.frame["cost"].tolist() == [0, 0, 0]
    assert len(room.sent) == 2
