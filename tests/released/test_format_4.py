"""A store of format 4 opens whole, and each earlier store gives up all of a record when that is erased."""

import shutil
import sqlite3
from pathlib import Path

import pytest
from support.message_batches import Batch
from support.model_server import says
from support.post_room import approve

from notebook_agent.base.values import digest

HERE = Path(__file__).parent


def lay_out(folder, store):
    shutil.copytree((HERE / store).parent, folder.path, dirs_exist_ok=True)
    (folder.path / ".notebook-agent").mkdir()
    (folder.path / Path(store).name).rename(folder.path / ".notebook-agent/state.db")
    if (folder.path / "files").exists():
        (folder.path / "files").rename(folder.path / ".notebook-agent/files")
    return folder


def read(folder, query):
    with sqlite3.connect(folder.path / ".notebook-agent/state.db") as store:
        return store.execute(query).fetchall()


@pytest.fixture
def kept(folder, server):
    server.otherwise = lambda request: says(f"Dear {request['messages'][0]['content'].split()[-1]}.")
    return lay_out(folder, "format-4/state.db")


def mail(folder, name, key):
    row = {"id": name, "email": f"{name.lower()}@example.com"}
    return folder.load().pipeline("mail").run(row, live=True, key=key)


def test_finished_and_waiting_work_goes_on_with_no_new_call(kept, server):
    assert mail(kept, "Finch", "Finch").status == approve(mail(kept, "Wren", "Wren")).status == "completed"
    assert (kept.outbox(), server.requests) == (["wren@example.com"], [])


@pytest.mark.parametrize("name", ["Finch", "Egret"], ids=["erased now", "erased before"])
def test_an_erased_record_leaves_nothing_and_is_not_mailed_again(kept, name):
    kept.load().forget(containing=f"{name}@example.com", yes=True)
    assert kept.holding(f"Dear {name}") == kept.holding(digest(["mail", "send", f"{name.lower()}@example.com"])) == []
    for key in (name, "another"):
        assert approve(mail(kept, name, key)).status == "completed"
    assert kept.outbox() == []


def test_a_queued_call_is_collected_and_that_of_an_erased_run_is_not(kept, server):
    server.batches.made.append(Batch(**kept.json("batch.json")))
    server.batches.end()
    project = kept.load()
    run = project.open(project.runs(status="queued")["run_id"].item()).resume()
    assert (run.data["ai_output"], server.requests, kept.holding("Dear Lark")) == ("Dear Quail.", [], [])


def test_a_customers_items_go_with_their_replies(kept):
    assert len(kept.load().forget(containing="stork@example.com", yes=True).runs) == 3
    assert kept.holding("asthma") == [] and len(read(kept, "SELECT * FROM replies")) == 3


def test_a_reply_of_release_1_goes_with_its_own_run(folder):
    project = lay_out(folder, "format-1/state.db").load()
    assert len(project.forget(key="a", yes=True).runs) == 1
    assert read(folder, "SELECT runs.key FROM replies LEFT JOIN runs ON id = run") == [("row b",)]


@pytest.mark.parametrize("store", sorted(str(path.relative_to(HERE)) for path in HERE.glob("*/*.db")))
def test_each_reply_finds_its_run_and_nothing_outlives_it(folder, store):
    project = lay_out(folder, store).load()
    before = len(project.runs())
    assert read(folder, "SELECT key FROM replies WHERE run IS NULL") == []
    assert len(project.prune("0.001s", yes=True).runs) + len(project.runs()) >= before > 0
    for table in ("replies", "deferred_calls", "(SELECT * FROM claims WHERE NOT is_salted OR result IS NOT NULL)"):
        assert read(folder, f"SELECT * FROM {table} WHERE run NOT IN (SELECT id FROM runs)") == []
