"""`store move` carries a released store whole, and at no moment are two stores usable."""

import os
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.folder import Folder
from support.killing import PROCESSES
from support.movers import move_and_die
from support.post_room import approve

import notebook_agent as na
from notebook_agent.store import liveness, moving

RELEASED = Path(__file__).parent.parent / "released"
FATES = {"sent": "completed", "skipped": "skipped", "waiting": "waiting", "erased": "completed", "refused": "skipped"}
ROWS = [{"id": f"keyed-{fate}", "text": f"Ticket keyed-{fate}", "exported": "Tuesday"} for fate in FATES]
OLD = ".notebook-agent/state.db"


def released(path, name="release-2"):
    shutil.copytree(RELEASED / name, path)
    (path / ".notebook-agent").mkdir()
    for part in (*path.glob("state.db"), *path.glob("files")):
        part.rename(path / ".notebook-agent" / part.name)
    return Folder(path)


def name_store(folder, store):
    config = folder.read("config.yaml").partition("store:")[0]
    return folder.write("config.yaml", config + (f"store: {store}\n" if store else ""))


def clone(folder, name="clone"):
    ignored = shutil.ignore_patterns(".notebook-agent", "outbox.txt")
    return Folder(shutil.copytree(folder.path, folder.path.with_name(name), ignore=ignored))


