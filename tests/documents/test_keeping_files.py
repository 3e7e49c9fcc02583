"""Files in the store, in approvals and writes, and in fixtures."""

import hashlib
import shutil

import pandas as pd
import pytest
from support.documents import pdf
from support.file_rules import sent

import notebook_agent as na

READ = {"name": "read", "type": "ai", "prompt": "Read {{doc}}"}
REVIEW = {"name": "review", "type": "approval"}
SEND = {"name": "send", "type": "deterministic", "action": "send"}
ACTIONS = """
import notebook_agent as na

@na.action(effect="pure")
def receipt(doc):
    return {"receipt": na.File(f"Paid: {doc.text}".encode(), name="receipt.txt")}

@na.action
def send(doc):
    with open("outbox.txt", "a") as outbox:
        outbox.write(f"{doc.name} {doc.text}\\n\\n")
"""


@pytest.fixture
def desk(folder, server, monkeypatch):
    monkeypatch.chdir(folder.path)

    def load(*steps):
        config = {"modules": ["actions"], "pipelines": [{"name": "work", "steps": steps}]}
        return folder.write("actions.py", ACTIONS).write("config.yaml", config).load().pipeline("work")

    return load


def test_another_process_has_the_file_that_was_approved_after_the_original_has_changed(desk, invoice, folder):
    run = desk(REVIEW, SEND).run({"doc": invoice()}, live=True)
    invoice("Total 95.50")
    assert "<File invoice.pdf, 1 page" in repr(run.pending) and "data:image/jpeg" in run.pending._repr_html_()
    ran = folder.python("-c", f"import notebook_agent as na; r = na.load().open({run.id!r}); r.pending; r.approve()")
    assert folder.outbox() == ["invoice.pdf Total 15.50"], ran.output


def test_a_write_does_not_start_if_its_stored_file_is_altered(desk, invoice, folder):
    run_id = desk(REVIEW, SEND).run({"doc": invoice()}, live=True).id
    next(folder.path.glob(".notebook-agent/files/*")).write_bytes(pdf("Total 95.50"))
    run = folder.load().open(run_id)
    assert "has been altered" in run.pending._repr_html_()
    assert "has been altered" in run.approve().error and folder.outbox() == []


def test_a_card_shows_the_file_that_the_draft_came_from_and_escapes_it(desk):
    doc = na.File(b"<script>1</script>", name='"><b>.txt')
    card = desk(READ, REVIEW).run({"doc": doc}, live=True)._html()
    assert "&lt;script&gt;1" in card and "<script>" not in card and '"><b>.txt' not in card


def test_once_keys_go_by_content_and_a_renamed_file_gets_a_run_of_its_own(desk, invoice, folder):
    pipeline = desk(SEND | {"once": "{{doc}}"})
    for doc in (invoice(), invoice(name="copy.pdf"), invoice("Total 95.50", "other.pdf")):
        assert pipeline.run({"doc": doc}, live=True).status == "completed"
    assert folder.outbox() == ["invoice.pdf Total 15.50", "other.pdf Total 95.50"]
    ids = [desk(REVIEW).run({"doc": invoice(*how)}, live=True, key="k").id for how in (["a"], ["a"], ["a", "b.pdf"])]
    assert ids[0] == ids[1] != ids[2]


def test_the_store_keeps_one_copy_also_of_a_file_in_a_frame(desk, invoice, folder, server):
    doc, pipeline = invoice(), desk(REVIEW, READ)
    pipeline.map(pd.DataFrame({"doc": [doc, invoice(name="copy.pdf")], "n": [1, 2]}), live=True)
    run_id, raw = pipeline.run({"doc": pd.DataFrame({"file": [doc]})}, live=True).id, doc.bytes
    assert [path.read_bytes() for path in folder.path.glob(".notebook-agent/files/*")] == [raw]
    folder.remove("in/*")
    run = folder.load().open(run_id)
    run.approve(request=run.pending.id).save()
    assert sent(server.requests[0])[-1] == raw and pipeline.test().ok


def test_a_saved_case_carries_its_files_through_every_command(desk, invoice, folder, server):
    pipeline = desk(READ, {"name": "receipt", "type": "deterministic", "action": "receipt"}, SEND)
    raw = (doc := invoice()).bytes
    copy = f"fixtures/_files/{hashlib.sha256(raw).hexdigest()}.pdf"
    assert copy in pipeline.run({"doc": doc}, live=True).save()
    table = pd.DataFrame({"doc": [doc, invoice("Total 2.00", "second.pdf")]})
    pipeline.map(table, live=True, key="doc").save("rows")
    assert set(pipeline.map(table).frame["status"]) == {"completed"}
    for name in ("in", ".notebook-agent"):
        shutil.rmtree(folder.path / name)
    ran = folder.cli("test --strict")
    assert ran.code == 0 and "_files" not in ran.output, ran.output

    folder.edit("actions.py", "Paid:", "Settled:")
    assert [folder.cli(line).code for line in ("test", "test --update", "test")] == [1, 0, 0]
    for line in ("rename work read study", "record work --live --overwrite", "validate", "mutate", "test --strict"):
        assert (ran := folder.cli(line)).code == 0, ran.output
    assert raw in [part for request in server.requests[3:] for part in sent(request)]

    pipeline = folder.load().pipeline("work")
    assert pipeline.test().ok
    folder.write(copy, pdf("Total 95.50"))
    with pytest.raises(na.CheckFailed, match=f"{copy} has been altered"):
        pipeline.test()
    folder.remove(copy)
    assert f"{copy} is missing" in (ran := folder.cli("test --update")).output and ran.code
    folder.write(copy, raw)
    assert pipeline.test().ok


def test_a_reference_cannot_lead_out_of_the_folder(desk, invoice, folder):
    desk(READ).run({"doc": invoice()}, live=True).save()
    given = folder.json("fixtures/work/_input.json")
    given["doc"]["$file"]["sha256"] = "../../in/invoice"
    ran = folder.write("fixtures/work/_input.json", given).cli("test")
    assert ran.code and "damaged" in ran.output


def test_a_case_with_a_file_cannot_be_redacted_unless_the_file_is_left_out(desk, invoice, folder):
    table = pd.DataFrame({"doc": [invoice()], "email": ["ana@example.com"]})
    with pytest.raises(na.UsageError, match='"invoice.pdf", which cannot be redacted'):
        desk(READ).map(table, live=True).save("rows", redact=["email"])
    desk(READ | {"prompt": "{{email}}"}).map(table, live=True).save("rows", redact=["email"], columns="used")
    assert not (folder.path / "fixtures/_files").exists()


def test_a_file_among_the_vars_is_pinned_by_content(work, invoice, server):
    work(READ | {"vars": {"doc": invoice()}}).run({}, live=True).save()
    assert work(READ | {"vars": {"doc": invoice(name="copy.pdf")}}).test().ok
    with pytest.raises(na.CheckFailed, match="vars: doc"):
        work(READ | {"vars": {"doc": invoice("Other")}}).test()


def test_the_users_own_use_of_the_key_stays_plain_data(desk, folder):
    run = desk(READ).run(data := {"doc": {"$file": "a.pdf"}}, live=True)
    run.save()
    assert folder.load().open(run.id).data["doc"] == data["doc"] and folder.cli("test").code == 0
