"""Each state names its next step. These tests follow it."""

import re
import threading

import pytest
from jupyter_client.manager import start_new_kernel
from support.answers import fails, says
from support.folder import TICKET

INTERRUPTS_ONCE = """
@na.action(effect="read")
def look(id):
    if id == "C" and not (flag := Path(__file__).with_name("flag")).exists():
        flag.touch()
        raise KeyboardInterrupt
"""


def test_in_a_notebook(tickets, server):
    waiting = tickets.load().pipeline("tickets").run(TICKET, live=True)
    manager, client = start_new_kernel(cwd=str(tickets.path))

    def cell(code):
        shown = []

        def keep(message):
            content = message["content"]
            shown.append(content.get("data", {}).get("text/plain") or "\n".join(content.get("traceback", [])))

        client.execute_interactive(code, output_hook=keep, allow_stdin=False, stop_on_error=False, timeout=120)
        return "".join(shown)

    try:
        cell("%load_ext notebook_agent")
        assert f"run {waiting.id}): waiting" in cell(re.search("%pipeline use .*", cell("%pipeline approve"))[0])

        ready = cell("%pipeline start tickets --live --data fixtures/tickets/_input.json")
        step, asked, released = re.search("%pipeline step .*", ready)[0], threading.Event(), threading.Event()
        usual = server.otherwise
        server.otherwise = lambda request: (asked.set(), released.wait(60), usual(request))[-1]
        sent = [client.execute(code, allow_stdin=False) for code in (step, "print('the next cell')")]
        assert asked.wait(60)
        manager.interrupt_kernel()
        stopped, following = (client._recv_reply(each, timeout=60)["content"] for each in sent)
        released.set()
        assert (stopped["ename"], following["status"]) == ("KeyboardInterrupt", "aborted")
        (line,) = stopped["traceback"]
        assert "): waiting" in cell(re.search(r"%pipeline resume \w+$", line)[0])

        cell("%pipeline run tickets")
        first_line, *back, save = re.findall("`(%.*?)`", cell("%pipeline adjust shorter"))
        cell(first_line + '\n{"urgency": 5, "reply": "Short."}')
        assert "reply: Short." in [cell(code) for code in (*back, "%pipeline adjust shorter")][-1]
        said = [cell(code) for code in ("%pipeline approve", save, "%pipeline test tickets")]
        assert "passed" in said[-1], "\n".join(said)

        cell("%%skill thank\nprompt: Say thanks")
        failed = cell("%pipeline run thank")
        cell(re.search("`(%%.*?)`", failed)[1] + "\nThanks.")
        assert "thank: completed" in cell(re.search("%pipeline resume$", failed)[0])
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_stepped_run_in_a_script(tickets):
    run = tickets.load().pipeline("tickets").start()
    assert '.step("triage")' in repr(run)
    assert '.step("review")' in repr(run.step("triage"))


def test_an_interrupted_write_says_how_to_resolve_it(room):
    room.code('note(id, amount, ai_output["reply"])', "raise KeyboardInterrupt")
    room.folder.list_store()
    ran = room.folder.cli(f"approve {room.run().id}")
    assert (ran.code, ran.output.count("\n")) == (130, 1)
    assert ": completed" in room.folder.cli(re.search(r"resolve \w+ --done", ran.output)[0]).output


def test_an_interrupted_fresh_map_pays_once_for_each_row(room, capsys):
    rows = [{"id": name, "amount": 1} for name in "ABCD"]
    room.map(rows)
    room.add_code(INTERRUPTS_ONCE)
    room.config("      - {name: draft", "      - {name: look, type: deterministic, action: look}\n      - {name: draft")
    batch = room.map(rows, fresh=True, concurrency=1)
    assert "Call .resume() on this batch" in capsys.readouterr().err
    assert "Call .resume() on this batch" in repr(batch)
    assert (set(batch.resume().frame["status"]), len(room.server.requests)) == ({"waiting"}, 8)


def test_a_rate_limit_is_told_of_once_and_before_the_wait_ends(room, capsys):
    told = []
    room.server.script = [fails(429, kind="rate_limit_error", **{"retry-after": "0.1"})] * 2
    room.server.otherwise = lambda request: told.append(capsys.readouterr().err) or says({"reply": "Hi."})
    assert room.run().status == "waiting"
    assert told[0].count("rate limit (429). Waiting 0.1s") == 1


def test_runs_leads_with_what_tells_inputs_apart(room):
    for end in ("my bill is wrong", "my parcel is late"):
        room.run({"id": "A", "amount": 1, "text": f"Dear support team, I am writing because {end}"}, key=None)
    room.chat().send("Where is it?")
    runs = room.folder.load().runs()
    assert list(runs.columns[-2:]) == ["cost", "input"]
    assert runs["input"].tolist() == [
        "text=…bill is wrong, id=A, amount=1",
        "text=…parcel is late, id=A, amount=1",
        "message=Where is it?",
    ]
    assert "parcel is late" in room.folder.cli("runs").output


@pytest.mark.parametrize("most", [0, 1])
def test_adjust_is_offered_only_where_the_gate_allows_it(room, most):
    room.config("review, type: approval", f"review, type: approval, max_adjust: {most}")
    assert ("adjust" in room.folder.cli("show mail").output, "adjust" in repr(room.run())) == (bool(most),) * 2
