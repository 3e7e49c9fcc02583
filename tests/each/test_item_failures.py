"""A child fails, raises in a write, is in doubt, expires or is interrupted."""

import re
import time

import pytest
from support.model_server import fails, says
from support.morning import decide, statuses
from support.post_room import GATE

import notebook_agent as na
from notebook_agent.runtime.children import THREADS

NO_GOOD = says("not JSON")


def follow(inbox, text, command):
    """Run the first piece of advice in `text` that matches."""
    found = re.search(command.replace("ID", "[0-9a-f]{12}"), text)
    assert found, text
    return inbox.folder.cli(found[0])


def raising(inbox, ids, error="OSError('down')"):
    """The writes of these items have their effect and then raise, until the file is removed."""
    inbox.folder.write("broken", ids)
    inbox.code(
        'ai_output["reply"])',
        f'ai_output["reply"])\n    if (it := Path(__file__).with_name("broken")).exists() and id in it.read_text():\n'
        f"        raise {error}",
    )


def in_doubt(inbox, run, ids):
    for row in run.children.frame.query("id in @ids").itertuples():
        with pytest.raises(KeyboardInterrupt):
            inbox.folder.load().open(row.run_id).approve()
    inbox.folder.remove("broken")


def test_a_failed_child_fails_the_step_after_the_others_and_resume_tries_only_it(inbox):
    inbox.answers(B=NO_GOOD)
    run = inbox.morning("ABC")
    assert (run.status, statuses(run)) == ("waiting", ["waiting", "failed", "waiting"])
    assert "1 failed" in repr(run)
    decide(run, "approve", "skip")
    assert (run.status, len(inbox.server.requests), inbox.digests) == ("failed", 3, [])
    assert '1 of 3 items failed:\nitem "B": ' in run.error
    inbox.answers()
    assert follow(inbox, repr(run), "resume ID").code == 3
    decide(run, "approve")
    assert (inbox.mailed, len(inbox.server.requests)) == ("AB", 4)
    assert inbox.digests == [["completed", "completed", "skipped"]]


@pytest.mark.parametrize("through", ["its id", "the batch"])
def test_mending_the_last_failed_child_takes_a_failed_parent_on(inbox, through):
    inbox.answers(A=NO_GOOD)
    run = inbox.morning("A")
    inbox.answers()
    run.children.resume() if through == "the batch" else inbox.folder.cli(f"resume {run.children.frame['run_id'][0]}")
    assert (run.status, run.error) == ("waiting", None)
    assert inbox.folder.load().runs()["status"].tolist() == ["waiting"] * 2
    decide(run, "approve")
    assert (run.status, inbox.digests) == ("completed", [["completed"]])


@pytest.mark.parametrize(
    ("advice", "mailed"), [("resolve ID --done", "AB"), ("resume ID --again", "AAB")], ids=["done", "again"]
)
@pytest.mark.parametrize("whose", ["child", "parent"])
def test_a_write_that_raised_is_repeated_only_on_a_persons_word(inbox, advice, mailed, whose):
    raising(inbox, "A")
    decide(run := inbox.morning(), "approve", "approve")
    inbox.folder.remove("broken")
    assert (run.resume().status, inbox.morning().status, inbox.mailed) == ("failed", "failed", "AB")
    follow(inbox, repr(run), advice) if whose == "child" else inbox.folder.cli(advice.replace("ID", run.id))
    assert (run.status, inbox.mailed, inbox.digests) == ("completed", mailed, [["completed"] * 2])


def test_resume_again_takes_the_mended_write_of_a_child_and_asks_again(inbox):
    raising(inbox, "A")
    decide(run := inbox.morning(), "approve", "approve")
    inbox.code("raise OSError('down')", "pass")
    assert inbox.folder.cli(f"resume {run.id} --again").code == 3
    assert (statuses(run), inbox.mailed) == (["waiting", "completed"], "AB")
    decide(inbox.folder.load().open(run.id), "approve")
    assert (run.status, inbox.mailed) == ("completed", "AAB")


@pytest.mark.parametrize(("word", "mailed"), [("--done", "AB"), ("--retry", "AAB")])
def test_a_child_in_doubt_puts_its_parent_in_doubt(inbox, word, mailed):
    raising(inbox, "A", "KeyboardInterrupt")
    in_doubt(inbox, run := inbox.morning(), ["A"])
    assert (run.status, "1 in doubt" in repr(run)) == ("waiting", True)
    decide(run, "approve")
    assert (run.resume().status, run.resume(again=True).status, inbox.mailed) == ("in_doubt", "in_doubt", "AB")
    assert inbox.folder.load().runs()["status"].iloc[0] == "in_doubt"
    shown = inbox.folder.cli(f"resume {run.id}")
    assert (shown.code, follow(inbox, shown.output, f"resolve ID {word}").code) == (1, 0)
    assert (run.status, inbox.mailed, len(inbox.digests)) == ("completed", mailed, 1)


