"""What release 2 has written, shown, skipped or erased still holds, for keyless rows too."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from support.model_server import says

import notebook_agent as na

FATES = {"sent": "completed", "skipped": "skipped", "waiting": "waiting", "erased": "completed", "refused": "skipped"}
GATE = "      - {name: review, type: approval}\n"


@pytest.fixture
def kept(folder, server):
    shutil.copytree(Path(__file__).with_name("release-2"), folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / "state.db").rename(folder.path / ".notebook-agent/state.db")
    server.otherwise = lambda _: says({"reply": "New words."})
    return folder


def tickets(kind, **more):
    ids = [f"{kind}-{fate}" for fate in FATES]
    return pd.DataFrame({"id": ids, "text": [f"Ticket {id}" for id in ids], "exported": "Tuesday"}).assign(**more)


@pytest.mark.parametrize("kind", ["keyed", "keyless"])
@pytest.mark.parametrize("key", ["id", "text", "number"])
def test_each_row_stays_as_it_was_under_any_key(kept, server, kind, key):
    for _ in range(2):
        batch = kept.load().pipeline("mail").map(tickets(kind, number=range(5)), live=True, key=key)
        assert batch.frame["status"].tolist() == list(FATES.values())
        assert batch.pending["request"].item() == kept.json("requests.json")[f"{kind}-waiting"]
    batch.decide(batch.pending.assign(decision="approve"))
    assert (kept.outbox(), server.requests) == ([f"send {kind}-waiting Sorry."], [])


@pytest.mark.parametrize("kind", ["keyed", "keyless"])
def test_changed_rows_are_held_or_asked_about_even_with_no_gate(kept, kind):
    kept.edit("config.yaml", GATE, "")
    changed = tickets(kind, text="Another text")
    statuses = kept.load().pipeline("mail").map(changed, live=True, key="id").frame["status"].tolist()
    assert statuses == ["held", "waiting", "waiting", "held", "waiting"]
    statuses = kept.load().pipeline("mail").map(changed, live=True, key="id", redo=True).frame["status"].tolist()
    assert (statuses, kept.outbox()) == (["failed", "waiting", "waiting", "failed", "waiting"], [])


def test_a_key_that_had_several_inputs_remembers_each(kept):
    def bill(months, key):
        rows = [{"customer": "C1", "month": month} for month in months]
        return kept.load().pipeline("bill").map(rows, live=True, key=key).frame["status"].tolist()

    assert [bill([month], "customer") for month in ("January", "February", "March")] == [
        ["completed"],
        ["completed"],
        ["held"],
    ]
    assert bill(["January", "February", "March"], ["customer", "month"]) == ["completed"] * 3
    assert kept.outbox() == ["charge C1 March"]


def test_items_are_recognised_by_their_parents_values(kept):
    kept.edit("config.yaml", "key: line", 'key: ["@root.order", line]')
    orders = [
        {"order": name, "lines": [{"line": 1, "sku": sku}]}
        for name, sku in zip("CAB", ["tea", "tea", "cups"], strict=True)
    ]
    for order, sent in zip(orders, [["pack 1 tea"]] * 3, strict=True):
        assert kept.load().pipeline("order").map([order], live=True, key="order").frame["status"][0] == "completed"
        assert kept.outbox() == sent


@pytest.mark.parametrize("who", ["ann", "bea"])
def test_a_once_key_holds_also_back_a_step_that_was_renamed_by_hand(kept, who):
    assert kept.load().pipeline("greet").run({"id": who}, live=True).trace["status"][0] == "deduplicated"
    kept.edit("config.yaml", "name: hello", "name: hi")
    assert ("was: [hello]" in kept.load().pipeline("greet").run({"id": who}, live=True).error, kept.outbox()) == (
        True,
        [],
    )


@pytest.mark.parametrize("renamed", ["name: post", "name: post\n    was: [mail]"], ids=["by hand", "with was"])
def test_a_renamed_pipeline_sends_nothing_again(kept, renamed):
    kept.edit("config.yaml", GATE, "")
    kept.edit("config.yaml", "name: mail", renamed)
    kept.load().pipeline("post").map(tickets("keyed"), live=True, key="id")
    assert kept.outbox() == []


def test_an_evaluation_is_found_again_and_can_be_erased(kept, server):
    rows = pd.DataFrame({"id": ["scored-1", "scored-2"], "exported": "Monday", "label": "Sorry."})
    project = kept.load()
    na.evaluate(project.pipeline("mail"), rows.assign(text="Ticket " + rows["id"]), truth="label", live=True, key="id")
    assert (server.requests, len(project.runs()), len(project.forget(key="scored-1").runs)) == ([], 13, 2)


def test_its_approvals_are_labels(kept):
    labels = kept.load().labels("mail")
    assert sorted(labels["id"]) == ["keyed-sent", "keyless-sent"] and set(labels["ai_output.reply"]) == {"Sorry."}
