"""The example project answers three daily exports that overlap."""

import re
import sqlite3
from collections import Counter
from contextlib import closing

import pandas as pd
from support.model_server import says
from support.shop import crm_rows

DAYS = {"Monday": range(6), "Tuesday": range(3, 9), "Wednesday": range(1, 12)}
REFUSED = 4


def test_each_customer_is_asked_about_paid_for_and_mailed_once(example, server, mailbox):
    with closing(sqlite3.connect(example.path / "crm.db")) as crm, crm:
        crm.execute("CREATE TABLE customers (email PRIMARY KEY, name, plan, takes_email)")
        customers = [(f"c{n}@example.com", f"Customer {n}") for n in range(12)]
        crm.executemany("INSERT INTO customers VALUES (?, ?, 'standard', 1)", customers)
    server.otherwise = lambda _: says({"urgency": 3, "subject": "Sorry", "body": f"Wording {len(server.requests)}."})
    asked = Counter()

    def answer(day):
        rows = [
            {"ticket_id": f"T{n}", "email": f"c{n}@example.com", "text": "Late", "exported": day} for n in DAYS[day]
        ]
        example.write("export.csv", pd.DataFrame(rows).to_csv(index=False))
        command = "map support export.csv --key ticket_id --live --out out.csv"
        assert example.cli(command).code == 3
        project = example.load()
        for run in map(project.open, project.runs(status="waiting")["run_id"]):
            asked[ticket := run.data["ticket_id"]] += 1
            run.skip("Our lawyer answers.") if ticket == f"T{REFUSED}" else run.approve()
        assert example.cli(command).code == 0

    answer("Monday")
    example.edit("skills/draft-reply.yaml", "Be brief", "Be kind")
    answer("Tuesday")
    assert "Erased 9 runs" in example.cli("prune --older-than 0.001s --yes").output
    answer("Wednesday")

    paid = Counter(re.search(r"Customer (\d+)", str(request["messages"]))[1] for request in server.requests)
    assert asked == {f"T{n}": 1 for n in range(12)} and paid == {str(n): 1 for n in range(12)}
    assert Counter(mail["To"] for mail in mailbox.mails) == {f"c{n}@example.com": 1 for n in range(12) if n != REFUSED}
    assert len(crm_rows(example.path)) == 11
