"""Each command that a run prints is typed as it stands, in each place where a person can be."""

import json
import re
import sys
from code import InteractiveInterpreter
from contextlib import chdir

import pytest
from IPython.core.interactiveshell import InteractiveShell
from support.model_server import fails
from support.post_room import ROW, approve
from traitlets.config import Config

import notebook_agent as na
from notebook_agent.api.internals import control_of
from notebook_agent.ui.jupyter import dispatch

STARTS = {
    "terminal": "notebook-agent ",
    "magics": "%pipeline ",
    "kernel": "na.load()",
    "python": "import notebook_agent as na; na.load()",
}
DOWN = fails(500, x_should_retry="false")


@pytest.fixture(params=STARTS)
def follow(request, room, monkeypatch):
    """Types the one command in a text that has these words, each in the form of the terminal or that of Python."""
    place, shell = request.param, None
    if place != "terminal":
        monkeypatch.setattr(sys, "ps1", ">>> ", raising=False)
    if place in ("magics", "kernel"):
        monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it.
        shell = InteractiveShell.instance(user_ns={"na": na}, config=Config(HistoryManager={"enabled": False}))
        shell.run_cell("%load_ext notebook_agent" if place == "magics" else "")

    def type_it(text, pattern):
        commands = re.findall(rf"{re.escape(STARTS[place])}[^`\n]*?(?=`| \(or |$)", text, re.MULTILINE)
        (command,) = [each for each in commands if re.search(pattern, each)]
        if shell:
            shell.run_cell(command).raise_error()
        elif place == "python":
            InteractiveInterpreter().runsource(command)
        else:
            assert room.folder.cli(command.removeprefix(STARTS[place])).code in (0, 3)

    with chdir(room.folder.path):
        yield type_it
    InteractiveShell.clear_instance()


def test_to_approve(room, follow):
    follow(repr(run := room.run()), "approve")
    assert (run.status, len(room.sent)) == ("completed", 1)


@pytest.mark.parametrize(("pattern", "sent"), [("--done|done=True", 1), ("again", 2)])
def test_after_a_write_that_raised(room, follow, pattern, sent):
    room.folder.write("down", "")
    run = approve(room.run())
    room.folder.remove("down")
    follow(repr(run), pattern)
    assert (run.status, len(room.sent)) == ("completed", sent)


def test_from_a_run_that_another_one_holds_up(room, follow):
    room.config("action: send}", "action: send, once: '{{id}}'}")
    room.folder.write("down", "")
    first, second = approve(room.run()), approve(room.run(key="other"))
    room.folder.remove("down")
    follow(second.error, "--retry|done=False")
    follow(repr(second), "resume")
    assert (first.status, second.status, len(room.sent)) == ("completed", "completed", 2)


@pytest.mark.parametrize("is_reworded", [False, True])
def test_after_a_model_error(room, follow, is_reworded):
    room.server.script = [DOWN]
    said = repr(run := room.run())
    if is_reworded:
        room.reword()
        assert "resume" not in repr(run).splitlines()[-1]
    follow(said, "step" if is_reworded else "resume")
    if is_reworded:
        follow(repr(run), "resume")
    assert run.status == "waiting"


@pytest.mark.parametrize("source", ["the run", "the refusal"])
def test_after_the_remaining_steps_have_changed(room, follow, source):
    run = room.folder.load().pipeline("mail").start(ROW, live=True, key="k")
    room.reword()
    with pytest.raises(na.ProjectError) as refusal:
        run.resume()
    follow(repr(run) if source == "the run" else str(refusal.value), "step|resume")
    assert list(run.trace["step"]) == ["draft"]


def test_no_resume_is_offered_for_a_spent_key(room):
    room.config("action: send}", "action: send, once: '{{id}}'}")
    approve(room.run())
    run = approve(room.run(ROW | {"amount": 1}, key="other"))
    assert (run.status, "resume" in repr(run), dispatch.widget_for(run)) == ("failed", False, None)


def card_of(run):
    return dispatch.widget_for(run).presenter


def test_a_resolve_counts_once_and_only_for_the_write_on_the_screen(room):
    room.folder.write("down", "")
    run = approve(room.run())
    card, other = card_of(run), card_of(room.folder.load().open(run.id))
    assert "12.5" in json.loads(card.screen())["write"]["arguments"]
    click = {"type": "resolve", "events": card.state()["events"], "done": False}
    card.receive(click)  # It raises again, so there is another write to resolve.
    for each in (card, other):
        each.receive(click)
        assert "has moved on" in each.error
    with pytest.raises(na.DecisionError, match="has moved on"), control_of(run).only_at(click["events"]):
        run.resolve(done=False)
    assert len(room.sent) == 2
    other.receive({"type": "resolve", "events": other.state()["events"], "done": True})
    assert (run.status, len(room.sent)) == ("completed", 2)
    assert "completed" in other.ending()["text/html"]


def test_only_an_approver_is_offered_resolve(room, monkeypatch):
    room.config("review, type: approval", "review, type: approval, approvers: [lead]")
    room.folder.write("down", "")
    monkeypatch.setenv("LOGNAME", "lead")
    card = card_of(run := approve(room.run()))
    monkeypatch.setenv("LOGNAME", "analyst")
    assert dispatch.widget_for(run) is None
    card.receive({"type": "resolve", "events": card.state()["events"], "done": False})
    assert ("does not offer" in card.error, len(room.sent)) == (True, 1)
