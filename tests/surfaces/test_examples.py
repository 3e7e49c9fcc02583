"""The invoices and morning-inbox notebooks, live, in real kernels against the loopback model and mail servers."""

import base64
import hashlib
import json
from itertools import takewhile

import nbformat
import openpyxl
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from support.model_server import says


def run_decide_and_run_again(example, name, decide, **parameters):
    """Run All, which must stop at the gate; then the cell `decide`; then Run All twice. Returns what stopped it."""
    notebook = nbformat.read(example.path / name, as_version=4)
    cell = next(cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source += "".join(f"\n{key} = {value!r}" for key, value in {"live": True, **parameters}.items())
    # The last section is offline whatever `live` says, so the offline run of the notebook covers it.
    cells = list(takewhile(lambda cell: "## Test it" not in cell.source, notebook.cells))
    client = NotebookClient(notebook, resources={"metadata": {"path": example.path}})
    with client.setup_kernel():
        with pytest.raises(CellExecutionError) as stop:
            for cell in cells:
                client.execute_cell(cell, 0)
        for cell in [nbformat.v4.new_code_cell(decide), *cells, *cells]:
            client.execute_cell(cell, 0)
    return f"{stop.value.ename}: {stop.value.evalue}"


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
    decide = "batch.decide(batch.pending.assign(decision=['skip', 'approve', 'approve']))"
    stopped = run_decide_and_run_again(example, "invoices.ipynb", decide, workbook=str(workbook))

    assert "Some invoices still wait" in stopped
    assert "the lines add up to 175.00, not 160.00" in json.dumps(server.requests)
    rows = list(openpyxl.load_workbook(workbook)["Items"].iter_rows(min_row=2))
    assert [(number.value, item.value, item.data_type, amount.value) for _, number, _, item, amount in rows] == [
        ("553", "Whole milk, 40 l", "s", 46),
        ("553", "Oat drink, 12 l", "s", 21.6),
        ("0087", "Tins, 200 pieces", "s", 150),
        ("0087", "=== Rush order ===", "s", 25),
        ("0087", "Returned pallets", "s", -15),
    ]
    assert len(server.requests) == 4


def test_a_morning_sends_each_approved_reply_and_one_digest_however_often_it_runs(example, server, mailbox):
    decide = "run.children.decide(run.children.pending.assign(decision=['approve', 'approve', 'skip']))"
    assert "ApprovalPending" in run_decide_and_run_again(example, "morning-inbox.ipynb", decide)

    *replies, digest = mailbox.mails
    assert sorted((mail["To"], mail["Subject"]) for mail in replies) == [
        ("desk@hotel.example", "Re: Broken tin"),
        ("orders@cafe.example", "Re: Monday's delivery"),
    ]
    assert (digest["To"], digest.get_payload().splitlines()[0]) == ("owner@tea.example", "Answered 2 of 3.")
    assert len(server.requests) == 3
