"""A decision that could not be carried out is not taken, and a gate that asks again says why."""

import pytest
from support.model_server import fails
from support.post_room import GATE, ROW, approve

import notebook_agent as na
from notebook_agent.api.internals import control_of, session_of
from notebook_agent.ui.cards.proposal_card import ProposalCard
from notebook_agent.ui.cards.run_card import RunCard
from notebook_agent.ui.jupyter.queue_presenters import presenter_for

SENT = [("A", 12.5, "Sorry.")]
DEPLOYS = {
    "action": ("actions.py", "note(id,", "note(id * 2,", "its code changed"),
    "helper": ("actions.py", "default=str", "default=repr", "a helper"),
    "syntax": ("actions.py", "def send(", "def send((", "SyntaxError"),
    "config": ("config.yaml", "pipelines:", "pipelines: [[", "config.yaml"),
    "gone": ("config.yaml", "name: mail", "name: other", "not found"),
    "store": ("notebook-agent-stores.txt", "#", "0123", "another store"),
}


def as_reviewer(run, who="ann"):
    control_of(run).session.reviewer = who
    return RunCard(control_of(run), "inbox")


def test_no_surface_takes_an_approval_during_a_bad_deploy_and_the_request_works_after_it(room, serve):
    room.folder.write("notebook-agent-stores.txt", "#")
    batch, inbox = room.map(), serve(room.folder)
    table, queue = batch.pending.assign(decision="approve"), presenter_for(batch.review())
    (line,) = queue.state()["lines"]
    run, request = room.folder.load().open(line.id), line.request
    card, entry = RunCard(control_of(run)), {"request": request, "action": "approve", "text": "", "fields": None}
    inbox.add("ann")
    for file, good, bad, why in DEPLOYS.values():
        room.folder.edit(file, good, bad)
        answer = inbox.decide(request)
        assert answer.status_code == 503 and why in answer.text and "`" not in answer.text
        card.receive({"type": "decide", "request": request, "action": "approve"})
        queue.receive({"type": "stage", "rows": {line.id: entry}})
        queue.receive({"type": "send", "rows": {line.id: entry}})
        assert why in card.error and why in queue.state()["lines"][0].problem
        assert why in room.folder.cli(f"approve {request}").output
        with pytest.raises(na.Error, match=why):
            batch.decide(table)
        room.folder.edit(file, bad, good)
    assert room.folder.load().approvals().empty
    answer = inbox.decide(request)
    assert (answer.status_code, room.sent) == (200, SENT), answer.text


def test_a_missing_key_refuses_what_needs_the_model_and_nothing_else(room, monkeypatch):
    request = room.run().pending.id
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "still waits" in room.folder.cli(f"adjust {request} Shorter").output
    assert (room.folder.cli(f"approve {request}").code, room.sent) == (0, SENT)


def test_a_skip_needs_no_code(room):
    batch, run = room.map(), room.run(key="other")
    table = batch.pending.assign(decision="skip")
    room.code("def send(", "def send((")
    assert room.folder.cli(f"skip {run.id}").code == 0
    batch.decide(table)
    assert room.folder.load().runs()["status"].tolist() == ["skipped", "skipped"]


def test_reopen_asks_under_changed_code_and_keeps_the_rewritten_draft(room):
    run = room.run()
    room.drafts("Shorter.")
    old, calls = run.adjust("Shorter.").pending.id, len(room.server.requests)
    room.code("note(id,", "note(id * 2,")
    with pytest.raises(na.ProjectError, match=f"`notebook-agent reopen {run.id}`"):
        approve(run)
    room.folder.cli(f"reopen {run.id}")
    assert run.pending.id != old and "pipeline has changed" in repr(run.pending)
    assert (approve(run).status, room.sent) == ("completed", [("AA", 12.5, "Shorter.")])
    assert len(room.server.requests) == calls


def test_a_request_whose_gate_was_renamed_needs_a_new_run(room):
    run = room.run()
    room.config("name: review", "name: sign")
    with pytest.raises(na.ProjectError, match="a new run or map"):
        approve(run)
    with pytest.raises(na.DecisionError, match="nothing was reopened"):
        run.reopen()
    assert (approve(room.run()).status, room.sent) == ("completed", SENT)


def test_a_failed_rewrite_leaves_the_same_request_on_every_surface(room, capsys):
    batch = room.map()
    queue = presenter_for(batch.review())
    (line,) = queue.state()["lines"]
    room.server.otherwise = lambda _: fails(400, "Away.")
    run = room.folder.load().open(line.id)
    with pytest.raises(na.DecisionError, match="could not be rewritten.*Away"):
        run.adjust("Shorter.")
    batch.decide(batch.pending.assign(decision="adjust", note="Shorter."))
    assert "1 draft could not be rewritten" in capsys.readouterr().err
    entry = {"request": line.request, "action": "adjust", "text": "Shorter.", "fields": None}
    queue.receive({"type": "stage", "rows": {line.id: entry}})
    queue.receive({"type": "send", "rows": {line.id: entry}})
    assert queue.state()["sent"] == "Sent 0 of 1 decision."
    assert "failed" in batch.pending["warning"].iloc[0] and run.trace["status"].iloc[-1] == "waiting"
    assert (run.approve(request=line.request).status, room.sent) == ("completed", SENT)
    assert room.folder.load().approvals()["decision"].tolist() == ["approve"]
    run.save("after")
    assert room.folder.cli("test mail").code == 0


