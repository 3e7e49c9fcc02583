"""What `map` does with a row, by what its record has done."""

import json
import shutil
import threading
import time

import pandas as pd
import pytest
from support.folder import Folder
from support.model_server import says
from support.post_room import GATE, ROW, SEND, approve

import notebook_agent as na


def rows(*ids, **more):
    return [{"id": id, "amount": 1} | more for id in ids]


def statuses(batch):
    return batch.frame["status"].tolist()


def decide(batch, *decisions):
    return batch.decide(batch.pending.assign(decision=list(decisions)))


@pytest.fixture
def monday(room):
    """A was sent, B was skipped, and C waits."""
    return decide(room.map(rows("A", "B", "C", exported="Monday")), "approve", "skip", None)


def test_an_overlapping_export_asks_and_pays_only_for_its_new_rows(room, monday):
    tuesday = room.map(rows("A", "B", "C", "D", exported="Tuesday"))
    assert statuses(tuesday) == ["completed", "skipped", "waiting", "waiting"]
    assert tuesday.pending["request"].iloc[0] == monday.pending["request"].item()
    assert ("2 were finished earlier" in repr(tuesday), len(room.server.requests)) == (True, 4)


def test_a_reworded_prompt_redrafts_only_the_row_that_waits(room, monday):
    room.reword()
    assert statuses(room.map(rows("A", "B", "C"))) == ["completed", "skipped", "waiting"]
    assert (statuses(monday)[2], len(room.server.requests)) == ("skipped", 4)


def test_a_changed_value_holds_the_row_that_wrote_and_asks_about_the_others_again(room, monday):
    frame = room.map(rows("A", "B", "C", amount=2)).frame
    assert frame["status"].tolist() == ["held", "waiting", "waiting"]
    assert frame["error"][0].startswith("amount has changed") and "--redo" in frame["error"][0]
    assert frame[["ai_output.reply", "run_id"]].iloc[0].isna().all()


def test_the_command_exits_3_for_a_held_row_and_redo_repeats_no_write(room):
    room.config(GATE, "")
    command = "map mail in.csv --key id --live --out out.csv"
    assert room.folder.write("in.csv", "id,amount\nA,1\n").cli(command).code == 0
    assert room.folder.write("in.csv", "id,amount\nA,2\n").cli(command).code == 3
    assert (room.folder.cli(f"{command} --redo").code, len(room.sent)) == (1, 1)
    assert room.folder.cli(command).code == 3


def test_a_held_row_that_is_redone_and_skipped_keeps_that_decision(room, monday):
    decide(room.map(rows("A", amount=2), redo=True), "skip")
    assert statuses(room.map(rows("A", amount=2))) == ["skipped"]


def test_an_expired_row_is_asked_again_for_nothing(room):
    room.config("pipelines:", "timeouts: {operator_approval: 0.2s}\npipelines:")
    room.map()
    time.sleep(0.3)
    room.config("0.2s", "1h")
    assert (statuses(room.map()), len(room.server.requests)) == (["waiting"], 1)


def test_a_row_that_read_and_did_not_write_looks_again(room):
    room.add_code(
        '@na.action(effect="read")\ndef look():\n    return {"due": Path(__file__).with_name("due").exists()}'
    )
    room.config(
        GATE + SEND, "      - {name: look, type: deterministic, action: look}\n" + SEND.replace("}", ", when: due}")
    )
    room.map()
    room.folder.write("due", "")
    assert (statuses(room.map()), len(room.sent), len(room.server.requests)) == (["completed"], 1, 1)


def test_an_erased_row_stays_finished_and_is_held_if_it_changes(room, monday):
    assert len(room.folder.load().prune("0.001s", yes=True).runs) == 2
    assert statuses(room.map(rows("A", "B"))) == ["completed", "skipped"]
    assert (statuses(room.map(rows("A", amount=2))), len(room.server.requests)) == (["held"], 3)


@pytest.mark.parametrize("is_erased", [False, True])
@pytest.mark.parametrize("key", ["email", ["email", "id"], "number"])
def test_rows_are_recognised_under_other_key_columns_and_back(room, key, is_erased):
    room.config(GATE, "")
    table = [row | {"email": f"{row['id']}@example.com"} for row in rows("A", "B", "C")]
    room.map(table[:2])
    if is_erased:
        room.folder.load().prune("0.001s", yes=True)
    for each in (key, "id"):
        assert statuses(room.map([row | {"number": n} for n, row in enumerate(table)], key=each)) == ["completed"] * 3
    assert sorted(id for id, _, _ in room.sent) == ["A", "B", "C"]


