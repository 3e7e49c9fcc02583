"""What a batch and an estimate show of the rows that fail."""

import pandas as pd
from support.answers import fails, prompt_of

import notebook_agent as na

CHECK = """
@na.action(effect="pure")
def check(id, amount):
    if amount < 0:
        raise ValueError(f"{id} owes {amount}")
    if amount:
        raise [KeyError, OSError, TypeError, EOFError, IndexError, NameError][amount - 1]("<b>")
"""


def mapped(room, amounts):
    room.add_code(CHECK)
    room.config("- {name: draft", "- {name: check, type: deterministic, action: check}\n      - {name: draft")
    return room.map({"id": name, "amount": amount} for name, amount in amounts.items())


def test_errors_that_differ_by_a_rows_values_are_one_cause_and_lead(room):
    batch = mapped(room, {f"ok{n}": 0 for n in range(10)} | {"Ann Lee": -1, "Bo": -20, "Cy (UK)": -3, "Di": 1})
    _, owed, other = repr(batch).splitlines()
    assert owed.startswith("  3 rows, such as row 10: ") and "Ann Lee owes -1" in owed
    assert other.startswith("  1 row: ") and "KeyError" in other
    page = batch._repr_html_()
    assert page.index("Ann Lee owes") < page.index("<table") < page.index("and 4 more rows")
    assert "<b>" not in page


def test_causes_that_are_left_out_are_counted(room):
    batch = mapped(room, {"Ann": -1, "Bo": -2} | {f"row{n}": n for n in range(1, 7)})
    assert all("and 2 more causes, in 2 rows" in shown for shown in (repr(batch), batch._repr_html_()))


def test_the_services_statuses_are_not_merged(room):
    room.server.otherwise = lambda request: fails(int(prompt_of(request)[-3:]), **{"x-should-retry": "false"})
    batch = room.map({"id": name, "amount": 1} for name in ("a500", "b500", "c502"))
    assert [line.split()[0] for line in repr(batch).splitlines()[1:]] == ["2", "1"]


def test_missing_files_are_one_cause_and_an_estimate_counts_them(room):
    rows = [{"id": n, "amount": 1, "scan": na.File(room.folder.path / f"{name}.pdf")} for n, name in enumerate("aab")]
    rows.append({"id": 3, "amount": 1, "scan": None})
    estimate = room.folder.load().pipeline("mail").estimate(pd.DataFrame(rows))
    assert (estimate.unusable, estimate.calls, "3 rows are unusable" in repr(estimate)) == ([0, 1, 2], 1, True)
    assert "  3 rows, such as row 0: " in repr(room.map(rows))


def test_records_in_a_cell_are_laid_out_for_reading(room):
    batch = room.map(
        [{"id": "A", "amount": 1, "lines": [{"item": "tea", "paid": True}, {"item": "jam", "paid": None}]}]
    )
    assert "item: tea, paid: true\nitem: jam, paid: null" in batch._repr_html_()
