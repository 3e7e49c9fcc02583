from playwright.sync_api import expect
from support.model_server import says
from support.shop import crm_rows


def test_a_live_proposal_is_applied_once_and_the_chat_is_saved(lab, example, server, first_cell):
    server.script = [
        says("One <i>moment</i>.", ("t1", "refund", {"order_id": "A104", "amount": 12})),
        says("Please confirm."),
    ]
    with lab.open(example.path, [first_cell, "%pipeline chat orders --live"]) as nb:
        chat = nb.run(0, 1)
        chat.get_by_label("Message").fill("Refund A104")
        nb.button(1, "Send").dblclick()
        expect(chat).to_contain_text("One <i>moment</i>.")
        expect(chat).to_contain_text("credit Corner Cafe 12.00 on A104")
        assert crm_rows(example.path, "refunds") == []
        nb.button(1, "Confirm").dblclick()
        expect(chat).to_contain_text("Proposal applied")
        chat.get_by_label("Trace name").fill("from-the-widget")
        nb.button(1, "Save as golden trace").click()
        expect(chat).to_contain_text("Saved fixtures/golden/orders/from-the-widget.json.")
    assert crm_rows(example.path, "refunds") == [("A104", 12.0)]
    assert len(server.requests) == 2
    assert example.load().agent("orders").test("from-the-widget").ok


def test_offline_the_chat_offers_the_recorded_messages(lab, example, first_cell):
    with lab.open(example.path, [first_cell, "%pipeline chat orders"]) as nb:
        chat = nb.run(0, 1)
        nb.button(1, "The filter papers of A104 were torn. Please refund them.").click()
        chat.get_by_label("Note").fill("They were fine")
        nb.button(1, "Reject").click()
        expect(chat).to_contain_text("Proposal rejected")
        chat.get_by_label("Message").fill("Something else")
        nb.button(1, "Send").click()
        expect(chat).to_contain_text("no golden trace")


def test_the_review_card_pages_edits_and_decides_one_row_at_a_time(lab, example, first_cell):
    mapping = (
        "import pandas as pd\nbatch = na.load().pipeline('topics').map(pd.read_csv('messages.csv'))\nbatch.review()"
    )
    check = "batch.frame.loc[6:, ['status', 'ai_output.topic', 'model_output.topic']].values.tolist()"
    with lab.open(example.path, [first_cell, mapping, f"print({check})"]) as nb:
        card = nb.run(0, 1)
        expect(card).to_contain_text("1 of 3 waiting (index 6)")
        nb.button(1, "Next").click()
        expect(card).to_contain_text("We are moving next week.")
        nb.button(1, "Approve").dblclick(delay=120)
        expect(card).to_contain_text("2 of 2 waiting (index 8)")
        nb.button(1, "Skip").click()
        expect(card).to_contain_text("1 of 1 waiting (index 6)")
        nb.button(1, "Edit").click()
        card.get_by_label("topic").select_option("product")
        nb.button(1, "Approve edit").click()
        expect(card).to_contain_text("8 completed, 1 skipped")
        expect(nb.run(2)).to_contain_text(
            "[['completed', 'product', 'delivery'], ['completed', 'delivery', 'delivery'], "
            "['skipped', 'product', 'product']]"
        )