def test_a_card_says_that_a_notebooks_run_may_wait_for_it_and_the_notebook_itself_is_refused(room):
    project, steps = room.folder.load(), [{"name": "ask", "type": "approval"}]
    steps += [{"name": "send", "type": "deterministic", "action": "send"}]
    project.define(pipelines=[{"name": "cell", "steps": steps}])
    run = project.pipeline("cell").run(ROW | {"ai_output": {"reply": "Sorry."}}, live=True)
    room.code("note(id,", "note(id * 2,")
    with pytest.raises(na.ProjectError, match="still waits"):
        approve(run)
    room.code("note(id * 2,", "note(id,")
    card = as_reviewer(room.folder.load().open(run.id))
    assert "comes from a notebook" in card.state()["request"].panel
    card.receive({"type": "decide", "request": run.pending.id, "action": "approve"})
    assert "in the notebook that defines it" in card.error and room.sent == []
    assert (run.resume().status, room.sent) == ("completed", SENT)


@pytest.mark.parametrize("change", [("actions.py", "def send(", "def send(("), ("config.yaml", "tag, refund", "tag")])
def test_a_proposal_that_cannot_be_applied_stays(room, change):
    room.calls(("refund", {"order": "A1"}))
    (proposal,) = (chat := room.chat()).send("Refund").proposals
    session_of(chat).reviewer = "ann"
    room.folder.edit(*change)
    card, message = ProposalCard(session_of(chat), proposal.id, "inbox"), {"request": proposal.id, "action": "approve"}
    card.receive(message)
    assert "still waits" in card.error and card.state()["request"].actions == ("skip",)
    room.folder.edit(change[0], change[2], change[1])
    card.receive(message)
    assert room.sent == [("refund", "A1")]


def test_a_reviewer_who_is_no_approver_cannot_reopen(room):
    room.config("review, type: approval", "review, type: approval, approvers: [ann]")
    room.config("modules:", "timeouts: {operator_approval: 1ms}\nmodules:")
    run = room.run()
    while run.status == "waiting":
        pass
    session_of(run).reviewer = "cy"
    with pytest.raises(na.DecisionError, match="cy is not an approver"):
        run.reopen()


@pytest.fixture
def mailed(room, mailbox, monkeypatch):
    """The notices that a real SMTP server on loopback has received."""
    port = mailbox.environment()["SHOP_SMTP_PORT"]
    monkeypatch.setenv("NOTIFY_URLS", f"mailto://127.0.0.1:{port}?from=inbox@shop.example&to=ann@shop.example")
    room.config("modules:", "notices: {urls_env: NOTIFY_URLS, link: 'https://inbox.example'}\nmodules:")
    return mailbox.mails


def text_of(mail):
    return "".join(part.get_payload(decode=True).decode() for part in mail.walk() if not part.is_multipart())


def test_a_gate_that_asks_again_says_what_changed_and_mails_a_notice(room, mailed):
    room.config(GATE, GATE + "      - {name: finance, type: approval}\n")
    run = approve(approve(room.run()), edit={"reply": "450"})
    assert 'changed reply from "Sorry." to "450" at "finance"' in repr(run.pending)
    assert [write["action"] for write in run.pending.writes] == ["send"]
    run.resume()
    assert [(mail["To"], mail["Subject"]) for mail in mailed] == [
        ("ann@shop.example", "1 request waits for a decision")
    ] * 3
    assert "at review" in text_of(mailed[2]) and "450" not in text_of(mailed[2])


def test_an_edit_that_undoes_an_approval_towards_a_quorum_is_shown_and_announced(room, mailed):
    room.config("review, type: approval", "review, type: approval, approvers: [ann, bob], quorum: 2")
    run = room.run()
    for who, edit in (("ann", None), ("bob", {"reply": "450"})):
        session_of(run).reviewer = who
        approve(run, edit=edit)
    assert "What bob changed" in repr(run.pending) and len(mailed) == 2


def test_what_the_code_prints_goes_to_the_inboxs_log_and_not_to_the_reviewer(room, serve):
    request, inbox = room.run().pending.id, serve(room.folder)
    screen = inbox.call("POST", "/inbox/screens", json={"request": request}).json()["screen"]
    message = {"id": 1, "message": {"type": "decide", "request": request, "action": "approve"}}
    assert "first write" not in inbox.call("POST", f"/inbox/screens/{screen}", json=message).text
    assert room.sent == SENT and "first write" in inbox.stop()