@pytest.mark.parametrize("is_erased", [False, True])
def test_an_old_key_does_not_stand_for_the_same_value_in_another_column(room, is_erased):
    room.config(GATE, "")
    table = [{"id": n, "customer": n + 1, "amount": 1} for n in range(3)]
    room.map(table[:2], key="customer")
    if is_erased:
        room.folder.load().prune("0.001s", yes=True)
    for key in ("id", "customer", "id"):
        assert statuses(room.map(table, key=key)) == ["completed"] * 3
    assert sorted(id for id, _, _ in room.sent) == [0, 1, 2]


def test_a_run_that_had_not_asked_yet_and_a_later_fork_are_recognised_too(room):
    table = [ROW | {"email": "a@example.com"}]
    unstarted = room.folder.load().pipeline("mail").start(table[0], live=True, key="A")
    decide(room.map(table, key="email", fresh=True), "approve")
    for run in (unstarted, unstarted.fork("review")):
        assert approve(run.resume()).status == "completed"
    assert len(room.sent) == 1


def test_equal_rows_are_recognised_one_by_one_and_can_be_forgotten_by_their_new_key(room):
    room.config(GATE, "")
    table = [ROW | {"n": n} for n in (1, 2)]
    room.map(table, key="n")
    with_emails = [ROW | {"email": f"{name}@example.com"} for name in ("ann", "bob", "cyd")]
    sent = []
    for size in (1, 2, 3):
        room.map(with_emails[:size], key="email")
        sent.append(len(room.sent))
    assert sent == [2, 2, 3]
    room.folder.load().forget(containing="ann@example.com", yes=True)
    assert ".notebook-agent/state.db" not in room.folder.holding("ann@example.com")


def test_a_row_with_a_new_key_column_and_a_corrected_cell_is_held_by_its_old_key(room, capsys):
    room.config(GATE, "")
    room.map(rows("A"))
    assert "Commit notebook-agent-stores.txt" in capsys.readouterr().err
    batch = room.map([row | {"uid": row["id"] * 2} for row in rows("A", "B", amount=2)], key="uid")
    assert (statuses(batch), len(room.sent)) == (["held", "completed"], 2)
    assert "1 row of this table" in capsys.readouterr().err


def test_a_date_is_one_key_as_text_and_as_midnight(room):
    room.config(GATE, "")
    for due in (pd.Timestamp("2026-10-01"), "2026-10-01", "2026-10-01T00:00:00"):
        assert statuses(room.map(rows("A", due=due), key=["id", "due"])) == ["completed"]
    assert (len(room.sent), len(room.folder.load().forget(key="A,2026-10-01").runs)) == (1, 1)


def test_a_row_whose_tool_raised_says_so_and_runs_again_once_that_is_resolved(room):
    def helped():
        return room.folder.load().pipeline("helped").map([ROW], live=True, key="id")

    room.config("      - {name: check, type: approval}\n", "")
    room.folder.write("down", "")
    room.calls(("tag", {"order": "A"}))
    for batch in (helped(), helped()):
        assert f"resolve {(run := batch.frame['run_id'][0])} --done" in batch.frame["error"][0]
    room.folder.remove("down")
    assert "map" in room.folder.cli(f"resolve {run} --retry").output
    assert (helped().frame["error"].isna().all(), len(room.sent)) == (True, 2)


def test_a_key_of_several_columns_makes_each_month_a_record(room):
    room.config(GATE, "")
    room.folder.write("in.csv", "id,month,amount\nA,2026.1,1\nA,2026.10,1\n")
    for _ in range(2):
        assert room.folder.cli("map mail in.csv --key id,month --live --out out.csv").code == 0
    assert room.run({"id": "A", "amount": 1}, key=["A", "2026.11"]).status == "completed"
    assert (len(room.sent), len(room.folder.load().forget(key="A,2026.10").runs)) == (3, 1)


def test_a_key_that_is_another_spelling_of_a_stored_number_is_held(room):
    room.config(GATE, "")
    for month, code in (("2026.1", 0), ("2026.10", 3)):
        room.folder.write("in.csv", f"id,month,amount\nA,{month},1\n")
        assert room.folder.cli("map mail in.csv --key month --live --out out.csv").code == code
    assert len(room.sent) == 1


def test_a_keyless_map_that_can_write_is_refused_before_it_spends(room):
    with pytest.raises(na.UsageError, match="needs a key"):
        room.map(key=None)
    assert room.server.requests == []


def test_a_variant_or_another_persons_definitions_replace_no_request_without_redo(room, monkeypatch):
    first, table = room.map(), pd.DataFrame([ROW])
    variant = room.folder.load().pipeline("mail").using(prompt="Be brief")
    assert statuses(variant.map(table, live=True, key="id")) == ["held"]
    monkeypatch.setenv("LOGNAME", "somebody else")
    assert statuses(room.map()) == ["waiting"]
    room.reword()
    assert (statuses(room.map()), statuses(first)) == (["held"], ["waiting"])
    assert (statuses(room.map(redo=True)), statuses(first)) == (["waiting"], ["skipped"])


