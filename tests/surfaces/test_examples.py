"""The example notebooks, live, in real kernels against the loopback model and mail servers."""

import base64
import hashlib
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile

import nbformat
import openpyxl
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from support.model_server import says
from support.shop import REPOSITORY


@contextmanager
def live_notebook(example, name, **parameters):
    """Gives a function that runs the code that it is given, or else all the cells. That returns what was printed."""
    notebook = nbformat.read(example.path / name, as_version=4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in {"live": True, **parameters}.items())
    # The last section is offline whatever `live` says, so the offline run of the notebook covers it.
    cells = list(takewhile(lambda cell: "## Test it" not in cell.source, notebook.cells))
    client = NotebookClient(notebook, resources={"metadata": {"path": example.path}})

    def run(code=None):
        ran = [client.execute_cell(cell, 0) for cell in ([nbformat.v4.new_code_cell(code)] if code else cells)]
        return "".join(output.get("text", "") for cell in ran for output in cell.get("outputs", ()))

    with client.setup_kernel():
        yield run


def read_as_saved(example):
    """Answers each document with the replies that were saved for it, so it has to arrive whole."""
    rows = map(json.loads, example.read("invoices/fixtures/invoices/march.jsonl").splitlines())
    saved = {row["input"]["doc"]["$file"]["sha256"]: row["fixtures"]["extract"] for row in rows}

    def answer(request):
        source = next(block["source"] for block in request["messages"][0]["content"] if "source" in block)
        tries = saved[hashlib.sha256(base64.b64decode(source["data"])).hexdigest()]
        return says((tries.pop(0) if isinstance(tries, list) else tries)["text"])

    return answer


def test_only_approved_invoices_reach_the_workbook_and_a_second_run_pays_nothing(example, server):
    server.otherwise, workbook = read_as_saved(example), example.path / "items.xlsx"
    with live_notebook(example, "invoices.ipynb", workbook=str(workbook)) as run:
        with pytest.raises(CellExecutionError) as stop:
            run()
        assert "Some invoices still wait" in stop.value.evalue
        assert "the lines add up to 134.40, not 143.40" in run("print(*batch.pending['warning'])")
        run("batch.decide(batch.pending.assign(decision=['skip', 'approve', 'skip', 'approve']))")
        run()
        run()

    assert "the lines add up to 175.00, not 160.00" in json.dumps(server.requests)
    rows = list(openpyxl.load_workbook(workbook)["Lines"].iter_rows(min_row=2))
    assert [(file.value, item.value, item.data_type, amount.value) for file, item, amount in rows] == [
        ("meadow-dairy.png", "Whole milk, 40 l", "s", 46),
        ("meadow-dairy.png", "Oat drink, 12 l", "s", 21.6),
        ("tin-and-lid.pdf", "Tins, 200 pieces", "s", 150),
        ("tin-and-lid.pdf", "=== Rush order ===", "s", 25),
        ("tin-and-lid.pdf", "Returned pallets", "s", -15),
    ]
    assert len(server.requests) == 7


def test_a_morning_sends_each_approved_reply_and_one_digest_however_often_it_runs(example, server, mailbox):
    with live_notebook(example, "morning-inbox.ipynb") as run:
        assert "Some replies wait" in run() and mailbox.mails == []
        run("run.children.decide(run.children.pending.assign(decision=['approve', 'approve', 'skip']))")
        assert "Answered 2 of 3." in run() and "Some replies wait" not in run()

    *replies, digest = mailbox.mails
    assert sorted((mail["To"], mail["Subject"]) for mail in replies) == [
        ("desk@hotel.example", "Re: Broken tin"),
        ("orders@cafe.example", "Re: Monday's delivery"),
    ]
    assert (digest["To"], digest.get_payload().splitlines()[0]) == ("owner@tea.example", "Answered 2 of 3.")
    assert len(server.requests) == 3


def test_labels_examples_improve_and_agree_replay_offline_from_what_a_live_run_saved(tmp_path):
    """The replies are recorded here, since the rows that `agree` asks for depend on scikit-learn and numpy."""
    copy, notebook = tmp_path / "copy", "better-and-cheaper.ipynb"
    subprocess.run([sys.executable, REPOSITORY / "scripts/example_better_and_cheaper.py", copy], check=True)
    shutil.rmtree(copy / ".notebook-agent")
    recorded = set(copy.rglob("*"))
    offline = os.environ | {"NOTEBOOK_AGENT_OFFLINE": "1"}
    for command in (
        ["papermill", notebook, tmp_path / "out.ipynb"],
        ["pytest", "--nbval", "-p", "no:cacheprovider", notebook],
    ):
        subprocess.run([sys.executable, "-m", *command], cwd=copy, env=offline, check=True)
    assert set(copy.rglob("*")) == recorded
