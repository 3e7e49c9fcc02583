"""Whatever a person approves, they can read first."""

from playwright.sync_api import expect
from support.documents import pdf
from support.folder import TICKET

LONG_NAME = "amount_before_tax_in_the_currency_of_the_customers_billing_address"
ACTIONS = """
    import notebook_agent as na

    @na.action(effect="write")
    def book(rows, totals, doc):
        pass
"""
CONFIG = """
    modules: [booking]
    pipelines:
      - name: ledger
        steps:
          - {name: review, type: approval, draft: "Book these?"}
          - {name: book, type: deterministic, action: book}
"""
LEDGER = f"""
import pandas as pd
rows = pd.DataFrame({{"invoice": [f"I-{{n}}" for n in range(250)], "{LONG_NAME}": range(250)}})
data = {{"rows": rows, "totals": {{"{LONG_NAME}": "31,125 euros"}}, "doc": na.File("bill.pdf")}}
na.load().pipeline("ledger").run(data, live=True)
"""


def test_every_page_every_row_and_a_long_name_can_be_read_at_400_px(lab, folder, first_cell):
    folder.write("booking.py", ACTIONS).write("config.yaml", CONFIG).write("bill.pdf", pdf("One", "Two"))
    with lab.open(folder.path, [first_cell, LEDGER]) as nb:
        card = nb.run(0, 1)
        card.locator(".nc").evaluate("card => card.style.width = '400px'")
        first_page = card.get_by_alt_text("bill.pdf, page 1 of 2").get_attribute("src")
        nb.button(1, "Next page").click()
        assert card.get_by_alt_text("bill.pdf, page 2 of 2").get_attribute("src") != first_page
        write = card.locator("section", has_text="Then book writes")
        for shown in (100, 200):
            expect(write).to_contain_text(f"{shown} of 250 rows")
            write.get_by_role("button", name="Show more rows").click()
        expect(write.get_by_role("row").last).to_have_text("I-249249")
        assert write.get_by_text("31,125 euros").bounding_box()["width"] > 150
        assert card.locator(".nc").evaluate("card => card.scrollWidth") == 400
        assert card.locator(".nc [style]").count() == 0  # A page under default-src 'self' would refuse them.


def test_a_key_that_is_spent_under_an_open_card_shows_before_the_decision(lab, tickets, first_cell):
    live = f"na.load().pipeline('tickets').run({TICKET!r}, live=True)"
    with lab.open(tickets.path, [first_cell, live, live, live]) as nb:
        nb.run(0, 1, 2)
        expect(nb.button(2, "Approve")).to_be_visible()
        expect(nb.output(2)).not_to_contain_text("already ran")
        nb.button(1, "Edit").click()
        nb.output(1).get_by_label("urgency").fill("5")
        nb.button(1, "Approve edit").click()
        expect(nb.output(1)).to_contain_text("send completed")
        nb.output(2).get_by_label("Note").focus()
        expect(nb.output(2)).to_contain_text('send_reply for once key "T-1" already ran')
        expect(nb.run(3)).to_contain_text('send_reply for once key "T-1" already ran')