def test_a_run_that_was_busy_gives_way_to_a_newer_one(room):
    has_begun, may_end = threading.Event(), threading.Event()

    def answer(_):
        if not has_begun.is_set():
            has_begun.set()
            may_end.wait(30)
        return says({"reply": "Sorry."})

    room.server.otherwise = answer
    older = threading.Thread(target=room.run)
    older.start()
    assert has_begun.wait(30)
    new = room.run(ROW | {"amount": 2})
    assert older.is_alive()
    may_end.set()
    older.join()
    assert room.folder.load().runs(status="waiting")["run_id"].tolist() == [new.id]


def test_a_trial_shows_its_writes_and_touches_no_record(room, monday):
    mail, before = room.folder.load().pipeline("mail"), len(room.folder.load().runs())
    tried = room.map(rows("A", "B", "C", "D"), trial=True)
    assert statuses(tried) == ["completed"] * 4 and "4 writes" in repr(tried)
    assert tried.frame["writes"][3] == [{"action": "send", "args": rows("D")[0] | {"ai_output": {"reply": "Sorry."}}}]
    assert "A real run would call send" in repr(mail.run(ROW, live=True, key="C", trial=True))
    assert (len(room.sent), len(room.folder.load().runs()), statuses(monday)[2]) == (1, before, "waiting")


@pytest.mark.parametrize("command", ["run mail --data row.json --key A", "map mail rows.csv --key id --out out.csv"])
def test_a_trial_from_the_command_line_asks_the_model_and_sends_nothing(room, command):
    room.folder.write("row.json", json.dumps(ROW)).write("rows.csv", "id,amount\nA,12.5\n")
    assert room.folder.cli(f"{command} --live --trial").code == 0
    assert (len(room.server.requests), room.sent, len(room.folder.load().runs())) == (1, [], 0)


def test_run_map_trial_and_evaluate_share_their_replies(room):
    mail, table = room.folder.load().pipeline("mail"), pd.DataFrame(rows("A", "B"))
    room.run(ROW, key="A")
    room.map(rows("A", "B"), trial=True)
    na.evaluate(mail, table.assign(label="Sorry."), truth="label", live=True, key="id")
    room.map(rows("A", "B"))
    assert len(room.server.requests) == 2


def test_keyless_rows_pay_once_for_each_place_among_equals(room):
    draft = room.folder.load().skill("draft")
    for table in (rows("A", "A", "B"), rows("B", "A", "A", amount=2, added=1)):
        draft.map(table, live=True)
    assert len(room.server.requests) == 3


def test_a_runs_own_output_wins_over_an_input_column(room):
    room.config(GATE, GATE.replace("}", ', draft: "{{ai_output.reply}}"}'))
    batch = room.map([ROW | {"ai_output.reply": "Earlier."}])
    assert batch.pending["draft"].tolist() == ["Sorry."]
    decide(batch, "approve")
    assert statuses(room.map([ROW | {"ai_output.reply": "Later."}])) == ["completed"]


def test_a_failed_row_goes_on_with_its_mended_helper_and_keeps_its_approval(room):
    room.add_code('def rate():\n    return 1 / 0\n@na.action(effect="read")\ndef look():\n    return {"rate": rate()}')
    room.config(SEND, "      - {name: look, type: deterministic, action: look}\n" + SEND)
    assert statuses(decide(room.map(), "approve")) == ["failed"]
    room.code("1 / 0", "1")
    assert (statuses(room.map()), len(room.sent)) == (["completed"], 1)


def test_a_renamed_pipeline_keeps_its_records_and_its_requests(room, monday):
    assert room.folder.cli("rename mail post").code == 0
    batch = room.folder.load().pipeline("post").map(rows("A", "B", "C"), live=True, key="id")
    assert batch.pending["request"].item() == monday.pending["request"].item()
    assert approve(room.folder.load().open(batch.pending["run_id"].item())).status == "completed"
    assert (len(room.sent), len(room.server.requests)) == (2, 3)


def test_the_runs_of_a_pipeline_include_those_under_its_former_name(room, monday):
    room.config("name: mail", "name: post\n    was: [mail]")
    assert set(room.folder.load().runs(name="post")["run_id"]) == set(monday.frame["run_id"])


def test_a_pipeline_that_was_renamed_by_hand_is_held_before_it_spends(room, monday):
    room.config("name: mail", "name: post")
    frame = room.folder.load().pipeline("post").map(rows("A"), live=True, key="id").frame
    assert (frame["status"][0], "`was: [mail]`" in frame["error"][0], len(room.server.requests)) == ("held", True, 3)


