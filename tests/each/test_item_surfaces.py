"""A parent that waits, as the console, a terminal and a batch show it."""

import re

import pandas as pd
import pytest
from support.model_server import says
from support.morning import EACH, decide
from support.post_room import GATE

import notebook_agent as na
from notebook_agent.runtime import environment
from notebook_agent.ui.cli import prompting


def run_line(inbox, ids="AB"):
    inbox.folder.write("in.json", {"emails": inbox.emails(ids)})
    return "run morning --live --key today --data in.json"


def advised(output, start):
    return re.search(rf"notebook-agent ({start} \w+)", output)[1]


def test_the_console_exits_3_and_its_advice_leads_to_each_request(inbox):
    ran = inbox.folder.cli(run_line(inbox))
    for waits in ("2 items wait for a decision.", "1 item waits for a decision (1 completed)."):
        assert (ran.code, waits in ran.output) == (3, True)
        shown = inbox.folder.cli(advised(ran.output, "use"))
        assert inbox.folder.cli(advised(shown.output, "approve")).code == 0
        ran = inbox.folder.cli(advised(ran.output, "resume"))
    assert (ran.code, inbox.mailed, len(inbox.digests)) == (0, "AB", 1)


@pytest.mark.parametrize("command", ["approve", "skip"])
def test_no_command_decides_all_items_through_the_parent(inbox, command):
    ran = inbox.folder.cli(f"{command} {(run := inbox.morning()).id}")
    assert (ran.code != 0, "no request of its own" in ran.output, len(run.children.pending)) == (True, True, 2)


def test_the_console_tells_when_the_last_decision_leaves_the_parent_failed(inbox):
    inbox.code('    note("digest"', '    raise OSError("no digest today")\n    note("digest"')
    run = inbox.morning("A")
    ran = inbox.folder.cli(f"approve {run.children.frame['run_id'][0]}")
    assert (ran.code, "no digest today" in ran.output, f"resolve {run.id} --done" in ran.output) == (1, True, True)


def test_a_batch_tells_when_its_last_decision_leaves_the_parent_failed(inbox, capsys):
    inbox.answers(B=says("not JSON"))
    decide(run := inbox.morning(), "approve")
    assert f'"morning" (run {run.id}) went on, and failed: step "replies"' in capsys.readouterr().err


def test_a_terminal_asks_about_each_item_and_later_leaves_the_rest(inbox, monkeypatch):
    answers = ["approve", "later", "adjust", "shorter", "skip", "no need", "approve"]
    monkeypatch.setattr(environment, "at_terminal", lambda: True)
    monkeypatch.setattr(prompting, "ask", lambda question: answers.pop(0))
    ran = inbox.folder.cli(run_line(inbox, "ABC"))
    assert (ran.code, inbox.mailed, re.findall(r"Item (\d) of 3: .*?([ABC])", ran.output)) == (
        3,
        "A",
        [("1", "A"), ("2", "B")],
    )
    assert inbox.folder.cli(advised(ran.output, "resume")).code == 0
    assert (answers, inbox.mailed, inbox.digests) == ([], "AC", [["completed", "skipped", "completed"]])


def mornings(inbox, *ids):
    return inbox.folder.load().pipeline("morning").map(inbox.days(*ids), live=True, key="day")


def test_a_batch_of_parents_has_their_items_in_pending(inbox):
    batch = mornings(inbox, "AB", "C")
    assert ("Rows wait for their items" in repr(batch), "3 rows waiting" in repr(batch.review())) == (True, True)
    batch.pending.assign(decision=["approve", "approve", "skip"]).to_csv(path := inbox.folder.path / "p.csv")
    assert batch.decide(pd.read_csv(path)).frame["status"].tolist() == ["completed"] * 2
    assert (inbox.mailed, inbox.digests) == ("AB", [["completed"] * 2, ["skipped"]])
    assert batch.frame["input_tokens"].sum() == 60


def test_an_item_key_of_two_parents_stays_an_error_once_their_other_items_are_decided(inbox):
    batch = mornings(inbox, "AB", "BC")
    frame = batch.decide(batch.pending.assign(decision="approve")).frame
    assert (sorted(frame["status"]), inbox.mailed) == (["completed", "failed"], "ABC")
    assert 'both have an item with the key "B"' in frame["error"].dropna().item()


def test_the_rows_own_requests_come_before_those_of_their_items(inbox):
    inbox.config(EACH, GATE + EACH)
    batch = mornings(inbox, "A", "B")
    assert batch.decide(batch.pending.assign(decision=["approve", ""])).pending["day"].tolist() == [1]
    items = batch.decide(batch.pending.assign(decision="approve")).pending
    assert (items["id"].tolist(), inbox.sent) == (["A", "B"], [])
    batch.decide(items.assign(decision="approve"))
    with pytest.raises(na.DecisionError):
        batch.decide(items.assign(decision="approve"))
    assert inbox.mailed == "AB"


def test_the_console_map_leads_to_the_items_of_a_waiting_row(inbox):
    inbox.folder.write("days.jsonl", pd.DataFrame(inbox.days("A")).to_json(orient="records", lines=True))
    assert inbox.folder.cli(line := "map morning days.jsonl --live --key day --out out.csv").code == 3
    shown = inbox.folder.cli(f"use {pd.read_csv(inbox.folder.path / 'out.csv', dtype=str)['run_id'][0]}")
    inbox.folder.cli(advised(inbox.folder.cli(advised(shown.output, "use")).output, "approve"))
    assert (inbox.folder.cli(line).code, inbox.mailed, len(inbox.digests)) == (0, "A", 1)


def test_runs_and_the_trace_show_the_parent_at_its_step(inbox):
    run = inbox.morning()
    assert inbox.folder.load().runs()[["name", "status", "step"]].values.tolist() == [
        ["morning", "waiting", "replies"],
        *[["mail", "waiting", "review"]] * 2,
    ]
    assert run.trace[["step", "type", "status", "input_tokens"]].values.tolist() == [["replies", "each", "waiting", 40]]
    assert "mail for each of emails, by id: draft → review → send" in repr(inbox.folder.load().pipeline("morning"))
