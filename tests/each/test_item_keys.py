"""An item and a row of the same values are one record, whichever comes first and whatever holds them."""

import datetime
import itertools

import pandas as pd
import pytest
from support.post_room import GATE

import notebook_agent as na

WHEN = datetime.datetime(2026, 1, 2, 9, 30)


def as_row(inbox, rows):
    return inbox.folder.load().pipeline("mail").map(rows, live=True, key="at").frame


def in_list(inbox, rows):
    return inbox.run({"emails": rows}, None, "morning").children.frame


def in_frame(inbox, rows):
    return in_list(inbox, pd.DataFrame(rows))


@pytest.fixture(autouse=True)
def keyed_by_at(inbox):
    inbox.config(GATE, "")
    inbox.config("key: id", "key: at")


@pytest.mark.parametrize("ways", list(itertools.permutations([as_row, in_list, in_frame], 2)))
def test_a_time_or_a_file_as_the_key_is_sent_once(inbox, ways):
    keys = [WHEN, pd.Timestamp(WHEN, tz="UTC") + pd.Timedelta(1), "2027-01-02T09:30:00", "2028-01-02 09:30:00"]
    keys.append(na.File(b"x", name="a.txt"))
    rows = [{"id": name, "amount": 1, "at": at} for name, at in zip("ABCDE", keys, strict=True)]
    for way in ways:
        assert set(way(inbox, rows)["status"]) == {"completed"}
    assert (inbox.mailed, len(inbox.server.requests)) == ("ABCDE", 5)
    inbox.reword()
    inbox.drafts("So sorry.")
    assert set(ways[1](inbox, rows)["status"]) == {"completed"}
    assert (inbox.mailed, len(inbox.server.requests)) == ("ABCDE", 5)


@pytest.mark.parametrize(("at", "key"), [(WHEN, "2026-01-02 09:30:00"), (WHEN.isoformat(), "2026-01-02T09:30:00")])
def test_a_rows_key_is_its_cell_as_that_prints(inbox, at, key):
    run = inbox.folder.load().open(as_row(inbox, [{"id": "A", "amount": 1, "at": at}])["run_id"][0])
    assert run._session.state.start.record_key == key