def in_old(folder, statement):
    with closing(sqlite3.connect(folder.path / OLD, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


@pytest.fixture(params=["folder", "postgres"])
def store(request, tmp_path, monkeypatch):
    """What the config says under `store`, for one that is empty."""
    if request.param == "folder":
        return tmp_path / "team"
    monkeypatch.setenv("TEAM_STORE", request.getfixturevalue("postgres_url"))
    return "{url_env: TEAM_STORE}"


@pytest.fixture
def laptop(tmp_path, server):
    return released(tmp_path / "laptop")


def assert_is_whole(folder):
    for _ in range(2):
        batch = folder.load().pipeline("mail").map(ROWS, live=True, key="id")
        assert batch.frame["status"].tolist() == list(FATES.values())
    assert batch.pending["request"].item() == folder.json("requests.json")["keyed-waiting"]
    batch.decide(batch.pending.assign(decision="approve"))
    bills = [{"customer": "C1", "month": month} for month in ("January", "February", "March")]
    folder.load().pipeline("bill").map(bills, live=True, key=["customer", "month"])
    assert folder.outbox() == ["send keyed-waiting Sorry.", "charge C1 March"]


def test_release_2s_store_goes_on_in_another_checkout(laptop, store, server):
    runs = laptop.load().runs()
    for _ in range(2):
        moved = name_store(laptop, store).cli("store move")
        assert moved.code == 0 and "It holds 15 runs (11 completed, 2 skipped, 2 waiting)" in moved.output, moved.output
    other = clone(laptop)
    assert other.load().runs().equals(runs)
    assert_is_whole(other)
    assert (server.requests, (other.path / ".notebook-agent").exists()) == ([], False)
    assert laptop.cli("store").output == other.cli("store").output


def test_files_and_reviewers_come_along(tmp_path, store):
    laptop = released(tmp_path / "laptop", "format-3")
    laptop.cli("reviewers add cy")
    (kept,) = (path.read_bytes() for path in laptop.path.glob(".notebook-agent/files/*"))
    assert "1 file and" in name_store(laptop, store).cli("store move").output
    shutil.rmtree(laptop.path / ".notebook-agent")
    project = laptop.load()
    values = [value for run in project.runs()["run_id"] for value in project.open(run).data.values()]
    assert {value.bytes for value in values if isinstance(value, na.File)} == {kept}
    assert "cy" in laptop.cli("reviewers list").output


def test_nothing_writes_to_the_old_store_again(laptop, store):
    project = laptop.load()
    run = project.open(project.pipeline("mail").map(ROWS, live=True, key="id").frame["run_id"][2])
    other = name_store(clone(laptop), store)
    assert other.cli(f"store move --from {laptop.path / '.notebook-agent'}").code == 0
    with pytest.raises(na.StoreError, match="is retired"):
        approve(run)
    assert "is retired" in laptop.cli("runs").output
    assert in_old(laptop, "PRAGMA user_version")[0][0] > 3  # Release 2 looks at that before each write.
    elsewhere = name_store(laptop, laptop.path.with_name("elsewhere"))
    assert ("moved already" in elsewhere.cli("store move").output, laptop.outbox()) == (True, [])


def test_an_empty_store_that_is_named_by_mistake_cannot_write(laptop, store):
    name_store(laptop, store).cli("store move")
    with pytest.raises(na.StoreError, match="another store"):
        name_store(laptop, "../mistake").load().pipeline("greet").run({"id": "A"}, live=True)


def test_records_are_not_left_behind(laptop, store):
    project = laptop.load()
    runs = project.runs()
    name_store(laptop, store)
    with pytest.raises(na.StoreError, match="store move"):
        project.pipeline("greet").run({"id": "A"}, live=True)
    assert laptop.cli("store new").code != 0
    laptop.cli("store move")
    assert project.runs().equals(runs)


def test_a_target_with_records_and_a_run_under_way_are_refused(laptop, store):
    other = name_store(clone(laptop), store)
    laptop.load().runs()
    lease = f"holder = 'x', host = '{liveness.host()}', pid = {os.getppid()}, until = 1e12"
    in_old(laptop, f"UPDATE runs SET {lease} WHERE status = 'waiting'")
    assert "is under way" in name_store(laptop, store).cli("store move").output
    in_old(laptop, "UPDATE runs SET holder = NULL")
    other.cli("reviewers add ann")
    assert "has records of its own" in laptop.cli("store move").output
    assert "0 runs, 0 labels, 0 files and 1 reviewer" in other.cli("store").output
    assert "would be moved" in name_store(laptop, None).cli("store move").output
    assert_is_whole(laptop)


def test_a_copy_that_differs_is_not_kept(laptop, store, monkeypatch):
    for end in (moving._End, moving._PostgresEnd):

        def lose_one(self, table, columns, rows, insert=end.insert):
            insert(self, table, columns, rows[1:] if table == "events" else rows)

        monkeypatch.setattr(end, "insert", lose_one)
    assert "the table events differs" in name_store(laptop, store).cli("store move").output
    assert "0 runs" in clone(laptop).cli("store").output
    assert_is_whole(name_store(laptop, None))


@pytest.mark.parametrize(
    ("method", "call", "usable"),
    [("insert", 3, ["old"]), ("commit_as", 0, ["old"]), ("commit_as", 1, []), ("commit_as", 2, ["new"])],
)
def test_a_killed_move_is_run_again(laptop, store, method, call, usable):
    stores = {"old": name_store(clone(laptop, "old"), laptop.path / ".notebook-agent")}
    stores["new"] = clone(name_store(laptop, store), "new")
    process = PROCESSES.Process(target=move_and_die, args=(laptop.path, dict(os.environ), method, call))
    process.start()
    process.join(60)
    assert process.exitcode == -signal.SIGKILL
    assert [name for name, it in stores.items() if "waiting" in it.cli("store").output] == usable
    if usable == ["old"]:  # It goes on meanwhile, so the first copy is out of date.
        stores["old"].cli("reviewers add ann")
    assert laptop.cli("store move").code == 0
    assert ("ann" in laptop.cli("reviewers list").output) == (usable == ["old"])
    assert "is retired" in stores["old"].cli("store").output
    assert_is_whole(laptop)


def test_the_old_store_keeps_nobodys_data(tmp_path, store):
    laptop = released(tmp_path / "laptop")
    row = {"id": "Zelda", "scan": na.File(b"From Zelda", name="a.txt")}
    laptop.load().pipeline("greet").run(row, live=True)
    assert name_store(laptop, store).cli("store move").code == 0
    assert [path for path in laptop.holding("Zelda") + laptop.holding("Ticket keyed") if ".notebook" in path] == []


def test_only_another_move_empties_an_old_store_that_a_stopped_one_has_left(laptop, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(moving, "_empty", lambda _: None)
        name_store(laptop, store).cli("store move")
    assert laptop.cli("forget --key nobody --yes").code == 0 and OLD in laptop.holding("Ticket keyed-sent")
    assert laptop.cli("store move").code == 0 and laptop.holding("Ticket keyed-sent") == []


def test_a_second_analyst_is_told_how_to_keep_their_labels(tmp_path, store, server):
    mine = Folder(tmp_path / "mine").write("config.yaml", "pipelines: []\n")
    mine.write("skills/topic.yaml", "name: topic\nprompt: '{{text}}'").write("rows.csv", "id,text\n1,Late\n2,Lost\n")
    batch = mine.load().skill("topic").map([{"id": "1", "text": "Late"}], live=True, key="id")
    batch.label(batch.frame.assign(ai_output="delivery"))
    name_store(clone(mine), store).cli("reviewers add ann")
    for command in ("labels topic", "store move"):
        assert "notebook-agent labels NAME --out" in name_store(mine, store).cli(command).output
    assert name_store(mine, None).cli(f"labels topic --out {mine.path}/mine.csv").code == 0
    shutil.rmtree(mine.path / ".notebook-agent")
    name_store(mine, store).cli(f"map topic {mine.path}/rows.csv --live --key id --out {mine.path}/out.csv")
    assert (given := mine.cli(f"label topic {mine.path}/mine.csv --key id")).code == 0, given.output
    assert mine.load().labels("topic")["ai_output"].tolist() == ["delivery"]


def test_a_folder_that_cannot_be_made_is_named(laptop, tmp_path):
    ran = name_store(laptop, tmp_path / "unmounted/team").cli("store move")
    assert ran.code == 1 and "unmounted/team" in ran.output