def test_the_parents_resolve_goes_to_the_one_child_in_doubt_and_never_guesses(inbox):
    raising(inbox, "AB", "KeyboardInterrupt")
    run = inbox.morning("ABC")
    with pytest.raises(na.DecisionError, match="nothing to resolve"):
        run.resolve(done=True)
    in_doubt(inbox, run, ["A", "B"])
    first, second, _ = run.children.frame["run_id"]
    with pytest.raises(na.DecisionError, match=f"{first}.*{second}"):
        run.resolve(done=True)
    inbox.folder.cli(f"resolve {first} --done")
    assert statuses(run.resolve(done=True)) == ["completed", "completed", "waiting"]


def test_an_item_whose_key_is_in_doubt_gets_no_new_run(inbox):
    raising(inbox, "A", "KeyboardInterrupt")
    in_doubt(inbox, inbox.morning("A"), ["A"])
    inbox.reword()
    run = inbox.morning("A", "tomorrow")
    assert (run.status, statuses(run)) == ("in_doubt", ["in_doubt"])
    follow(inbox, run.error, "resolve ID --done")
    assert (run.resume().status, inbox.mailed, len(inbox.server.requests)) == ("completed", "A", 1)


def test_children_that_expire_are_skipped_and_the_parent_can_go_on(inbox, monkeypatch):
    inbox.setting("timeouts: {operator_approval: 1h}")
    decide(run := inbox.morning(), "approve", "")
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert (run.status, inbox.folder.load().runs()["status"].iloc[0]) == ("ready", "ready")
    assert follow(inbox, repr(run), "resume ID").code == 0
    assert (inbox.mailed, inbox.digests) == ("A", [["completed", "skipped"]])


def test_a_bad_api_key_stops_the_other_children(inbox):
    inbox.server.otherwise = lambda request: fails(401, "invalid x-api-key", kind="authentication_error")
    run = inbox.morning([f"{n:02}" for n in range(30)])
    assert (run.status, "invalid x-api-key" in run.error.splitlines()[1]) == ("failed", True)
    assert len(inbox.server.requests) <= THREADS
    assert run.children.frame["error"].notna().all()
    inbox.answers()
    assert set(statuses(run.resume())) == {"waiting"}


def test_an_interrupt_stops_the_children_and_resume_goes_on_from_there(inbox):
    inbox.config(GATE, "      - {name: look, type: deterministic, action: look}\n")
    inbox.folder.write("broken", "")
    inbox.add_code(
        '@na.action(effect="read")\ndef look(id):\n'
        '    if id == "B" and Path(__file__).with_name("broken").exists():\n        raise KeyboardInterrupt'
    )
    ids = "ABCDEFGHIJKLMNOPQRST"
    with pytest.raises(KeyboardInterrupt):
        inbox.morning(ids)
    inbox.folder.remove("broken")
    run = inbox.folder.load().open("morning")
    assert (run.status, len(run.children.frame), len(inbox.mailed) < 19) == ("ready", 20, True)
    assert follow(inbox, repr(run), "resume ID").code == 0
    assert (inbox.mailed, len(inbox.server.requests), len(inbox.digests)) == (ids, 20, 1)


def test_after_an_interrupt_an_item_that_never_started_shows_no_run(inbox):
    inbox.config(GATE, "      - {name: look, type: deterministic, action: look}\n")
    inbox.add_code('@na.action(effect="read")\ndef look(id):\n    raise KeyboardInterrupt')
    project = inbox.folder.load()
    with pytest.raises(KeyboardInterrupt):
        project.pipeline("morning").run({"emails": inbox.emails("ABCDEFGHIJKLMNOPQRST")}, live=True)
    shown = project.open("morning").children.frame["run_id"].dropna()
    assert 0 < len(shown) <= THREADS
    assert set(shown) <= set(project.runs()["run_id"])


def test_a_map_gives_its_rows_when_the_parent_of_one_cannot_go_on(inbox, capsys):
    inbox.config(GATE, "      - {name: look, type: deterministic, action: look}\n")
    inbox.folder.write("broken", "")
    inbox.add_code('@na.action(effect="read")\ndef look():\n    assert not Path(__file__).with_name("broken").exists()')
    run = inbox.morning("A")
    inbox.folder.remove("broken")
    inbox.config("action: digest}", "action: digest, when: 'true'}")
    batch = inbox.folder.load().pipeline("mail").map(inbox.emails("A"), live=True, key="id")
    assert (list(batch.frame["status"]), inbox.mailed, inbox.digests) == (["completed"], "A", [])
    assert f"did not go on: run {run.id}" in capsys.readouterr().err


def test_a_decision_stands_when_the_parent_cannot_go_on(inbox):
    run = inbox.morning("A")
    inbox.code('note("digest"', 'note( "dig" "est".lower()')
    with pytest.raises(na.ProjectError, match=f"is recorded, but .*{run.id}") as caught:
        decide(inbox.folder.load().open(run.id), "approve")
    assert (inbox.mailed, inbox.digests, run.status) == ("A", [], "ready")
    assert f"step replies --run {run.id}" in repr(run)
    stepped = follow(inbox, str(caught.value), r"step \w+ --run ID")
    assert follow(inbox, stepped.output, "resume ID").code == 0
    assert (inbox.mailed, len(inbox.digests)) == ("A", 1)
