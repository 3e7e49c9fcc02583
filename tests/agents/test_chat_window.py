"""What the chat window shows, and what it refuses, whatever a page sends it."""

import json

import pytest
from support.model_server import fails, says
from support.shop import crm_rows

from notebook_agent.ui.cards import markdown
from notebook_agent.ui.jupyter.chat_presenters import presenter_for


class Window:
    def __init__(self, subject):
        self.presenter = presenter_for(subject)

    @property
    def screen(self):
        return json.loads(self.presenter.screen())

    @property
    def proposal(self):
        return [*self.screen["proposals"].values()][-1]

    def post(self, kind, **fields):
        seen = {"chat": self.screen["chat"], "turns": len(self.screen["turns"])}
        self.presenter.receive({"type": kind} | seen | fields)
        return self.screen["error"]

    def decide(self, action="approve", **fields):
        shown = self.proposal["request"]
        return self.post("decide", **{"request": shown["id"], "action": action, "warnings": shown["warnings"]} | fields)


def proposes(amount=12):
    return [says("", ("t1", "refund", {"order_id": "A104", "amount": amount})), says("Please confirm.")]


@pytest.fixture
def agent(example, server):
    return example.load().agent("orders")


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("**a** <img src=x>", "<p><strong>a</strong> &lt;img src=x&gt;</p>\n"),
        ("[a](javascript:go) [b](/api/shutdown)", "<p>[a](javascript:go) [b](/api/shutdown)</p>\n"),
        ("```mermaid\nx\n```", "<pre><code>x\n</code></pre>\n"),
    ],
)
def test_markdown_lets_nothing_active_through(text, html):
    assert markdown.as_html(text) == html


def test_an_image_is_a_link_and_a_table_has_no_inline_style():
    html = markdown.as_html("![a](https://example.invalid/a.png)\n\n| n |\n|--:|\n| 1 |")
    assert "<img" not in html
    assert "style" not in html
    assert '<a href="https://example.invalid/a.png"' in html
    assert '<td data-align="right">' in html


def test_a_message_from_a_stale_screen_is_not_sent(agent, server):
    window, server.script = Window(agent.chat(live=True)), [says("Hello.")]
    assert window.post("send", text="Hi", token="first") == ""
    assert "has moved on" in window.post("send", text="Hi", turns=0, token="second")
    assert (len(server.requests), window.screen["heard"]) == (1, "first")


def test_a_message_expires_only_the_proposals_that_the_person_was_asked_about(agent, server):
    window, server.script = Window(agent.chat(live=True)), [*proposes(), says("Fine.")]
    window.post("send", text="Refund it")
    assert "would expire it" in window.post("send", text="Wait")
    assert window.proposal["status"] == "pending"
    assert window.post("send", text="Wait", expiring=[window.proposal["request"]["id"]]) == ""
    assert window.proposal["status"] == "expired"


def test_a_turn_that_made_a_write_cannot_be_retried(example, server):
    example.edit("orders.py", "confirm=True, ", "")
    window, server.script = Window(example.load().agent("orders").chat(live=True)), [proposes()[0], fails(400)]
    window.post("send", text="Refund it")
    assert window.screen["turns"][0]["error"]
    assert not window.screen["can_retry"]
    assert "cannot be sent again" in window.post("retry")
    assert (len(server.requests), crm_rows(example.path, "refunds")) == (2, [("A104", 12.0)])


def test_a_key_that_was_spent_after_the_screen_was_drawn_is_told_before_the_decision(agent, server):
    window, server.script = Window(agent.chat(live=True)), proposes() * 2
    window.post("send", text="Refund it")
    agent.chat(live=True).send("Refund it").proposals[0].confirm()
    assert "a new warning" in window.decide()
    assert "already ran" in window.proposal["request"]["warnings"][0]
    assert window.decide(text="Asked twice") == ""
    assert window.proposal["request"]["warnings"] == []
    assert window.proposal["outcome"].endswith("so it did not run again.\nNote: Asked twice")


def test_a_second_decision_says_what_became_of_the_first(example, agent, server):
    window, server.script = Window(agent.chat(live=True)), proposes()
    window.post("send", text="Refund it")
    window.decide()
    assert window.decide() == window.decide("skip") == "this proposal is already applied, so nothing was done."
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]


def test_a_write_that_is_cut_off_names_the_way_on(example, server):
    example.edit("orders.py", "    with crm() as", "    raise KeyboardInterrupt\n    with crm() as")
    chat, server.script = example.load().agent("orders").chat(live=True), proposes()
    window = Window(chat)
    window.post("send", text="Refund it")
    window.decide()
    assert f"resolve {chat.id} --done" in window.screen["doubt"]
    chat.resolve(done=True)
    assert (window.screen["doubt"], window.proposal["status"]) == ("", "applied")


def test_a_new_chat_keeps_the_variant_and_leaves_the_earlier_one_as_it_was(agent, server):
    earlier, server.script = agent.using(system="Be brief.").chat(live=True), [*proposes(), says("Hello.")]
    window = Window(earlier)
    window.post("send", text="Refund it")
    window.post("new")
    assert "begun a new chat" in window.post("send", text="Hi", chat=earlier.id)
    assert window.post("send", text="Hi") == ""
    assert len(server.requests[-1]["messages"]) == 1
    assert "Be brief." in str(server.requests[-1]["system"])
    assert window.screen["earlier"] == f"notebook-agent use {earlier.id}"
    assert earlier.id not in window.presenter.way_back()
    assert earlier.turns[0].proposals[0].status == "pending"


def test_saving_refuses_to_overwrite_and_tells_of_a_trace_whose_test_fails(agent, server):
    window, server.script = Window(agent.chat(live=True)), [says("I have refunded it.")]
    window.post("send", text="Refund it")
    assert "lookup.json" in window.post("save", name="lookup")
    assert window.screen["saved"] is None
    assert window.post("save", name="lookup", overwrite=True) == ""
    tone, words = window.screen["saved"]
    assert tone == "warn"
    assert "never_say" in words


def test_a_turn_has_a_card_only_while_a_proposal_waits(agent):
    turn = agent.chat().send("The filter papers of A104 were torn. Please refund them.")
    card = Window(turn)
    assert card.presenter.ending() is None
    card.decide()
    assert "Offline, the tool does not run." in card.presenter.ending()["text/html"]
    assert presenter_for(turn) is presenter_for(turn.proposals[0]) is None