def test_a_pipeline_that_was_there_all_along_is_not_held_by_one_that_is_gone(room):
    other = (
        "  - {name: copy, steps: [{name: send, type: deterministic, action: send, vars: {ai_output: {reply: Hi}}}]}\n"
    )
    room.config("pipelines:\n", "pipelines:\n" + other)
    approve(room.run())
    room.config(SEND, "")
    assert (room.run(pipeline="copy").status, len(room.sent)) == ("completed", 2)


@pytest.mark.own_store
def test_a_second_checkout_writes_only_with_the_first_ones_store_or_its_own(room, tmp_path_factory):
    room.config(GATE, "")
    room.map()
    clone = Folder(tmp_path_factory.mktemp("clone") / "project")
    shutil.copytree(room.folder.path, clone.path, ignore=shutil.ignore_patterns(".notebook-agent", "sent.jsonl"))
    with pytest.raises(na.StoreError, match="store new"):
        clone.load().pipeline("mail").map([ROW], live=True, key="id")
    assert len(room.server.requests) == 1
    with pytest.raises(na.CheckFailed, match="records are in another store"):
        clone.load().forget(key=ROW["id"], yes=True)
    config = clone.read("config.yaml")
    with pytest.raises(na.StoreError, match="holds other files and no store"):
        clone.write("config.yaml", f"{config}store: .\n").load().runs()
    clone.write("config.yaml", f"{config}store: {room.folder.path / '.notebook-agent'}\n")
    assert "1 was finished earlier" in repr(clone.load().pipeline("mail").map([ROW], live=True, key="id"))
    clone.write("config.yaml", config)
    assert clone.cli("store new").code == 0
    clone.load().pipeline("mail").map([ROW], live=True, key="id")
    assert len(clone.read("sent.jsonl").splitlines()) == 1
    assert clone.read("notebook-agent-stores.txt").startswith(room.folder.read("notebook-agent-stores.txt"))


class TestItems:
    @pytest.fixture(autouse=True)
    def order(self, room):
        room.config(GATE, "")
        step = "{name: all, type: each, over: lines, pipeline: mail, key: id}"
        room.config("pipelines:\n", f"pipelines:\n  - {{name: order, steps: [{step}]}}\n")

    def orders(self, room, *names):
        table = [{"order": name, "lines": rows(1)} for name in names]
        return room.folder.load().pipeline("order").map(table, live=True, key="order")

    def test_two_parents_of_a_batch_with_one_item_key_are_told_so_each_time(self, room):
        for _ in range(2):
            frame = self.orders(room, "A", "B").frame
            assert sorted(frame["status"]) == ["completed", "failed"]
            assert '"@root.COLUMN", id' in frame["error"].dropna().item()
        room.config("key: id", 'key: ["@root.order", id]')
        assert (statuses(self.orders(room, "A", "B")), len(room.sent)) == (["completed"] * 2, 2)

    def test_an_erased_item_is_recognised_only_for_its_own_parent(self, room):
        self.orders(room, "A")
        room.folder.load().prune("0.001s", yes=True)
        room.config("key: id", 'key: ["@root.order", id]')
        for order in "BA":
            assert (statuses(self.orders(room, order)), len(room.sent)) == (["completed"], 2)

    def test_a_keyless_step_that_can_write_is_refused(self, room):
        room.config(", key: id", "")
        with pytest.raises(na.ProjectError, match="has no key"):
            room.run({"lines": rows(1)}, pipeline="order")

    def test_a_changed_item_is_held_and_the_others_go_on(self, room):
        room.run({"lines": rows(1)}, "Monday", "order")
        run = room.run({"lines": rows(1, 2, amount=2)}, "Tuesday", "order")
        assert (run.status, statuses(run.children), len(room.sent)) == ("failed", ["held", "completed"], 2)
        assert f"resume {run.id} --again" in run.error and room.folder.cli(f"resume {run.id}").code == 3
        assert (statuses(run.resume(again=True).children), len(room.sent)) == (["failed", "completed"], 2)

    def test_running_held_items_again_repeats_no_write_of_another_item(self, room):
        room.run({"lines": rows(1)}, "Monday", "order")
        room.folder.write("down", "")
        run = room.run({"lines": rows(1, 2, amount=2)}, "Tuesday", "order")
        assert (statuses(run.children), len(room.sent)) == (["held", "failed"], 2)
        assert (statuses(run.resume(again=True).children), len(room.sent)) == (["failed", "failed"], 2)

    def test_an_erased_item_counts_as_it_ended(self, room):
        room.run({"lines": rows(1)}, "Monday", "order")
        room.folder.load().prune("0.001s", yes=True)
        run = room.run({"lines": rows(1, 2)}, "Tuesday", "order")
        assert [item["status"] for item in run.result["all"]] == statuses(run.children) == ["completed"] * 2
        assert len(room.sent) == 2
